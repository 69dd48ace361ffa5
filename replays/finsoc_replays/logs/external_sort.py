"""Sorting a log's rows with bounded memory, by spilling them to disk."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from tempfile import TemporaryFile, gettempdir
from typing import Any

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array, Rows
from finsoc_engine.errors import FinsocError

HELD_BYTES = 160 << 20
BUCKET_BYTES = 16 << 20
MAX_BUCKETS = 128  # each is an open file


@contextmanager
def _room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FinsocError(f"Cannot hold the log in {gettempdir()}: {error}. Set TMPDIR to a roomier folder.") from None


class _Spill:
    """Tables in the order written. Past `room` bytes they go to a file with no name, which not even a kill leaves."""

    def __init__(self, owner: ExitStack, room: int) -> None:
        self._owner, self._room = owner, room
        self._held: list[pa.Table] = []
        self._file: Any = None

    def write(self, rows: pa.Table) -> None:
        self._held.append(rows)
        self._room -= rows.nbytes
        if self._room < 0:
            if self._file is None:
                self._file = self._owner.enter_context(TemporaryFile())  # noqa: SIM115
                self._stream = pa.ipc.new_stream(self._file, rows.schema)
            while self._held:
                self._stream.write_table(self._held.pop(0))

    def _tables(self) -> Iterator[pa.Table]:
        yield from self._held
        if self._file is not None:
            self._file.seek(0)
            yield from (pa.Table.from_batches([batch]) for batch in pa.ipc.open_stream(self._file))

    def drain(self) -> Iterator[pa.Table]:
        """Give the tables for the last time, and free their room."""
        while self._held:
            yield self._held.pop(0)
        yield from self._tables()
        if self._file is not None:
            self._file.close()

    def column(self, name: str) -> Array:
        return np.concatenate([rows[name].to_numpy().copy() for rows in self._tables()])


class SpillSorter(ExitStack):
    """Collects batches of rows, in memory or in temporary files, and gives them back in any order."""

    def __init__(self) -> None:
        super().__init__()
        self.rows = self.bytes = 0
        self._spill = _Spill(self, HELD_BYTES)
        self._last = {"time": -np.inf, "step": -np.inf}  # NaN once the column has stepped back

    def add(self, entries: pa.Table) -> None:
        """Append rows as they are, and note whether `time` and `step` are still in order."""
        if not len(entries):
            return
        for name, last in self._last.items():
            values = entries[name].to_numpy()
            rising = values[0] >= last and bool((values[1:] >= values[:-1]).all())
            self._last[name] = values[-1] if rising else np.nan
        self.rows += len(entries)
        self.bytes += entries.nbytes
        with _room():
            self._spill.write(entries)

    def is_rising(self, name: str) -> bool:
        """Whether the entries came in order of `time`, or of `step`."""
        return not np.isnan(self._last[name])

    def column(self, name: str) -> Array:
        """Return one column of all rows, in the order in which they were added."""
        with _room():
            return self._spill.column(name)

    def batches(self, order: Array | None = None, extra: Rows | None = None) -> Iterator[pa.Table]:
        """Give the entries for the last time, as they came or in an order, with any extra columns."""
        with _room():
            tables = _with_columns(self._spill.drain(), extra or {})
            yield from tables if order is None else self._sorted(tables, _inverse(order))

    def _sorted(self, tables: Iterator[pa.Table], ranks: Array) -> Iterator[pa.Table]:
        """Deal the rows into buckets by rank, and sort each in memory.

        DuckDB's own sort runs out of memory under a tight limit when rows hold pages of reasoning.
        """
        size = -(-self.rows // min(MAX_BUCKETS, self.bytes // BUCKET_BYTES + 1))
        room = 0 if self.bytes > HELD_BYTES else 2 * HELD_BYTES
        buckets = [_Spill(self, room) for _ in range(0, self.rows, size)]
        for rows in tables:
            own, ranks = ranks[: len(rows)], ranks[len(rows) :]
            places = (own // size).astype(np.uint8)
            rows = rows.append_column("rank", pa.array(own)).take(np.argsort(places, kind="stable"))
            counts = np.bincount(places).tolist()
            for bucket, end, count in zip(buckets, accumulate(counts), counts, strict=False):
                if count:
                    bucket.write(rows.slice(end - count, count))
        for bucket in buckets:
            rows = pa.concat_tables(bucket.drain())
            rank = rows["rank"].to_numpy()
            yield rows.take(_inverse(rank - rank.min()))


def _with_columns(tables: Iterator[pa.Table], columns: Rows) -> Iterator[pa.Table]:
    done = 0
    for rows in tables:
        for name, values in columns.items():
            rows = rows.append_column(name, pa.array(values[done : done + len(rows)]))
        done += len(rows)
        yield rows


def _inverse(order: Array) -> Array:
    """Where each of 0, 1, 2 and so on stands."""
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order), dtype=np.int32)
    return places
