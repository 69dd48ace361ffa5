"""Reading each row once from files that come, grow, change and go: a folder, a glob, or a file that is no text."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic, time
from typing import Any

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array
from finsoc_engine.errors import InputError
from finsoc_replays.logs.formats.plain import joined
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.parsing.cells import UndecidedError, column_of
from finsoc_replays.logs.parsing.folders import base_of, fields_of, log_files, matches, with_file
from finsoc_replays.logs.parsing.tables import TableFile, can_be_followed
from finsoc_replays.logs.parsing.typed_files import write_ahead_log
from finsoc_replays.logs.row_hashes import RowHasher, places_among
from finsoc_replays.logs.sources.file.source import GrowingLog
from finsoc_replays.logs.sources.file.tail import Tail
from finsoc_replays.logs.sources.file.traces import WatchedSpans
from finsoc_replays.logs.traces.files import is_one_request, is_otlp, requests_in
from finsoc_replays.store.files import Version, version

log = logging.getLogger("finsoc")

MAX_OPEN = 200
FINISHED_SECONDS = 3600  # after which a file's last line needs no line end
UNREADABLE_SECONDS = 2  # before a warning, since a file may be half written
PAUSE_FACTOR = 5  # the pause after a scan for changes, as a multiple of the time that the scan took
MAX_PAUSE_SECONDS = 1


@dataclass
class _File:
    versions: list[Version]  # as it was last read, with any write-ahead log
    tail: Tail | None = None  # without one, a change makes the whole file be read again
    hashes: list[Array] = field(default_factory=list)  # of the rows read from it
    error: InputError | None = None
    is_skipped: bool = False  # since it was read before a restart


class FollowedFiles(GrowingLog):
    """The log files at a path or a glob. A row that moves to another file, or is read again, is known by its hash.

    With `only_traces`, other files are passed over, as in an import.
    """

    def __init__(self, path: Path, options: LogOptions, spans: WatchedSpans, only_traces: bool) -> None:
        self._spans, self._only_traces = spans, only_traces
        self._path, self._base, self._fields = path, base_of([path]), options.fields()
        self._is_one_file = path.is_file()
        self._hasher = RowHasher(options, str(path), self.whole)
        self._files: dict[Path, _File] = {}
        self._displaced = np.empty(0, np.uint64)  # the sorted hashes of rows whose file has changed or gone
        self._warned: set[Path] = set()
        self._due = self._written = 0.0
        self._read = self._unread = 0
        self._has_rows = self._lacks_times = False
        self._finished_before = 0  # files that last changed before this second have been read to their end

    def position(self) -> list[Any] | None:
        """The finished files, in a size that does not grow with their number. Rows that come again need times."""
        unread = [str(path) for path, file in self._files.items() if file.error]
        if self._lacks_times or len(unread) > MAX_OPEN:
            return None
        listed = {path: file.versions for path, file in self._files.items()}
        return [self._finished_before, _digest(_finished_files(listed, self._finished_before, unread)), unread]

    def go_on_from(self, position: list[Any]) -> bool:
        """Skip the finished files if all are as they were. The others are read from the top."""
        if len(position) == 3:
            before, digest, unread = position
            finished = _finished_files(self._listed(), before, unread)
            if _digest(finished) == digest:
                self._files = {path: _File(versions, is_skipped=True) for path, versions in finished.items()}
                self._has_rows = bool(finished)
        return False

    def new_rows(self) -> Iterator[pa.Table]:
        if monotonic() >= self._due:
            yield from joined(self._changes(last=False))
            # A single file that was never readable is an error.
            if self._is_one_file and not self._has_rows:
                for file in self._files.values():
                    if file.error:
                        raise file.error

    def last_rows(self) -> Iterator[pa.Table]:
        return joined(self._changes(last=True))

    def whole(self) -> Iterator[pa.Table]:
        for path in self._listed():
            with suppress(InputError):
                yield from TableFile(path, fields_of(path, self._fields, not self._is_one_file)).batches()

    def is_missing(self) -> bool:
        return not self._base.exists()

    def age(self) -> float:
        return max(0.0, time() - self._written)

    def progress(self) -> tuple[int, int]:
        return self._read, self._unread

    def close(self) -> None:
        for file in self._files.values():
            _close(file)

    def _listed(self) -> dict[Path, list[Version]]:
        listed = {}
        for path in log_files(matches(self._path), with_protobuf=True):
            with suppress(OSError):  # it was renamed just now
                listed[path] = [version(part.stat()) for part in (path, *write_ahead_log(path))]
        return listed

    def _changes(self, last: bool) -> Iterator[pa.Table]:
        start = monotonic()
        finished_before = int(time() - FINISHED_SECONDS)
        listed = self._listed()
        known = self._files
        changed = {path: known.pop(path) for path in list(known) if known[path].versions != listed.get(path)}
        unknown = {versions[0].inode: path for path, versions in listed.items() if path not in known}
        # Files that are displaced go first, so that their rows are known wherever they turn up.
        for path, file in changed.items():
            now = None
            if tail := file.tail:
                inode = tail.stat().st_ino
                now = path if path in listed and listed[path][0].inode == inode else unknown.get(inode)
                yield from self._new_among(path, file, tail.to_the_end())
            if now and now not in known and file.tail and not file.tail.rewritten:  # it has grown, or is renamed
                known[now], file.versions, self._written = file, listed[now], time()
            else:
                yield from self._forget(path, file)
        fresh = [path for path in listed if path not in self._files]
        self._unread = sum(listed[path][0].size for path in fresh)
        following = [path for path, file in self._files.items() if file.tail]
        for path in fresh:
            file = known[path] = _File(listed[path])
            self._written = max(self._written, *(part.modified_ns / 1e9 for part in listed[path]))
            yield from self._new_among(path, file, self._read_from_start(path))
            self._read += listed[path][0].size
            self._unread -= listed[path][0].size
            following = [path for path in (*following, path) if self._files[path].tail]
            if len(following) > MAX_OPEN:
                oldest = min(following, key=lambda path: listed[path][0].modified_ns)
                yield from self._stop_following(oldest, known[oldest])
        for path, file in self._files.items():
            quiet = time() - file.versions[0].modified_ns / 1e9
            if last or (quiet > FINISHED_SECONDS and file.tail and file.tail.is_within_row):
                yield from self._stop_following(path, file)
            if file.error and path not in self._warned and (last or quiet > UNREADABLE_SECONDS):
                self._warned.add(path)
                log.warning("Not reading %s until it changes. %s", path.name, file.error)
        self._finished_before = finished_before
        if fresh or not changed:
            self._due = monotonic() + min(
                PAUSE_FACTOR * (monotonic() - start), MAX_PAUSE_SECONDS if self._has_rows else 0
            )

    def _forget(self, path: Path, file: _File) -> Iterator[pa.Table]:
        """Close a file that is rewritten or gone, and expect its rows to come again."""
        if file.tail and not file.tail.stat().st_nlink:
            yield from self._stop_following(path, file)
        _close(file)
        self.may_repeat_skipped |= file.is_skipped
        self._displaced = np.sort(np.concatenate([self._displaced, *file.hashes]), kind="stable")

    def _read_from_start(self, path: Path) -> Iterator[pa.Table]:
        fields = fields_of(path, self._fields, not self._is_one_file)
        is_traces = is_otlp(path)
        if self._only_traces and not is_traces:
            return
        if not can_be_followed(path) or is_one_request(path):
            if is_traces:
                yield from self._spans.cells(requests_in(path), path.name)
            else:
                yield from TableFile(path, fields).batches()
            return
        try:
            self._files[path].tail = tail = Tail(path, fields, self._spans, is_patient=False)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        yield from tail.to_the_end()

    def _new_among(self, path: Path, file: _File, batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
        """The rows of a file that were not read before. A file that cannot be read waits for its next change."""
        try:
            for rows in filter(len, batches):
                hashes = self._hasher.hashes(rows)["whole"]
                file.hashes.append(hashes)
                if len(file.hashes) > 1000:
                    file.hashes = [np.concatenate(file.hashes)]
                if len(self._displaced) and ((places := places_among(hashes, self._displaced)) >= 0).any():
                    self._displaced = np.delete(self._displaced, places[places >= 0])
                    rows = rows.filter(places < 0)
                self._has_rows = True
                self._lacks_times |= column_of(rows, "time").null_count == len(rows) > 0
                yield with_file(rows, path.name, file.versions[0].inode)
        except UndecidedError:
            raise
        except InputError as error:
            file.error = error
            _close(file)

    def _stop_following(self, path: Path, file: _File) -> Iterator[pa.Table]:
        if file.tail:
            yield from self._new_among(path, file, file.tail.finish())
            _close(file)


def _finished_files(listed: dict[Path, list[Version]], before: int, unread: list[str]) -> dict[Path, list[Version]]:
    return {
        path: versions
        for path, versions in listed.items()
        if all(part.modified_ns < before * 10**9 for part in versions) and str(path) not in unread
    }


def _digest(files: dict[Path, list[Version]]) -> str:
    listing = sorted((str(path), *map(tuple, versions)) for path, versions in files.items())
    return hashlib.sha256(repr(listing).encode()).hexdigest()


def _close(file: _File) -> None:
    if file.tail:
        file.tail.close()
        file.tail = None
