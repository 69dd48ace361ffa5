"""Remembering a team's latest rows, so that one that is sent again is stored once."""

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array, Bools
from finsoc_replays.logs.parsing.cells import column_of, distinct
from finsoc_replays.logs.parsing.times import NO_TIME
from finsoc_replays.logs.row_hashes import counts_among, mixed

REMEMBERED = 1_000_000
GROUP = 62_500  # hashes that are sorted, and forgotten, together


class SeenRows:
    """The hashes of at least the last REMEMBERED rows."""

    def __init__(self) -> None:
        self._groups: list[Array] = []  # oldest first, each sorted
        self.has_forgotten = False

    def count(self, hashes: Array) -> Array:
        """Return how often each hash was added."""
        order, counts = np.argsort(hashes), np.zeros(len(hashes), int)
        counts[order] = counts_among(hashes[order], self._groups)
        return counts

    def sent_before(self, entries: pa.Table, until: int) -> Bools:
        """Return which normalized rows have a known `id`, or repeat a timed decision from no later than `until`."""
        hashes, has_id = hashes_of(entries)
        time = entries["time"].to_numpy()
        doubtful: Bools = has_id | ((time <= until) & (time != NO_TIME))
        return doubtful & (self.count(hashes) > 0) if doubtful.any() else doubtful

    def add(self, hashes: Array) -> None:
        """Remember some hashes, and forget the oldest."""
        filling = [self._groups.pop()] if self._groups and len(self._groups[-1]) < GROUP else []
        self._groups.append(np.sort(np.concatenate([*filling, np.sort(hashes)]), kind="stable"))
        while sum(map(len, self._groups[1:])) >= REMEMBERED:
            self.has_forgotten = True
            del self._groups[0]


def hashes_of(entries: pa.Table) -> tuple[Array, Bools]:
    """Return a hash of each normalized row, and whether that is of its `id`. If not, it is of its decision."""
    step = np.nan_to_num(entries["step"].to_numpy(), nan=-1).astype(np.int64)
    hashes = mixed(step, *(entries[name].to_numpy() for name in ("time", "agent", "asset", "outcome")))
    if "id" not in entries.column_names:
        return hashes, np.zeros(len(hashes), bool)
    ids = entries["id"].to_numpy()
    return np.where(ids != 0, ids, hashes), ids != 0


def first_copies(cells: pa.Table) -> pa.Table:
    """Return the rows whose `id` no earlier one of them has."""
    ids, places = distinct(column_of(cells, "id"))
    if len(ids) == len(cells) or not any(ids):
        return cells
    kept = np.array([not text for text in ids]).take(places)
    kept[np.unique(places, return_index=True)[1]] = True
    return cells.filter(kept)
