"""The small files of a run's folder, which may be untrusted: no link in it is ever followed."""

import errno
import os
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from finsoc_engine.errors import FinsocError
from finsoc_engine.validation import first_error

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
MAX_JSON_BYTES = 20_000_000

T = TypeVar("T")


class Version(NamedTuple):
    """A file's inode, the time of its last change and its size. An inode alone may be used again."""

    inode: int
    modified_ns: int
    size: int


def version(stat: os.stat_result) -> Version:
    """Return a value that changes whenever the file does: its inode, time and size."""
    return Version(stat.st_ino, stat.st_mtime_ns, stat.st_size)


def stamp_of(path: Path | str) -> str | None:
    """Return a text that changes when a file is written or replaced, even if its time is set back. None if missing."""
    try:
        stat = os.lstat(path)
    except OSError:
        return None
    return f"{stat.st_ino}:{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


def read_file(path: Path, max_bytes: int) -> bytes:
    """Raises OSError unless it is a plain file of at most `max_bytes` bytes."""
    stat = path.lstat()
    if not S_ISREG(stat.st_mode) or stat.st_size > max_bytes:
        raise OSError(errno.EINVAL, f"it is a link, a special file or over {max_bytes:,} bytes")
    return path.read_bytes()


def read_json(path: Path, kind: type[T]) -> T:
    """Return a JSON file as a value of this type, which is empty if there is no file. Raises FinsocError if bad."""
    try:
        return TypeAdapter(kind).validate_json(read_file(path, MAX_JSON_BYTES))
    except FileNotFoundError:
        return kind()
    except OSError as error:
        raise FinsocError(f"Cannot read {path}: {error.strerror}.") from None
    except ValidationError as error:
        raise FinsocError(f"{path} is damaged ({first_error(error)}). Mend or remove it.") from None


def why_unwritten(error: Exception) -> str:
    """Return the system's reason for a failed write, without the lines that DuckDB wraps it in."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    reasons = (reason for reason in map(os.strerror, _NO_ROOM) if reason in str(error))
    return next(reasons, str(error).partition("\n")[0].rstrip(". "))


def replace_file(path: Path, content: bytes, durable: bool = True) -> None:
    """Write a file atomically, so that a crash leaves the old content or the new."""
    draft = path.with_name(f"{path.name}.tmp")
    draft.unlink(missing_ok=True)
    with draft.open("xb") as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    draft.replace(path)
