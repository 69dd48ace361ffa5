"""The grid of small charts on the wall screen, one for each episode."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from textual.events import Click, MouseScrollDown, MouseScrollUp
from textual.message import Message

from finsoc_engine.monitor import LEVELS, SIGNALS
from finsoc_replays.output.pages import Curve, Plot, number
from finsoc_replays.queries.episode_wall import Tile
from finsoc_tui.app.panels.panel import framed, hint
from finsoc_tui.app.widgets.canvas import Canvas
from finsoc_tui.app.widgets.columns import verdict_cell
from finsoc_tui.drawing.cells import Line, clipped, finite_range, span
from finsoc_tui.drawing.chart import Look, chart_lines
from finsoc_tui.drawing.palette import LEVEL_SIGNS, Palette

NARROWEST, LOWEST, TALLEST = 25, 5, 11


@dataclass
class TilePicked(Message):
    step: int
    opened: bool = False


@dataclass(frozen=True)
class Scale:
    """The axes that all tiles share, so that they can be compared."""

    turns: int
    values: tuple[float, float] | None

    @classmethod
    def of(cls, tiles: list[Tile], turns: int) -> "Scale":
        """Return the axes that all these tiles share."""
        levels = [line.value for tile in tiles[:1] for chart in tile.description.charts[:1] for line in chart.lines]
        return cls(turns, finite_range(levels, *(tile.trace for tile in tiles)))


@lru_cache(256)
def _tile(
    tile: Tile, turn: int, label: str, chosen: bool, scale: Scale, width: int, height: int, palette: Palette
) -> list[Line]:
    level = LEVELS[tile.levels[turn - 1]] if turn and tile.levels[turn - 1] else None
    colour = palette.level(level) if level else palette.up
    note = [span(f"{LEVEL_SIGNS[level]} {level}", colour)] if level else []
    if tile.over(turn) and tile.verdict == "ended" and (worst := tile.levels.max(initial=0)):
        colour = palette.level(LEVELS[worst])
        note = [span(f"had {LEVEL_SIGNS[LEVELS[worst]]} {LEVELS[worst]}", colour)]
    elif tile.over(turn):
        note = verdict_cell(tile.verdict or "", tile.success, palette)
        colour = {True: palette.third, False: palette.danger, None: palette.up}[tile.success]
    lines, foot = [hint("not begun", palette, width - 2)], []
    if turn:
        curve, levels = (
            Curve("", np.arange(1, turn + 1), tile.trace[:turn]),
            [line for c in tile.description.charts[:1] for line in c.lines],
        )
        if turn == 1:
            curve = replace(curve, style="points")
        plot = Plot("", [curve], lines=levels[:1], x_range=(1, scale.turns), y_range=scale.values)
        look = Look(x_axis=False, gutter=1, fill="under")
        lines = [line[2:] for line in chart_lines(plot, width - 1, height - 2, replace(palette, up=colour), look)]
        words = f"{tile.description.turn_word} {turn}"
        if not tile.over(turn) and (known := tile.gauge(turn)):
            gauge = next(measure for measure in (*tile.description.series, *SIGNALS) if measure.name == known[0])
            label_words = gauge.label if len(gauge.label) + 10 <= width else gauge.label.split()[0]
            words = f"{number(known[1], gauge.unit)} {label_words}"
        foot = clipped([span(f" {label or words} ", palette.faint)], width - 3)
    name = f"#{tile.episode}"
    title = [span(f"▸{name}", palette.background, palette.text, True) if chosen else span(name, bold=True)]
    return framed(title, note, lines, width, height, palette.text if chosen else palette.rule, foot)


class Tiles(Canvas):
    DEFAULT_CSS = "Tiles { height: 1fr; }"

    def __init__(self) -> None:
        super().__init__()
        self.tiles: list[Tile] | None = None
        self.labels: dict[int, str] = {}
        self.turn = self.place = self._top = 0
        self.scale = Scale(2, None)

    @property
    def grid(self) -> tuple[int, int]:
        """Tiles across and down: as large as they can be while all show, down to the smallest that reads."""
        (width, height), count = self.size, max(1, len(self.tiles or ()))
        max_across, max_down = max(1, width // NARROWEST), max(1, height // LOWEST)
        across = next(
            (wide for wide in range(1, max_across) if -(-count // wide) * width <= wide * height * 4), max_across
        )
        across = max(across, min(count, 2, max_across))
        return across, min(max_down, max(-(-count // across), -(-height // (TALLEST * 2))))

    def draw(self, width: int, height: int) -> list[Line]:
        if not self.tiles:
            return [hint("Reading…" if self.tiles is None else "No episode has begun.", self.palette, width)]
        across, down = self.grid
        self._top = min(max(self._top, self.place // across - down + 1), self.place // across)
        lines: list[Line] = []
        for row in range(self._top, self._top + down):
            drawn = [
                _tile(
                    tile,
                    min(self.turn, tile.turns),
                    self.labels.get(tile.episode, ""),
                    place == self.place,
                    self.scale,
                    width // across,
                    height // down,
                    self.palette,
                )
                for place, tile in enumerate(self.tiles[row * across : (row + 1) * across], row * across)
            ]
            lines += [[part for line in parts for part in line] for parts in zip(*drawn, strict=True)]
        return lines

    def on_click(self, event: Click) -> None:
        across, down = self.grid
        column, row = event.x // (self.size.width // across), event.y // (self.size.height // down)
        if column < across and (place := (self._top + row) * across + column) < len(self.tiles or ()):
            self.post_message(TilePicked(place - self.place, opened=place == self.place))

    def on_mouse_scroll_down(self, event: MouseScrollDown) -> None:
        self.post_message(TilePicked(self.grid[0]))

    def on_mouse_scroll_up(self, event: MouseScrollUp) -> None:
        self.post_message(TilePicked(-self.grid[0]))
