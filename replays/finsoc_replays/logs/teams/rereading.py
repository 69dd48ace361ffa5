"""Dropping the rows that a team has stored already, when its log is read again after a restart."""

import pyarrow as pa

from finsoc_replays.logs.parsing.times import NO_TIME
from finsoc_replays.logs.row_hashes import equal_before
from finsoc_replays.logs.teams.seen_rows import SeenRows, hashes_of
from finsoc_replays.logs.teams.team_log import TeamLog

ROWS_TO_BE_A_COPY = 20  # since a new count of turns repeats a few old rows by chance


class Rereading:
    """`skipped` is how many of the team's rows come before the place from which the log is read."""

    def __init__(self, log: TeamLog, skipped: int = 0) -> None:
        self._log, self._rows = log, log.rows
        self._left, self._is_from_top = log.rows - skipped, not skipped
        self._matched: SeenRows | None = None  # the untimed rows that were dropped

    def new_rows(self, entries: pa.Table) -> pa.Table:
        """Return those of the next normalized rows that are not stored."""
        log, time = self._log, entries["time"].to_numpy()
        if self._left <= 0 or log.rows > self._rows or not len(entries):
            return log.unseen(entries)
        if (time != NO_TIME).all():
            is_forgotten = self._is_from_top and log.seen.has_forgotten
            return log.unseen(entries.filter(time >= log.resumed_at) if is_forgotten else entries)
        # Without times, turn labels that start again make equal rows, so each stored row stands for only one.
        hashes = hashes_of(entries)[0]
        stored = log.seen.count(hashes) > equal_before(hashes) + (self._matched.count(hashes) if self._matched else 0)
        if not (self._matched or stored[: min(ROWS_TO_BE_A_COPY, self._left)].all()):
            self._left = 0
        stored &= stored.cumsum() <= self._left
        self._left -= int(stored.sum())
        self._matched = self._matched or SeenRows()
        self._matched.add(hashes[stored])
        return entries.filter(~stored)
