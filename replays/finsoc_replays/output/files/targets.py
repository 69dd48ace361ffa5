"""Telling pipes, terminals and open descriptors from files."""

import os
import re
import shutil
from pathlib import Path
from stat import S_ISCHR, S_ISFIFO

_DESCRIPTOR = re.compile(r"/dev/std(?P<name>out|err)|/(?:dev|proc/self)/fd/(?P<number>\d+)")


def _descriptor(path: Path) -> int | None:
    if named := _DESCRIPTOR.fullmatch(str(path.absolute())):
        return int(named["number"]) if named["number"] else {"out": 1, "err": 2}[named["name"]]
    return None


def is_stdout(path: Path) -> bool:
    return _descriptor(path) == 1


def is_stream(path: Path) -> bool:
    """Whether writing to the path replaces nothing. `/dev/stdout` counts even where the shell sent it to a file."""
    if _descriptor(path) is not None:
        return True
    try:
        mode = path.stat().st_mode
    except OSError:
        return False
    return S_ISFIFO(mode) or S_ISCHR(mode)


def is_folder(path: Path) -> bool:
    """Whether an output to this path is a folder: it is one already, or its name has no ending."""
    return not is_stream(path) and (os.path.isdir(path) or not path.suffix)  # noqa: PTH112 (it never raises)


def copy_to_stream(source: Path, stream: Path) -> None:
    """Copy a file's bytes to a pipe, terminal or open descriptor."""
    # Opening a descriptor by its name would truncate the file behind it, even after `>>`.
    descriptor = _descriptor(stream)
    out = stream.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb")
    with out, source.open("rb") as content:
        shutil.copyfileobj(content, out)
