"""One run's folder: its manifest, its parts and its writer's lock."""

import os
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from finsoc_engine.errors import InputError
from finsoc_engine.posix import is_locked
from finsoc_replays.store.files import stamp_of
from finsoc_replays.store.header import RunHeader
from finsoc_replays.store.manifest import FILE_NAME, Manifest, Status, read_manifest

LOCK_NAME, STATE_NAME = "writer.lock", "monitor-state.npz"
PART, FEED, DRAFT, MERGING = ".duckdb", ".feed", ".tmp", ".merging"

# A part such as part-0003-0009.duckdb replaces all others that are numbered within its range.
_PART_FILE = re.compile(rf"part-(\d+)(?:-(\d{{4,}}))?\{PART}(\.wal.*)?")


@dataclass(frozen=True)
class PackedManifest:
    """A manifest as the index keeps it."""

    stamp: str
    header: RunHeader
    compressed: bytes


class RunFolder:
    """The files of a run, with its manifest as it was when read. `Run` adds the queries."""

    def __init__(self, folder: Path, manifest: Manifest | PackedManifest, stamp: str | None = None) -> None:
        self.folder, self.id, self._source = folder, folder.name, manifest
        self.stamp = stamp  # of the manifest's file

    @cached_property
    def manifest(self) -> Manifest:
        """What the run is and how far it got. One from the index is parsed on first use."""
        if isinstance(self._source, Manifest):
            return self._source
        return Manifest.parse(zlib.decompress(self._source.compressed), self.folder)

    @cached_property
    def header(self) -> RunHeader:
        """What lists need of the manifest."""
        return RunHeader.of(self._source) if isinstance(self._source, Manifest) else self._source.header

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RunFolder) and (self.folder, self.manifest) == (other.folder, other.manifest)

    def __hash__(self) -> int:
        return hash(self.folder)

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Read the manifest in `folder`. Raises DamagedRunError if it cannot be read."""
        stamp = stamp_of(folder / FILE_NAME)
        return cls(folder, Manifest.parse(read_manifest(folder), folder), stamp)

    def reloaded(self) -> Self:
        """Return the run with its manifest as it is now."""
        return self if self.stamp and self.stamp == stamp_of(self.folder / FILE_NAME) else self.open(self.folder)

    def files_stamp(self) -> str:
        """Return a text that differs if this manifest, or any of the run's parts as they are now, is another."""
        try:
            files = [entry for entry in os.scandir(self.folder) if entry.name.startswith("part-")]
        except OSError:  # the run was deleted just now
            files = []
        return " ".join([str(self.stamp), *sorted(f"{file.name} {stamp_of(file.path)}" for file in files)])

    def require_episode(self, number: int) -> None:
        """Raise InputError unless the run has this episode."""
        if not 0 <= number < self.manifest.episodes:
            raise InputError(f"Run {self.id} has no episode {number}: they go from 0 to {self.manifest.episodes - 1}.")

    def has_writer(self) -> bool:
        """Whether a living process holds the run. The operating system frees a dead one's lock."""
        lock = self.folder / LOCK_NAME
        if lock.is_symlink() or not lock.is_file():
            return False
        try:
            # Another reader holds the lock only for this same instant; a writer outlasts the wait.
            with FileLock(lock).acquire(timeout=0.01, poll_interval=0.002):
                return False
        except Timeout:
            return True
        except OSError:  # the store is another user's, or is mounted read-only
            return is_locked(lock)

    def status(self) -> Status:
        """Return "running", "complete" or "interrupted". A run whose writer has died is interrupted."""
        if self.header.status != "running" or self.has_writer():
            return self.header.status
        latest = self.reloaded().manifest.status
        return "interrupted" if latest == "running" else latest

    def parts(self) -> list[Path]:
        """Return the parts in order, without stray copies such as "part-0001 2.duckdb", which would double rows."""
        return [file for file, is_replaced in self._part_files() if file.suffix == PART and not is_replaced]

    def missing_parts(self, parts: list[Path]) -> list[Path]:
        """Return the gaps between a team's parts, as in a copy that was made while its writer merged some."""
        ranges = [(0, 0), *map(part_numbers, parts)] if "team" in self.manifest.details else []
        return [self.part_path(last + 1, first - 1) for (_, last), (first, _) in pairwise(ranges) if first > last + 1]

    def part_path(self, first: int, last: int) -> Path:
        """Return the path of the part that has this range of numbers."""
        return self.folder / (f"part-{first:04}{PART}" if first == last else f"part-{first:04}-{last:04}{PART}")

    def remove_replaced_parts(self) -> None:
        """Delete the parts that another has replaced, each before its log. Only for the run's writer."""
        for file, is_replaced in self._part_files():
            if is_replaced:
                with suppress(PermissionError):  # Windows keeps a file that a reader has open
                    file.unlink()

    def _part_files(self) -> list[tuple[Path, bool]]:
        """The files of the parts in order, each with whether its part has been replaced."""
        files = sorted(
            (part_numbers(file), file) for file in self.folder.glob("part-*") if _PART_FILE.fullmatch(file.name)
        )
        ranges = [numbers for numbers, file in files if numbers[0] < numbers[1] and file.suffix == PART]
        return [
            (file, any(low <= first and last <= high and (low, high) != (first, last) for low, high in ranges))
            for (first, last), file in files
        ]


def part_numbers(file: Path) -> tuple[int, int]:
    """Return the first and the last number of the parts that this one stands for."""
    numbers = re.findall(r"\d+", file.name.partition(".")[0])
    return int(numbers[0]), int(numbers[-1])


def part_bytes(part: Path) -> int:
    """Return the size of a part on disk, with the log that a killed writer has left."""
    return sum(file.lstat().st_size for file in (part, Path(f"{part}.wal")) if os.path.lexists(file))
