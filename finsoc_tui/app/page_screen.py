"""The result of any analysis, worked out on a thread and shown as it fills in."""

import asyncio
import threading
from collections.abc import Callable, Iterable
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from finsoc_engine.errors import FinsocError
from finsoc_replays.pages import Note, Page
from finsoc_tui.app.view import View
from finsoc_tui.drawing.cells import Line, span
from finsoc_tui.drawing.page import drawn

Pages = Callable[[], Page | Iterable[Page]]


class PageScreen(View):
    """`make` gives a page, or ever fuller ones."""

    DEFAULT_CSS = """
    PageScreen VerticalScroll { padding: 1 2 0 2; scrollbar-size-vertical: 1; }
    PageScreen Static { max-width: 130; margin-bottom: 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "scroll(1)", "scroll", key_display="↑↓", priority=True, tooltip="Scroll down"),
        Binding("up,k", "scroll(-1)", show=False, tooltip="Scroll up"),
    ]

    def __init__(self, name: str, make: Pages) -> None:
        super().__init__()
        self._name_shown, self._make = name, make
        self.page: Page | None = None
        self.working = True
        self._content = Static(Text("Working…", "dim"))

    def body(self) -> ComposeResult:
        yield VerticalScroll(self._content)

    def titles(self) -> list[str]:
        return [self._name_shown]

    def status(self) -> Line:
        return [span("working…", self.palette.caution)] if self.working else []

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._draw())
        self.spawn(self._fill, "page")

    async def _fill(self) -> None:
        loop, left = asyncio.get_running_loop(), threading.Event()
        pages: asyncio.Queue[Page | Exception | None] = asyncio.Queue()

        def hand(item: Page | Exception | None) -> None:
            if not left.is_set():
                loop.call_soon_threadsafe(pages.put_nowait, item)

        def work() -> None:
            try:
                made = self._make()
                for page in [made] if isinstance(made, Page) else made:
                    if left.is_set():
                        return
                    hand(page)
                hand(None)
            except Exception as error:  # raised again on the screen's side
                hand(error)

        # A daemon, so that quitting never waits for an analysis.
        threading.Thread(target=work, name="finsoc-analysis", daemon=True).start()
        try:
            while item := await pages.get():
                if isinstance(item, Exception):
                    raise item
                self.page = item
                self._draw()
        finally:
            left.set()
            self.working = False
            self.heading.redraw()

    def failed(self, error: FinsocError) -> None:
        self.page = Page("", [Note(str(error), "caution")])
        self._draw()

    def _draw(self) -> None:
        if self.page:
            self._content.update(drawn(self.page, self.palette))

    def action_scroll(self, lines: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=lines, animate=False)
