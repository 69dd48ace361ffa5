"""A log that is still growing: each row is stored at once, and each turn is scored as soon as it is over."""

import logging
from itertools import islice
from time import monotonic
from typing import Any

import numpy as np
import pyarrow as pa

from finsoc_engine.monitor import LEVELS
from finsoc_replays.files.cells import quoted
from finsoc_replays.files.times import SECOND
from finsoc_replays.logs.entries import Entries
from finsoc_replays.logs.importing import PLAIN, quotes_for, turns_for
from finsoc_replays.logs.ledger import Ledger
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.report import store_summary
from finsoc_replays.logs.turns import ByChange, ByLabel, Turns, pair
from finsoc_replays.logs.verdicts import failed_calls
from finsoc_replays.store import Run, Store

log = logging.getLogger("finsoc")

Alarm = dict[str, Any]
EXPECTED_TURNS = 3  # whoever answered in this many turns is waited for
PATIENCE = 300 * SECOND  # for a missing agent, unless the cadence is quicker or the turns are longer
MOST_WARNINGS = 50


class LiveLog:
    """Alarms are given when they start and when they rise."""

    def __init__(self, store: Store, name: str, kind: str, where: str, options: LogOptions) -> None:
        self._store, self._options = store, options
        self._entries = Entries(where, options)
        self.ledger = Ledger(store, name, kind, self._entries, quotes_for(options))
        self._turns: Turns | None = None
        self._recent = np.empty((3, 0), np.int64)  # the turn, pair and time of the latest turns' entries
        self._last_heard = monotonic()
        self._warned: set[str] = set()
        self.standing: dict[tuple[str, int | None], Alarm] = {}

    @property
    def run(self) -> Run:
        return self.ledger.writer.run

    def read(self, cells: pa.Table) -> pa.Table:
        rows = self._entries.read(cells)
        self._warn()
        return rows

    def add(self, rows: pa.Table) -> list[Alarm]:
        if not len(rows):
            return []
        turns = self._turns or turns_for(self._entries, self._options)
        if self._entries.recount.found and isinstance(turns, ByLabel):
            turns = ByChange(turns)
        self._turns, by = turns, self._entries.by
        if order := self._entries.order():
            rows = rows.take(order(rows["time"].to_numpy(), rows["step"].to_numpy()))
        else:
            rows = rows.take(np.argsort(rows[by].to_numpy(), kind="stable"))
        pairs = pair(rows["agent"].to_numpy(), rows["asset"].to_numpy())
        turn = turns.number(rows[by].to_numpy(), pairs, failed_calls(rows))
        self.ledger.add(rows, turn)
        recent = np.concatenate([self._recent, np.stack([turn, pairs, rows["time"].to_numpy()])], axis=1)
        self._recent = recent[:, recent[0] >= turns.count - EXPECTED_TURNS - 2]
        self._last_heard = monotonic()

        # Numbered turns may overlap, when one agent runs ahead of another.
        through = max(self.ledger.scored, turns.count - (2 if self._entries.by_column else 1))
        while through < turns.count and self._is_full(through + 1):
            through += 1
        return self._scored(through)

    def _is_full(self, number: int) -> bool:
        turn, pairs, _ = self._recent
        here, expected = pairs[turn == number], pairs[(turn >= number - EXPECTED_TURNS) & (turn != number)]
        if not (len(expected) and np.isin(expected, here).all()):
            return False
        return len(np.unique(turn << 32 | pairs)) == len(turn)  # if agents answer several times a turn, more may come

    def wait(self) -> list[Alarm]:
        """Call while nothing comes: after a long silence, turns are scored without the agents who are missing."""
        if self._turns is None or self.ledger.scored == self._turns.count:
            return []
        turn, _, when = self._recent
        longest = max(int(np.ptp(when[turn == number])) for number in np.unique(turn))
        silence = (monotonic() - self._last_heard) * SECOND
        return self._scored(self._turns.count) if silence > min(self._turns.pause, max(PATIENCE, 3 * longest)) else []

    def start_over(self) -> None:
        """The source has begun again, and may count its turns from the start."""
        self._entries.recount.forget()
        if isinstance(self._turns, ByLabel):
            self._turns.forget(min(self.ledger.scored, self._turns.count - 1))

    def close(self, reason: str = "") -> list[Alarm]:
        """Score what is left and end the run. One that never had a decision is removed."""
        writer = self.ledger.writer
        if self._turns is None:
            writer.close()
            self._store.delete(self.run)
            return []
        try:
            alarms = self._scored(self._turns.count)
            self.ledger.end()
            store_summary(self.ledger, PLAIN, self._turns.explained())
        finally:
            writer.close("interrupted" if reason else "complete", reason)
        return alarms

    def _scored(self, through: int) -> list[Alarm]:
        raised = []
        rows = self.ledger.score(through)
        self.ledger.writer.commit()
        for row in rows:
            if not row["level"]:
                self.standing.pop((row["kind"], row["asset"]), None)
                continue
            self.standing[row["kind"], row["asset"]] = alarm = {
                "run": self.run.id,
                "episode": 0,
                "turn": row["onset"],
                "end_turn": None,
                "kind": row["kind"],
                "level": LEVELS[row["level"]],
                "peak_turn": row["turn"],
                "asset": None if row["asset"] is None else self._entries.assets.listed[row["asset"]],
                "message": row["message"],
            }
            raised.append(alarm)
        return raised

    def _warn(self) -> None:
        """Say once what an import's summary would say, since a watch may never end."""
        where = self._entries.where
        said = [f"{where}: leaving out rows: {one.reason} ({one.first})." for one in self._entries.skipped.values()]
        unread = islice(self._entries.verdicts.unread, MOST_WARNINGS)
        said += [f"{where}: the action {quoted(text)} is not read, and counts as failed." for text in unread]
        if self.ledger.late:
            said.append(f"{where}: some rows come after their turn is scored, and count in no signal.")
        for message in said:
            if message not in self._warned and len(self._warned) < MOST_WARNINGS:
                self._warned.add(message)
                log.warning("%s", message)
