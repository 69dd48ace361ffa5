"""The small files of a run's folder, which may be a stranger's: no link in it is ever followed."""

import errno
import os
from pathlib import Path
from stat import S_ISREG

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

Version = tuple[int, int, int]
"""A file's inode, the time of its last change and its size. An inode alone may be used again."""


def version(description: os.stat_result) -> Version:
    return description.st_ino, description.st_mtime_ns, description.st_size


def read_file(path: Path, largest: int) -> bytes:
    """Raises OSError unless it is a plain file of at most `largest` bytes."""
    description = path.lstat()
    if not S_ISREG(description.st_mode) or description.st_size > largest:
        raise OSError(errno.EINVAL, f"it is a link, a special file or over {largest:,} bytes")
    return path.read_bytes()


def why_unwritten(error: Exception) -> str:
    """DuckDB wraps the system's reason in several lines of its own."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    said = (reason for reason in map(os.strerror, _NO_ROOM) if reason in str(error))
    return next(said, str(error).partition("\n")[0].rstrip(". "))


def replace_file(path: Path, content: bytes, durable: bool = True) -> None:
    """In one step, so that a crash leaves the old file or the new."""
    draft = path.with_name(f"{path.name}.tmp")
    draft.unlink(missing_ok=True)
    with draft.open("xb") as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    draft.replace(path)
