"""Writing one part: a DuckDB file that holds every table, and never changes once closed."""

from pathlib import Path

import pyarrow as pa

from finsoc_engine.tables import Columns
from finsoc_replays.store import feed
from finsoc_replays.store.columns import connect, literal, sql_type

STORAGE_VERSION = "v2.0.0"
BLOCK_SIZE = 16_384  # keeps a small run small


class Part:
    def __init__(self, path: Path, schema: dict[str, Columns]) -> None:
        self._db = connect(threads=1, checkpoint_threshold="1GB")
        options = f"STORAGE_VERSION {literal(STORAGE_VERSION)}, BLOCK_SIZE {BLOCK_SIZE}"
        self._db.execute(f"ATTACH {literal(path.resolve())} AS part ({options}); USE part; BEGIN")
        for table, columns in schema.items():
            listed = ", ".join(f'"{name}" {sql_type(kind)}' for name, kind in columns.items())
            self._db.execute(f"CREATE TABLE {table} ({listed})")
        self._db.execute("COMMIT")

    def commit(self, commit: feed.Commit) -> None:
        """Store all of it, or none."""
        self._db.execute("BEGIN")
        for table, rows in commit:
            self._db.register("fresh", rows)
            self._db.execute(f"INSERT INTO {table} BY NAME SELECT * FROM fresh")
        self._db.execute("COMMIT")
        self._db.unregister("fresh")

    def close(self) -> None:
        self._db.close()


def by_table(pieces: feed.Commit) -> feed.Commit:
    """One Arrow table for each table of the store."""
    tables: dict[str, list[pa.Table]] = {}
    for name, rows in pieces:
        tables.setdefault(name, []).append(rows)
    return [(name, pa.concat_tables(rows, promote_options="default")) for name, rows in tables.items()]
