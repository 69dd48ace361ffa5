"""The screen of a run's results or of an audit: findings first, and Enter opens the episodes behind a row."""

import asyncio
import time
from collections.abc import Callable

from finsoc_engine.errors import FinsocError
from finsoc_replays import Run
from finsoc_replays.output.pages import Page, PageBlock, Table
from finsoc_replays.queries.result_page import result_page
from finsoc_tui.app.panels.result_view import EpisodesRequested, ResultView
from finsoc_tui.app.screens.page import PageScreen
from finsoc_tui.drawing.cells import Line, span

REFRESH_SECONDS, REST_FACTOR = 2.0, 4  # so that a slow page takes at most a fifth of the time
SIGNS = (
    ("├─●─┤", "An estimate with its interval."),
    ("○", "A figure to compare with: a published one, or what chance alone would give."),
    ("│", "No difference. An interval that lies above it is blue, and one below it orange."),
)


class ResultScreen(PageScreen):
    """Shows the page that `make` computes from `run`, and computes it again for as long as the run is being written."""

    DEFAULT_CSS = "ResultScreen ResultView { margin-top: 0; }"
    FOOTER_KEYS = "enter down tab y"
    VIEW = ResultView

    def __init__(self, run: Run, name: str = "Results", make: Callable[[Run], Page] = result_page) -> None:
        super().__init__(name, lambda: make(run), [run])
        self._run, self._is_live = run, False
        self._titles.append(run.id)

    def help_blocks(self) -> list[PageBlock]:
        return [Table("Signs", ("", ""), SIGNS)]

    def status(self) -> Line:
        return [span("● so far", self.palette.third)] if self._is_live else []

    async def poll(self) -> None:
        while self.working:
            started, is_live = time.monotonic(), await asyncio.to_thread(self._run.has_writer)
            await self.fill()
            self._is_live = self.working = is_live
            self.heading.redraw()
            if is_live:
                await asyncio.sleep(max(REFRESH_SECONDS, REST_FACTOR * (time.monotonic() - started)))

    def show(self, page: Page) -> None:
        self._titles = list(dict.fromkeys([self._titles[0], *page.title.split(" · "), self._run.id]))
        super().show(page)

    def on_episodes_requested(self, request: EpisodesRequested) -> None:
        link = request.link
        try:
            run = self._run.reloaded() if link.run == self._run.id else self.finsoc.store.find(link.run)
        except FinsocError as error:
            self.finsoc.notify_user(str(error), "error")
        else:
            self.app.push_screen(self.navigation.linked_screen(run, link))
