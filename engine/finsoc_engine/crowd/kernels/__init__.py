"""The compiled loops of one episode's day. Importing them imports numba, so only a playing world does.

Numba renews a cached kernel when the kernel's own file changes. After editing a file that kernels import,
delete this folder's `__pycache__`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined(function: F) -> F:
    """A part of a kernel, which costs no call."""
    return cast(F, numba.njit(forceinline=True, error_model="numpy")(function))
