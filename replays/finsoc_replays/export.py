"""Writing a run's views to files that other tools read."""

import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import grouped
from finsoc_engine.description import merged
from finsoc_engine.errors import InputError, unknown
from finsoc_replays.store import Reader, Run
from finsoc_replays.store.columns import connect, literal, to_numpy
from finsoc_replays.store.files import why_unwritten
from finsoc_replays.store.views import VIEWS

FORMATS = {"parquet": "FORMAT parquet", "csv": "FORMAT csv", "jsonl": "FORMAT json"}
SORTED_ROWS = 250_000
_FIRST_COLUMNS = re.compile(rb'(run,|\{"run":"[^"]*",")(episode|scenario)\b')
_LONG = ("turns", "decisions", "calls", "events")
_ORDER = ("episode", "turn", "phase", "kind", "seat", "asset", "attempt")


def export(run: Run, path: Path, view: str | None = None, file_format: str | None = None) -> dict[str, Path]:
    """A file takes one view, `decisions` by default. A folder takes them all, as Parquet by default."""
    if view is not None and view not in VIEWS:
        raise unknown("view", view, VIEWS)
    to_folder = path.is_dir() or not path.suffix
    chosen = (file_format or ("parquet" if to_folder else path.suffix[1:])).lower().replace("ndjson", "jsonl")
    if chosen not in FORMATS:
        raise InputError(f"Cannot export as {chosen!r}. Name a .parquet, .csv or .jsonl file, or a folder.")
    files = {view or "decisions": path}
    if to_folder:
        files = {name: path / f"{name}.{chosen}" for name in ([view] if view else VIEWS)}
        for file in files.values():
            if os.path.lexists(file) and not _is_export(file):
                raise InputError(f"{file} is there already, and is no export. Move it, or name another folder.")
    with Reader([run], own_files=True) as reader:
        for name, file in files.items():
            draft = file.with_name(f".{file.name}.tmp")
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                draft.touch()
                try:
                    _write(reader, name, chosen, draft)
                    draft.replace(file)
                finally:
                    draft.unlink(missing_ok=True)
            except (OSError, duckdb.Error, InputError) as error:
                raise InputError(f"Cannot write {file}: {why_unwritten(error)}.") from None
    return files


def _is_export(file: Path) -> bool:
    """In a folder, which file is replaced is our choice and not the user's: it may be their own log."""
    try:
        if file.suffix == ".parquet":
            from pyarrow.parquet import read_schema

            return bool(_FIRST_COLUMNS.match(",".join(read_schema(file).names).encode()))
        with file.open("rb") as opened:
            return not (head := opened.read(1000)) or bool(_FIRST_COLUMNS.match(head))
    except (OSError, pa.ArrowException):
        return False


def _write(reader: Reader, view: str, file_format: str, file: Path) -> None:
    columns = reader.sql(f"FROM {view} LIMIT 0").schema
    selected = [
        _as_text(one.name) if file_format == "csv" and pa.types.is_string(one.type) else f'"{one.name}"'
        for one in columns
    ]
    phases = [literal(one.name) for one in merged([cell.description.phases for cell in reader.runs[0].manifest.cells])]
    keys = {name: name for name in _ORDER} | {"phase": f"list_position([{', '.join(phases)}], phase)"}
    order = ", ".join(key for name, key in keys.items() if name in columns.names) or "run"
    queries = [
        f"SELECT {', '.join(selected)} FROM {view} WHERE {rows} ORDER BY {order}" for rows in _slices(reader, view)
    ]
    copy = f"TO {literal(file.resolve())} ({FORMATS[file_format]}, USE_TMP_FILE false)"
    if len(queries) == 1:
        reader.sql(f"COPY ({queries[0]}) {copy}")
        return
    with connect(threads=1) as db, ThreadPoolExecutor(1) as thread:  # more would hold what they cannot yet write
        batches = (batch for rows in _one_ahead(thread, reader.sql, queries) for batch in rows.to_batches())
        db.register("sorted", pa.RecordBatchReader.from_batches(columns, batches))
        db.execute(f"COPY sorted {copy}")


def _as_text(name: str) -> str:
    """A spreadsheet runs a cell that starts with one of these signs, which all come before "A"."""
    text = f'"{name}"::VARCHAR'  # it may be JSON
    guarded = rf"""regexp_replace({text}, '^(\s*[-=+@]|[\t\r])', '''\1')"""
    return f"""CASE WHEN {text} < 'A' THEN {guarded} ELSE {text} END AS "{name}" """


def _one_ahead(thread: ThreadPoolExecutor, read: Callable[[str], pa.Table], queries: list[str]) -> Iterator[pa.Table]:
    """The next piece is sorted while this one is written."""
    coming = thread.submit(read, queries[0])
    for query in queries[1:]:
        rows, coming = coming.result(), thread.submit(read, query)
        yield rows
    yield coming.result()


def _slices(reader: Reader, view: str) -> list[str]:
    """Conditions that cut a long view into consecutive pieces, each small enough to sort in memory."""
    if view not in _LONG:
        return ["true"]
    found = to_numpy(
        reader.sql(f"SELECT episode, count(*) AS n, max(turn) AS last FROM raw_{view} GROUP BY 1 ORDER BY 1")
    )
    slices = []
    for rows in grouped((found["n"].cumsum() - found["n"]) // SORTED_ROWS).values():
        episodes, last = found["episode"][rows], int(found["last"][rows[-1]])
        pieces = min(found["n"][rows[-1]] // SORTED_ROWS, last)  # only the last episode of a piece can be long
        slices.append(f"episode BETWEEN {episodes[0]} AND {episodes[-1] - (pieces > 1)}")
        cuts = np.linspace(-1, last, pieces + 1).astype(int) if pieces > 1 else ()
        slices += [f"episode = {episodes[-1]} AND turn > {start} AND turn <= {end}" for start, end in pairwise(cuts)]
    return slices if len(slices) > 1 else ["true"]
