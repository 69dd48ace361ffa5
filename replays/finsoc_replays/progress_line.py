"""Shows `progress_text` as one line that is redrawn in place, on a terminal's stderr or in a notebook."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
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


_line: ProgressLine | None = None


@contextmanager
def progress_line() -> Iterator[ProgressLine | None]:
    """Show progress during a block, or as a decorator during a function.

    Gives None, and shows nothing, where nobody watches stderr, off the main thread, and within another such block.
    """
    global _line
    in_notebook = type(sys.stderr).__module__ == "ipykernel.iostream"
    is_watched = in_notebook or (sys.stderr is sys.__stderr__ and sys.stderr and sys.stderr.isatty())
    if _line or not is_watched or threading.current_thread() is not threading.main_thread():
        yield None
        return
    _line = line = ProgressLine(sys.stderr, in_notebook)
    try:
        yield line
    finally:
        _line = None
        line.close()


def progress_line_hidden() -> AbstractContextManager[None]:
    """Keep the line off the terminal during a block in which something else has it."""
    return _line.hidden() if _line else nullcontext()
