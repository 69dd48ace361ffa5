"""Parquet and SQLite files, whose columns have names and types."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from finsoc_engine.errors import InputError, unknown
from finsoc_replays.logs.parsing.cells import Column, cell_text
from finsoc_replays.logs.parsing.fields import Fields, NotATableError
from finsoc_replays.logs.parsing.limits import MAX_ROWS, past_limit
from finsoc_replays.logs.parsing.streams import CHUNK_BYTES, opened

PARQUET, SQLITE = b"PAR1", b"SQLite format 3\0"
MAX_BATCH_ROWS = 80_000
SQLITE_BATCH_ROWS = 20_000

Chooser = Callable[[list[str], list[str]], dict[str, str]]
"""Takes all headers and those that are not nested, and returns the header to read under each name."""


def parquet_batches(path: Path, where: str, choose: Chooser) -> Iterator[pa.Table]:
    """Yield the chosen columns of a Parquet file. A struct's fields go by dotted names."""
    import pyarrow.parquet

    try:
        with opened(path) as file:
            source = pyarrow.parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
            if source.metadata.num_rows > MAX_ROWS:
                raise past_limit(where, MAX_ROWS, "rows")
            wanted = choose(_flat(source.schema_arrow.empty_table()).column_names, source.schema_arrow.names)
            groups = map(source.metadata.row_group, range(source.num_row_groups))
            widest = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
            size = min(CHUNK_BYTES // max(widest, 1) + 1, MAX_BATCH_ROWS)
            for batch in source.iter_batches(size, columns=list(set(wanted.values())), use_threads=False):
                batch.validate(full=True)
                whole = pa.Table.from_batches([batch])
                flat = _flat(whole)
                columns = {name: (whole if key in whole.schema.names else flat)[key] for name, key in wanted.items()}
                for name in columns.keys() - {"time", "date", "turn"}:
                    if pa.types.is_temporal(columns[name].type):  # Python's dates end before a database's 'infinity'
                        columns[name] = columns[name].cast(pa.string())
                yield pa.table(columns)
    except (pa.ArrowException, UnicodeDecodeError, KeyError) as error:
        raise InputError(f"{where} is a damaged Parquet file: {str(error).splitlines()[0]}") from None


def _flat(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def sqlite_batches(path: Path, where: str, choose: Chooser, fields: Fields) -> Iterator[pa.Table]:
    """Yield the chosen columns of the table that `fields` names, or else of the only one that has its fields."""
    try:
        uri = f"{path.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as database:
            table = _table_to_read(database, where, fields)
            headers = _headers(database, table)
            wanted = choose(headers, headers)
            # An index would change the order of the rows, and text is decoded as a whole column.
            database.text_factory = bytes
            query = f"SELECT {', '.join(map(_quoted, wanted.values()))} FROM {_quoted(table)} NOT INDEXED"
            cursor = database.execute(query)
            while rows := cursor.fetchmany(SQLITE_BATCH_ROWS):
                yield pa.table(dict(zip(wanted, map(_column, zip(*rows, strict=True)), strict=True)))
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read the SQLite database {where}: {error}.") from None


def write_ahead_log(path: Path) -> list[Path]:
    """Return the file that holds an SQLite database's latest rows, if it has one."""
    log = path.with_name(f"{path.name}-wal")
    with suppress(OSError):
        return [log] if log.stat().st_size else []
    return []


def _table_to_read(database: sqlite3.Connection, where: str, fields: Fields) -> str:
    kinds = dict(database.execute("SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view')").fetchall())
    names: list[str] = [name for name in kinds if not name.startswith("sqlite_")]
    if fields.table:
        if fields.table.lower() not in map(str.lower, names):
            raise NotATableError(str(unknown("table", fields.table, names, where)))
        return fields.table
    tables, fitting = [name for name in names if kinds[name] == "table"], []
    for name in tables:
        with suppress(NotATableError, sqlite3.OperationalError):  # a virtual table may need an extension
            headers = _headers(database, name)
            fields.require(fields.spellings(headers), headers, where)
            fitting.append(name)
    if len(choices := fitting or tables) == 1:
        return choices[0]
    if not names:
        raise NotATableError(f"{where} is an SQLite database without a table.")
    advice = f"Choose one with {fields.spell('table', 'NAME')}." if fields.spell else "Export the one with the prices."
    message = f"{where} has the tables {', '.join(fitting or names)}. {advice}"
    raise InputError(message) if fitting else NotATableError(message)


def _headers(database: sqlite3.Connection, table: str) -> list[str]:
    return [column[0] for column in database.execute(f"SELECT * FROM {_quoted(table)} LIMIT 0").description]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _column(cells: Sequence[Any]) -> Column:
    """One SQLite column may hold numbers beside text, and text that is not UTF-8."""
    with suppress(pa.ArrowException):
        column: Column = pa.array(cells)
        return column.cast(pa.string()) if pa.types.is_binary(column.type) else column
    texts = [cell.decode(errors="replace") if isinstance(cell, bytes) else cell_text(cell) for cell in cells]
    return pa.array(texts, pa.string())
