"""The runs of a store, kept up to date cheaply, filtered and sorted."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from finsoc_engine.monitor import LEVELS
from finsoc_replays.output.pages import Page
from finsoc_replays.queries.judged import JudgedIndex, unjudged_warnings
from finsoc_replays.queries.narrative import read_narrative
from finsoc_replays.queries.results import is_survey, results
from finsoc_replays.queries.run_summary import summarise, summary_page
from finsoc_replays.queries.run_table import RunEntry, run_entry
from finsoc_replays.store import Run, Store
from finsoc_replays.store.manifest import DamagedRunError

Shelved = tuple[Run, RunEntry]
RUNS_JUDGED_AT_ONCE = 50
SETTLE_SECONDS = 3  # a new run's folder comes a moment before its manifest


def _success(run: Run) -> float:
    summary = run.manifest.summary
    return summary.get("successes", 0) / summary["judged"] if summary.get("judged") else 2


ORDERS: dict[str, Callable[[Shelved], Any]] = {
    "newest": lambda one: -one[1].created.timestamp(),
    "scenario": lambda one: one[1].scenario.lower(),
    "outcome": lambda one: _success(one[0]),
    "alarms": lambda one: (-LEVELS.index(one[1].level) if one[1].level else 0, -one[1].alarms, bool(one[1].judged)),
    "cost": lambda one: -(one[1].cost or 0),
}


def preview(run: Run) -> Page:
    """A run in brief: the account of its only episode, or else its summary."""
    if is_survey(run) and run.manifest.status == "complete":
        return results(run)
    if run.manifest.episodes == 1:
        return read_narrative(run, 0)[1]
    page = summary_page(run, summarise(run))
    return Page(page.title, [*unjudged_warnings(run), *page.blocks])


class RunList:
    def __init__(self, store: Store) -> None:
        self._store, self._judged = store, JudgedIndex(store)
        self._settled: float | None = None  # when the store's folder last changed, if that is long enough ago
        self.entries: list[Shelved] = []

    def refresh(self) -> bool:
        """List the store if a run came or went, and otherwise look only at the unfinished. Says if anything changed."""
        before, changed = self.entries, 0.0
        with suppress(OSError):
            changed = self._store.path.stat().st_mtime
        if changed == self._settled:
            self.entries = [self._again(one) for one in before]
        else:
            settled = changed if abs(time.time() - changed) > SETTLE_SECONDS else None
            known = {one[1].run: one for one in before}
            self.entries = [
                self._again(held) if (held := known.get(run.id)) and held[0] is run else self._shelved(run)
                for run in self._store.runs()
            ]
            self._settled = settled
        return before != self.entries

    def judge_more(self) -> bool:
        """Find out for the newest few runs that lack it whether they were judged. Says if anything changed."""
        before = self.entries
        self._judged.update([run for run, _ in before], RUNS_JUDGED_AT_ONCE)
        updated = {run.id: self._shelved(run) for run, entry in before if self._judged.get(run) != entry.judged}
        self.entries = [updated.get(shelved[0].id, shelved) for shelved in self.entries]
        return bool(updated)

    def _shelved(self, run: Run) -> Shelved:
        return run, run_entry(run, self._judged.get(run))

    def _again(self, shelved: Shelved) -> Shelved:
        run, entry = shelved
        if entry.status != "complete":
            with suppress(DamagedRunError):
                return self._shelved(run.reloaded())
        return shelved

    def matching(self, words: str = "", order: str = "newest") -> list[Shelved]:
        """The runs in whose line every word appears."""

        wanted = words.lower().split()

        def fits(entry: RunEntry) -> bool:
            line = f"{entry.run} {entry.scenario} {entry.world or ''} {entry.kind} "
            line += f"{entry.status} {entry.agents} {entry.outcome}"
            line = f"{line} {entry.level or ''} {'unjudged' if entry.judged is False else ''}".lower()
            return all(word in line for word in wanted)

        return sorted((entry for entry in self.entries if not wanted or fits(entry[1])), key=ORDERS[order])
