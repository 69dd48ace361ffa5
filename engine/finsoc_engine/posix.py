"""The one place for calls that Windows lacks."""

import math
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path


def physical_memory() -> float:
    """Return the machine's memory in bytes, or infinity on Windows."""
    return math.inf if sys.platform == "win32" else os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def allow_open_files(wanted: int) -> int:
    """Raise this process's limit if that is needed and allowed. Gives how many of the wanted files fit."""
    if sys.platform == "win32":
        return wanted
    import resource

    now, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if now == resource.RLIM_INFINITY or wanted <= now:
        return wanted
    with suppress(OSError, ValueError):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (wanted if most == resource.RLIM_INFINITY else min(wanted, most), most)
        )
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def is_locked(path: Path) -> bool:
    """Return whether a file has an exclusive `flock`, without needing write access to it. False on Windows."""
    if sys.platform != "win32":
        import fcntl

        try:
            with path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False


def ignore_sigint() -> None:
    """For this thread, and so for the processes that it starts, which inherit its mask."""
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
