"""The screen that computes a page on a thread, and shows each partial result as it comes."""

import asyncio
from typing import ClassVar

from textual.app import ComposeResult

from finsoc_engine.cancellation import cancel_scope
from finsoc_engine.errors import FinsocError
from finsoc_replays import Run
from finsoc_replays.output.pages import Note, Page
from finsoc_tui.app.base_app import MakePages
from finsoc_tui.app.screens.base import BaseScreen
from finsoc_tui.app.widgets.page_view import PageView
from finsoc_tui.drawing.cells import Line, span


class PageScreen(BaseScreen):
    """`make` returns a page, or yields ever fuller ones. Leaving the screen cancels it."""

    DEFAULT_CSS = "PageScreen PageView { margin-top: 1; }"
    AUTO_FOCUS = "PageView"
    VIEW: ClassVar[type[PageView]] = PageView

    def __init__(self, name: str, make: MakePages, runs: list[Run]) -> None:
        super().__init__()
        self._titles, self._make, self._runs = [name], make, runs
        self.working = True
        self.view = self.VIEW("Working…")

    def body(self) -> ComposeResult:
        yield self.view

    def titles(self) -> list[str]:
        return self._titles

    def runs(self) -> list[Run]:
        return self._runs

    def status(self) -> Line:
        return [span("working…", self.palette.caution)] if self.working else []

    async def poll(self) -> None:
        if self.working:
            await self.fill()
            self.working = False
            self.heading.redraw()

    async def fill(self) -> None:
        """Compute the pages, and show each or else the error."""
        try:
            with cancel_scope():
                made = await asyncio.to_thread(self._make)
                pages = iter([made] if isinstance(made, Page) else made)
                while page := await asyncio.to_thread(next, pages, None):
                    self.show(page)
        except FinsocError as error:
            self.failed(error)

    def show(self, page: Page) -> None:
        """Show a page in place of the last one."""
        self.view.show(page)

    def failed(self, error: FinsocError) -> None:
        self.working = False
        self.heading.redraw()
        self.view.show(Page("", [Note(f"✕ {error}", "caution")]))
