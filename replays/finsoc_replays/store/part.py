"""Writing one part: a DuckDB file that holds some of a run's rows, and never changes once closed."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from finsoc_engine.schema import REQUIRED_TABLES, Columns
from finsoc_replays.store import feed
from finsoc_replays.store.attach import Attachments
from finsoc_replays.store.columns import connect, literal, sql_type
from finsoc_replays.store.manifest import DamagedRunError
from finsoc_replays.store.run_folder import DRAFT

STORAGE_VERSION = "v2.0.0"
SMALL_BLOCKS, LARGE_BLOCKS = 16_384, 262_144  # small ones keep a small run small; large ones pack a bulk run

ZERO_WHEN_NULL = ("phase", "status")  # columns of decisions that many runs never need
SETTINGS = {
    "threads": 1,
    "checkpoint_threshold": "64MB",
    "memory_limit": "160MB",  # DuckDB would otherwise keep in memory all that it has written
    "max_vacuum_tasks": 0,  # nothing is ever deleted, so merging row groups would only write them twice
}

# Left to choose, DuckDB spends longer trying out encodings than the engine spends on the episodes.
_ENCODINGS = {
    "decisions": {
        **dict.fromkeys(("episode", "turn", "phase", "status"), "rle"),
        **dict.fromkeys(("stance", "probability", "action", "quantity"), "uncompressed"),
        "agent": "bitpacking",
        "conviction": "alp",
        "reasoning": "zstd",
    },
    "calls": dict.fromkeys(("prompt", "raw"), "zstd"),
}


class Part:
    """A column or an optional table is added when it first has a value, since an empty one costs time and space.

    The file appears at `path` with the `first_rows` already in it.
    """

    def __init__(
        self, path: Path, schema: dict[str, Columns], bulk: bool = False, first_rows: feed.Commit | None = None
    ) -> None:
        self._schema = schema
        self._columns = {table: ["episode"] for table in schema}
        self._empty = set(schema)
        spill = str(path.resolve().with_suffix(".spill"))
        self._db = connect(**SETTINGS, temp_directory=spill)
        # Made under another name, so that a crash never leaves a part without its tables.
        draft = path.resolve().with_suffix(DRAFT)
        for stale in (draft, Path(f"{draft}.wal"), Path(f"{path}.wal")):
            stale.unlink(missing_ok=True)
        options = f"STORAGE_VERSION {literal(STORAGE_VERSION)}, BLOCK_SIZE {LARGE_BLOCKS if bulk else SMALL_BLOCKS}"
        tables = "".join(f"CREATE TABLE part.{table} (episode INTEGER); " for table in REQUIRED_TABLES)
        self._db.execute(f"ATTACH {literal(draft)} AS part (TYPE duckdb, {options}); BEGIN; {tables} COMMIT; USE part")
        if first_rows:
            self.commit(first_rows)
        self._db.execute("CHECKPOINT part; USE memory; DETACH part")
        draft.replace(path)
        self._db.execute(f"ATTACH {literal(path.resolve())} AS part; USE part")

    def commit(self, commit: feed.Commit) -> None:
        """Store all of it, or none."""
        commit = [(table, rows) for table, rows in commit if len(rows)]
        commit = [(table, _without_zeros(rows) if table == "decisions" else rows) for table, rows in commit]
        for table, rows in commit:
            filled = [name for name in rows.column_names if rows[name].null_count < len(rows)]
            if table == feed.CORRECTIONS:
                self._widen("decisions", [name for name in filled if name != "row"])
            else:
                self._widen(table, filled)
        self._db.execute("BEGIN")
        for table, rows in commit:
            if table == feed.CORRECTIONS:
                self._correct(rows)
                continue
            self._db.register(
                "fresh", rows.select([name for name in rows.column_names if name in self._columns[table]])
            )
            self._db.execute(f"INSERT INTO {table} BY NAME SELECT * FROM fresh")
        self._db.execute("COMMIT")
        self._db.unregister("fresh")

    def copy_from(self, parts: list[Path]) -> None:
        """Store all rows of some closed parts, in their order. Raises DamagedRunError if one is damaged."""
        attachments = Attachments(self._db)
        attached = attachments.attach(parts)
        if attachments.damaged:
            raise DamagedRunError("one of them is damaged")
        for table in self._schema:
            sources = [
                f"FROM {name}.main.{table}" for part, name in attached.items() if attachments.has_table(part, table)
            ]
            if rows := " UNION ALL BY NAME ".join(sources):
                self._widen(table, self._db.sql(rows).columns)
                self._db.execute(f"INSERT INTO {table} BY NAME {rows}")
        self._db.execute("CHECKPOINT part")  # closing does this too, but hides a failure

    def _correct(self, corrections: pa.Table) -> None:
        values = {name: f"fresh.{name}" for name in feed.CORRECTED}
        values |= {name: f"coalesce(fresh.{name}, decisions.{name})" for name in feed.FILLED}
        stored = set(self._columns["decisions"]).intersection(corrections.column_names)
        changes = ", ".join(f"{name} = {value}" for name, value in values.items() if name in stored)
        self._db.register("fresh", corrections)
        self._db.execute(f"UPDATE decisions SET {changes} FROM fresh WHERE decisions.rowid = fresh.row")

    def _widen(self, table: str, columns: list[str]) -> None:
        known = self._columns[table]
        new = [name for name in columns if name not in known]
        if new and table in self._empty:
            listed = ", ".join(self._definition(table, name) for name in known + new)
            self._db.execute(f"CREATE OR REPLACE TABLE {table} ({listed})")
        else:
            for name in new:
                self._db.execute(f'ALTER TABLE {table} ADD COLUMN "{name}" {sql_type(self._schema[table][name])}')
        known += new
        self._empty.discard(table)

    def _definition(self, table: str, name: str) -> str:
        encoding = _ENCODINGS.get(table, {}).get(name)
        definition = f'"{name}" {sql_type(self._schema[table][name])}'
        return f"{definition} USING COMPRESSION {encoding}" if encoding else definition

    def interrupt(self) -> None:
        """From any thread: make the statement under way fail."""
        self._db.interrupt()

    def close(self) -> None:
        self._db.close()


def _without_zeros(decisions: pa.Table) -> pa.Table:
    present = [name for name in ZERO_WHEN_NULL if name in decisions.column_names]
    return decisions.drop_columns([name for name in present if not pc.max(decisions[name]).as_py()])


def by_table(pieces: feed.Commit) -> feed.Commit:
    """One Arrow table for each table of the store."""
    tables: dict[str, list[pa.Table]] = {}
    for name, rows in pieces:
        tables.setdefault(name, []).append(rows)
    return [(name, pa.concat_tables(rows, promote_options="default")) for name, rows in tables.items()]
