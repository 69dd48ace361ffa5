"""The plain log: a table of decisions, in one file or many."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from finsoc_replays.logs.importer import Importer, Row
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.parsing.cells import quoted, storable
from finsoc_replays.logs.parsing.fields import NotATableError, plain_name
from finsoc_replays.logs.parsing.folders import base_of, fields_of, log_files, stem_of, with_file
from finsoc_replays.logs.parsing.limits import MAX_ROWS, past_limit
from finsoc_replays.logs.parsing.streams import CHUNK_BYTES
from finsoc_replays.logs.parsing.tables import TableFile
from finsoc_replays.logs.parsing.typed_files import write_ahead_log

MAX_NAMED = 15


class Plain(Importer):
    """Reads the files that have a log's columns, and notes the others. `where` names a lone file in messages."""

    def __init__(self, where: str = "") -> None:
        self._where = where

    def files(self, path: Path) -> list[Path]:
        return self.files_in([path])

    def files_in(self, paths: list[Path]) -> list[Path]:
        """Return the files at or under any of these paths, with any SQLite write-ahead logs."""
        return [part for file in log_files(paths) for part in (file, *write_ahead_log(file))]

    def rows(self, files: list[Path]) -> Iterator[Row]:
        return (row for rows in self.tables(files, LogOptions()) for row in rows.to_pylist())

    def run_name(self, path: Path, files: list[Path]) -> str:
        return path.resolve().name if path.is_dir() else stem_of(path)

    def tables(self, files: list[Path], options: LogOptions) -> Iterator[pa.Table]:
        files = log_files(files)
        return joined(self._batches(files, options)) if len(files) > 1 else self._batches(files, options)

    def _batches(self, files: list[Path], options: LogOptions) -> Iterator[pa.Table]:
        fields = options.fields()
        base, is_many = base_of(files), len(files) > 1
        columns: dict[tuple[str, str], None] = {}
        headers: dict[str, None] = {}
        refusals: dict[str, NotATableError] = {}
        count = 0
        for number, file in enumerate(files):
            table = TableFile(file, fields_of(file, fields, is_many), self._where)
            name = os.path.relpath(file, base)
            try:
                for rows in table.batches():
                    count += len(rows)
                    if count > MAX_ROWS:
                        raise past_limit(self._where or str(base), MAX_ROWS, "rows")
                    yield with_file(rows, name, number) if is_many else rows
            except NotATableError as error:
                refusals[name] = error
            else:
                columns |= dict.fromkeys(table.columns.items())
                headers |= dict.fromkeys(table.headers)
        if len(refusals) == len(files):  # the largest is most likely the log
            raise refusals[max(refusals, key=lambda name: (base / name).stat().st_size)]
        if columns:
            fields.require(dict(columns.keys()), list(headers), str(base))
        self.notes = (*_file_notes(len(files), refusals), *_column_notes(list(columns), list(headers)))


def joined(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Yield the same rows, with small batches of the same schema merged, since each batch has a fixed cost."""
    held: list[pa.Table] = []
    size = 0
    for rows in batches:
        if held and (size > CHUNK_BYTES or not rows.schema.equals(held[0].schema, check_metadata=True)):
            yield pa.concat_tables(held)
            held, size = [], 0
        held.append(rows)
        size += rows.nbytes
    if held:
        yield pa.concat_tables(held)


def _file_notes(files: int, refusals: dict[str, NotATableError]) -> Iterator[str]:
    if files > 1:
        yield f"Files read: {files - len(refusals):,}."
    if refusals:
        first = next(iter(refusals.values()))
        yield storable(f"Files not read, since they are empty or lack a column: {_listed(list(refusals))}. {first}")


def _column_notes(columns: list[tuple[str, str]], headers: list[str]) -> Iterator[str]:
    if renamed := [f"{name} from {header!r}" for name, header in columns if _key(header) != name]:
        yield f"Columns: {', '.join(sorted(renamed))}."
    paths = [f"{_key(header)}." for _, header in columns]
    unread = [header for header in headers if _key(header) and not any(p.startswith(f"{_key(header)}.") for p in paths)]
    if unread:
        listed = _listed([quoted(header, 30) for header in unread])
        yield f"Columns not read: {listed}. To use one, add --map FIELD=COLUMN."


def _listed(names: list[str]) -> str:
    return ", ".join(names[:MAX_NAMED]) + (", …" if len(names) > MAX_NAMED else "")


def _key(header: str) -> str:
    return plain_name(header.replace("[]", ""))
