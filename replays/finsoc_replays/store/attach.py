"""Opening closed parts, which may be damaged or come from a stranger."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import duckdb

from finsoc_engine.tables import TABLES
from finsoc_replays.store.columns import SQL_TYPES, literal

log = logging.getLogger("finsoc")

_COLUMN = rf'"?\w+"? ({"|".join(SQL_TYPES.values())})( USING COMPRESSION \w+)?'
_PLAIN_TABLE = re.compile(rf'CREATE TABLE "?\w+"?\({_COLUMN}(, {_COLUMN})*\);')


class Attachments:
    """Only plain tables are ever read: a view, a macro or a computed column in a part is never run."""

    def __init__(self, db: duckdb.DuckDBPyConnection) -> None:
        self.damaged: dict[Path, str] = {}
        self._db = db
        self._aliases: dict[Path, str] = {}
        self._count = 0

    def attach(self, parts: Sequence[Path]) -> dict[Path, str]:
        """The names under which the sound ones can be queried."""
        fresh = [part for part in parts if part not in self._aliases and part not in self.damaged and self._open(part)]
        if fresh:
            try:
                self._check_tables(fresh)
            except duckdb.Error:
                self.find_damage()
        return {part: self._aliases[part] for part in parts if part in self._aliases}

    def detach(self, part: Path) -> None:
        if alias := self._aliases.pop(part, None):
            self._db.execute(f"DETACH {alias}")

    def find_damage(self) -> bool:
        """After a read has failed, read every attached part whole to learn which is to blame."""
        known = len(self.damaged)
        for part, alias in list(self._aliases.items()):
            try:
                for table in TABLES:
                    self._db.execute(f"SELECT max(hash(*COLUMNS(*))) FROM {alias}.main.{table}").fetchall()
            except duckdb.Error as error:
                self._reject(part, str(error))
        return len(self.damaged) > known

    def _open(self, part: Path) -> bool:
        if any(file.is_symlink() for file in (part, Path(f"{part}.wal"))) or not part.is_file():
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
        plain = {(alias, table) for alias, table, sql in listed.fetchall() if _PLAIN_TABLE.fullmatch(sql)}
        for part in parts:
            if strange := [table for table in TABLES if (self._aliases[part], table) not in plain]:
                self._reject(part, f"its {strange[0]} is not a plain table")

    def _reject(self, part: Path, reason: str) -> bool:
        self.detach(part)
        self.damaged[part] = f"{part.parent.name}/{part.name}"
        log.warning("Skipping the damaged part %s: %s", self.damaged[part], reason.splitlines()[0])
        return False
