"""The files of a log that is a folder or a glob, and what their paths say about their rows."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from finsoc_replays.logs.parsing.cells import FILE_NAME, FILE_NUMBER, Column, storable
from finsoc_replays.logs.parsing.fields import Fields
from finsoc_replays.store.manifest import FILE_NAME as MANIFEST
from finsoc_replays.store.run_folder import LOCK_NAME

# Compressions that are not read are listed too, so that such a file is refused and not passed over.
_ENDING = re.compile(
    r"(?i)\.(csv|tsv|jsonl|ndjson|json|log|txt|parquet|parq|pq|db|sqlite3?)([-._]\d[-._:T\d]*)?(\.(gz|bz2|xz|zst|lz4))?$"
    r"|(?<!\.tar)\.gz$"
)
_NUMBERED = re.compile(r"[^.]*\d[^.]*")  # as in 000000_0, for writers that give no ending
_PROTOBUF = (".pb", ".binpb")
_DATE_PARTS = ("year", "month", "day")
_NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "NULL", "")


def is_glob(path: Path) -> bool:
    """Whether a path is a pattern, and not the name of a file."""
    return any(mark in str(path) for mark in "*?[") and not os.path.lexists(path)


def matches(path: Path) -> list[Path]:
    """Return the paths that a glob matches, in which `**` spans folders. Any other path matches itself."""
    if not is_glob(path):
        return [path]
    return [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207 (Path.glob takes no absolute one)


def base_of(paths: Iterable[Path]) -> Path:
    """Return the deepest folder or file that holds all these paths or globs."""
    base = Path(os.path.commonpath([path.absolute() for path in paths]))
    return next(folder for folder in (base, *base.parents) if not is_glob(folder))


def log_files(paths: Iterable[Path], with_protobuf: bool = False) -> list[Path]:
    """Return these files and those in these folders that may be logs, each once, with 2 before 10."""
    listed = (file for path in paths for file in (_files_under(path, with_protobuf) if path.is_dir() else [path]))
    files = {os.path.normpath(file): file for file in listed if not file.name.endswith(("-wal", "-shm", "-journal"))}
    unpacked = [file for name, file in files.items() if not (name.endswith(".gz") and name[:-3] in files)]
    return sorted(unpacked, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def _files_under(folder: Path, with_protobuf: bool) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] not in "._" or "=" in name]
        is_stored_run = MANIFEST in names and any(name == LOCK_NAME or name.endswith(".duckdb") for name in names)
        if not is_stored_run:
            for name in names:
                is_log = (
                    _ENDING.search(name) or _NUMBERED.fullmatch(name) or (with_protobuf and name.endswith(_PROTOBUF))
                )
                if is_log and name[0] not in "._":
                    yield Path(parent, name)


def stem_of(file: Path) -> str:
    """Return a file's name without its ending, as `log` for `log.csv.gz`."""
    return _ENDING.sub("", file.name) if _ENDING.search(file.name) else file.stem


def fields_of(file: Path, fields: Fields, is_one_of_many: bool) -> Fields:
    """Return the fields with the columns that a file's path gives: `key=value` folders, `filename` and `folder`."""
    folder = file.absolute().parent
    pairs = (storable(part).split("=", 1) for part in folder.parts if "=" in part)
    given = {unquote(key): None if value in _NO_VALUE else unquote(value) for key, value in pairs}
    if all(str(given.get(part)).isdigit() for part in _DATE_PARTS):  # `day` would be taken for the whole date
        given["day"] = "-".join(str(given[part]).zfill(2) for part in _DATE_PARTS)
    names = {"filename": storable(stem_of(file)), "folder": storable(folder.name)}
    given |= {header: name for header, name in names.items() if header in fields.mapped.values()}
    return replace(fields, given=given, needs_mapped=not is_one_of_many)


def with_file(rows: pa.Table, name: str, number: int) -> pa.Table:
    """Return the rows with their file's name, for messages, and a number that tells it from the log's other files."""
    names: Column = pa.DictionaryArray.from_arrays(np.zeros(len(rows), np.int32), [storable(name)])
    return rows.append_column(FILE_NAME, names).append_column(FILE_NUMBER, pa.array(np.full(len(rows), number, "u8")))
