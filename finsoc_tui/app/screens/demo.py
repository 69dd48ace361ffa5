"""The demo's screens: each act is an ordinary replay under a caption."""

import asyncio
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from finsoc_replays import Run
from finsoc_replays.runner.demo import ACTS, play_act
from finsoc_tui.app.playback.playhead import Playhead
from finsoc_tui.app.screens.base import BaseScreen
from finsoc_tui.app.screens.compare import CompareScreen
from finsoc_tui.app.screens.episode import EpisodeScreen
from finsoc_tui.app.screens.episode_player import EpisodePlayerScreen
from finsoc_tui.app.widgets.canvas import CallbackCanvas
from finsoc_tui.drawing.cells import Line, clipped, span, wrapped

LINGER_SECONDS = 5.0
CLOSING = "That was the demo. Space replays this act; Esc lists all, and starts your own."

Played = dict[int, list[Run]]


class DemoLoadingScreen(BaseScreen):
    """Up while the first act is being recorded."""

    def body(self) -> ComposeResult:
        yield CallbackCanvas(self._draw)

    def titles(self) -> list[str]:
        return ["Demo"]

    def _draw(self, width: int, height: int) -> list[Line]:
        lines = wrapped(ACTS[0].caption, min(width, 70))
        title = [span(ACTS[0].title.center(width), self.palette.up, bold=True)]
        return [*[[]] * (height // 2 - 2), title, [], *([span(line.center(width))] for line in lines)]

    def on_screen_resume(self) -> None:
        self.call_after_refresh(self.spawn, lambda: _open_act(self, 0, {}), "act")


async def _open_act(screen: BaseScreen, place: int, played: Played) -> None:
    if place not in played:
        played[place] = await asyncio.to_thread(play_act, ACTS[place], screen.finsoc.store)
    runs, playhead = played[place], Playhead(speed=ACTS[place].speed)
    if screen.is_active:
        episodes = [(run, 0) for run in runs]
        screen.app.switch_screen(
            DemoEpisodeScreen(place, played, *episodes[0], playhead)
            if len(runs) == 1
            else DemoCompareScreen(place, played, *episodes, playhead)
        )


class DemoMixin(EpisodePlayerScreen):
    DEFAULT_CSS = "DemoMixin #caption { background: $primary 12%; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "act(1)", "next act", tooltip="The next act of the demo"),
        Binding("N", "act(-1)", show=False, tooltip="The previous act of the demo"),
    ]
    FOOTER_KEYS = "n space w t right f enter a down"
    reveals = True
    _lingering = False

    def __init__(self, place: int, played: Played, *arguments: Any) -> None:
        """`place` is the act's index in ACTS. The other arguments are those of the screen that this is mixed into."""
        super().__init__(*arguments)
        self.place, self.played = place, played

    def titles(self) -> list[str]:
        return [f"Demo {self.place + 1}/{len(ACTS)}", *super().titles()]

    def narration(self, width: int, news: list[Line]) -> list[Line]:
        """Two lines: the act's caption, and at its end how it went and what comes next."""
        act = ACTS[self.place]
        if self.playhead.turns and self.playhead.at_end:
            after = CLOSING if act is ACTS[-1] else f"Next: {ACTS[self.place + 1].title.lower()}."
            return [*news, clipped([span(f" {after}", self.palette.up)], width)]
        title = f"{act.title}."
        first, *rest = wrapped(f"{title} {act.caption}", width - 2, 2)
        opening = [span(f" {first[: len(title)]}", self.palette.up, bold=True), span(first[len(title) :])]
        return [opening, *([[span(f" {line}")] for line in rest] or news)]

    def show(self) -> None:
        super().show()
        head = self.playhead
        over = bool(head.turns) and head.at_end and head.playing and self.is_active and self.place < len(ACTS) - 1
        if over and not self._lingering:
            self.spawn(self._move_on, "linger")
        elif self._lingering and not over:
            self.workers.cancel_group(self, "linger")
        self._lingering = over

    async def _move_on(self) -> None:
        await asyncio.sleep(LINGER_SECONDS)
        self.action_act(1)

    def action_act(self, step: int) -> None:
        self.spawn(lambda: _open_act(self, (self.place + step) % len(ACTS), self.played), "act")


class DemoEpisodeScreen(DemoMixin, EpisodeScreen):
    def caption_height(self, roomy: bool) -> int:
        return 2

    def draw_caption(self, width: int, height: int) -> list[Line]:
        return self.narration(width, super().draw_caption(width, 1) or [[]])


class DemoCompareScreen(DemoMixin, CompareScreen):
    def caption_height(self, roomy: bool) -> int:
        return 3

    def draw_caption(self, width: int, height: int) -> list[Line]:
        counts = [at.episode.alarm_timeline.counts(at.turn)[1] if (at := self.cursor(side)) else 0 for side in (0, 1)]
        news = [span(f" Alarms: {counts[0]} on the left, {counts[1]} on the right.")]
        return [*self.narration(width, [news]), self.names(width)]
