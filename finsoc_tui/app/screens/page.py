"""The screen that computes a page on a thread, and shows each partial result as it comes."""

import asyncio
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from finsoc_engine.cancellation import cancel_scope
from finsoc_engine.errors import FinsocError
from finsoc_replays import Run
from finsoc_replays.output.pages import Note, Page
from finsoc_tui.app.base_app import MakePages
from finsoc_tui.app.screens.base import BaseScreen
from finsoc_tui.app.widgets.page_view import PageView
from finsoc_tui.app.widgets.virtual_table import MOVE_KEYS
from finsoc_tui.drawing.cells import Line, span


class PageScreen(BaseScreen):
    """`make` returns a page, or yields ever fuller ones. Leaving the screen cancels it."""

    DEFAULT_CSS = "PageScreen PageView { margin-top: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        *MOVE_KEYS[2:],
        Binding("down,j", "move(1)", "scroll", key_display="↑↓", tooltip="Scroll down"),
        Binding("up,k", "move(-1)", show=False, tooltip="Scroll up"),
        Binding("space", "move(15)", show=False),
    ]

    def __init__(self, name: str, make: MakePages, runs: list[Run]) -> None:
        super().__init__()
        self._name_shown, self._make, self._runs = name, make, runs
        self.working = True
        self.page_view = PageView("Working…")

    def body(self) -> ComposeResult:
        yield self.page_view

    def titles(self) -> list[str]:
        return [self._name_shown]

    def runs(self) -> list[Run]:
        return self._runs

    def status(self) -> Line:
        return [span("working…", self.palette.caution)] if self.working else []

    def on_mount(self) -> None:
        self.spawn(self._fill, "page")

    async def _fill(self) -> None:
        try:
            with cancel_scope():
                made = await asyncio.to_thread(self._make)
                pages = iter([made] if isinstance(made, Page) else made)
                while page := await asyncio.to_thread(next, pages, None):
                    self.page_view.show(page)
        finally:
            self.working = False
            self.heading.redraw()

    def failed(self, error: FinsocError) -> None:
        self.page_view.show(Page("", [Note(f"✕ {error}", "caution")]))

    def action_move(self, lines: int) -> None:
        self.page_view.move(lines)
