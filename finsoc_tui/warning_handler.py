"""Passes the libraries' logged warnings to a function, each distinct message once."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache


class _WarningHandler(logging.Handler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self._show_once = cache(show)

    def emit(self, record: logging.LogRecord) -> None:
        self._show_once(record.getMessage())


@contextmanager
def warnings_to(show: Callable[[str], None]) -> Iterator[None]:
    """While this is open, finsoc's logged warnings go to `show` alone."""
    log = logging.getLogger("finsoc")
    handlers, log.handlers = log.handlers, [_WarningHandler(show)]
    try:
        yield
    finally:
        log.handlers = handlers
