"""Compiling loops with numba, and the loops that the society and talk share. Numba is slow to import."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar, cast
from zlib import crc32

import numba
from numba.core import event

from finsoc_engine.progress import task

F = TypeVar("F", bound=Callable[..., Any])

# Numba renews a cached kernel only when the kernel's own file changes, so after an upgrade it could keep old
# helpers and constants. It files a kernel under its name, and this ending makes the name cover all that it is made of.
_PATTERNS = ("compiled/*.py", "worlds/society/kernels/*.py", "worlds/society/records.py")
_SOURCES = [source for pattern in _PATTERNS for source in sorted(Path(__file__).parents[1].glob(pattern))]
_ENDING = f"_{crc32(b''.join(source.read_bytes() for source in _SOURCES)):08x}"


class _CompileProgress(event.Listener):
    """Holds a task open while numba compiles a kernel, which it does only where its cache has none."""

    def __init__(self) -> None:
        self._tasks: list[AbstractContextManager[object]] = []  # compiles nest, under numba's own lock

    def on_start(self, started: event.Event) -> None:
        is_ours = started.data["dispatcher"].py_func.__qualname__.endswith(_ENDING)
        self._tasks.append(task("Compiling, once after an install" if is_ours else ""))
        self._tasks[-1].__enter__()

    def on_end(self, ended: event.Event) -> None:
        self._tasks.pop().__exit__(None, None, None)


event.register("numba:compile", _CompileProgress())  # type: ignore[no-untyped-call]


def kernel(function: F) -> F:
    """Compile a function with numba, cached on disk where that is possible."""
    function.__qualname__ += _ENDING
    try:
        return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
    except RuntimeError:  # no folder can hold a cache, as in a read-only container
        return cast(F, numba.njit(nogil=True, error_model="numpy")(function))


def inlined(function: F) -> F:
    """A part of a kernel, which costs no call."""
    return cast(F, numba.njit(forceinline=True, error_model="numpy")(function))
