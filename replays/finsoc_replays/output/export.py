"""Writing a run's views to files that other tools read."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import grouped
from finsoc_engine.errors import InputError, unknown
from finsoc_engine.progress import tracked
from finsoc_replays.output.files import Outputs, is_folder
from finsoc_replays.store import Reader, Run, select
from finsoc_replays.store.columns import connect, literal, to_numpy
from finsoc_replays.store.files import why_unwritten
from finsoc_replays.store.views import VIEWS, row_order

FORMATS = {"parquet": "FORMAT parquet", "csv": "FORMAT csv", "jsonl": "FORMAT json"}
SORTED_ROWS = 250_000
_LONG = ("turns", "decisions", "calls", "events")


def export(
    run: Run, path: Path, view: str | None = None, file_format: str | None = None, overwrite: bool = False
) -> dict[str, Path]:
    """Write views of a run, and give the file of each.

    A file or a pipe takes one view, `decisions` by default. A folder takes them all, as Parquet by default.
    Without `overwrite`, a file is replaced only if finsoc wrote it.
    """
    if view is not None and view not in VIEWS:
        raise unknown("view", view, VIEWS)
    to_folder = is_folder(path)
    chosen = (file_format or ("parquet" if to_folder else path.suffix[1:] or "csv")).lower().replace("ndjson", "jsonl")
    if chosen not in FORMATS:
        raise InputError(f"Cannot export as {chosen!r}. Name a .parquet, .csv or .jsonl file, or a folder.")
    files = {view or "decisions": path}
    if to_folder:
        files = {name: path / f"{name}.{chosen}" for name in ([view] if view else VIEWS)}
    with Reader([run], own_files=True) as reader:
        outputs = Outputs(run.folder.parent, overwrite, make_folders=True)
        outputs.write({file: partial(write_view, reader, name, chosen) for name, file in files.items()})
    return files


def write_view(reader: Reader, view: str, file_format: str, file: Path) -> None:
    """Write a view of the reader's one run to `file`, in the order of play and in one of FORMATS."""
    columns = reader.sql(f"FROM {view} LIMIT 0").schema
    selected = [
        _as_text(column.name) if file_format == "csv" and pa.types.is_string(column.type) else f'"{column.name}"'
        for column in columns
    ]
    order = row_order(reader.runs[0].manifest, columns.names)
    queries = [
        f"SELECT {', '.join(selected)} FROM {view} WHERE {rows} ORDER BY {order}" for rows in _slices(reader, view)
    ]
    copy = f"TO {literal(file)} ({FORMATS[file_format]}, USE_TMP_FILE false)"
    if len(queries) == 1:
        try:
            reader.sql(f"COPY ({queries[0]}) {copy}")
        except InputError as error:  # the reader takes a full disk for a fault of the query
            raise OSError(why_unwritten(error)) from None
        return
    with connect(threads=1) as db, ThreadPoolExecutor(1) as thread:  # more would hold what they cannot yet write
        failures: list[BaseException] = []

        def batches() -> Iterator[pa.RecordBatch]:
            try:
                for rows in _one_ahead(thread, reader.sql, queries):
                    yield from rows.to_batches()
            except (Exception, KeyboardInterrupt) as error:  # DuckDB would turn it into an error of its own
                failures.append(error)

        db.register("sorted", pa.RecordBatchReader.from_batches(columns, batches()))
        db.execute(f"COPY sorted {copy}")
        if failures:
            raise failures[0]


def _as_text(name: str) -> str:
    """A spreadsheet runs a cell that starts with one of these signs, which all come before "A"."""
    text = f'"{name}"::VARCHAR'  # it may be JSON
    guarded = rf"""regexp_replace({text}, '^(\s*[-=+@]|[\t\r])', '''\1')"""
    return f"""CASE WHEN {text} < 'A' THEN {guarded} ELSE {text} END AS "{name}" """


def _one_ahead(thread: ThreadPoolExecutor, read: Callable[[str], pa.Table], queries: list[str]) -> Iterator[pa.Table]:
    """The next piece is sorted while this one is written."""
    coming = thread.submit(read, queries[0])
    for query in tracked(queries[1:], "Writing batches of rows"):
        rows, coming = coming.result(), thread.submit(read, query)
        yield rows
    yield coming.result()


def _slices(reader: Reader, view: str) -> list[str]:
    """Conditions that cut a long view into consecutive pieces, each small enough to sort in memory."""
    if view not in _LONG:
        return ["true"]
    sizes = to_numpy(select(reader, view).aggregate("episode", n=("count",), last=("max", "turn")))
    slices = []
    for rows in grouped((sizes["n"].cumsum() - sizes["n"]) // SORTED_ROWS).values():
        episodes, last = sizes["episode"][rows], int(sizes["last"][rows[-1]])
        pieces = min(sizes["n"][rows[-1]] // SORTED_ROWS, last)  # only the last episode of a piece can be long
        slices.append(f"episode BETWEEN {episodes[0]} AND {episodes[-1] - (pieces > 1)}")
        cuts = np.linspace(-1, last, pieces + 1).astype(int) if pieces > 1 else ()
        slices += [f"episode = {episodes[-1]} AND turn > {start} AND turn <= {end}" for start, end in pairwise(cuts)]
    return slices if len(slices) > 1 else ["true"]
