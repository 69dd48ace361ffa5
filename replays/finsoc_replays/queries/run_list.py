"""A store's runs as a list with one entry each, for `finsoc runs` and the home screen."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from finsoc_engine.monitor import LEVELS
from finsoc_replays.output.pages import Note, Page, Table
from finsoc_replays.queries.alarm_coverage import JudgedIndex
from finsoc_replays.store import Run, Store

RUNS_JUDGED_AT_ONCE = 50


@dataclass(frozen=True)
class RunEntry:
    """One line of the list, from the run's manifest."""

    run: str
    scenario: str
    world: str | None
    kind: str
    status: str
    created: datetime
    agents: str
    episodes: int
    planned_episodes: int
    outcome: str
    alarms: int
    level: str | None
    judged: bool | None  # whether no alarm would mean a clean run; None until that is looked up
    cost: float | None  # unknown if any call has no price
    spark: list[float]


ListedRun = tuple[Run, RunEntry]


def list_runs(store: Store) -> list[RunEntry]:
    """Return an entry for each of the store's runs, newest first."""
    runs, index = store.runs(), JudgedIndex(store)
    index.update(runs)
    return [_entry(run, index.get(run)) for run in runs]


def _entry(run: Run, judged: bool | None) -> RunEntry:
    header, totals, verdicts = run.header, run.header.summary, run.header.verdicts
    outcome = []
    if verdicts and totals.get("judged"):
        wins, ended = totals.get("successes", 0), totals["judged"]
        outcome.append(verdicts[wins > 0] if ended == 1 else f"{wins:,} of {ended:,} {verdicts[1]}")
    if totals.get("invalid"):
        outcome.append(f"{totals['invalid']:,} invalid")
    if header.kind == "label":
        outcome.append("model-labelled")
    if not header.has_episodes:
        outcome.append(f"{totals.get('calls', 0):,} calls")
    return RunEntry(
        run=run.id,
        scenario=header.name,
        world=header.world,
        kind=header.kind,
        status=run.status(),
        created=header.created,
        agents=header.agents,
        episodes=totals.get("episodes", 0),
        planned_episodes=totals.get("episodes", 0) if header.is_search else header.episodes,
        outcome=", ".join(outcome),
        alarms=totals.get("alarms", 0),
        level=totals.get("level"),
        judged=judged,
        cost=None if totals.get("unpriced") or header.world is None else totals.get("cost", 0.0),
        spark=totals.get("spark", []),
    )


def _alarms(entry: RunEntry) -> str:
    if entry.judged:
        return f"{entry.alarms:,}"
    return f"{entry.alarms:,}, unjudged" if entry.alarms else "unjudged"


def run_list_page(entries: list[RunEntry]) -> Page:
    """Return the table that `finsoc runs` prints."""
    if not entries:
        return Page("", [Note("No runs yet. Try `finsoc demo`, or `finsoc run bank-run`.")])
    rows = [
        (
            entry.run,
            f"{entry.created.astimezone():%Y-%m-%d %H:%M}",
            entry.status,
            entry.agents,
            f"{entry.episodes:,}"
            + ("" if entry.episodes == entry.planned_episodes else f"/{entry.planned_episodes:,}"),
            entry.outcome,
            _alarms(entry),
        )
        for entry in entries
    ]
    return Page("", [Table("", ("run", "started", "status", "agents", "episodes", "outcome", "alarms"), rows)])


def _success(run: Run) -> float:
    totals = run.header.summary
    return totals.get("successes", 0) / totals["judged"] if totals.get("judged") else 2


ORDERS: dict[str, Callable[[Run, RunEntry], Any]] = {
    "newest": lambda _, entry: -entry.created.timestamp(),
    "scenario": lambda _, entry: entry.scenario.lower(),
    "outcome": lambda run, _: _success(run),
    "alarms": lambda _, entry: (-LEVELS.index(entry.level) if entry.level else 0, -entry.alarms, bool(entry.judged)),
    "cost": lambda _, entry: -(entry.cost or 0),
}


class RunList:
    """A store's runs, kept up to date cheaply for a screen that polls them."""

    def __init__(self, store: Store) -> None:
        self._store, self._judged = store, JudgedIndex(store)
        self.entries: list[ListedRun] = []

    def refresh(self) -> bool:
        """List the store again, and return whether any entry changed."""
        before = self.entries
        complete = {id(run): entry for run, entry in before if entry.status == "complete"}
        self.entries = [
            (run, complete[id(run)]) if id(run) in complete else self._listed(run) for run in self._store.runs()
        ]
        return before != self.entries

    def judge_more(self) -> bool:
        """Find out for the newest few runs that lack it whether they were judged. Return if any changed."""
        before = self.entries
        self._judged.update([run for run, _ in before], RUNS_JUDGED_AT_ONCE)
        updated = {run.id: self._listed(run) for run, entry in before if self._judged.get(run) != entry.judged}
        self.entries = [updated.get(listed[0].id, listed) for listed in self.entries]
        return bool(updated)

    def _listed(self, run: Run) -> ListedRun:
        return run, _entry(run, self._judged.get(run))

    def matching(self, words: str = "", order: str = "newest") -> list[ListedRun]:
        """Return the runs whose entry contains every word, in one of ORDERS."""
        wanted = words.lower().split()

        def fits(entry: RunEntry) -> bool:
            line = f"{entry.run} {entry.scenario} {entry.world or ''} {entry.kind} "
            line += f"{entry.status} {entry.agents} {entry.outcome}"
            line = f"{line} {entry.level or ''} {'unjudged' if entry.judged is False else ''}".lower()
            return all(word in line for word in wanted)

        found = ((run, entry) for run, entry in self.entries if not wanted or fits(entry))
        return sorted(found, key=lambda listed: ORDERS[order](*listed))
