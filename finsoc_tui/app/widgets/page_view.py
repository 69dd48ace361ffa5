"""A page to scroll through. It is laid out on a thread, and only the lines in sight are drawn."""

import asyncio
from functools import partial
from typing import Any, ClassVar, cast

from textual.binding import Binding, BindingType

from finsoc_replays.output.pages import Page
from finsoc_tui.app.widgets.canvas import ScrollingCanvas
from finsoc_tui.app.widgets.virtual_table import MOVE_KEYS
from finsoc_tui.drawing.cells import Line, apart, plain, span
from finsoc_tui.drawing.page import page_lines
from finsoc_tui.drawing.palette import Palette

MARGIN, WIDEST = 2, 140


class PageView(ScrollingCanvas, can_focus=True):
    """Shows a page as the terminal prints it, and `waiting` until there is one."""

    DEFAULT_CSS = "PageView { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        *MOVE_KEYS[2:],
        Binding("down,j", "move(1)", "scroll", key_display="↑↓", tooltip="Scroll down"),
        Binding("up,k", "move(-1)", show=False, tooltip="Scroll up"),
        Binding("space", "move(15)", show=False),
    ]

    def __init__(self, waiting: str = "", id: str | None = None) -> None:
        super().__init__(id)
        self.page: Page | None = None
        self.lines: list[Line] = []
        self._waiting, self.top, self.line_count = waiting, 0, 0
        self._laid_out_for: object = None

    def show(self, page: Page | None) -> None:
        """Show a page once a thread has laid it out, or nothing for None."""
        self.page, self._laid_out_for = page, None
        if page is None:
            self.workers.cancel_node(self)
            self.lines, self.line_count = [], 0
        self.redraw()

    async def lay_out(self, page: Page, width: int, palette: Palette) -> None:
        """Lay the page out for a view of this width, set `line_count`, and redraw."""
        self.lines = await asyncio.to_thread(page_lines, page, max(10, min(width - 2 * MARGIN, WIDEST)), palette)
        self.line_count = len(self.lines)
        self.redraw()

    def lines_in_sight(self, height: int) -> list[Line]:
        """Return `height` lines of the page at most, from `top` on."""
        return [[span(" " * MARGIN), *line] for line in self.lines[self.top : self.top + height]]

    def draw(self, width: int, height: int) -> list[Line]:
        palette, total = self.palette, self.line_count
        if self.page and self._laid_out_for != (width, palette):
            self._laid_out_for = width, palette
            self.run_worker(cast(Any, partial(self.lay_out, self.page, width, palette)), exclusive=True)
        self.top = max(0, min(self.top, total - height))
        if not total:
            return [[span(" " * MARGIN + self._waiting, palette.faint)]]
        thumb = range(self.top * height // total, -(-(self.top + height) * height // total)) if total > height else ()
        lines = enumerate(self.lines_in_sight(height))
        return [apart(line, [span("┃" if row in thumb else " ", palette.faint)], width) for row, line in lines]

    def whole_text(self) -> str:
        return "\n".join(map(plain, self.lines))

    def move(self, rows: int) -> None:
        self.top = max(0, min(self.top + rows, self.line_count - self.size.height))
        self.redraw()
