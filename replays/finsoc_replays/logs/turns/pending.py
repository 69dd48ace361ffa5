"""The rows of a log's turns that are not scored yet."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array, Rows, stacked, take
from finsoc_replays.logs.actions import CallOutcome
from finsoc_replays.logs.amounts import no_amounts, unpacked
from finsoc_replays.logs.external_sort import SpillSorter
from finsoc_replays.logs.parsing.limits import MAX_ROWS_IN_TURN, past_limit
from finsoc_replays.logs.turns import LabelTurnAssigner, Numbering, TurnAssigner, pair
from finsoc_replays.logs.turns.numbering import is_sorted

# All that the monitor needs of an entry.
SCORED_COLUMNS = ("time", "agent", "asset", "outcome", "confidence", "shares", "price", "stress", "stress_shares")


class PendingRows:
    """The rows that are not scored yet, in order of arrival and without their texts, with their turn numbers.

    `row` numbers all rows of the log, and `stored_turn` and `stored_conviction` are what the store has for each.
    """

    def __init__(self, turns: TurnAssigner, where: str) -> None:
        self.turns, self._where = turns, where
        self.rows: Rows = {}
        self.numbering = Numbering(np.empty(0, np.int32), 0, 0)
        self.added = 0

    def __len__(self) -> int:
        return len(self.numbering.turn)

    def add(self, entries: pa.Table, **columns: Array) -> None:
        """Add normalized rows, with any further columns, and number all pending rows again."""
        rows = {name: entries[name].to_numpy() for name in SCORED_COLUMNS} | columns | unpacked(entries["amounts"])
        if len(self) and ("beside" in rows) != ("beside" in self.rows):
            lacking = self.rows if "beside" in rows else rows
            lacking |= no_amounts(len(lacking["time"]))
        rows |= {"pair": pair(rows["agent"], rows["asset"]), "failed": rows["outcome"] == CallOutcome.FAILED}
        rows["row"] = np.arange(self.added, self.added + len(entries))
        rows |= {"stored_turn": np.zeros(len(entries), np.int32), "stored_conviction": np.zeros(len(entries))}
        if isinstance(self.turns, LabelTurnAssigner):
            rows["step"], rows["key"] = entries["step"].to_numpy(), np.full(len(entries), np.nan, complex)
            if "session" in entries.column_names:
                rows["key"] = entries["session"].to_numpy() + 1j * entries["place"].to_numpy()
        self.added += len(entries)
        self.rows = stacked([self.rows, rows]) if len(self) else rows
        self.numbering = self.turns.number(self.rows)
        if len(self) > MAX_ROWS_IN_TURN and np.bincount(self.numbering.turn).max() > MAX_ROWS_IN_TURN:
            raise past_limit(self._where, MAX_ROWS_IN_TURN, "rows in one turn")

    def finish(self, through: int) -> None:
        """Drop the rows of the turns up to `through`."""
        self.turns.finish(self.rows, through)
        self.rows = take(self.rows, np.flatnonzero(self.numbering.turn > through))
        self.numbering = self.turns.number(self.rows)

    def final_before(self, batch: int) -> int | None:
        """The last turn that is final if the last `batch` rows came from `sorted_batches`, and more will follow."""
        through = min(self.numbering.stable, int(self.numbering.turn[-batch:].max())) - 1
        return through if through > 0 else None

    def in_order(self, first: int, last: int) -> Array | slice:
        """The places of the rows from one turn to another, by turn and then by time."""
        turn, time = self.numbering.turn, self.rows["time"]
        if is_sorted(turn) and is_sorted(time):
            return slice(*np.searchsorted(turn, np.array([first, max(first, last + 1)], turn.dtype)))
        places = np.flatnonzero((turn >= first) & (turn <= last))
        return places[np.lexsort((time[places], turn[places]))]

    def sorted_batches(self, sorter: SpillSorter) -> Iterator[pa.Table]:
        """Many entries in order of their turns, so that they can be added and scored a batch at a time."""
        if not isinstance(self.turns, LabelTurnAssigner):
            return sorter.batches(
                None if sorter.is_rising("time") else np.argsort(sorter.column("time"), kind="stable")
            )
        if sorter.is_rising("time") and sorter.is_rising("step"):
            return sorter.batches()
        if len(self):
            self.rows["key"] = self.turns.fixed_keys(self.rows)
        rows = {name: sorter.column(name) for name in ("time", "step")}
        rows |= {
            "pair": pair(sorter.column("agent"), sorter.column("asset")),
            "key": np.full(sorter.rows, np.nan, complex),
        }
        keys = self.turns.fixed_keys(rows)
        # By time within a turn, so that the stored order shows who answered first.
        in_order = is_sorted(keys) and sorter.is_rising("time")
        order = None if in_order else np.lexsort((rows["time"], keys.imag, keys.real))
        return sorter.batches(order, {"session": keys.real, "place": keys.imag})
