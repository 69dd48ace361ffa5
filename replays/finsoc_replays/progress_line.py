"""Shows `progress_text` as one line that is redrawn in place, on a terminal's stderr or in a notebook."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import (
    AbstractContextManager,
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    redirect_stderr,
    redirect_stdout,
    suppress,
)
from io import TextIOWrapper
from typing import Any, TextIO

from finsoc_engine.progress import progress_text, task

REDRAW_SECONDS = 0.2


class ProgressLine:
    """Redraws on a thread of its own, until it is closed."""

    def __init__(self, stream: TextIO, in_notebook: bool) -> None:
        self._stream, self._in_notebook, self._shown = stream, in_notebook, ""
        self._output: Any = None  # the notebook's
        self._lock, self._closed, self._hiders = threading.RLock(), threading.Event(), 0
        self._first_task = ExitStack()
        self._first_task.enter_context(task())  # so that work which opens no task shows its time too
        threading.Thread(target=self._redraw, name="finsoc-progress", daemon=True).start()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Make room for other output during a block. After it, only work that opens a task shows."""
        with self._lock:
            self._hiders += 1
            self._first_task.close()
            self._show("")
        try:
            yield
        finally:
            with self._lock:
                self._hiders -= 1

    def close(self) -> None:
        """Erase the line for good."""
        with self.hidden():
            self._closed.set()

    def _redraw(self) -> None:
        while not self._closed.wait(REDRAW_SECONDS):
            with self._lock:
                self._show("" if self._hiders or self._closed.is_set() else progress_text())

    def _show(self, text: str) -> None:
        if text == self._shown:
            return
        if self._in_notebook:
            self._output = self._output or sys.modules["IPython.display"].display({}, raw=True, display_id=True)
            self._output.update({"text/plain": text} if text else {}, raw=True)
        else:
            with suppress(OSError):  # the terminal is gone
                width = (os.get_terminal_size(self._stream.fileno()).columns or 80) - 1
                self._stream.write("\r" + text.ljust(len(self._shown))[:width] + "\r")
                self._stream.flush()
        self._shown = text


class _ErasingStream:
    """A stream that erases the line before each write."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with progress_line_hidden():
            return self._stream.write(text)


_line: ProgressLine | None = None


@contextmanager
def progress_line() -> Iterator[None]:
    """Show progress during a block, or as a decorator during a function, out of the way of all that is printed.

    It shows nothing where nobody watches stderr, off the main thread, and within another such block.
    """
    global _line
    in_notebook = type(sys.stderr).__module__ == "ipykernel.iostream"
    in_terminal = sys.__stderr__ is not None and sys.__stderr__.isatty() and sys.stderr is sys.__stderr__
    if _line or not (in_notebook or in_terminal) or threading.current_thread() is not threading.main_thread():
        yield
        return
    _line = ProgressLine(sys.stderr, in_notebook)
    try:
        with closing(_line), ExitStack() as redirections:
            if in_terminal:
                redirections.enter_context(redirect_stderr(_ErasingStream(sys.stderr)))
            if in_terminal and _may_reach_terminal(sys.stdout):
                redirections.enter_context(redirect_stdout(_ErasingStream(sys.stdout)))
            yield
    finally:
        _line = None


def _may_reach_terminal(stream: object) -> bool:
    """A pipe may, and a file does not."""
    return isinstance(stream, TextIOWrapper) and (stream.isatty() or not stream.seekable())


def progress_line_hidden() -> AbstractContextManager[None]:
    """Keep the line off the terminal during a block in which something else has it."""
    return _line.hidden() if _line else nullcontext()
