"""Writing a run's views to files that other tools read."""

from pathlib import Path

import pyarrow as pa

from finsoc_engine.errors import InputError, unknown
from finsoc_replays.store import Reader, Run
from finsoc_replays.store.columns import literal
from finsoc_replays.store.views import VIEWS

FORMATS = {"parquet": "FORMAT parquet", "csv": "FORMAT csv", "jsonl": "FORMAT json"}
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
    with Reader([run], own_files=True) as reader:
        for name, file in files.items():
            draft = file.with_name(f".{file.name}.tmp")
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                draft.touch()
                try:
                    reader.sql(
                        f"COPY ({_query(reader, name, chosen)}) TO {literal(draft.resolve())} ({FORMATS[chosen]})"
                    )
                    draft.replace(file)
                finally:
                    draft.unlink(missing_ok=True)
            except OSError as error:
                raise InputError(f"Cannot write {file}: {error.strerror}.") from None
    return files


def _query(reader: Reader, view: str, file_format: str) -> str:
    columns = reader.sql(f"FROM {view} LIMIT 0").schema
    selected = [
        # A spreadsheet runs a cell that starts with one of these signs; after an apostrophe it is text.
        rf"""regexp_replace("{one.name}", '^(\s*[-=+@]|[\t\r])', '''\1') AS "{one.name}" """
        if file_format == "csv" and pa.types.is_string(one.type)
        else f'"{one.name}"'
        for one in columns
    ]
    order = [name for name in _ORDER if name in columns.names] if view != "runs" else ["run"]
    return f"SELECT {', '.join(selected)} FROM {view} ORDER BY {', '.join(order)}"
