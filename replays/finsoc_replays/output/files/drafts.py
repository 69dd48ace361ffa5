"""Temporary files that take the place of their targets all together, or not at all."""

import os
import secrets
import shutil
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

_OPEN_FILES = Path("/proc/self/fd")


def _temporary_name(folder: Path) -> Path:
    return folder / f".finsoc-{secrets.token_hex(8)}.tmp"


def _open_unnamed(folder: Path) -> int | None:
    """A file without a name on the folder's file system. Only Linux has them, and not on every file system."""
    if sys.platform == "linux" and _OPEN_FILES.is_dir():
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    return None


class Draft:
    """The new content of `target`, to be written to `path`. Closing it removes whatever was not moved into place.

    Where the system allows, the file has no name until then, so that even a killed process leaves nothing behind.
    """

    def __init__(self, target: Path, folder: Path) -> None:
        self.target, self._name = target, _temporary_name(folder)
        self._descriptor = _open_unnamed(folder)
        if self._descriptor is None:
            self._name.touch(exist_ok=False)
        self.path = self._name if self._descriptor is None else _OPEN_FILES / str(self._descriptor)

    def copy_permissions(self) -> None:
        """From the target, if it exists."""
        with suppress(OSError):
            shutil.copymode(self.target, self.path)
            if hasattr(os, "chown"):
                old = self.target.stat()
                os.chown(self.path, -1, old.st_gid)
                os.chown(self.path, old.st_uid, -1)

    def sync(self) -> None:
        """Flush the draft to the disk."""
        with self.path.open("r+b") as file:
            os.fsync(file.fileno())

    def move_into_place(self) -> None:
        """Replace the target with the draft, atomically."""
        if self._descriptor is not None:
            # With a dir_fd, Python calls linkat, which follows the link in /proc.
            os.link(self.path, self._name, src_dir_fd=self._descriptor)
        self._name.replace(self.target)

    def close(self) -> None:
        """Remove the draft, unless it was moved into place."""
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._name.unlink(missing_ok=True)


def replace_all(drafts: Sequence[Draft]) -> None:
    """Move every draft into place, making its folder. If one fails, those before it are undone."""
    backups = []
    with ExitStack() as undo:
        for draft in drafts:
            for folder in reversed([folder for folder in draft.target.parents if not folder.exists()]):
                folder.mkdir(exist_ok=True)
                undo.callback(_remove_if_empty, folder)
            if not draft.target.exists():
                undo.callback(draft.target.unlink, missing_ok=True)
            elif draft is not drafts[-1]:
                backup = _temporary_name(draft.target.parent)
                try:
                    backup.hardlink_to(draft.target)
                except OSError:  # a file system without hard links
                    draft.target.replace(backup)
                backups.append(backup)
                undo.callback(_restore, backup, draft.target)
            draft.move_into_place()
        undo.pop_all()
    for backup in backups:
        backup.unlink()


def _restore(backup: Path, target: Path) -> None:
    backup.replace(target)
    backup.unlink(missing_ok=True)  # a rename between two links to one file keeps both


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
