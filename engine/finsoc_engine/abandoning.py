"""Letting a long analysis on another thread stop once nobody waits for it."""

from asyncio import CancelledError
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

_left: ContextVar[tuple[Event, ...]] = ContextVar("left", default=())


@contextmanager
def waiting() -> Iterator[None]:
    """Work that this block hands to a thread, along with its context, is abandoned when the block is left."""
    token = _left.set((*_left.get(), left := Event()))
    try:
        yield
    finally:
        left.set()
        _left.reset(token)


def stop_if_abandoned() -> None:
    if any(left.is_set() for left in _left.get()):
        raise CancelledError
