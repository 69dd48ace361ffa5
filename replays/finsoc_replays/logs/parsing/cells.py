"""Helpers for columns of cells. Slow work is done once for each distinct value."""

import json
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from finsoc_engine.arrays import Array, Bools
from finsoc_engine.errors import InputError

Column = Any
"""An Arrow array of any type."""

FILE_NAME, FILE_NUMBER = "file name", "file number"  # columns of a log that has several files
NOTHING = frozenset({"", "-", "—", "na", "n/a", "#n/a", "nan", "nat", "none", "null", "\\n"})
_INVISIBLE = str.maketrans("", "", "\0\u200b\ufeff")


class UndecidedError(InputError):
    """Cells can be read in two ways. Others in the file may settle it; otherwise the user must."""


def column_of(rows: pa.Table, name: str) -> Column:
    """The column as one array of numbers, times or text, all null if the table lacks it."""
    if name not in rows.column_names:
        return pa.nulls(len(rows), pa.string())
    column: Column = rows[name].chunk(0) if rows[name].num_chunks == 1 else rows[name].combine_chunks()
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    typed = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_timestamp, pa.types.is_date)
    return column if any(is_kind(column.type) for is_kind in typed) else as_text(column)


def as_text(column: Column) -> Column:
    """Return the cells as strings, whatever their type."""
    with suppress(pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return column.cast(pa.string())
    return pa.array(list(map(cell_text, values_of(column))), pa.string())


def values_of(column: Column) -> list[Any]:
    """Return the cells as Python's values. Raises InputError for a time that Python cannot hold."""
    try:
        return list(column.to_pylist())
    except (OverflowError, pa.ArrowInvalid):
        raise InputError(f"A column of the type {column.type} has a time out of range, or an unknown zone.") from None


def cast_or_none(column: Column, kind: pa.DataType, exact: bool = False) -> Column | None:
    """Cast a column to `kind`, or return None if any cell is neither plainly of that type nor empty."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        _without_nothing(column[:20]).cast(kind, safe=exact)  # failing on every cell is slow
        with suppress(pa.ArrowInvalid):
            return column.cast(kind, safe=exact)
        return _without_nothing(column).cast(kind, safe=exact)
    return None


def _without_nothing(column: Column) -> Column:
    if not pa.types.is_string(column.type):
        return column
    return pc.if_else(pc.is_in(pc.ascii_lower(column), pa.array(list(NOTHING))), pa.scalar(None, pa.string()), column)


def distinct(column: Column) -> tuple[list[str], Array]:
    """The different texts, with "" for null, and each cell's place among them."""
    if 0 < len(column) == column.null_count:
        return [""], np.zeros(len(column), np.int32)
    coded = pc.dictionary_encode(column, null_encoding="encode")
    return [text or "" for text in as_text(coded.dictionary).to_pylist()], coded.indices.to_numpy()


def blank(rows: pa.Table) -> Array:
    """Which rows have nothing but spaces in them."""
    empty = np.ones(len(rows), bool)
    for name in set(rows.column_names) - {"row", FILE_NAME, FILE_NUMBER}:
        text: Column = pc.utf8_trim_whitespace(as_text(column_of(rows, name)))
        empty &= lengths(text) == 0
    return empty


def matching(texts: Column, pattern: str) -> Bools:
    """Which texts hold a match of an RE2 pattern. A null does not."""
    matches: Column = pc.match_substring_regex(texts, pattern)
    return np.array(matches.fill_null(False))


def with_problem(rows: pa.Table, unusable: Array, problem: str) -> pa.Table:
    """The rows, with this `problem` for those that the mask picks."""
    column: Column = pc.if_else(pa.array(unusable, pa.bool_()), pa.scalar(problem), column_of(rows, "problem"))
    return rows.select([name for name in rows.column_names if name != "problem"]).append_column("problem", column)


def with_headers(rows: pa.Table, columns: Mapping[str, str]) -> pa.Table:
    """The rows, carrying the header of each field. A header may say how to read its cells, as `Time (UTC+8)` does."""
    headers = {f"header of {name}".encode(): header.encode() for name, header in columns.items()}
    return rows.replace_schema_metadata({**(rows.schema.metadata or {}), **headers})


def header_of(rows: pa.Table, name: str) -> str:
    """Return a field's header, as `with_headers` kept it."""
    return (rows.schema.metadata or {}).get(f"header of {name}".encode(), b"").decode()


def lengths(texts: Column) -> Array:
    """Return each cell's length in bytes, with 0 for a null."""
    sizes: Column = pc.binary_length(texts)
    return np.asarray(sizes.fill_null(0))


def tidy(text: str) -> str:
    """Normalize the accents, full-width letters and spaces of a text."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_INVISIBLE).split())


def storable(text: str) -> str:
    """Replace lone surrogates, which JSON and file names allow and UTF-8 does not."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def cell_text(value: object) -> str | None:
    """Return a value as the text of a table cell, or None for None."""
    if value is None or (type(value) is str and value.isascii()):
        return value
    if type(value) is float or type(value) is int:
        return str(value)
    if isinstance(value, BaseException):
        value = repr(value)  # a time-out has no text
    if isinstance(value, list | dict):
        value = json.dumps(value, default=str, ensure_ascii=False)
    return storable(str(value.value if isinstance(value, Enum) else value))


def quoted(text: object, limit: int = 60) -> str:
    """Return a text in quotes for a message, cut to `limit` characters."""
    whole = str(text)
    return repr(whole if len(whole) <= limit else whole[: limit - 1] + "…")
