"""How a study reports its progress. It imports nothing, since worker processes load it."""

from collections.abc import Callable

ProgressCallback = Callable[[int, int], None]  # (done, total)


def no_progress(done: int, total: int) -> None:
    pass
