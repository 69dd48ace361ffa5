"""One run's folder."""

from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from finsoc_engine.errors import InputError
from finsoc_replays.store.files import version
from finsoc_replays.store.manifest import FILE_NAME, Manifest, Status

LOCK_NAME = "writer.lock"
PART, FEED = ".duckdb", ".feed"


@dataclass(frozen=True)
class Run:
    """A run as it stood when its manifest was read."""

    folder: Path
    manifest: Manifest
    stamp: object = field(default=None, compare=False, repr=False)  # of the manifest's file

    @classmethod
    def open(cls, folder: Path) -> "Run":
        stamp = _stamp(folder)
        return cls(folder, Manifest.load(folder), stamp)

    @property
    def id(self) -> str:
        return self.folder.name

    def reloaded(self) -> "Run":
        return self if self.stamp and self.stamp == _stamp(self.folder) else Run.open(self.folder)

    def require_episode(self, number: int) -> None:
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
        except OSError:
            return False

    def status(self) -> Status:
        if self.manifest.status != "running" or self.has_writer():
            return self.manifest.status
        latest = self.reloaded().manifest.status
        return "interrupted" if latest == "running" else latest

    def parts(self) -> list[Path]:
        """Not a stray copy of one, such as "part-0001 2.duckdb", which would double its rows."""
        return sorted(path for path in self.folder.glob(f"part-*{PART}") if path.stem[5:].isdecimal())


def _stamp(folder: Path) -> object:
    try:
        return version((folder / FILE_NAME).lstat())
    except OSError:
        return None
