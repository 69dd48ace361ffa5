"""Pages as Rich renderables."""

from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import SegmentLines
from rich.style import Style
from rich.text import Text

from finsoc_replays.pages import Exhibit, HeatMap, Note, Page, Plot, Table
from finsoc_tui.drawing.chart import GUTTER, MARKERS, chart_lines
from finsoc_tui.drawing.heat import heat_lines
from finsoc_tui.drawing.palette import DARK, Palette, ink
from finsoc_tui.drawing.table import table_lines
from finsoc_tui.text import one_line, printable

WIDEST_PLOT, PLOT_HEIGHT = 100, 13
_SIGNS = {"line": "━", "dashed": "╌", "points": "┼"}


def drawn(page: Page, palette: Palette = DARK) -> RenderableType:
    parts: list[RenderableType] = [Text(one_line(page.title), "bold")] if page.title else []
    earlier: Exhibit | None = None
    for exhibit in page.exhibits:
        if earlier and not (isinstance(earlier, Note) and isinstance(exhibit, Note)):
            parts.append(Text())
        parts.append(_exhibit(exhibit, palette))
        earlier = exhibit
    return Group(*parts)


def tone(note: Note, palette: Palette) -> Style:
    colour = {"faint": palette.faint, "caution": palette.down, "code": palette.third}.get(note.tone)
    return ink(colour, bold=note.tone == "strong")


def _exhibit(exhibit: Exhibit, palette: Palette) -> RenderableType:
    if isinstance(exhibit, Note):
        return Text(printable(exhibit.text), tone(exhibit, palette))
    if isinstance(exhibit, Table):
        body: RenderableType = _Table(exhibit, palette)
    else:
        body = _Chart(exhibit, palette) if isinstance(exhibit, Plot) else _Heat(exhibit, palette)
    return Group(Text(one_line(exhibit.title), "bold"), body) if exhibit.title else body


@dataclass(frozen=True)
class _Table:
    table: Table
    palette: Palette

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield SegmentLines(table_lines(self.table, options.max_width, self.palette), new_lines=True)


def _legend(plot: Plot, palette: Palette) -> Text:
    keys = [
        Text(
            f"{_SIGNS[curve.style]}{MARKERS[at % len(MARKERS)] * (len(plot.curves) > 1)} {one_line(curve.label)}",
            palette.curve(at),
        )
        for at, curve in enumerate(plot.curves)
    ]
    return Text("  ").join(keys + [Text(f"┈ {one_line(line.label)}", palette.faint) for line in plot.lines])


@dataclass(frozen=True)
class _Chart:
    plot: Plot
    palette: Palette

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = min(options.max_width, WIDEST_PLOT)
        if self.plot.y_label:
            yield Text(one_line(self.plot.y_label), self.palette.faint)
        yield SegmentLines(chart_lines(self.plot, width, PLOT_HEIGHT, self.palette), new_lines=True)
        yield Text(" " * GUTTER + one_line(self.plot.x_label).center(width - GUTTER).rstrip(), self.palette.faint)
        yield _legend(self.plot, self.palette)


@dataclass(frozen=True)
class _Heat:
    heat: HeatMap
    palette: Palette

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        heat = self.heat
        yield SegmentLines(heat_lines(heat, options.max_width, self.palette), new_lines=True)
        caption = " · ".join(one for one in (heat.x_label and f"across: {heat.x_label}", heat.value_label) if one)
        yield Text(one_line(caption), self.palette.faint)
