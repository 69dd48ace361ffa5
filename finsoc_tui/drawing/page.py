"""Pages as Rich renderables."""

from dataclasses import dataclass

import numpy as np
from rich import box
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import SegmentLines
from rich.style import Style
from rich.table import Table as RichTable
from rich.text import Text

from finsoc_replays.pages import Exhibit, HeatMap, Note, Page, Plot, Table
from finsoc_tui.drawing.chart import GUTTER, chart_lines
from finsoc_tui.drawing.palette import DARK, Palette, ink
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
        body = _table(exhibit, palette)
    else:
        body = _Chart(exhibit, palette) if isinstance(exhibit, Plot) else _heat_map(exhibit, palette)
    return Group(Text(one_line(exhibit.title), "bold"), body) if exhibit.title else body


def _table(table: Table, palette: Palette) -> RenderableType:
    grid = RichTable(
        box=box.SIMPLE_HEAD,
        show_header=any(table.columns),
        show_edge=False,
        pad_edge=False,
        border_style=palette.faint,
        padding=(0, 1, 0, 0),
    )
    for name, numeric in zip(table.columns, table.numeric, strict=True):
        grid.add_column(Text(one_line(name)), justify="right" if numeric else "left", overflow="fold")
    for row in table.rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    return grid


def legend(plot: Plot, palette: Palette) -> Text:
    keys = [
        Text(f"{_SIGNS[curve.style]} {one_line(curve.label)}", palette.curve(at))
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
        yield legend(self.plot, self.palette)


def _heat_map(heat: HeatMap, palette: Palette) -> RenderableType:
    """Every cell holds its number, so that colour is never the only sign."""
    low, high = heat.value_range
    grid = RichTable(box=None, padding=0, header_style=palette.faint)
    grid.add_column(Text(one_line(heat.y_label) + " "), justify="right", style=palette.faint, no_wrap=True)
    for name in heat.columns:
        grid.add_column(Text(f" {one_line(name)} "), justify="right", overflow="fold")
    for row, name in enumerate(heat.rows):
        cells = []
        for column, value in enumerate(heat.values[row].tolist()):
            mark = " " if heat.marks is None else str(heat.marks[row, column]) or " "
            text = "?" if value != value else f"{value:.0%}" if (low, high) == (0, 1) else f"{value:.2f}"
            shade = Style() if value != value else _shade((value - low) / (high - low or 1))
            cells.append(Text(f"{text:>4}{mark}", shade))
        grid.add_row(Text(one_line(name) + " "), *cells)
    caption = " · ".join(one for one in (heat.x_label and f"across: {heat.x_label}", heat.value_label) if one)
    return Group(grid, Text(one_line(caption), palette.faint))


def _shade(fraction: float) -> Style:
    """Orange through slate to blue, all dark enough for white figures."""
    stops = ((178, 84, 10), (66, 72, 88), (20, 105, 190))
    red, green, blue = (round(np.interp(fraction, (0, 0.5, 1), channel)) for channel in zip(*stops, strict=True))
    return Style(color="#ffffff", bgcolor=f"#{red:02x}{green:02x}{blue:02x}")
