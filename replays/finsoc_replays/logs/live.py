"""A log that is still growing: each row is stored at once, and each turn is scored once it is final."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import monotonic, time
from typing import Any

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Rows
from finsoc_engine.errors import InputError
from finsoc_replays.logs.external_sort import SpillSorter
from finsoc_replays.logs.importing import normalize_batch, pending_for
from finsoc_replays.logs.live_prices import LivePrices
from finsoc_replays.logs.locating import PLAIN
from finsoc_replays.logs.normalize import RowNormalizer
from finsoc_replays.logs.notices import Notices
from finsoc_replays.logs.notifications.events import Alarm as Alarm
from finsoc_replays.logs.notifications.feed_watch import FeedWatch
from finsoc_replays.logs.notifications.notifier import Notifier
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.parsing.cells import quoted, storable
from finsoc_replays.logs.price_lookup import PriceLookup
from finsoc_replays.logs.summary_builder import save_summary
from finsoc_replays.logs.turns.pending import PendingRows
from finsoc_replays.logs.turns.waiting import MAX_SILENT_TURNS, TurnWaiter
from finsoc_replays.logs.writer import LogRunWriter, Scored
from finsoc_replays.store import Run, Store
from finsoc_replays.store.writer import Writer

MAX_UNSORTED_ROWS = 200_000  # more than this at once are sorted first, as in an import
MIN_ROWS_TO_BE_BLIND = 20


@dataclass(frozen=True)
class LiveSetup:
    """What a source tells its live logs. `name` and `kind` are the run's, and `where` names the source in messages."""

    store: Store
    name: str
    kind: str
    where: str
    options: LogOptions
    notifier: Notifier = field(default_factory=Notifier)

    def __post_init__(self) -> None:
        if prices := self.options.prices:  # it is read again, when the working directory may have changed
            object.__setattr__(self, "options", replace(self.options, prices=Path(prices).absolute()))

    def for_team(self, team: str) -> "LiveSetup":
        """Return the setup for the rows of one team, which may be the source's own."""
        where = self.where if team == self.name else f"{self.where}, team {team}"
        return replace(self, name=storable(team), where=where)


