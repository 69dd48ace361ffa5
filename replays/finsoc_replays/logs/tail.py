"""The bytes that are added to a file, through truncation, rewriting and rotation."""

import hashlib
import os
from pathlib import Path
from typing import Any

from finsoc_engine.errors import InputError
from finsoc_replays.files.cells import storable
from finsoc_replays.files.tables import CHUNK_BYTES
from finsoc_replays.logs.origin import content

EDGE_BYTES = 4096


class Tail:
    def __init__(self, path: Path) -> None:
        self._path = path
        if not path.is_file():
            raise InputError(f"Cannot follow {path}: it is not a file. To read a folder once, use `finsoc import`.")
        try:
            self._open()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None

    def _open(self) -> None:
        self._file = self._path.open("rb", buffering=0)
        self._offset, self._head, self._end = 0, b"", b""
        self._digest = hashlib.sha256()
        self._modified = os.fstat(self._file.fileno()).st_mtime_ns

    def content(self) -> list[Any]:
        """What has been read, as `origin.content` would give it."""
        return [storable(self._path.name), self._offset, self._digest.hexdigest()]

    def read(self) -> bytes | None:
        """The next bytes, perhaps none yet. None means that the file has begun again."""
        rewritten = self._rewritten()
        if not rewritten and (data := self._bytes(self._offset, CHUNK_BYTES)):
            self._offset += len(data)
            self._digest.update(data)
            self._head += data[: EDGE_BYTES - len(self._head)]
            self._end = (self._end + data[-EDGE_BYTES:])[-EDGE_BYTES:]
            return data
        old = self._file
        try:
            # After a rotation the writer may still add to the old file, until the new one has something.
            named = self._path.stat()
            if not rewritten and (os.path.samestat(named, os.fstat(old.fileno())) or not named.st_size):
                return b""
            self._open()
        except OSError:  # between the two steps of a rotation
            return b""
        old.close()
        return None

    def _bytes(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(min(size, max(0, os.fstat(self._file.fileno()).st_size - start))) or b""

    def _rewritten(self) -> bool:
        now = os.fstat(self._file.fileno())
        touched, self._modified = now.st_mtime_ns != self._modified, now.st_mtime_ns
        edges = self._bytes(0, len(self._head)), self._bytes(self._offset - len(self._end), len(self._end))
        if edges != (self._head, self._end):
            return True
        if touched and now.st_size == self._offset > 2 * EDGE_BYTES and self._path.is_file():
            return os.path.samestat(now, self._path.stat()) and content(self._path, self._offset) != self.content()
        return False

    def close(self) -> None:
        self._file.close()
