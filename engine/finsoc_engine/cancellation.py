"""Letting a long analysis on another thread stop once nobody waits for it."""

from asyncio import CancelledError
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Event
from typing import TypeVar

Given = TypeVar("Given")
Made = TypeVar("Made")

_left: ContextVar[tuple[Event, ...]] = ContextVar("left", default=())


@contextmanager
def cancel_scope() -> Iterator[None]:
    """Work that this block hands to a thread, along with its context, is abandoned when the block is left."""
    token = _left.set((*_left.get(), left := Event()))
    try:
        yield
    finally:
        left.set()
        _left.reset(token)


def thread_map(work: Callable[[Given], Made], each: Sequence[Given]) -> list[Made]:
    """On a thread each. Ctrl-C abandons them all, and an error abandons those after it."""
    with ThreadPoolExecutor(len(each)) as threads, cancel_scope():
        return [done.result() for done in [threads.submit(copy_context().run, work, one) for one in each]]


def check_cancelled() -> None:
    if any(left.is_set() for left in _left.get()):
        raise CancelledError
