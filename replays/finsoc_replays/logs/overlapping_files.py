"""Finding the rows that an earlier file of the same log has too, as overlapping exports do."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array, Bools
from finsoc_replays.logs.parsing.cells import FILE_NUMBER, as_text, column_of, lengths
from finsoc_replays.logs.parsing.times import NO_TIME
from finsoc_replays.logs.row_hashes import counts_among, equal_before, mixed, number_hashes, text_hashes

_TEXTS = {"agent", "asset", "action", "model", "error", "status"}


class OverlapFinder:
    """Follows one log. A row is stored as many times as the file that has it most often has it."""

    def __init__(self) -> None:
        self._kept, self._by_file = _HashCounter(), _HashCounter()
        self._latest = NO_TIME

    def copies(self, cells: pa.Table, time: Array, step: Array, numbers: Mapping[str, Array]) -> Bools:
        """Return which of the next rows were read from another file, given their parsed times, turn labels and numbers.

        A row without a time is never a copy, since each file may count its turns from 1.
        """
        is_copy = np.zeros(len(cells), bool)
        if FILE_NUMBER not in cells.column_names:
            return is_copy
        # A torn row may look like the whole one that another file has.
        timed = np.flatnonzero((time != NO_TIME) & np.asarray(column_of(cells, "problem").is_null()))
        hashes = _hashes(cells, time, step, numbers)[timed]
        in_file = mixed(hashes, cells[FILE_NUMBER].to_numpy()[timed])
        ordered = np.sort(hashes)  # which are far quicker to look up
        recurring = ordered[1:][ordered[1:] == ordered[:-1]]
        if (time[timed] <= self._latest).any():
            recurring = np.append(recurring, ordered[self._kept.count(ordered) > 0])
        self._latest = time.max(initial=self._latest)
        if len(places := np.flatnonzero(np.isin(hashes, recurring))):
            # The nth such row of each file stands for the same decision.
            nth = self._by_file.count(in_file[places]) + equal_before(in_file[places])
            is_known = nth < self._kept.count(hashes[places])
            is_copy[timed[places]] = is_known | (equal_before(mixed(hashes[places], nth)) > 0)
        self._kept.add(hashes[~is_copy[timed]])
        self._by_file.add(in_file)
        return is_copy


def _hashes(cells: pa.Table, time: Array, step: Array, numbers: Mapping[str, Array]) -> Array:
    """A sum over each row's fields, to which an empty cell adds as little as a column that its file lacks."""
    present = set(cells.column_names)
    fields = {name: text_hashes(column_of(cells, name)) for name in present & _TEXTS}
    fields |= {name: number_hashes(numbers[name]) for name in present & numbers.keys()}
    if "reasoning" in present:
        fields["reasoning"] = lengths(as_text(column_of(cells, "reasoning")))
    total = np.nan_to_num(step, nan=-1).astype(np.int64)
    for name, values in fields.items():
        total += values * np.int64(hash(name) | 1)
    return mixed(time, total)


class _HashCounter:
    """Counts hashes in a few sorted arrays, each over twice as long as the next."""

    def __init__(self) -> None:
        self._sorted: list[Array] = []
        self._unsorted: list[Array] = []  # until they are asked about

    def add(self, hashes: Array) -> None:
        self._unsorted.append(hashes)

    def count(self, hashes: Array) -> Array:
        if sum(map(len, self._unsorted)):
            new = np.sort(np.concatenate(self._unsorted))
            while self._sorted and len(self._sorted[-1]) <= 2 * len(new):
                new = np.sort(np.concatenate([self._sorted.pop(), new]), kind="stable")
            self._sorted.append(new)
        self._unsorted = []
        return counts_among(hashes, self._sorted)
