"""Reading each row of a log file once, through growth, truncation, rewriting and rotation."""

import logging
import os
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from time import monotonic, time
from typing import Any

import pyarrow as pa

from finsoc_engine.errors import InputError
from finsoc_replays.logs.dedup import Contents
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.parsing.folders import fields_of
from finsoc_replays.logs.parsing.tables import TableFile
from finsoc_replays.logs.row_hashes import RowHasher
from finsoc_replays.logs.sources.file.duplicates import DuplicateFilter
from finsoc_replays.logs.sources.file.rotation import rotated_files
from finsoc_replays.logs.sources.file.source import GrowingLog
from finsoc_replays.logs.sources.file.tail import Tail
from finsoc_replays.logs.sources.file.traces import WatchedSpans
from finsoc_replays.logs.traces.files import is_otlp
from finsoc_replays.store.files import Version, version

log = logging.getLogger("finsoc")

ROTATED_SECONDS = 3600  # for which a rotated file is followed after its last row: some writers still have it open
MAX_ROTATED = 8
MAX_OPENED_AT_ONCE = 100
MISSING_SECONDS = 5  # a rotation may leave the name without a file for a moment


class FollowedFile(GrowingLog):
    """The log at one path, which gives each row once whatever happens to the file."""

    def __init__(self, path: Path, options: LogOptions, spans: WatchedSpans) -> None:
        self._spans = spans
        self._path, self._fields = path, fields_of(path, options.fields(), is_one_of_many=False)
        try:
            self.tail = Tail(path, self._fields, spans)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        self._following: list[Tail] = []  # the files that come after `tail`
        self._rotated: list[Tail] = []  # and those before it
        self._closed: deque[Version] = deque(maxlen=10 * MAX_OPENED_AT_ONCE)
        self._rereading = DuplicateFilter(RowHasher(options, str(path), self.whole))
        self._named_at = monotonic()
        self._since = self.tail.stat().st_mtime_ns  # all files that last changed before this were read
        self._has_skipped = self._is_replaced = False

    def is_missing(self) -> bool:
        return monotonic() - max(self._named_at, self.tail.read_at) > MISSING_SECONDS

    def age(self) -> float:
        return max(0.0, time() - self.tail.stat().st_mtime)

    def contents(self) -> Contents:
        return [] if self._is_replaced or self._has_skipped else [self.tail.fingerprint()]

    def position(self) -> list[Any] | None:
        return None if self._rereading.is_holding else self.tail.position()

    def go_on_from(self, position: list[Any]) -> bool:
        """The file may have been rotated since. Then its rest is read first, and the files that followed it."""
        self._has_skipped = self.tail.go_on_from(*position[:2])
        if self._has_skipped:
            return True
        for file, _ in reversed(rotated_files(self._path, self.tail.stat(), 0, ())):
            with suppress(OSError):
                tail = Tail(self._path, self._fields, self._spans, file)
                if tail.go_on_from(*position[:2]):
                    self.tail.close()
                    self.tail, self._since, self._has_skipped = tail, tail.stat().st_mtime_ns, True
                    break
                tail.close()
        return self._has_skipped

    def progress(self) -> tuple[int, int]:
        return self.tail.offset, self.tail.unread()

    def whole(self) -> Iterator[pa.Table]:
        """The cells of the file that now has the log's name."""
        return iter(()) if is_otlp(self._path) else TableFile(self._path, self._fields).batches()

    def new_rows(self) -> Iterator[pa.Table]:
        for old in list(self._rotated):
            yield from old.to_the_end()
            if old.rewritten or monotonic() - old.read_at > ROTATED_SECONDS or len(self._rotated) > MAX_ROTATED:
                self._rotated.remove(old)
                self._retire(old)
        # Looked at first, so that all that the old file got before the new one began is read.
        changed, rotated = self.tail.stat().st_mtime_ns, self._has_successor()
        yield from map(self._rereading.new_rows, self.tail.to_the_end())
        if rotated or self.tail.rewritten:
            self._following = self._open_successors()
        elif rotated is False:
            self._since = changed
        while self._following:
            yield from self._go_on_to(self._following.pop(0))

    def last_rows(self) -> Iterator[pa.Table]:
        yield from map(self._rereading.new_rows, self.tail.finish())
        if (rows := self._rereading.release()) is not None:
            yield rows

    def _has_successor(self) -> bool | None:
        """None during a rotation: the writer may still add to the old file, until the new one has something."""
        try:
            named = self._path.stat()
        except OSError:
            return None
        self._named_at = monotonic()
        return False if os.path.samestat(named, self.tail.stat()) else named.st_size > 0 or None

    def _open_successors(self) -> list[Tail]:
        """The files that were rotated away unread, and then the present one. Empty while they are being renamed."""
        last = self.tail.stat()
        still_open = {tail.stat().st_ino for tail in (*self._rotated, self.tail)}

        def missed() -> list[tuple[Path, Version]]:
            return [
                file
                for file in rotated_files(self._path, last, self._since, self._closed)
                if file[1].inode not in still_open
            ]

        files, tails = missed(), list[Tail]()
        with ExitStack() as undo:
            try:
                for file in [*(file for file, _ in files), self._path][:MAX_OPENED_AT_ONCE]:
                    tails.append(Tail(self._path, self._fields, self._spans, file))
                    undo.callback(tails[-1].close)
            except OSError:
                return []
            if missed() != files:
                return []
            undo.pop_all()
        if files:
            log.warning(
                "Also reading what %s was rotated into: %s.", self._path, ", ".join(file.name for file, _ in files)
            )
        if not last.st_nlink and len(files) > 1:
            log.warning(
                "%s is rotated faster than it can be read, so rows may be missing. Keep more backups.", self._path
            )
        return tails

    def _go_on_to(self, successor: Tail) -> Iterator[pa.Table]:
        if not self._is_replaced:
            self.may_repeat_skipped = self._has_skipped
            log.warning("%s was replaced or cut short. Reading it from the top; no row is counted twice.", self._path)
        last_rows, old = list(self.last_rows()), self.tail
        self.tail, self._is_replaced, successor.old_header = successor, True, old.header
        kept = not old.rewritten and old.stat().st_nlink > 0
        self._rereading.begin_again(kept)
        if kept:
            self._rotated.append(old)
        else:
            self._retire(old)
        yield from last_rows
        yield from map(self._rereading.new_rows, self.tail.to_the_end())

    def _retire(self, tail: Tail) -> None:
        if not tail.rewritten:
            self._closed.append(version(tail.stat()))
        tail.close()

    def close(self) -> None:
        for tail in (*self._rotated, self.tail, *self._following):
            tail.close()