class LiveLog:
    """The run of a growing log. The methods that add rows or score turns return the events of alarms."""

    def __init__(self, setup: LiveSetup, writer: Writer | None = None, **details: Any) -> None:
        options, notifier = setup.options, setup.notifier
        self.store, self.options = setup.store, options
        self._normalizer = RowNormalizer(setup.where, options)
        self._prices = LivePrices(options) if options.prices else None
        prices = self._prices.price_lookup if self._prices else PriceLookup()
        self.run_writer = LogRunWriter(
            writer or setup.store, setup.name, setup.kind, self._normalizer, prices, options.detectors, **details
        )
        self.notices = Notices(self.run_writer)
        self._pending: PendingRows | None = None
        self._waiting = TurnWaiter(labelled=False)
        self._unused = 0.0  # rows since the last new turn that were left out or late, and a share of any others
        self.alarms = notifier.tracker(self.run)
        self.feed = FeedWatch(self.run, notifier.stale_after, time())
        self.last_turns: Rows = {}  # the latest rows of the table `turns`

    @property
    def standing(self) -> dict[str, Alarm]:
        """The latest event of each alarm that has not ended, by id."""
        return self.alarms.standing

    @property
    def run(self) -> Run:
        return self.run_writer.writer.run

    @property
    def rows(self) -> int:
        """How many were added."""
        return 0 if self._pending is None else self._pending.added

    @property
    def agents(self) -> list[str]:
        """Their names, by number."""
        return self._normalizer.agents.listed

    def expand(self, cells: pa.Table) -> pa.Table:
        """Return the cells with a row for each order of a call. `read` does this too, so call it only to count them."""
        return self._normalizer.records.expand(cells)

    def read(self, cells: pa.Table, whole: Callable[[], Iterator[pa.Table]] = lambda: iter(())) -> pa.Table:
        """Normalize a plain log's cells. `whole` gives all of the log so far, to settle ambiguous dates."""
        rows = normalize_batch(cells, self._normalizer, whole)
        self.notices.unread_rows()
        if not len(rows) and self._normalizer.skipped:
            self._note_unused(len(cells), "its new rows cannot be used")
        return rows

    def add(self, rows: pa.Table, age: float = 0, hurry: bool = False, in_order: bool = False) -> list[Alarm]:
        """Store entries that were written `age` seconds ago, and score the turns that are final.

        `hurry` skips the shortest wait. `in_order` says that no later row can have an earlier time.
        """
        if not len(rows):
            return self.wait(hurry)
        pending = self._take(rows, age, in_order)
        return self._write(pending, rows, self._final_turns(pending, hurry))

    def add_many(self, sorter: SpillSorter, age: float, hurry: bool) -> Iterator[list[Alarm]]:
        """As `add`, a batch at a time."""
        if sorter.rows <= MAX_UNSORTED_ROWS:
            yield self.add(pa.concat_tables(sorter.batches()), age, hurry)
            return
        end = self.rows + sorter.rows
        for rows in self._pending_rows().sorted_batches(sorter):
            pending = self._take(rows, age, False)
            through = self._final_turns(pending, True)
            if through and pending.added < end:
                through = min(through, pending.final_before(len(rows)) or 0)
            yield self._write(pending, rows, through)

    def wait(self, hurry: bool = False) -> list[Alarm]:
        """Call while nothing comes, to score the turns that have waited long enough."""
        self._refresh_prices()
        if self._pending and (through := self._final_turns(self._pending, hurry)):
            return self._write(self._pending, None, through)
        return self._check_alarms(is_idle=True)

    def close(self, reason: str = "") -> list[Alarm]:
        """Score what is left and end the run. One that never had a decision is removed."""
        writer, pending = self.run_writer.writer, self._pending
        if pending is None or not pending.added:
            self.discard()
            return []
        try:
            self._refresh_prices(last=True)
            alarms = self._report(self.run_writer.end(pending))
            save_summary(self.run_writer, PLAIN, pending.turns.describe())
        finally:
            self.alarms.close()
            writer.close("interrupted" if reason else "complete", reason)
        return alarms

    def discard(self) -> None:
        """End the run and delete it."""
        self.run_writer.writer.close()
        self.alarms.close()
        self.store.delete(self.run)

    def _pending_rows(self) -> PendingRows:
        """Created on first use, since the first entries tell whether turns come from labels or from times."""
        if self._pending is None:
            self._pending = pending_for(self._normalizer, self.options)
            self._waiting = TurnWaiter(bool(self._normalizer.by_column))
        return self._pending

    def _take(self, rows: pa.Table, age: float, in_order: bool) -> PendingRows:
        pending, size, scored = self._pending_rows(), len(rows), self.run_writer.scored
        turns = pending.numbering.count
        in_order &= not self._normalizer.by_column
        pending.add(rows, arrived=np.full(size, monotonic() - age), in_order=np.full(size, in_order))
        self._waiting.note(pending, size, scored)
        self.feed.rows_came(rows["time"].to_numpy(), time() - age)
        self._refresh_prices()
        if pending.numbering.count > turns:
            self._unused = 0
        elif (pending.numbering.turn[-size:] <= scored).all():
            self._note_unused(size, "its new rows all belong to turns that are scored already")
        elif self._normalizer.by_column and (pending.numbering.turn[-size:] == turns).all():
            self._note_unused(size / max(len(self._normalizer.assets), 1) / 3, "its turn label no longer changes")
        agent, behind = self._waiting.slowest(pending.numbering.count)
        if behind > MAX_SILENT_TURNS and scored:
            name = quoted(self.agents[agent])
            self.notices.once(f"{name} is over {MAX_SILENT_TURNS} turns behind, and alarms wait for it.")
        return pending

    def _note_unused(self, rows: float, reason: str) -> None:
        self._unused += rows
        if self._unused >= max(MIN_ROWS_TO_BE_BLIND, 3 * len(self._normalizer.agents)):
            self.notices.go_blind(reason)

    def _final_turns(self, pending: PendingRows, hurry: bool) -> int | None:
        last_priced = pending.numbering.count  # the last turn that has its prices
        if self._prices:
            turn, times = pending.numbering.turn, pending.rows["time"]
            due = self.run_writer.price_lookup.next_due(
                self.run_writer.last_began, times.max() >= self._normalizer.times.timed_from
            )
            if due is not None:
                last_priced = turn[times < due].max(initial=0)
        return self._waiting.final_turns(pending, self.run_writer.scored, monotonic(), hurry, last_priced)

    def _refresh_prices(self, last: bool = False) -> None:
        if self._prices:
            try:
                self._prices.refresh(last)
            except InputError as error:
                self.notices.once(f"keeping the prices that were read before. {error}")
            self.run_writer.price_lookup = self._prices.price_lookup

    def _write(self, pending: PendingRows, new: pa.Table | None, through: int | None) -> list[Alarm]:
        if through:
            self._waiting.note_scoring(pending, self.run_writer.scored, through)
        scored = self._store_rows(pending, new, through)
        self.run_writer.writer.commit()
        return self._report(scored) + ([] if new is None else self._check_alarms(is_idle=False))

    def _store_rows(self, pending: PendingRows, new: pa.Table | None, through: int | None) -> Scored:
        return self.run_writer.write(pending, new, through)

    def _report(self, scored: Scored) -> list[Alarm]:
        if self.run_writer.late:
            self.notices.once("some rows come after their turn is scored. They are stored, but count in no signal.")
        if scored.turns:
            self.notices.scored(scored.turns)
            self.feed.turns_scored(scored.turns["time"], time())
            self.last_turns = scored.turns
        return self._events(scored.alarms)

    def _events(self, rows: list[dict[str, Any]]) -> list[Alarm]:
        return self.alarms.update(rows, self._normalizer.assets.listed, self.agents)

    def _check_alarms(self, is_idle: bool) -> list[Alarm]:
        """Return the events that depend on the clock: the feed is stale or is back, or a silence has ended."""
        if row := self.feed.check(self.run_writer.scored, time(), is_idle):
            self.run_writer.write_alarm(row)
        return self._events([row] if row else []) + self.alarms.unmuted()
