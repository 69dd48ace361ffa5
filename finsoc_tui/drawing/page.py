"""Pages as lines of cells."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment, SegmentLines
from rich.style import Style

from finsoc_replays.output.pages import HeatMap, Note, Page, PageBlock, Plot, Table
from finsoc_replays.output.text import one_line, printable
from finsoc_tui.drawing.cells import Line, folded, packed, span
from finsoc_tui.drawing.chart import GUTTER, MARKERS, chart_lines
from finsoc_tui.drawing.heat import heat_lines
from finsoc_tui.drawing.palette import DARK, Palette, ink
from finsoc_tui.drawing.table import table_lines

WIDEST_PLOT, PLOT_HEIGHT = 100, 13
_SIGNS = {"line": "━", "dashed": "╌", "points": "┼"}


def tone(note: Note, palette: Palette) -> Style:
    """Return the style of a note's text."""
    colour = {"faint": palette.faint, "caution": palette.down, "code": palette.third}.get(note.tone)
    return ink(colour, bold=note.tone == "strong")


def page_lines(page: Page, width: int, palette: Palette) -> list[Line]:
    """Lay a page out as lines of at most `width` cells."""
    lines = list(_label(page.title, width, ink(bold=True)))
    earlier: PageBlock | None = None
    for block in page.blocks:
        if earlier and not (isinstance(earlier, Note) and isinstance(block, Note)):
            lines.append([])
        lines += _block(block, width, palette)
        earlier = block
    return lines


def _label(text: str, width: int, style: Style) -> Iterator[Line]:
    return ([Segment(line, style)] for line in (folded(one_line(text), width) if text else ()))


def _block(block: PageBlock, width: int, palette: Palette) -> Iterator[Line]:
    if isinstance(block, Note):
        style = tone(block, palette)
        yield from ([Segment(line, style)] for line in folded(printable(block.text), width))
        return
    yield from _label(block.title, width, ink(bold=True))
    if isinstance(block, Table):
        yield from table_lines(block, width, palette)
    elif isinstance(block, HeatMap):
        yield from heat_lines(block, width, palette)
        caption = (block.x_label and f"across: {block.x_label}", block.value_label)
        yield from _label(" · ".join(filter(None, caption)), width, ink(palette.faint))
    else:
        yield from _plot(block, min(width, WIDEST_PLOT), palette)


def _plot(plot: Plot, width: int, palette: Palette) -> Iterator[Line]:
    if plot.y_label.lower() != plot.title.lower():
        yield from _label(plot.y_label, width, ink(palette.faint))
    yield from chart_lines(plot, width, PLOT_HEIGHT, palette)
    yield from _label((" " * GUTTER + plot.x_label.center(width - GUTTER)).rstrip(), width, ink(palette.faint))
    markers = MARKERS if len(plot.curves) > 1 else [""]
    keys = [
        [span(f"{_SIGNS[curve.style]}{markers[at % len(markers)]} {curve.label}", palette.curve(at))]
        for at, curve in enumerate(plot.curves)
    ]
    yield from packed(keys + [[span(f"┈ {line.label}", palette.faint)] for line in plot.lines], width)


@dataclass(frozen=True)
class _Drawn:
    page: Page
    palette: Palette

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield SegmentLines(page_lines(self.page, options.max_width, self.palette), new_lines=True)


def drawn(page: Page, palette: Palette = DARK) -> RenderableType:
    """For Rich, which knows the width only when it prints."""
    return _Drawn(page, palette)
