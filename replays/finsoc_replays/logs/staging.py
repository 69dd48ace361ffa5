"""Holding a whole log's entries, on disk if they are many, to give them back in order with little memory."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array
from finsoc_engine.errors import FinsocError
from finsoc_replays.logs.recount import in_time

HELD_BYTES = 160 << 20
BUCKET_BYTES = 16 << 20
MOST_BUCKETS = 128  # each is an open file


@contextmanager
def _room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FinsocError(f"Cannot hold the log in {gettempdir()}: {error}. Set TMPDIR to a roomier folder.") from None


class _Spill:
    """Tables in the order written. They go to a file once they are more than `room` bytes."""

    def __init__(self, path: Path, owner: ExitStack, room: int = 0) -> None:
        self._path, self._owner, self._room = path, owner, room
        self._held: list[pa.Table] = []
        self._file: pa.OSFile | None = None

    def write(self, rows: pa.Table) -> None:
        self._held.append(rows)
        self._room -= rows.nbytes
        if self._room < 0:
            if self._file is None:
                self._file = self._owner.enter_context(pa.OSFile(str(self._path), "w"))
                self._stream = pa.ipc.new_stream(self._file, rows.schema)
            while self._held:
                self._stream.write_table(self._held.pop(0))

    def read(self) -> Iterator[pa.Table]:
        yield from self._held
        if self._file is not None:
            self._file.close()
            with pa.OSFile(str(self._path), "r") as file:
                for batch in pa.ipc.open_stream(file):
                    yield pa.Table.from_batches([batch])

    def column(self, name: str) -> Array:
        return np.concatenate([rows[name].to_numpy().copy() for rows in self.read()])


class Stage(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.rows = self._bytes = 0
        with _room():
            self._folder = Path(self.enter_context(TemporaryDirectory(prefix="finsoc-import-")))
        self._spill = _Spill(self._folder / "entries", self, HELD_BYTES)
        self._last = {"time": -np.inf, "step": -np.inf}  # NaN once the column has stepped back

    def add(self, entries: pa.Table) -> None:
        if not len(entries):
            return
        for name, last in self._last.items():
            values = entries[name].to_numpy()
            rising = values[0] >= last and bool((values[1:] >= values[:-1]).all())
            self._last[name] = values[-1] if rising else np.nan
        self.rows += len(entries)
        self._bytes += entries.nbytes
        with _room():
            self._spill.write(entries)

    def ordered(self, by: str, by_first_time: bool) -> Iterator[pa.Table]:
        """In order of a column, or with equal values together, in order of their first time."""
        with _room():
            if by_first_time or np.isnan(self._last[by]):
                yield from self._sorted(self._ranks(self._order(by, by_first_time)))
            else:
                yield from self._spill.read()

    def by_time(self) -> Iterator[pa.Table]:
        """In the order of `in_time`."""
        with _room():
            yield from self._sorted(self._ranks(in_time(*map(self._spill.column, ("time", "step")))))

    def _order(self, by: str, by_first_time: bool) -> Array:
        key = self._spill.column(by)
        if by_first_time:
            values = np.unique(key)
            key, first = np.searchsorted(values, key), np.full(len(values), np.iinfo(np.int64).max)
            np.minimum.at(first, key, self._spill.column("time"))
            key = np.argsort(np.argsort(first, kind="stable")).astype(np.int32).take(key)
        return np.argsort(key, kind="stable")

    def _ranks(self, order: Array) -> Array:
        ranks = np.empty(self.rows, np.int32)
        ranks[order] = np.arange(self.rows, dtype=np.int32)
        return ranks

    def _sorted(self, ranks: Array) -> Iterator[pa.Table]:
        """Deal the rows into files by rank, and sort each file in memory.

        DuckDB's own sort runs out of memory under a tight limit when rows hold pages of reasoning.
        """
        size = -(-self.rows // min(MOST_BUCKETS, self._bytes // BUCKET_BYTES + 1))
        buckets: dict[int, _Spill] = {}
        for rows in self._spill.read():
            own, ranks = ranks[: len(rows)], ranks[len(rows) :]
            places = (own // size).astype(np.uint8)
            rows = rows.append_column("rank", pa.array(own)).take(np.argsort(places, kind="stable"))
            counts = np.bincount(places)
            for place, (end, count) in enumerate(zip(counts.cumsum().tolist(), counts.tolist(), strict=True)):
                if count:
                    if place not in buckets:
                        buckets[place] = _Spill(self._folder / str(place), self)
                    buckets[place].write(rows.slice(end - count, count))
        for place in sorted(buckets):
            rows = pa.concat_tables(buckets[place].read())
            yield rows.take(np.argsort(rows["rank"].to_numpy()))
