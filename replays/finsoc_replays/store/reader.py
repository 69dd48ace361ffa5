"""Reading runs, live or finished, without ever holding up their writers."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import pyarrow as pa

from finsoc_engine.errors import InputError
from finsoc_engine.tables import TABLES, schema
from finsoc_replays.store import views
from finsoc_replays.store.attach import Attachments
from finsoc_replays.store.columns import connect, literal, sql_type
from finsoc_replays.store.feed import FeedReader
from finsoc_replays.store.run import FEED, Run

MOST_ATTACHED = 100  # well under any system's limit of open files
STREAMED_ROWS = 100_000

_FAILURES = (duckdb.Error, pa.ArrowException, OSError)
T = TypeVar("T")


@dataclass(frozen=True)
class Source:
    run: str
    part: Path
    live: bool


class Reader:
    """SQL over some runs. `raw_<table>` holds the stored rows with a `run` column; the views name them.

    Only what a query mentions is built. One thread at a time may use a reader. It can reach no file outside
    the runs' folders, unless `own_files` says that the queries are the user's own.
    """

    def __init__(self, runs: Sequence[Run], own_files: bool = False) -> None:
        self.runs = list(runs)
        self._db = connect()
        if not own_files:
            folders = ", ".join(literal(f"{run.folder.resolve()}{os.sep}") for run in self.runs)
            self._db.execute(f"SET allowed_directories = [{folders}]; SET enable_external_access = false")
        self._sources: list[Source] | None = None
        self._attachments = Attachments(self._db)
        self._feeds: dict[Path, FeedReader] = {}
        self._built: set[str] = set()

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    def refresh(self) -> bool:
        """Take in what writers have committed since, and say whether anything changed."""

        def progress() -> object:
            return self._sources, [feed.offset for feed in self._feeds.values()], self.runs

        before = progress()
        self.runs = [run.reloaded() for run in self.runs]
        self._survey()
        if progress() == before:
            return False
        self._built.clear()
        return True

    @property
    def damaged(self) -> list[str]:
        """The parts that were skipped so far."""
        return list(self._attachments.damaged.values())

    def sql(self, query: str, parameters: list[Any] | None = None) -> pa.Table:
        rows: pa.Table | None = self._attempt(query, parameters, lambda result: result.to_arrow_table())
        return pa.table({}) if rows is None else rows

    def stream(self, query: str, parameters: list[Any] | None = None) -> Iterator[pa.RecordBatch]:
        """A result too large to hold, in at least one batch. Read it to its end before the next query."""

        def begin(result: duckdb.DuckDBPyRelation) -> Iterator[pa.RecordBatch]:
            batches = result.to_arrow_reader(STREAMED_ROWS)
            return chain([next(batches, None) or pa.RecordBatch.from_pylist([], schema=batches.schema)], batches)

        try:
            yield from self._attempt(query, parameters, begin) or ()
        except _FAILURES as error:
            raise InputError(f"The query failed. {error}") from None

    def _attempt(
        self, query: str, parameters: list[Any] | None, fetch: Callable[[duckdb.DuckDBPyRelation], T]
    ) -> T | None:
        while True:
            try:
                self._prepare(query)
                result = self._db.sql(query, params=parameters)
                return None if result is None else fetch(result)
            except _FAILURES as error:
                self._built.clear()
                if isinstance(error, duckdb.ProgrammingError | duckdb.DataError) or not self._attachments.find_damage():
                    raise InputError(f"The query failed. {error}") from None

    def _prepare(self, query: str) -> None:
        words = set(re.findall(r"\w+", query.lower()))
        if words & {"tables", "information_schema", "duckdb_views"}:
            words |= set(views.VIEWS)
        for name in sorted(words - self._built):
            if name in views.VIEWS:
                self._built.add(name)
                definition = views.VIEWS[name](self.runs)
                self._prepare(definition)
                self._db.execute(f"CREATE OR REPLACE VIEW {name} AS {definition}")
            elif name in views.LOOKUPS:
                self._built.add(name)
                self._db.register(name, views.LOOKUPS[name](self.runs))
            elif name.startswith("raw_") and name.removeprefix("raw_") in TABLES:
                self._built.add(name)
                self._build_raw(name.removeprefix("raw_"))

    def _survey(self) -> list[Source]:
        sources = []
        for run in self.runs:
            for part in run.parts():
                live = part.with_suffix(FEED).exists() and run.has_writer() and self._follow(part)
                sources.append(Source(run.id, part, live))
        self._feeds = {source.part: self._feeds[source.part] for source in sources if source.live}
        self._sources = sources
        return sources

    def _follow(self, part: Path) -> bool:
        try:
            self._feeds.setdefault(part, FeedReader(part.with_suffix(FEED))).catch_up()
        except FileNotFoundError:  # the part was closed just now
            return False
        return True

    def _build_raw(self, table: str) -> None:
        sources = self._survey() if self._sources is None else self._sources
        columns = schema(cell.description for run in self.runs for cell in run.manifest.cells)[table]
        empty = ", ".join(f'NULL::{sql_type(kind)} AS "{name}"' for name, kind in columns.items())
        selects = [f"SELECT NULL::VARCHAR AS run, {empty} WHERE false"]
        closed = sorted((one for one in sources if not one.live), key=lambda one: -one.part.lstat().st_size)
        selects += self._from_parts(closed[:MOST_ATTACHED], table)
        # The smallest parts are copied, a group at a time, so that few files are open at once.
        for first in range(MOST_ATTACHED, len(closed), MOST_ATTACHED // 2):
            selects += self._copied(closed[first : first + MOST_ATTACHED // 2], table, f"copy_{table}_{first}")
        for place, source in enumerate(sources):
            if source.live and (rows := self._feeds[source.part].table(table)) is not None:
                self._db.register(f"feed_{table}_{place}", rows)
                selects.append(f"SELECT {literal(source.run)} AS run, * FROM feed_{table}_{place}")
        self._db.execute(f"CREATE OR REPLACE TEMP VIEW raw_{table} AS {' UNION ALL BY NAME '.join(selects)}")

    def _from_parts(self, sources: list[Source], table: str) -> list[str]:
        aliases = self._attachments.attach([source.part for source in sources])
        return [
            f"SELECT {literal(part.parent.name)} AS run, * FROM {name}.main.{table}" for part, name in aliases.items()
        ]

    def _copied(self, sources: list[Source], table: str, name: str) -> list[str]:
        selects = self._from_parts(sources, table)
        if selects:
            self._db.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS {' UNION ALL BY NAME '.join(selects)}")
        for source in sources:
            self._attachments.detach(source.part)
        return [f"FROM {name}"] if selects else []
