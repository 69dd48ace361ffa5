"""Hashes of a log's rows by what they mean, so that a rewrite may spell numbers, times and names differently."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from finsoc_engine.arrays import Array, Rows
from finsoc_replays.logs.names import name_key
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.parsing.cells import NOTHING, Column, UndecidedError, as_text, column_of, distinct
from finsoc_replays.logs.parsing.numbers import NumberReader
from finsoc_replays.logs.parsing.times import DAY, NO_TIME, with_date

_MIXER = np.uint64(0x9E3779B97F4A7C15)


class RowHasher:
    """Hashes rows. `whole` gives all of the log so far, which may settle the order of its dates."""

    def __init__(self, options: LogOptions, where: str, whole: Callable[[], Iterator[pa.Table]]) -> None:
        self._where, self._whole, self._zone = where, whole, options.timezone
        # Any fixed decimal mark will do: equal cells need only give equal values.
        self._times, self._numbers = options.times(), NumberReader(options.decimal or "point")

    def hashes(self, cells: pa.Table) -> Rows:
        """Hashes of each row's `place`, `action`, `decision` and `whole`.

        A `place` is a time, a turn, an agent and an asset, and a `decision` is a place with its action or error.
        Without an action, its position or weight stands in.
        `whole` adds the row's numbers and reasoning, unless it has a time of day, which tells it from any other.
        """
        cells = with_date(cells)
        time = self._local_times(column_of(cells, "time"))
        place = mixed(time, *(text_hashes(column_of(cells, name)) for name in ("turn", "agent", "asset")))
        action = mixed(*(text_hashes(column_of(cells, name)) for name in ("action", "error")))
        if (unstated := np.asarray(column_of(cells, "action").is_null())).any():
            held = mixed(action, self._rounded(cells, "position"), self._rounded(cells, "weight"))
            action = np.where(unstated, held, action)
        whole = decision = mixed(place, action)
        if (untimed := (time == NO_TIME) | (time % DAY == 0)).any():
            reasoning = as_text(column_of(cells, "reasoning")).fill_null("").to_pylist()
            details = [np.fromiter(map(hash, reasoning), np.int64, len(cells))]
            details += [self._rounded(cells, name) for name in ("confidence", "price", "stress")]
            whole = np.where(untimed, mixed(decision, *details), decision)
        return {"place": place, "action": action, "decision": decision, "whole": whole}

    def _local_times(self, column: Column) -> Array:
        """As the log's clocks show them, since the hour that they repeat cannot be told in rows that are read again."""
        try:
            time = self._times.read(column, self._where)
        except UndecidedError:
            for rows in self._whole():
                self._times.learn(column_of(with_date(rows), "time"))
            time = self._times.read(column, self._where)
        if not self._zone:
            return time
        zoned: Column = pa.array(time, pa.timestamp("us", self._zone), mask=time == NO_TIME)
        local: Column = pc.local_timestamp(zoned)
        return np.asarray(local.cast(pa.int64()).fill_null(NO_TIME))

    def _rounded(self, cells: pa.Table, name: str) -> Array:
        return number_hashes(self._numbers.read(column_of(cells, name), name).values)


def number_hashes(values: Array) -> Array:
    """Return the bits of numbers in single precision, since a rewrite may change their last digits. NaN gives 0."""
    with np.errstate(over="ignore"):
        return np.where(np.isnan(values), 0, (values.astype(np.float32) + 0).view(np.int32) ^ 1)


def text_hashes(column: Column) -> Array:
    """Return a hash of each cell that ignores how a name is spelt. An empty cell gives 0."""
    texts, places = distinct(column)
    return np.array([0 if (key := name_key(text)) in NOTHING else hash(key) for text in texts], np.int64).take(places)


def mixed(*columns: Array) -> Array:
    """A 64-bit hash of each row of some columns of whole numbers."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes = (hashes ^ hashes >> np.uint64(29) ^ column.astype(np.uint64)) * _MIXER
    return hashes


def equal_before(hashes: Array) -> Array:
    """Return how many of the hashes before each one are equal to it."""
    order, counts = np.argsort(hashes, kind="stable"), np.empty(len(hashes), int)
    counts[order] = np.arange(len(order)) - hashes[order].searchsorted(hashes[order])
    return counts


def counts_among(hashes: Array, groups: Iterable[Array]) -> Array:
    """Return how often each hash is in some sorted arrays. Hashes that are in order are looked up far quicker."""
    counts = np.zeros(len(hashes), int)
    for known in filter(len, groups):
        first = known.searchsorted(hashes)
        there = np.flatnonzero(known.take(first, mode="clip") == hashes)
        counts[there] += known.searchsorted(hashes[there], "right") - first[there]
    return counts


def places_among(hashes: Array, known: Array) -> Array:
    """Return the place of each hash among the sorted known ones, or -1. Each known one matches once."""
    places = np.searchsorted(known, hashes) + equal_before(hashes)
    return np.where((places < len(known)) & (known.take(places, mode="clip") == hashes), places, -1)
