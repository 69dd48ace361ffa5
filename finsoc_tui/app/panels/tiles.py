"""The grid of small charts on the wall screen, one for each episode."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar

import numpy as np
from textual.binding import Binding, BindingType
from textual.events import Click
from textual.geometry import Size

from finsoc_engine.monitor import LEVELS, SIGNALS
from finsoc_replays.output.pages import Curve, Plot, number
from finsoc_replays.queries.episode_wall import Tile, ranked
from finsoc_tui.app.panels.panel import framed, hint
from finsoc_tui.app.widgets.canvas import ScrollingCanvas
from finsoc_tui.app.widgets.columns import verdict_cell
from finsoc_tui.app.widgets.virtual_table import RowSelected
from finsoc_tui.drawing.cells import Line, clipped, finite_range, span
from finsoc_tui.drawing.chart import Look, chart_lines
from finsoc_tui.drawing.palette import LEVEL_SIGNS, Palette

NARROWEST, LOWEST, TALLEST = 25, 5, 11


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
def _tile(tile: Tile, turn: int, label: str, chosen: bool, *, scale: Scale, size: Size, palette: Palette) -> list[Line]:
    width, height = size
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
            [line for chart in tile.description.charts[:1] for line in chart.lines],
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
    return framed(title, note, lines, width, height, palette.text if chosen else palette.rule, foot=foot)


class Tiles(ScrollingCanvas, can_focus=True):
    """The tiles, the most endangered first, with a cursor that stays on the episode that the user chose."""

    DEFAULT_CSS = "Tiles { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "zoom in", tooltip="Zoom in on this episode"),
        Binding("left,h", "choose(-1)", show=False, tooltip="The tile to the left"),
        Binding("right,l", "choose(1)", "choose", key_display="←↑↓→", tooltip="The tile to the right"),
        Binding("up,k", "move(-1)", show=False, tooltip="The tile above"),
        Binding("down,j", "move(1)", show=False, tooltip="The tile below"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.tiles: list[Tile] | None = None
        self._labels: dict[int, str] = {}
        self._chosen: int | None = None
        self._turn = self._top = 0
        self._scale = Scale(2, None)

    def fill(self, tiles: list[Tile], labels: dict[int, str], turns: int) -> None:
        """Show these tiles, each with its episode's label, on axes of so many turns."""
        self.tiles, self._labels, self._scale = tiles, labels, Scale.of(tiles, turns)

    def show(self, turn: int) -> None:
        """Rank the tiles and draw them as of a turn."""
        if self.tiles:
            self.tiles = ranked(self.tiles, turn)
        self._turn = turn
        self.redraw()

    @property
    def place(self) -> int:
        """The place of the chosen tile, which is the first until the user chooses."""
        return next((place for place, tile in enumerate(self.tiles or ()) if tile.episode == self._chosen), 0)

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
        (across, down), chosen = self.grid, self.place
        self._top = min(max(self._top, chosen // across - down + 1), chosen // across)
        lines: list[Line] = []
        for row in range(self._top, self._top + down):
            drawn = [
                _tile(
                    tile,
                    min(self._turn, tile.turns),
                    self._labels.get(tile.episode, ""),
                    place == chosen,
                    scale=self._scale,
                    size=Size(width // across, height // down),
                    palette=self.palette,
                )
                for place, tile in enumerate(self.tiles[row * across : (row + 1) * across], row * across)
            ]
            lines += [[part for line in parts for part in line] for parts in zip(*drawn, strict=True)]
        return lines

    def on_click(self, event: Click) -> None:
        across, down = self.grid
        column, row = event.x // (self.size.width // across), event.y // (self.size.height // down)
        if column < across and (place := (self._top + row) * across + column) < len(self.tiles or ()):
            if place == self.place:
                self.action_open()
            else:
                self.action_choose(place - self.place)

    def move(self, rows: int) -> None:
        self.action_choose(self.grid[0] if rows > 0 else -self.grid[0])

    def action_choose(self, step: int) -> None:
        if self.tiles:
            self._chosen = self.tiles[max(0, min(self.place + step, len(self.tiles) - 1))].episode
            self.redraw()

    def action_open(self) -> None:
        self.action_choose(0)
        self.post_message(RowSelected())
