"""Writing outputs without losing a file of the user's."""

import errno
import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from stat import S_ISDIR, S_ISREG

import duckdb

from finsoc_engine.errors import InputError
from finsoc_engine.progress import tracked
from finsoc_replays.output.files.drafts import Draft, replace_all
from finsoc_replays.output.files.hashes import OutputHashes, sha256
from finsoc_replays.output.files.targets import copy_to_stream, is_stream
from finsoc_replays.progress_line import progress_line_hidden
from finsoc_replays.store.files import why_unwritten

log = logging.getLogger("finsoc")

WriteTo = Callable[[Path], object]
"""Writes one output to the path that it is given, which is temporary and has no telling suffix."""


class Outputs:
    """Writes files, and keeps their hashes in the store at `store`.

    An existing file is replaced only if it still holds what finsoc wrote there, or with `overwrite`. A link is
    followed, and stays a link. With `make_folders`, missing folders are made; without, they are an error.
    """

    def __init__(self, store: Path, overwrite: bool = False, make_folders: bool = False) -> None:
        self._hashes, self._overwrite, self._make_folders = OutputHashes(store), overwrite, make_folders
        self._hashed: dict[tuple[int, ...], str] = {}  # so that checking an unchanged file again is free

    def check(self, paths: Iterable[Path]) -> None:
        """Raise InputError if `write` would refuse any of these. Call it before long or paid work."""
        for path in paths:
            if not is_stream(path):
                with _explained(path):
                    self._check(path)

    def write(self, writers: Mapping[Path, WriteTo]) -> None:
        """Write all the paths. After an error or an interruption, every one of them is as it was."""
        self.check(writers)
        with ExitStack() as cleanup:
            drafts: dict[Path, Draft] = {}
            for path, write_to in tracked(writers.items(), "Writing files"):
                with _explained(path):
                    target = _resolved(path)
                    folder = Path(tempfile.gettempdir()) if is_stream(path) else _existing_folder(target)
                    drafts[path] = draft = cleanup.enter_context(closing(Draft(target, folder)))
                    if not is_stream(path):
                        draft.copy_permissions()
                    write_to(draft.path)
            for path in [path for path in drafts if is_stream(path)]:
                with _explained(path), progress_line_hidden():
                    copy_to_stream(drafts.pop(path).path, path)
            if drafts:
                self._commit(drafts)

    def _commit(self, drafts: dict[Path, Draft]) -> None:
        hashes = {}
        for path, draft in drafts.items():
            with _explained(path):
                draft.sync()
                hashes[draft.target] = [sha256(draft.path)]
        with self._hashes.locked(), _explained(*drafts):
            self.check(drafts)  # a file may have appeared or changed while the drafts were written
            unrecorded = None
            try:
                for target, new in hashes.items():
                    # Saved first and beside the old hash, so that either file is known after a crash.
                    self._hashes.save(target, new + self._own_hash(target))
            except OSError as error:
                unrecorded = error.strerror
            replace_all(list(drafts.values()))
        if unrecorded:
            log.warning("The store cannot record this output (%s), so replacing it will take --overwrite.", unrecorded)

    def _check(self, path: Path) -> None:
        target = _resolved(path)
        try:
            mode = target.stat().st_mode
        except FileNotFoundError:
            mode = None
        folder = _existing_folder(target)
        if folder != target.parent and not self._make_folders:
            raise InputError(f"Cannot write {path}: there is no folder {target.parent}.")
        if mode is not None and not S_ISREG(mode):
            raise InputError(f"Cannot write {path}: it is a {'folder' if S_ISDIR(mode) else 'special file'}.")
        if not os.access(folder, os.W_OK | os.X_OK) or (mode is not None and not os.access(target, os.W_OK)):
            raise PermissionError(errno.EACCES, f"{'it' if os.access(folder, os.W_OK) else 'its folder'} is read-only")
        if mode is not None and not self._overwrite and not self._own_hash(target):
            why = "exists, and the store has no record that finsoc wrote it"
            if self._hashes.of(target):
                why = "has changed since finsoc wrote it"
            raise InputError(f"{path} {why}. Choose another name, or add --overwrite to replace it.")

    def _own_hash(self, target: Path) -> list[str]:
        """The hash of the file there now if finsoc wrote it, and otherwise nothing."""
        if not (recorded := self._hashes.of(target)):
            return []
        try:
            description = target.stat()
            version = (
                description.st_dev,
                description.st_ino,
                description.st_size,
                description.st_mtime_ns,
                description.st_ctime_ns,
            )
            if version not in self._hashed:
                self._hashed[version] = sha256(target)
        except OSError:
            return []
        return [self._hashed[version]] if self._hashed[version] in recorded else []


def _resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises RuntimeError on a loop of links


def _existing_folder(target: Path) -> Path:
    return next(folder for folder in target.parents if folder.exists())


@contextmanager
def _explained(*paths: Path) -> Iterator[None]:
    """Turn a failure of the system into an InputError that names the outputs."""
    try:
        yield
    except BrokenPipeError:
        raise  # the reader has had enough, as with `| head`
    except (OSError, duckdb.Error) as error:
        raise InputError(f"Cannot write {', '.join(map(str, paths))}: {why_unwritten(error)}.") from None
