"""Where commands print: results on stdout, as a page or one JSON value."""

import dataclasses
import json
import math
import sys
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel
from pydantic_core import to_json
from rich.console import Console

from finsoc_replays.output.figures import FigureFile
from finsoc_replays.output.files import is_stdout
from finsoc_replays.output.pages import Note, Page, with_text
from finsoc_replays.output.text import printable
from finsoc_tui.commands.common.streams import encodable
from finsoc_tui.drawing.page import drawn

PIPED_WIDTH = 160


def has_terminal() -> bool:
    """Whether standard input and output are both terminals, so that the app can open."""
    return sys.stdin.isatty() and sys.stdout.isatty()


def console(stderr: bool = False) -> Console:
    """Return a console that reads no markup from text, and has a fixed width when piped."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else PIPED_WIDTH
    return Console(markup=False, emoji=False, highlight=False, stderr=stderr, width=width)


def show(result: Any, page: Page, as_json: bool, figure: FigureFile | None = None) -> None:
    """Print a result as JSON or as its page, and save the page's plots if a figure is asked for."""
    if as_json:
        print_json(result)
    else:
        print_page(page)
    if figure:
        figure.save(page)
        print(f"Saved {figure.path} and {figure.numbers}.", file=sys.stderr)


def confirm_written(output: Path, result: object, lines: list[str], as_json: bool) -> None:
    """Say what was written to `output`, unless that is stdout."""
    if not is_stdout(output):
        show(result, Page("", [Note(line) for line in lines]), as_json)


def print_page(page: Page, stderr: bool = False) -> None:
    """Print a page, in characters that the stream can encode."""
    out = console(stderr)
    if not out.encoding.startswith("utf"):
        page = with_text(page, lambda text: encodable(printable(text), out.encoding))
    out.print(drawn(page))


def print_json(result: Any) -> None:
    """Print a result as one line of JSON."""
    print(json.dumps(jsonable(result), allow_nan=False), flush=True)


def print_rows_as_json(batches: Iterable[pa.RecordBatch]) -> None:
    """One JSON list, written as it comes. Nothing is written before the first rows are in hand."""
    opening = "["
    for batch in batches:
        if len(batch):
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            members = pc.binary_join_element_wise(*(_members(*column) for column in columns.items()), _text(","))
            rows: Any = pc.binary_join(pa.ListArray.from_arrays([0, len(members)], members), _text("},{"))
            sys.stdout.write(f"{opening}{{{rows[0].as_py()}}}")
            opening = ", "
    print("[]" if opening == "[" else "]", flush=True)


_to_json = partial(to_json, ensure_ascii=True, inf_nan_mode="null")
_text: Any = partial(pa.scalar, type=pa.large_string())


def _members(name: str, column: Any) -> Any:
    """Return `"name":value` for each row. Each distinct value is encoded once, which is several times quicker."""
    texts: Any
    values, places = column, None
    with suppress(pa.ArrowNotImplementedError):  # for lists and structs
        values, places = (encoded := column.dictionary_encode()).dictionary, encoded.indices
    if len(values) and (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        texts = pc.split_pattern(_text(_to_json(values.to_pylist())[1:-1]), ",").values
    else:
        texts = pa.array([_to_json(jsonable(value)) for value in values.to_pylist()], pa.large_string())
    key = _to_json(name).decode() + ":"
    texts = pc.binary_join_element_wise(_text(key), texts, _text(""))
    return texts if places is None else texts.take(places).fill_null(key + "null")


def jsonable(value: Any) -> Any:
    """Return plain JSON values, with null for what is not known.

    Pydantic's `to_jsonable_python` would turn SQL's decimals into strings, and fail on binary values.
    """
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value) if field.metadata.get("json", True))
        return {name: jsonable(getattr(value, name)) for name in names}
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if hasattr(value, "tolist"):
        return jsonable(value.tolist())
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
