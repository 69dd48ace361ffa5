"""Every use of Textual's private names. tests/app/test_textual_compat.py fails if Textual changes them."""

import sys

import textual.screen
from textual.app import App


class ErrorKeepingApp(App[None]):
    """Exits on an unhandled exception and keeps it in `error`, for the caller to raise.

    Textual's own report prints every local variable, and one of them could hold a key.
    """

    error: BaseException | None = None

    def diagnose(self) -> BaseException | None:
        """Return an error to keep in place of the unhandled one, if its cause is known."""
        return None

    def _fatal_error(self) -> None:
        self.error = self.error or self.diagnose() or sys.exception() or self._exception
        self.panic()


def set_frame_rate(frames_a_second: int) -> None:
    """Set it for screens shown from now on. Textual's own setting, TEXTUAL_FPS, is read only at import."""
    textual.screen.UPDATE_PERIOD = 1 / frames_a_second  # type: ignore[misc]
