"""One run's folder."""

from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from finsoc_replays.store.manifest import Manifest, Status

LOCK_NAME = "writer.lock"
PART, FEED = ".duckdb", ".feed"


@dataclass(frozen=True)
class Run:
    """A run as it stood when its manifest was read."""

    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> "Run":
        return cls(folder, Manifest.load(folder))

    @property
    def id(self) -> str:
        return self.folder.name

    def reloaded(self) -> "Run":
        return Run.open(self.folder)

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
        latest = Manifest.load(self.folder).status
        return "interrupted" if latest == "running" else latest

    def parts(self) -> list[Path]:
        return sorted(self.folder.glob(f"part-[0-9]*[0-9]{PART}"))
