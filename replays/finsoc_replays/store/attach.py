"""Opening closed parts, which may be damaged or come from an untrusted source."""

import logging
import os
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import duckdb

from finsoc_engine.schema import REQUIRED_TABLES, TABLES, schema
from finsoc_replays.store.columns import SQL_TYPES, literal, sql_type
from finsoc_replays.store.manifest import DamagedRunError

log = logging.getLogger("finsoc")

_COLUMN = rf'"?(\w+)"? ({"|".join(SQL_TYPES.values())})( USING COMPRESSION \w+)?'
_PLAIN_TABLE = re.compile(rf'CREATE TABLE "?\w+"?\({_COLUMN}(, {_COLUMN})*\);')
_NUMBERS = set(SQL_TYPES.values()) - {"VARCHAR", "BLOB", "TIMESTAMP"}
_ANY_NUMBER = ("probability", "conviction")  # a world may give these a type of its own
_LOGS = (".wal", ".wal.checkpoint", ".wal.recovery")  # DuckDB reads the last two only beside the first


class PartReplacedError(DamagedRunError):
    """A team's writer has moved a part's rows to another part, so the run's parts must be listed again."""


class Attachments:
    """Only plain tables are ever read: a view, a macro or a computed column in a part is never run."""

    def __init__(self, db: duckdb.DuckDBPyConnection, quiet: bool = False) -> None:
        self.damaged: dict[Path, str] = {}
        self._db, self._quiet = db, quiet
        self._aliases: dict[Path, str] = {}
        self._tables: dict[Path, list[str]] = {}
        self._count = 0

    def attach(self, parts: Sequence[Path]) -> dict[Path, str]:
        """Attach these parts, and return the database name of each that is not damaged.

        Raises PartReplacedError if one no longer exists.
        """
        fresh = [part for part in parts if part not in self._aliases and part not in self.damaged and self._open(part)]
        if fresh:
            try:
                self._check_tables(fresh)
            except duckdb.Error:
                self.find_damage()
        if not all(map(os.path.lexists, parts)):  # checked last, since a part's log is deleted just after it
            raise PartReplacedError("A part was deleted while it was read.")
        return {part: self._aliases[part] for part in parts if part in self._aliases}

    def has_table(self, part: Path, table: str) -> bool:
        return table in self._tables.get(part, REQUIRED_TABLES)

    def detach(self, part: Path) -> None:
        if alias := self._aliases.pop(part, None):
            self._db.execute(f"DETACH {alias}")

    def detach_replaced(self) -> None:
        """Close the parts that were deleted, which frees their space on disk."""
        for part in [part for part in self._aliases if not os.path.lexists(part)]:
            self.detach(part)

    def find_damage(self) -> bool:
        """After a read has failed, read every attached part whole to learn which is to blame."""
        known = len(self.damaged)
        for part, alias in list(self._aliases.items()):
            try:
                for table in self._tables.get(part, REQUIRED_TABLES):
                    self._db.execute(f"SELECT max(hash(*COLUMNS(*))) FROM {alias}.main.{table}").fetchall()
            except duckdb.Error as error:
                self._reject(part, str(error))
        return len(self.damaged) > known

    def skip(self, part: Path, reason: str) -> None:
        """Count a part as damaged, and say so once."""
        if part not in self.damaged:
            self.damaged[part] = f"{part.parent.name}/{part.name}"
            if not self._quiet:
                log.warning("Skipping the damaged part %s: %s", self.damaged[part], reason.splitlines()[0])

    def _open(self, part: Path) -> bool:
        logs = [Path(f"{part}{end}") for end in _LOGS] if os.path.lexists(f"{part}.wal") else []
        if any(file.is_symlink() or not file.is_file() for file in (part, *filter(os.path.lexists, logs))):
            return self._reject(part, "it is a link or a special file")
        self._count += 1
        try:
            self._db.execute(f"ATTACH {literal(part.resolve())} AS part_{self._count} (TYPE duckdb, READ_ONLY)")
        except duckdb.Error as error:
            return self._reject(part, str(error))
        self._aliases[part] = f"part_{self._count}"
        return True

    def _check_tables(self, parts: list[Path]) -> None:
        listed = self._db.execute(
            "SELECT database_name, table_name, sql FROM duckdb_tables() WHERE schema_name = 'main'"
        )
        made = {(alias, table): sql for alias, table, sql in listed.fetchall()}
        for part in parts:
            alias = self._aliases[part]
            self._tables[part] = [table for table in TABLES if table in REQUIRED_TABLES or (alias, table) in made]
            errors = (_table_error(table, made.get((alias, table), "")) for table in self._tables[part])
            if error := next(filter(None, errors), None):
                self._reject(part, error)

    def _reject(self, part: Path, reason: str) -> bool:
        self.detach(part)
        if os.path.lexists(part):
            self.skip(part, reason)
        return False


@lru_cache(maxsize=1024)
def _table_error(table: str, definition: str) -> str | None:
    """A view unites all runs, so one column of the wrong type would change that column for every run."""
    if not _PLAIN_TABLE.fullmatch(definition):
        return f"its {table} is not a plain table"
    known = {name: {sql_type(kind)} for name, kind in schema()[table].items() if name not in _ANY_NUMBER}
    known |= {"run": set(), "wording": set()}
    for name, kind, _ in re.findall(_COLUMN, definition):
        if kind not in known.get(name.lower(), _NUMBERS):
            return f"its {table} cannot have a column {name} of type {kind}"
    return None
