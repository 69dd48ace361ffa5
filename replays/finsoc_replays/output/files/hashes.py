"""The store's record of the files that finsoc wrote outside it: each one's path and SHA-256."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from finsoc_replays.store.files import read_file, replace_file

FOLDER_NAME = ".outputs"
MAX_ENTRY_BYTES = 100_000


def sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


class OutputHashes:
    """One small JSON file for each output. Paths are absolute, with links resolved."""

    def __init__(self, store: Path) -> None:
        self._folder = store / FOLDER_NAME

    def of(self, file: Path) -> list[str]:
        """The hashes of what finsoc last wrote to that path. A missing or damaged entry gives none."""
        try:
            return list(json.loads(read_file(self._entry(file), MAX_ENTRY_BYTES))["sha256"])
        except (OSError, ValueError, KeyError, TypeError):
            return []

    def save(self, file: Path, hashes: list[str]) -> None:
        """Record the hashes by which a file counts as finsoc's own."""
        self._folder.mkdir(parents=True, exist_ok=True)
        replace_file(self._entry(file), json.dumps({"path": str(file), "sha256": hashes}).encode())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes from replacing outputs meanwhile. A read-only store has no lock."""
        with ExitStack() as held:
            with suppress(OSError):
                self._folder.mkdir(parents=True, exist_ok=True)
                held.enter_context(FileLock(self._folder / "lock"))
            yield

    def _entry(self, file: Path) -> Path:
        return self._folder / f"{hashlib.sha256(os.fsencode(file)).hexdigest()}.json"
