"""Reading the last parts of a team's run, in order to resume it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from finsoc_engine.schema import TABLES
from finsoc_replays.store.attach import Attachments
from finsoc_replays.store.columns import connect
from finsoc_replays.store.feed import JOURNAL, Commit
from finsoc_replays.store.manifest import DamagedRunError
from finsoc_replays.store.part import by_table
from finsoc_replays.store.run_folder import RunFolder, part_bytes

SMALL_PART_BYTES = 400_000  # such a part is taken into the next, so that many restarts do not leave many parts


class LastParts:
    """Reads parts from the last one back, and only as far as it must. Raises DamagedRunError if it needs a bad one."""

    def __init__(self, run: RunFolder) -> None:
        self._parts, self._db = run.parts(), connect(threads=1)
        self._attachments = Attachments(self._db)

    def journal(self, after: int) -> Iterator[dict[str, Any]]:
        """Yield the rows of `journal` whose `step` is above `after`, in order."""
        needed, last = [], 0
        for part in reversed(self._parts):
            if len(steps := self._read(part, JOURNAL, "step").get("step", [])):
                needed.append(part)
                last = max(last, steps[-1])
                if steps[0] <= after + 1:
                    break
            if len(needed) > 1:
                self._attachments.detach(part)
        if last < after:
            raise DamagedRunError("Its last rows are missing.")
        for part in reversed(needed):
            yield from self._query(part, f"FROM part.{JOURNAL} WHERE step > {after}").to_pylist()
            if part != needed[0]:
                self._attachments.detach(part)

    def replaced(self, pending: int) -> tuple[list[Path], Commit]:
        """Return the parts that the next one is to replace, and their rows that it must hold.

        Those are the parts with the last `pending` decisions, which may yet be corrected, and a small last one.
        A part with the row of `episodes` holds only what was written for a stop, which is dropped.
        """
        parts: list[Path] = []
        rows: Commit = []
        with self._db:
            for part in reversed(self._parts):
                if not self._read(part, "episodes", "episode")["episode"]:
                    if pending <= 0 and (rows or part_bytes(part) > SMALL_PART_BYTES):
                        break
                    stored = (table for table in TABLES if self._attachments.has_table(part, table))
                    tables = {table: self._query(part, f"FROM part.{table}") for table in stored}
                    pending -= len(tables["decisions"])
                    rows[:0] = [(table, held) for table, held in tables.items() if len(held)]
                parts.insert(0, part)
        return parts, [(table, _correctable(held) if table == "decisions" else held) for table, held in by_table(rows)]

    def close(self) -> None:
        """Close the parts."""
        self._db.close()

    def _read(self, part: Path, table: str, column: str) -> dict[str, list[Any]]:
        self._alias(part)
        if not self._attachments.has_table(part, table):
            return {}
        listed = self._query(part, f"FROM part.{table} LIMIT 0").column_names
        return self._query(part, f"SELECT {column} FROM part.{table}").to_pydict() if column in listed else {}

    def _alias(self, part: Path) -> str:
        if not (alias := self._attachments.attach([part]).get(part)):
            raise DamagedRunError(f"Its {part.name} is damaged.")
        return alias

    def _query(self, part: Path, query: str) -> pa.Table:
        rows: pa.Table = self._db.sql(query.replace("part.", f"{self._alias(part)}.main.")).to_arrow_table()
        return rows


def _correctable(decisions: pa.Table) -> pa.Table:
    if "conviction" in decisions.column_names:
        return decisions
    return decisions.append_column("conviction", pa.nulls(len(decisions), pa.float64()))
