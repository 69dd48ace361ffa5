"""One DuckDB file with the episodes and alarms of the runs that have ended, so that a query need not open them."""

import shutil
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa
from filelock import FileLock

from finsoc_engine.errors import FinsocError
from finsoc_engine.progress import batches
from finsoc_replays.store.columns import connect, is_among, literal
from finsoc_replays.store.index_file import IndexFile
from finsoc_replays.store.reader import Reader
from finsoc_replays.store.run_folder import RunFolder
from finsoc_replays.store.views import INDEXED, ROW_INDEX

MAX_EPISODES = 10_000  # in a larger run, opening it is little beside reading it
RUNS_AT_ONCE = 50


@dataclass(frozen=True)
class _Entry:
    stamp: str  # of the run's files
    has_rows: bool  # False if they could not all be read, so that every query opens the run and names its damage


class RowIndex:
    """The file is named by its checksum and never changes. `rows.index` has its name, and the runs that it holds."""

    def __init__(self, store: Path) -> None:
        self._listing = IndexFile[dict[str, _Entry]](store, "rows", dict[str, _Entry])
        self._folder = self._listing.path.parent

    def attach(self, db: duckdb.DuckDBPyConnection, runs: Sequence[RunFolder]) -> dict[str, bool]:
        """Bring the index up to date with all of a store's runs, if it can be written, and attach it to `db`.

        Returns for each run that has rows in it whether they are current.
        """
        ended = [run for run in runs if run.header.episodes <= MAX_EPISODES and run.status() != "running"]
        stamps = {run.id: run.files_stamp() for run in ended}
        file, entries = self._load(stamps)
        if {name: entry.stamp for name, entry in entries.items()} != stamps and self._listing.is_writable():
            # Where another process is updating it, the runs that it lacks are opened.
            with suppress(OSError, duckdb.Error, FinsocError), FileLock(self._folder / "rows.lock", timeout=0):
                kept = {name: entry for name, entry in entries.items() if stamps.get(name) == entry.stamp}
                new = {run: stamps[run.id] for run in ended if run.id not in kept}
                file, entries = self._update(file, kept, new)
        if file:
            with suppress(duckdb.Error):  # it was replaced just now
                db.execute(f"ATTACH {literal(file)} AS {ROW_INDEX} (TYPE duckdb, READ_ONLY)")
                return {name: stamps.get(name) == entry.stamp for name, entry in entries.items() if entry.has_rows}
        return {}

    def _load(self, stamps: dict[str, str]) -> tuple[Path | None, dict[str, _Entry]]:
        """A file is opened only if a stamp fits, which none does in a store that was copied from elsewhere."""
        for name, entries in self._listing.load().items():
            with suppress(OSError):
                file = self._folder / name
                if any(stamps.get(run) == entry.stamp for run, entry in entries.items()) and _name(file) == name:
                    return file, entries
        return None, {}

    def _update(
        self, old: Path | None, kept: dict[str, _Entry], new: dict[RunFolder, str]
    ) -> tuple[Path, dict[str, _Entry]]:
        draft, entries = self._folder / "rows-draft.duckdb", dict(kept)
        self._remove("rows-draft*")
        try:
            if old:
                shutil.copyfile(old, draft)
            with connect() as db:
                db.execute(f"ATTACH {literal(draft)} AS draft (TYPE duckdb, BLOCK_SIZE 16384); USE draft; BEGIN")
                for table in INDEXED:
                    db.execute(f"CREATE TABLE IF NOT EXISTS {table} (run VARCHAR)")
                    db.execute(f"DELETE FROM {table} WHERE NOT {is_among('run', kept)}")
                for batch in batches(list(new), RUNS_AT_ONCE, "Indexing new runs"):
                    whole = _add(db, {run: new[run] for run in batch})
                    entries |= {run.id: _Entry(new[run], run.id in whole) for run in batch}
                db.execute("COMMIT; CHECKPOINT draft")
            name = _name(draft)
            file = draft.replace(self._folder / name)
        finally:
            self._remove("rows-draft*")
        self._listing.save({name: entries})
        self._remove("rows-*", keep=file)
        return file, entries

    def _remove(self, pattern: str, keep: Path | None = None) -> None:
        for file in set(self._folder.glob(pattern)) - {keep}:
            with suppress(PermissionError):  # Windows keeps a file that a reader has open
                file.unlink()


def _add(db: duckdb.DuckDBPyConnection, stamps: dict[RunFolder, str]) -> set[str]:
    """Add the rows of those runs that can be read whole, and return their ids."""
    with Reader(list(stamps), quiet=True) as reader:
        tables: dict[str, pa.Table] = {table: reader.sql(f"FROM {view}") for table, view in INDEXED.items()}
        # A run that was moved away meanwhile gave no rows, and has its old stamp again if it comes back.
        whole = {run.id for run, stamp in stamps.items() if run.files_stamp() == stamp} - reader.partly_read()
    for table, rows in tables.items():
        fresh, known = db.from_arrow(rows), db.table(table).columns
        for name, kind in zip(fresh.columns, fresh.types, strict=True):
            if name not in known:
                db.execute(f'ALTER TABLE {table} ADD COLUMN "{name}" {kind}')
        db.register("fresh", rows)
        db.execute(f"INSERT INTO {table} BY NAME FROM fresh WHERE {is_among('run', whole)}")
    return whole


def _name(file: Path) -> str:
    checksum = 0
    with file.open("rb") as content:
        for block in iter(partial(content.read, 2**20), b""):
            checksum = zlib.crc32(block, checksum)
    return f"rows-{checksum:08x}.duckdb"
