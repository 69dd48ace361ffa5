"""Telling new rows from those that were read before, once a watched file has been rewritten or rotated."""

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array, Bools
from finsoc_replays.files.cells import NOTHING, Column, as_text, column_of, distinct
from finsoc_replays.files.numbers import NumberReader
from finsoc_replays.files.times import NO_TIME, TimeReader, with_date
from finsoc_replays.logs.names import name_key
from finsoc_replays.logs.options import LogOptions

ENOUGH_ROWS = 100  # to be sure that a file is a copy of the last
MAX_EDITED = 0.1  # of the rows that a copy has in common with the last file
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Rereading:
    """Rows are compared by what they mean, so a rewrite may spell numbers, times and names differently.

    A row with a time is a copy if an equal one was read before. Without times, a program that starts again at turn 1
    also writes equal rows, by chance. It shows itself by the rows that differ, so rows are held until that is clear.
    """

    def __init__(self, options: LogOptions) -> None:
        # Any fixed reading will do: equal cells need only give equal values.
        self._times, self._numbers = TimeReader(options.dates or "dmy"), NumberReader(options.decimal or "point")
        self._earlier = np.empty((2, 0), np.uint64)  # the hashes of earlier files' rows that this one has not repeated
        self._current: list[Array] = []  # and of this file's rows
        self._held: tuple[pa.Table, Array] | None = None
        self._uncopied = 0  # how many more copies would make this file as long as the last
        self._rotated = False

    def new_rows(self, cells: pa.Table) -> pa.Table:
        """Those of the next rows, and of any held ones, that are known to be new."""
        hashes = self._hashes(cells)
        if self._held:
            cells = pa.concat_tables([self._held[0], cells], promote_options="default")
            hashes, self._held = np.concatenate([self._held[1], hashes], axis=1), None
        return self._sift(cells, hashes, may_hold=True)

    def release(self) -> pa.Table | None:
        """The new rows among the held ones, since the file has ended."""
        held, self._held = self._held, None
        return self._sift(*held, may_hold=False) if held else None

    def begin_again(self, rotated: bool) -> None:
        """The next rows are from the top of a file. `rotated` says that the last one was kept under another name."""
        self._uncopied = sum(hashes.shape[1] for hashes in self._current) or self._uncopied
        known = np.concatenate([self._earlier, *self._current], axis=1)
        self._earlier, self._current, self._rotated = known[:, np.argsort(known[0])], [], rotated

    def _sift(self, cells: pa.Table, hashes: Array, may_hold: bool) -> pa.Table:
        if self._earlier.size and len(cells):
            copies, places = _matches(hashes[0], self._earlier[0])
            # What follows a whole copy of the last file is judged apart, since it may clash with an older one.
            if self._uncopied > 0 and (end := int(np.searchsorted(copies.cumsum(), self._uncopied)) + 1) < len(cells):
                copy = self._sift(cells.slice(0, end), hashes[:, :end], may_hold=False)
                return pa.concat_tables([copy, self._sift(cells.slice(end), hashes[:, end:], may_hold)])
            left = np.delete(self._earlier, places, axis=1) if len(places) else self._earlier
            if "time" not in cells.column_names:
                differing = ~copies & np.isin(hashes[1], left[1])
                compared = np.flatnonzero(copies | differing)[:ENOUGH_ROWS]
                if differing[compared].sum() > (0 if self._rotated else max(1, MAX_EDITED * len(compared))):
                    copies[:], left = False, left[:, :0]
                # Rows that go on into new turns show that those before them were a copy.
                elif (
                    may_hold and len(compared) < min(ENOUGH_ROWS, self._earlier.shape[1]) and len(cells) - 1 in compared
                ):
                    self._held = cells, hashes
                    return cells.slice(0, 0)
            self._uncopied -= int(copies.sum())
            self._earlier, cells = left, cells.filter(pa.array(~copies))
        self._current.append(hashes)
        if len(self._current) > 1000:
            self._current = [np.concatenate(self._current, axis=1)]
        return cells

    def _hashes(self, cells: pa.Table) -> Array:
        """For each row, a hash of all that it says, and one of its turn, agent and asset."""
        cells = with_date(cells)
        place = _mixed(*(_text_hashes(column_of(cells, name)) for name in ("turn", "agent", "asset")))
        said = [_text_hashes(column_of(cells, name)) for name in ("action", "model", "status", "error", "problem")]
        reasoning = as_text(column_of(cells, "reasoning")).fill_null("").to_pylist()
        said.append(np.fromiter(map(hash, reasoning), np.int64, len(cells)))
        for name in ("confidence", "price", "stress"):
            # In single precision, since a rewrite may change the last digits.
            with np.errstate(over="ignore"):
                values = self._numbers.read(column_of(cells, name), name).values.astype(np.float32)
            said.append(np.where(np.isnan(values), -1, (values + 0).view(np.int32)))
        column = column_of(cells, "time")
        time = self._times.read(column, "time")
        said.append(np.where(time == NO_TIME, _text_hashes(column), time) if (time == NO_TIME).any() else time)
        return np.stack([_mixed(place, *said), place])


def _text_hashes(column: Column) -> Array:
    texts, places = distinct(column)
    return np.array([0 if (key := name_key(text)) in NOTHING else hash(key) for text in texts], np.int64).take(places)


def _mixed(*columns: Array) -> Array:
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        mixed = (mixed ^ mixed >> np.uint64(29) ^ column.astype(np.uint64)) * _MIXER
    return mixed


def _matches(hashes: Array, known: Array) -> tuple[Bools, Array]:
    """Which hashes are among the sorted known ones, each of which matches once, and the places of those."""
    order = np.argsort(hashes, kind="stable")
    ordered = hashes[order]
    places = np.searchsorted(known, ordered) + np.arange(len(order)) - np.searchsorted(ordered, ordered)
    found = (places < len(known)) & (known.take(places, mode="clip") == ordered)
    copies = np.zeros(len(hashes), bool)
    copies[order[found]] = True
    return copies, places[found]
