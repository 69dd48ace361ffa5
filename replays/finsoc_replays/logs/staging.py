"""Holding a whole log's entries on disk, to give them back in order with little memory."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pyarrow as pa

from finsoc_engine.errors import FinsocError
from finsoc_replays.files.tables import BATCH_ROWS
from finsoc_replays.store.columns import connect

SORT_MEMORY = "256MB"


class Stage(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.rows = 0
        self._folder = Path(self.enter_context(TemporaryDirectory(prefix="finsoc-import-")))
        self._file = self._folder / "entries.arrow"
        self._writer: pa.ipc.RecordBatchStreamWriter | None = None
        self._last = {"time": -np.inf, "step": -np.inf}  # NaN once the column has stepped back

    def add(self, entries: pa.Table) -> None:
        if not len(entries):
            return
        for name, last in self._last.items():
            values = entries[name].to_numpy()
            rising = values[0] >= last and bool((values[1:] >= values[:-1]).all())
            self._last[name] = values[-1] if rising else np.nan
        entries = entries.append_column("place", pa.array(np.arange(self.rows, self.rows + len(entries), dtype="i4")))
        self.rows += len(entries)
        try:
            if self._writer is None:
                self._writer = pa.ipc.new_stream(self.enter_context(pa.OSFile(str(self._file), "w")), entries.schema)
            self._writer.write_table(entries)
        except OSError as error:
            raise self._no_room(error) from None

    def ordered(self, by: str, by_first_time: bool) -> Iterator[pa.Table]:
        """In order of a column, or with equal values together, in order of their first time."""
        assert self._writer
        self._writer.close()
        batches = pa.ipc.open_stream(self.enter_context(pa.OSFile(str(self._file), "r")))
        try:
            if by_first_time or np.isnan(self._last[by]):
                db = self.enter_context(connect(memory_limit=SORT_MEMORY, temp_directory=str(self._folder), threads=2))
                db.register("entries", batches)
                first = f"min(time) OVER (PARTITION BY {by}), " * by_first_time
                batches = db.sql(f"FROM entries ORDER BY {first}{by}, place").to_arrow_reader(BATCH_ROWS)
            for batch in batches:
                yield pa.Table.from_batches([batch])
        except (OSError, duckdb.Error) as error:
            raise self._no_room(error) from None

    def _no_room(self, error: Exception) -> FinsocError:
        cause = str(error).splitlines()[0]
        return FinsocError(f"Cannot hold the log in {self._folder.parent}: {cause}. Set TMPDIR to a roomier folder.")
