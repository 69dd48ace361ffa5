"""The demo: its acts one after another, each an ordinary episode under a caption."""

import asyncio
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from finsoc_replays import Run
from finsoc_replays.demo import ACTS, play_act
from finsoc_tui.app.canvas import Sketch
from finsoc_tui.app.episode_screen import EpisodeScreen
from finsoc_tui.app.playhead import Playhead
from finsoc_tui.app.view import View
from finsoc_tui.drawing.cells import Line, clipped, span, wrapped

LINGER_SECONDS = 5.0
CLOSING = "That was the demo. Space replays this act; Esc lists all, and starts your own."


class Curtain(View):
    """Up while the first act is being recorded."""

    def body(self) -> ComposeResult:
        yield Sketch(self._draw)

    def titles(self) -> list[str]:
        return ["Demo"]

    def _draw(self, width: int, height: int) -> list[Line]:
        lines = wrapped(ACTS[0].caption, min(width, 70))
        title = [span(ACTS[0].title.center(width), self.palette.up, bold=True)]
        return [*[[]] * (height // 2 - 2), title, [], *([span(line.center(width))] for line in lines)]

    def on_mount(self) -> None:
        self.call_after_refresh(self.spawn, lambda: _open_act(self, 0, {}), "act")


async def _open_act(screen: View, place: int, played: dict[int, Run]) -> None:
    if place not in played:
        played[place] = await asyncio.to_thread(play_act, ACTS[place], screen.finsoc.store)
    if screen.is_active:
        screen.app.switch_screen(DemoScreen(place, played))


class DemoScreen(EpisodeScreen):
    DEFAULT_CSS = "DemoScreen #caption { background: $primary 12%; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "act(1)", "next act", tooltip="The next act of the demo"),
        Binding("N", "act(-1)", show=False, tooltip="The previous act of the demo"),
    ]
    offered = "n space right w t enter a down"
    reveals = True

    def __init__(self, place: int, played: dict[int, Run]) -> None:
        super().__init__(played[place], playhead=Playhead(speed=ACTS[place].speed))
        self._place, self._played, self._lingering = place, played, False

    def titles(self) -> list[str]:
        return [f"Demo {self._place + 1}/{len(ACTS)}", *super().titles()]

    def caption_height(self, roomy: bool) -> int:
        return 2

    def draw_caption(self, width: int, height: int) -> list[Line]:
        act, cursor = ACTS[self._place], self.cursor()
        if cursor and self.playhead.at_end:
            last = self._place == len(ACTS) - 1
            after = CLOSING if last else f"Next: {ACTS[self._place + 1].title.lower()}."
            return [*super().draw_caption(width, 1), clipped([span(f" {after}", self.palette.up)], width)]
        title = f"{act.title}."
        first, *rest = wrapped(f"{title} {act.caption}", width - 2, height)
        lines = [[span(f" {first[: len(title)]}", self.palette.up, bold=True), span(first[len(title) :])]]
        return lines + ([[span(f" {line}")] for line in rest] or super().draw_caption(width, 1))

    def show(self) -> None:
        super().show()
        head = self.playhead
        over = bool(head.turns) and head.at_end and head.playing and self.is_active and self._place < len(ACTS) - 1
        if over and not self._lingering:
            self.spawn(self._move_on, "act")
        elif self._lingering and not over:
            self.workers.cancel_group(self, "act")
        self._lingering = over

    async def _move_on(self) -> None:
        await asyncio.sleep(LINGER_SECONDS)
        await _open_act(self, self._place + 1, self._played)

    def action_act(self, step: int) -> None:
        self.spawn(lambda: _open_act(self, (self._place + step) % len(ACTS), self._played), "act")
