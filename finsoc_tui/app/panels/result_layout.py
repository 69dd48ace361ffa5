"""A page as framed sections: the findings on top, then its tables and plots, in two columns where they fit."""

import re
from dataclasses import dataclass, field
from itertools import groupby

from finsoc_replays.output.pages import DotPlot, EpisodeLink, HeatMap, Note, Page, PageBlock, Table
from finsoc_replays.output.text import printable
from finsoc_tui.drawing.cells import Line, folded, span
from finsoc_tui.drawing.dots import dots_width
from finsoc_tui.drawing.page import block_rows
from finsoc_tui.drawing.palette import Palette
from finsoc_tui.drawing.table import RowLine, table_width

TWO_COLUMNS = 140  # cells
FRAME = 5  # cells beside the text: two borders, the cursor's sign and its gap, and a margin
MAX_PAIRED_LINES = 40  # a longer section would leave the other column empty
_FIRST_CLAUSE = re.compile(r"(?s).{12,}?[.:](?=\s|$)|.*")


@dataclass(eq=False)
class Section:
    """One frame, at `left` and `top` on the page. `links` go with the rows that its `lines` name."""

    title: str
    lines: list[RowLine]
    links: list[EpisodeLink | None]
    left: int
    top: int
    width: int
    height: int
    heading_lines: int = field(init=False)  # those above its first row

    def __post_init__(self) -> None:
        self.heading_lines = next((place for place, (row, _) in enumerate(self.lines) if row is not None), 0)

    def covers(self, x: int) -> bool:
        """Return whether it lies across this column of cells."""
        return 0 <= x - self.left < self.width


@dataclass(frozen=True)
class CursorStop:
    """A place for the cursor: a row, or a whole section that has none. It takes these `lines` of the page."""

    section: Section
    row: int | None
    lines: range

    @property
    def link(self) -> EpisodeLink | None:
        return self.section.links[self.row] if self.row is not None and self.section.links else None

    def distance(self, line: int) -> int:
        """Return how many lines away from it a line of the page is: 0 or less for one of its own."""
        return max(self.lines.start - line, line - self.lines[-1])


def lay_out(page: Page, width: int, palette: Palette) -> list[Section]:
    """Return the page's sections in reading order, placed on a page `width` cells wide."""
    groups: list[list[PageBlock]] = [[*page.findings]]
    for block in page.body:
        if isinstance(block, Note):
            groups[-1].append(block)
        else:
            groups.append([block])
    sections: list[Section] = []
    half, top = width // 2, 0
    for is_narrow, run in groupby(filter(None, groups), lambda group: _fits(group[0], width)):
        neighbours = list(run)
        columns = [(0, half), (half, width - half)] if is_narrow and len(neighbours) > 1 else [(0, width)]
        bottoms, lowest = [top] * len(columns), {}
        for group in neighbours:
            side = bottoms.index(min(bottoms))
            lowest[side] = _section(group, *columns[side], bottoms[side], palette)
            bottoms[side] += lowest[side].height
            sections.append(lowest[side])
        top = max(bottoms)
        for section in lowest.values():
            section.height = top - section.top
    return sections


def cursor_stops(sections: list[Section]) -> list[CursorStop]:
    """Return every place for the cursor, in reading order."""
    stops: list[CursorStop] = []
    for section in sections:
        line, before = section.top + 1, len(stops)
        for row, lines in groupby(row for row, _ in section.lines):
            taken = range(line, line + len(list(lines)))
            line = taken.stop
            if row is not None:
                stops.append(CursorStop(section, row, taken))
        if len(stops) == before:
            stops.append(CursorStop(section, None, range(section.top, section.top + section.height)))
    return stops


def _fits(block: PageBlock, page_width: int) -> bool:
    """Whether a block can stand in one of two columns."""
    width = page_width // 2 - FRAME
    if page_width < TWO_COLUMNS:
        return False
    if isinstance(block, DotPlot):
        return len(block.dots) <= MAX_PAIRED_LINES and dots_width(block) <= width
    if isinstance(block, Table):
        return len(block.rows) <= MAX_PAIRED_LINES and table_width(block, tight=True) <= width
    if isinstance(block, HeatMap):
        return len(block.rows) <= MAX_PAIRED_LINES and len(block.columns) <= width // 8
    return not isinstance(block, Note)


def _section(blocks: list[PageBlock], left: int, width: int, top: int, palette: Palette) -> Section:
    first, lines = blocks[0], list[RowLine]()
    for block in blocks:
        if isinstance(block, Note) and block.tone == "finding":
            lines += [(None, line) for line in _finding(block.text, width - FRAME)]
        else:
            lines += block_rows(block, width - FRAME, palette)
    if isinstance(first, Note):
        title = "Findings" if first.tone == "finding" else "Summary"
    else:
        title = first.title or "Details"
    table = first.table if isinstance(first, DotPlot) else first
    return Section(
        title, lines, list(table.links) if isinstance(table, Table) else [], left, top, width, len(lines) + 2
    )


def _finding(text: str, width: int) -> list[Line]:
    """A paragraph with a hanging indent and a bold first clause, so that findings are easy to scan."""
    text = printable(text)
    first_clause = _FIRST_CLAUSE.match(text)
    bold = first_clause.end() if first_clause else 0
    lines, end = list[Line](), 0
    for line in folded(text, width - 3):
        start = text.find(line, end)
        cut, end = max(0, bold - start), start + len(line)
        lines.append([span("   " if lines else ""), span(line[:cut], bold=True), span(line[cut:])])
    return lines
