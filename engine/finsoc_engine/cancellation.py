"""Cancelling work on other threads once its caller has stopped waiting."""

from asyncio import CancelledError
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Event
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_scopes: ContextVar[tuple[Event, ...]] = ContextVar("cancel scopes", default=())


@contextmanager
def cancel_scope() -> Iterator[None]:
    """Cancel, when the block exits, the work that it started on threads with a copy of its context."""
    token = _scopes.set((*_scopes.get(), cancelled := Event()))
    try:
        yield
    finally:
        cancelled.set()
        _scopes.reset(token)


def thread_map(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Return `work(item)` for each item, each on its own thread. Ctrl-C or an error cancels the rest."""
    with ThreadPoolExecutor(len(items)) as threads, cancel_scope():
        return [done.result() for done in [threads.submit(copy_context().run, work, item) for item in items]]


def check_cancelled() -> None:
    """Raise CancelledError if an enclosing `cancel_scope` has exited."""
    if any(map(Event.is_set, _scopes.get())):
        raise CancelledError
