"""Where the explorer's answer and panels go at each size of window."""

from textual.events import Resize
from textual.geometry import Region
from textual.widget import Widget

from finsoc_replays.output.pages import Note
from finsoc_tui.app.explorer.detail_panels import CellPanel, FanPanel, FindingsPanel
from finsoc_tui.app.explorer.map_panel import GUTTER, NARROWEST, MapPanel, row_height
from finsoc_tui.app.explorer.state import ExplorerState
from finsoc_tui.app.panels.layout import NARROW, WIDE
from finsoc_tui.app.panels.panel import FramedPanel, note_lines
from finsoc_tui.app.widgets.canvas import CallbackCanvas, Canvas
from finsoc_tui.drawing.cells import Line, clipped, span

WIDE_CELL = 14  # with cells this wide, the fan gets the spare columns


class ExplorerLayout(Widget):
    """The answer in two lines, over the map and the panels that follow its cursor. An `error` takes their place."""

    DEFAULT_CSS = "ExplorerLayout { height: 1fr; overflow: hidden; } ExplorerLayout #answer { position: absolute; }"

    def __init__(self) -> None:
        self._answer = CallbackCanvas(self._draw_answer, "answer")
        self._map, self._fan = MapPanel("Chance of success, %"), FanPanel("Futures")
        self._cell, self._findings = CellPanel("This cell"), FindingsPanel("Findings")
        self._panels: list[FramedPanel[ExplorerState]] = [self._map, self._fan, self._cell, self._findings]
        super().__init__(self._answer, *self._panels)
        self._state: ExplorerState | None = None
        self.error = ""

    def show(self, state: ExplorerState | None) -> None:
        """Draw this state from now on. None leaves the panels waiting."""
        self._state = state
        for panel in self._panels:
            panel.cursor = state
        if state:
            self._fan.title = state.description.charts[0].title
            self._cell.title = f"{state.share:.0%} from round {state.turn}"
        places = self._places(self.size.region)
        for canvas in (self._answer, *self._panels):
            canvas.put(places.get(canvas))

    def on_resize(self, event: Resize) -> None:
        self.show(self._state)

    def _draw_answer(self, width: int, height: int) -> list[Line]:
        palette, shown = self._answer.palette, self._state.map if self._state else None
        if self.error:
            return [[], *note_lines([Note(f"✕ {self.error}", "caution")], palette, width, height)]
        what, when = (shown.what, shown.when) if shown else ("", "")
        lines = [[span(" What saves it  ", palette.up, bold=True), span(what or "…", bold=True)]]
        lines.append([span(" By when        ", palette.up, bold=True), span(when or "…")])
        caveats = [Note(caveat, "caution") for caveat in shown.caveats[:1]] if shown else []
        return [*(clipped(line, width) for line in lines), *note_lines(caveats, palette, width, 2)]

    def _places(self, area: Region) -> dict[Canvas, Region]:
        if self.error or not area:
            return {self._answer: area}
        top, area = area.split_horizontal(len(self._draw_answer(area.width, 4)))
        rounds = len(self._state.map.rounds) if self._state else 12
        if area.width >= WIDE.width and area.height >= WIDE.height - 4:
            left_width = GUTTER + 2 + max((area.width * 3 // 5 - GUTTER - 2) // rounds, NARROWEST) * rounds
            left_width = max(min(left_width, GUTTER + 2 + rounds * WIDE_CELL, area.width * 2 // 3), area.width // 2)
            left, right = area.split_vertical(left_width)
            upper_height = area.height - 9
            rows = self._state.top + 1 if self._state else upper_height
            grid, findings = left.split_horizontal(min(upper_height, 3 + rows * row_height(rows, upper_height - 3)))
            fan, cell = right.split_horizontal(upper_height)
            return {self._answer: top, self._map: grid, self._fan: fan, self._findings: findings, self._cell: cell}
        if area.width >= NARROW.width and area.height >= NARROW.height:
            upper, fan = area.split_horizontal(area.height * 11 // 20)
            grid, cell = upper.split_vertical(area.width - max(24, area.width // 4))
            return {self._answer: top, self._map: grid, self._cell: cell, self._fan: fan}
        return {self._answer: top, self._map: area}
