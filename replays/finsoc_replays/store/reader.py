"""Reading runs, live or finished, without ever holding up their writers."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import pyarrow as pa

from finsoc_engine.errors import InputError
from finsoc_engine.posix import allow_open_files
from finsoc_engine.schema import TABLES, Columns
from finsoc_replays.store import views
from finsoc_replays.store.attach import Attachments, PartReplacedError
from finsoc_replays.store.columns import connect, literal, sql_type
from finsoc_replays.store.dimensions import NAMES, DimensionTables, StoreScope
from finsoc_replays.store.feed import FeedReader
from finsoc_replays.store.label_view import KIND, LABELS_SQL, NO_LABELS, label_runs, labelled_run_id
from finsoc_replays.store.part import ZERO_WHEN_NULL
from finsoc_replays.store.run_folder import FEED, RunFolder, part_bytes

MAX_ATTACHED = 2000
FILES_PER_PART = 4  # so that the rest of the program, and other readers, can open files too
UNION = " UNION ALL BY NAME "
STREAMED_ROWS = 100_000

_FAILURES = (duckdb.Error, pa.ArrowException, OSError)
T = TypeVar("T")


class Reader:
    """SQL over some runs. `raw_<table>` holds the stored rows with their `run` and `wording`; the views name them.

    Only what a query mentions is built. One thread at a time may use a reader. It can reach no file outside
    the runs' folders, unless `own_files` says that the queries are the user's own. A damaged part is named in
    the log, unless `quiet`. `scope` is for a query over more runs than are opened, whose index is attached to `db`.
    """

    def __init__(
        self,
        runs: Sequence[RunFolder],
        own_files: bool = False,
        *,
        quiet: bool = False,
        scope: StoreScope | None = None,
        db: duckdb.DuckDBPyConnection | None = None,
    ) -> None:
        self.runs = list({run.id: run for run in runs}.values())
        self._dimensions = DimensionTables(self.runs, scope)
        self._db, self._own_files = db or connect(), own_files
        if not own_files:
            folders = ", ".join(literal(f"{run.folder.resolve()}{os.sep}") for run in self.runs)
            self._db.execute(f"SET allowed_directories = [{folders}]; SET enable_external_access = false")
        self._closed: list[Path] | None = None  # the parts that have no feed, once they are listed
        self._attachments = Attachments(self._db, quiet)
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
            return self._closed, {part: feed.offset for part, feed in self._feeds.items()}, self.runs

        before = progress()
        self.runs = [run.reloaded() for run in self.runs]
        self._find_parts()
        self.runs = list(map(_with_latest_names, self.runs))
        if progress() == before:
            return False
        self._dimensions = DimensionTables(self.runs)
        self._built.clear()
        self._attachments.detach_replaced()
        return True

    @property
    def damaged(self) -> list[str]:
        """The parts that were skipped so far."""
        return list(self._attachments.damaged.values())

    def partly_read(self) -> set[str]:
        """Return the ids of the runs that had a damaged part so far, or one that is being written."""
        return {part.parent.name for part in (*self._attachments.damaged, *self._feeds)}

    def sql(self, query: str, parameters: list[Any] | None = None, **tables: pa.Table) -> pa.Table:
        """Run a query, with `parameters` for its `?` marks. `tables` are the caller's own, for the query to name."""
        for name, table in tables.items():
            self._db.register(name, table)
        rows: pa.Table | None = self._attempt(query, parameters, lambda result: result.to_arrow_table())
        return pa.table({}) if rows is None else rows

    def stream(self, query: str, parameters: list[Any] | None = None) -> Iterator[pa.RecordBatch]:
        """A result too large to hold, in at least one batch. Read it to its end before the next query."""

        def begin(result: duckdb.DuckDBPyRelation) -> Iterator[pa.RecordBatch]:
            batches = result.to_arrow_reader(STREAMED_ROWS)
            return chain([next(batches, None) or pa.RecordBatch.from_pylist([], schema=batches.schema)], batches)

        try:
            batches = self._attempt(query, parameters, begin) or iter(())
            while (batch := self._interruptibly(lambda: next(batches, None))) is not None:
                yield batch
        except _FAILURES as error:
            raise InputError(f"The query failed. {error}") from None

    def _attempt(
        self, query: str, parameters: list[Any] | None, fetch: Callable[[duckdb.DuckDBPyRelation], T]
    ) -> T | None:
        def execute() -> T | None:
            result = self._db.sql(query, params=parameters)
            return None if result is None else fetch(result)

        while True:
            try:
                self._prepare(query)
                return self._interruptibly(execute)
            except PartReplacedError:
                self._built.clear()
            except _FAILURES as error:
                self._built.clear()
                if isinstance(error, duckdb.ProgrammingError | duckdb.DataError) or not self._attachments.find_damage():
                    raise InputError(f"The query failed. {error}") from None

    def _interruptibly(self, execute: Callable[[], T]) -> T:
        """Run a user's query in a thread, so that Ctrl-C stops it. DuckDB misses signals in a recursive one."""
        if not self._own_files:
            return execute()
        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(execute)
            try:
                return running.result()
            finally:
                while not running.done():  # an interrupt is lost if the query has yet to start
                    self._db.interrupt()
                    wait([running], timeout=0.05)

    def _prepare(self, query: str) -> None:
        words = views.words(query)
        if words & {"tables", "information_schema", "duckdb_views"}:
            words |= set(views.VIEWS)
        new_views = (words - self._built) & views.DEFINITIONS.keys()
        definitions = {name: views.DEFINITIONS[name](self._dimensions) for name in new_views}
        needed = words.union(*map(views.words, definitions.values())) - self._built
        dimensions, tables = needed & set(NAMES), [table for table in TABLES if f"raw_{table}" in needed]
        for name in dimensions:
            self._db.register(name, self._dimensions.table(name))
        if tables:
            self._build_raw(tables)
        if "labels" in definitions:
            labels = map(_labels, label_runs(self._dimensions.scope.runs))
            self._db.register("gathered_labels", pa.concat_tables([NO_LABELS, *labels]))
        for name, definition in definitions.items():
            self._db.execute(f"CREATE OR REPLACE VIEW {name} AS {definition}")
        self._built |= {*definitions, *dimensions, *(f"raw_{table}" for table in tables)}

    def _find_parts(self) -> list[Path]:
        """Catch up with the feeds of the live parts, and return the closed ones."""
        parts: dict[Path, RunFolder] = {}
        for run in self.runs:
            parts |= dict.fromkeys(listed := run.parts(), run)
            for part in run.missing_parts(listed):
                self._attachments.skip(part, "it is missing. If the run is a copy, copy it again.")
        self._feeds = {
            part: self._feeds[part]
            for part, run in parts.items()
            if part.with_suffix(FEED).exists() and run.has_writer() and self._follow(part)
        }
        self._closed = [part for part in parts if part not in self._feeds]
        return self._closed

    def _follow(self, part: Path) -> bool:
        try:
            self._feeds.setdefault(part, FeedReader(part.with_suffix(FEED))).catch_up()
        except FileNotFoundError:  # the part was closed just now
            return False
        return True

    def _build_raw(self, tables: list[str]) -> None:
        closed = self._closed
        if closed is None or not all(map(os.path.lexists, [*closed, *self._feeds])):  # a team merges some
            closed = self._find_parts()
        room = allow_open_files(min(len(closed), MAX_ATTACHED) * FILES_PER_PART) // FILES_PER_PART
        if len(closed) > room:
            closed = sorted(closed, key=part_bytes, reverse=True)
        origins = {
            run.folder: f"{literal(run.id)} AS run, {self._dimensions.wording(run)} AS wording"
            for run in self._dimensions.runs
        }
        growing = [run for run in self._dimensions.runs if run.header.world is None and run.header.status == "running"]
        for run in growing:
            description = run.manifest.cells[0].description
            origins[run.folder] += (
                f", {description.seat_count} AS agent_count, {len(description.assets)} AS asset_count"
            )
        copies = self._copy(closed[room:], tables, origins, max(1, room // 2))
        attached = self._attachments.attach(closed[:room])
        columns = self._dimensions.columns
        for table in tables:
            empty = ", ".join(f'NULL::{sql_type(kind)} AS "{name}"' for name, kind in columns[table].items())
            selects = [f"SELECT NULL::VARCHAR AS run, NULL::BIGINT AS wording, {empty} WHERE false"]
            selects += [*self._selects(attached, table, origins), *copies[table]]
            for index, (part, feed) in enumerate(self._feeds.items()):
                if (rows := feed.table(table)) is not None:
                    self._db.register(f"feed_{table}_{index}", rows)
                    selects.append(f"SELECT {origins[part.parent]}, * FROM feed_{table}_{index}")
            rows_sql = _named_rows(selects, columns[table]) if growing else UNION.join(selects)
            if table == "decisions":
                filled = ", ".join(f"coalesce({name}, 0::TINYINT) AS {name}" for name in ZERO_WHEN_NULL)
                rows_sql = f"SELECT * REPLACE ({filled}) FROM ({rows_sql})"
            self._db.execute(f"CREATE OR REPLACE TEMP VIEW raw_{table} AS {rows_sql}")

    def _copy(self, parts: list[Path], tables: list[str], origins: dict[Path, str], size: int) -> dict[str, list[str]]:
        """Parts that cannot stay open, which are the smallest, are copied a group at a time."""
        copies: dict[str, list[str]] = {table: [] for table in tables}
        for first in range(0, len(parts), size):
            attached = self._attachments.attach(parts[first : first + size])
            for table in tables:
                if selects := self._selects(attached, table, origins):
                    name = f"copy_{table}_{first}"
                    self._db.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS {UNION.join(selects)}")
                    copies[table].append(f"FROM {name}")
            for part in attached:
                self._attachments.detach(part)
        return copies

    def _selects(self, attached: dict[Path, str], table: str, origins: dict[Path, str]) -> list[str]:
        return [
            f"SELECT {origins[part.parent]}, * FROM {name}.main.{table}"
            for part, name in attached.items()
            if self._attachments.has_table(part, table)
        ]


def _labels(run: RunFolder) -> pa.Table:
    """A reader of its own keeps such a run out of the other views, and within its own folder."""
    with Reader([run]) as reader:
        question = str(run.manifest.details[KIND].get("question"))
        return reader.sql(LABELS_SQL, [labelled_run_id(run), question]).cast(NO_LABELS.schema)


def _named_rows(selects: list[str], columns: Columns) -> str:
    """Unite the selects, less the rows of an agent or asset that a live log has gained since its manifest was read."""
    rows = UNION.join([*selects, "SELECT 0 AS agent_count, 0 AS asset_count WHERE false"])
    tests = [f"({name} >= {name}_count) IS NOT TRUE" for name in ("agent", "asset") if name in columns]
    return f"SELECT * EXCLUDE (agent_count, asset_count) FROM ({rows}) WHERE {' AND '.join(tests) or 'true'}"


def _with_latest_names(run: RunFolder) -> RunFolder:
    """Rows may use names that a log has gained since its manifest was read. Its status stays as old as the rows."""
    cells = run.reloaded().manifest.cells
    if cells == run.manifest.cells:
        return run
    return RunFolder(run.folder, run.manifest.model_copy(update={"cells": cells}))
