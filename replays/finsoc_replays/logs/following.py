"""Each row of a log file, once, through growth, truncation, rewriting and rotation."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from time import monotonic, time

import pyarrow as pa

from finsoc_engine.errors import InputError
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.rereading import Rereading
from finsoc_replays.logs.tail import Tail

log = logging.getLogger("finsoc")

ROTATED_SECONDS = 3600  # for which a rotated file is followed after its last row: some writers still have it open
MAX_ROTATED = 8
MISSING_SECONDS = 5  # a rotation may leave the name without a file for a moment


class FollowedFile:
    def __init__(self, path: Path, options: LogOptions) -> None:
        if not path.is_file():
            raise InputError(f"Cannot follow {path}: it is not a file. To read a folder once, use `finsoc import`.")
        self._path, self._fields = path, options.fields()
        try:
            self.tail = Tail(path, self._fields)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        self._rotated: list[Tail] = []
        self._rereading = Rereading(options)
        self._named_at = monotonic()
        self.replaced = False  # whether the file has begun again

    @property
    def is_missing(self) -> bool:
        return monotonic() - max(self._named_at, self.tail.read_at) > MISSING_SECONDS

    def age(self) -> float:
        """Seconds since the file was last written."""
        return max(0.0, time() - self.tail.stat().st_mtime)

    def new_rows(self) -> Iterator[pa.Table]:
        """The cells of the rows up to the file's present end, a chunk at a time."""
        for old in list(self._rotated):
            yield from _to_the_end(old)
            if old.rewritten or monotonic() - old.read_at > ROTATED_SECONDS or len(self._rotated) > MAX_ROTATED:
                self._rotated.remove(old)
                old.close()
        # Looked at first, so that all that the old file got before the new one began is read.
        rotated = self._has_successor()
        yield from map(self._rereading.new_rows, _to_the_end(self.tail))
        if rotated or self.tail.rewritten:
            yield from self._begin_again()

    def last_rows(self) -> Iterator[pa.Table]:
        """The cells of the rows that were waiting for more of the file."""
        if (rows := self.tail.finish()) is not None:
            yield self._rereading.new_rows(rows)
        if (rows := self._rereading.release()) is not None:
            yield rows

    def _has_successor(self) -> bool:
        """After a rotation the writer may still add to the old file, until the new one has something."""
        try:
            named = self._path.stat()
        except OSError:
            return False
        self._named_at = monotonic()
        return named.st_size > 0 and not os.path.samestat(named, self.tail.stat())

    def _begin_again(self) -> Iterator[pa.Table]:
        try:
            successor = Tail(self._path, self._fields, self.tail.header)
        except OSError:  # between the two steps of a rotation
            return
        if not self.replaced:
            log.warning("%s was replaced or cut short. Reading it from the top; no row is counted twice.", self._path)
        last_rows, old = list(self.last_rows()), self.tail
        self.tail, self.replaced = successor, True
        self._rereading.begin_again(kept := not old.rewritten and old.stat().st_nlink > 0)
        if kept:
            self._rotated.append(old)
        else:
            old.close()
        yield from last_rows
        yield from map(self._rereading.new_rows, _to_the_end(self.tail))

    def close(self) -> None:
        for tail in (*self._rotated, self.tail):
            tail.close()


def _to_the_end(tail: Tail) -> Iterator[pa.Table]:
    """Up to the end that the file has now, however fast it grows."""
    end = tail.offset + tail.unread()
    while True:
        if (rows := tail.read()) is not None and len(rows):
            yield rows
        if tail.offset >= end or not tail.unread():
            return
