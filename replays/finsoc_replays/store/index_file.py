"""The JSON files of a store's index. One that is missing, damaged or from another version reads as empty."""

import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import ConfigDict, TypeAdapter

from finsoc_replays.store.files import read_file, replace_file
from finsoc_replays.store.manifest import current_versions

INDEX_VERSION = 2  # raise it when equal runs would give another header, judgement or row of `episodes` or `alarms`
FOLDER = ".cache"
MIN_RUNS = 8  # fewer are as quick to open as the index
MAX_FILE_BYTES = 1_000_000_000

T = TypeVar("T")


class IndexFile(Generic[T]):
    """A mapping from text to values of the type `kind`, saved with a checksum."""

    def __init__(self, store: Path, name: str, kind: Any) -> None:
        self.path, self._kind = store / FOLDER / f"{name}.index", kind

    def load(self) -> dict[str, T]:
        """Return what was saved, or nothing."""
        with suppress(OSError, ValueError):
            checksum, _, content = read_file(self.path, MAX_FILE_BYTES).partition(b"\n")
            if checksum == _checksum(content):
                saved: dict[str, T] = _adapter(self._kind).validate_json(content)
                return saved
        return {}

    def is_writable(self) -> bool:
        """Make the index's folder if need be, and return whether it is there. A link is never followed."""
        with suppress(OSError):
            self.path.parent.mkdir()
        return self.path.parent.is_dir() and not self.path.parent.is_symlink()

    def save(self, values: dict[str, T]) -> None:
        """Replace the file. A store that cannot be written is only slower."""
        if self.is_writable():
            with suppress(OSError, ValueError):  # JSON has no place for a folder's name that is not UTF-8
                content = _adapter(self._kind).dump_json(values)
                replace_file(self.path, _checksum(content) + b"\n" + content, durable=False)


@cache
def _adapter(kind: Any) -> TypeAdapter[dict[str, Any]]:
    config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")
    return TypeAdapter(dict[str, kind], config=config)


def _checksum(content: bytes) -> bytes:
    return f"{INDEX_VERSION} {current_versions()} {zlib.crc32(content)}".encode()
