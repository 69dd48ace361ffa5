"""Reading the rows that are appended to one open file."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any

import pyarrow as pa

from finsoc_engine.errors import InputError
from finsoc_replays.logs.dedup import fingerprint
from finsoc_replays.logs.parsing.cells import storable
from finsoc_replays.logs.parsing.fields import Fields
from finsoc_replays.logs.parsing.streams import CHUNK_BYTES
from finsoc_replays.logs.parsing.tables import TextTable
from finsoc_replays.logs.sources.file.traces import WatchedSpans
from finsoc_replays.logs.traces.files import RequestSplitter, begins_as_otlp

EDGE_BYTES = 4096
FIRST_ROWS_BYTES = 1 << 18
MIN_BINARY_BYTES = 16  # that tell whether a file holds traces


class Tail:
    """Reads the log at `path`, or a `file` that it was rotated into: a text table, or traces. Raises OSError.

    With `is_patient`, the first rows may lack a required field that later ones can bring.
    """

    def __init__(
        self, path: Path, fields: Fields, spans: WatchedSpans, file: Path | None = None, is_patient: bool = True
    ) -> None:
        self._path, self._fields, self._spans, self._is_patient = path, fields, spans, is_patient
        self.old_header = b""  # of the file before, for a writer that writes no new one
        self._file = (file or path).open("rb", buffering=0)
        self._text = TextTable(fields, str(path))
        self._requests: RequestSplitter | None = None  # in a file of traces
        self.offset, self._head, self._end = 0, b"", b""
        self._digest = hashlib.sha256()
        self._modified = self.stat().st_mtime_ns
        self.rewritten = False  # whether what was read has changed since, so that the rest cannot be read
        self.read_at = monotonic()

    @property
    def header(self) -> bytes:
        return self._text.header or self.old_header

    @property
    def is_within_row(self) -> bool:
        return bool(self._text.unfinished.strip())

    def stat(self) -> os.stat_result:
        return os.fstat(self._file.fileno())

    def fingerprint(self) -> list[Any]:
        """What has been read, as `dedup.fingerprint` would give it."""
        return [storable(self._path.name), self.offset, self._digest.hexdigest()]

    def position(self) -> list[Any] | None:
        """Return the offset, and a hash of the bytes at both ends of what has been read. None within a row."""
        if self.is_within_row or not self._text.layout:
            return None
        return [self.offset, hashlib.sha256(self._head + self._end).hexdigest()[:16]]

    def go_on_from(self, offset: int, edges: str) -> bool:
        """Skip to a `position` between two rows, and return True, if this file has the same bytes there."""
        size = min(offset, EDGE_BYTES)
        head, end = self._bytes(0, size), self._bytes(offset - size, size)
        if hashlib.sha256(head + end).hexdigest()[:16] != edges:
            return False
        self._text.feed(self._bytes(0, min(offset, FIRST_ROWS_BYTES)))  # which show the layout
        self._text.skip_row()
        self.offset, self._head, self._end = offset, head, end
        return True

    def unread(self) -> int:
        """In bytes."""
        return 0 if self.rewritten else max(0, self.stat().st_size - self.offset)

    def to_the_end(self) -> Iterator[pa.Table]:
        """Yield the cells of the rows up to the end that the file has now, however fast it grows."""
        end = self.offset + self.unread()
        while data := self._next_chunk():
            yield from self._cells(data)
            if self.offset >= end:
                return

    def finish(self) -> Iterator[pa.Table]:
        """Yield the cells of a last row without a line end."""
        if self.is_within_row and not self.rewritten:
            yield from self._rows(b"", last=True)

    def _next_chunk(self) -> bytes:
        data = self._bytes(self.offset, CHUNK_BYTES)
        # Checked after reading, since the chunk may be from a rewrite that began just now.
        self.rewritten = self.rewritten or self._has_changed()
        is_unclear = not self.offset and data.startswith(b"\0") and len(data) < MIN_BINARY_BYTES
        if self.rewritten or is_unclear or not data:
            return b""
        self.offset, self.read_at = self.offset + len(data), monotonic()
        self._digest.update(data)
        self._head += data[: EDGE_BYTES - len(self._head)]
        self._end = (self._end + data[-EDGE_BYTES:])[-EDGE_BYTES:]
        return data

    def _cells(self, data: bytes) -> Iterator[pa.Table]:
        if not (self._requests or self._text.layout) and begins_as_otlp(self._head, self._path.name):
            self._requests, data = RequestSplitter(self._head, str(self._path)), self._text.unfinished + data
            self._text.skip_row()
            if self._requests.is_one_request:
                raise InputError(f"{self._path} is one request, which cannot grow. Read it with `finsoc import`.")
        if self._requests:
            return self._spans.cells(self._requests.feed(data, last=False), self._path.name)
        return self._rows(data, last=False)

    def _rows(self, data: bytes, last: bool) -> Iterator[pa.Table]:
        before = self._text.unfinished
        if not (before or self._text.layout):
            data = data.lstrip(b"\0")  # a writer that keeps its place after a truncation leaves a hole
        with suppress(ValueError, RecursionError):  # a whole object needs no line end
            if data.endswith(b"}") and not self._text.header:
                json.loads((before + data).rpartition(b"\n")[2])
                data += b"\n"
        try:
            rows = self._text.feed(data, last)
        except InputError:
            if self._text.layout or not self.old_header:
                raise
            self._text = TextTable(self._fields, str(self._path))
            rows = self._text.feed(self.old_header + before + data, last)
        if rows is not None and len(rows):
            self._text.require_fields(is_growing=self._is_patient)
            yield rows

    def _bytes(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(min(size, max(0, self.stat().st_size - start))) or b""

    def _has_changed(self) -> bool:
        now = self.stat()
        touched, self._modified = now.st_mtime_ns != self._modified, now.st_mtime_ns
        edges = self._bytes(0, len(self._head)), self._bytes(self.offset - len(self._end), len(self._end))
        if edges != (self._head, self._end):
            return True
        with suppress(OSError, InputError):  # the file may have lost its name
            if touched and now.st_size == self.offset > 2 * EDGE_BYTES and os.path.samestat(now, self._path.stat()):
                return fingerprint(self._path, self.offset) != self.fingerprint()
        return False

    def close(self) -> None:
        self._file.close()
