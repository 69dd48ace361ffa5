"""Letting a long analysis on another thread stop once nobody waits for it."""

from asyncio import CancelledError
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

_left: ContextVar[Event | None] = ContextVar("left", default=None)


@contextmanager
def waiting() -> Iterator[None]:
    """Work that `asyncio.to_thread` begins in this block is abandoned when the block is left."""
    token = _left.set(left := Event())
    try:
        yield
    finally:
        left.set()
        _left.reset(token)


def stop_if_abandoned() -> None:
    if (left := _left.get()) and left.is_set():
        raise CancelledError
