"""Between the engine's numpy columns, Arrow and DuckDB."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from finsoc_engine.arrays import Array, Rows
from finsoc_engine.schema import Columns

SAFE_SETTINGS: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
SQL_TYPES = {
    "bool": "BOOLEAN",
    "int8": "TINYINT",
    "int32": "INTEGER",
    "int64": "BIGINT",
    "float64": "DOUBLE",
    "object": "VARCHAR",
    "bytes": "BLOB",
    "datetime64[us]": "TIMESTAMP",
}


def connect(**settings: Any) -> duckdb.DuckDBPyConnection:
    """Return an in-memory DuckDB connection that loads no extension and sees no Python variable."""
    connection = duckdb.connect(config=SAFE_SETTINGS | settings)
    connection.execute("SET python_enable_replacements = false")
    # In Jupyter without ipywidgets the bar is off already, and DuckDB refuses to set it.
    with suppress(duckdb.InvalidInputException):
        connection.execute("SET enable_progress_bar = false")
    return connection


def literal(text: object) -> str:
    """Return text as a SQL string literal, for statements that take no parameter, such as ATTACH."""
    return "'" + str(text).replace("'", "''") + "'"


def is_among(column: str, texts: Iterable[str]) -> str:
    """Return SQL for whether a column holds one of these texts."""
    listed = ", ".join(map(literal, texts))
    return f"({column} IN ({listed}))" if listed else "false"


def sql_type(kind: np.dtype[Any]) -> str:
    """Return DuckDB's name for a numpy type."""
    return SQL_TYPES[kind.name]


def to_arrow(rows: Rows, columns: Columns) -> pa.Table:
    """Return numpy columns as an Arrow table with the types in `columns`. NaN becomes null."""
    return pa.table({name: _array(values, columns[name]) for name, values in rows.items()})


def _array(values: Array, kind: np.dtype[Any]) -> Any:
    if kind.hasobject:
        try:
            return pa.array(values, pa.string())
        except UnicodeEncodeError:  # a lone surrogate, which JSON allows and UTF-8 does not
            return pa.array([text and text.encode(errors="replace").decode() for text in values], pa.string())
    return pa.array(values.astype(kind, copy=False), from_pandas=True)


def episodes_below(rows: pa.Table, limit: int) -> pa.Table:
    """Return the rows of the episodes numbered below `limit`."""
    return rows.filter(pc.less(rows["episode"], pa.scalar(limit, pa.int32())))  # a wider type would cast every row


def to_numpy(table: pa.Table) -> Rows:
    """Unknown numbers become NaN, so a column of whole numbers with gaps comes back as floats."""
    return {name: table[name].to_numpy() for name in table.column_names}
