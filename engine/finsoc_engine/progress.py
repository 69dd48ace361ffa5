"""What the process is working on. Long work opens a `task`, and whatever has a screen polls `progress_text`."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

QUIET_SECONDS = 0.8  # shorter work shows nothing
ESTIMATE_AFTER_SECONDS = 3.0

T = TypeVar("T")


@dataclass(eq=False)
class Task:
    """Work that is under way. Its owner updates `done` and `total`. One without a label only shows its time."""

    label: str | Callable[[], str]
    total: int = 0
    is_minor: bool = False  # one of many short ones, as a rule, so it shows only if it takes long itself
    done: int = 0
    started: float = field(default_factory=time.monotonic)

    def text(self) -> str:
        """Return the label, the count, and the time that is left at the pace so far."""
        label, took = self.label() if callable(self.label) else self.label, time.monotonic() - self.started
        if self.is_minor and (took < QUIET_SECONDS or not self.done):
            return ""
        if self.total <= 1:
            return f"{label}: {self.done:,}" if self.done > self.total else label
        is_paced = took >= ESTIMATE_AFTER_SECONDS and self.total / 20 <= self.done < self.total
        left = f", about {_duration(took * (self.total - self.done) / self.done)} left" if is_paced else ""
        return f"{label}: {self.done:,} of {self.total:,}{left}"


_tasks: list[Task] = []


@contextmanager
def task(label: str | Callable[[], str] = "", total: int = 0, is_minor: bool = False) -> Iterator[Task]:
    """Mark a block, or as a decorator a function, as work that a user may wait for. Any thread may."""
    _tasks.append(opened := Task(label, total, is_minor))
    try:
        yield opened
    finally:
        _tasks.remove(opened)


def tracked(items: Collection[T], label: str) -> Iterator[T]:
    """Yield the items within a task that counts them."""
    with task(label, len(items)) as counted:
        for item in items:
            yield item
            counted.done += 1


def batches(items: Sequence[T], size: int, label: str) -> Iterator[Sequence[T]]:
    """Yield the items, `size` at a time, within a task that counts them."""
    with task(label, len(items)) as counted:
        for first in range(0, len(items), size):
            counted.done = first
            yield items[first : first + size]


def progress_text() -> str:
    """Return the time since the oldest open task began and what the tasks say, or "" if none has taken long."""
    tasks = _tasks.copy()
    if not tasks or (took := time.monotonic() - tasks[0].started) < QUIET_SECONDS:
        return ""
    texts = dict.fromkeys(filter(None, map(Task.text, tasks)))
    return " · ".join([_duration(took), *(list(texts)[-2:] or ["Working"])])


def _duration(seconds: float) -> str:
    return f"{max(seconds, 1):.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
