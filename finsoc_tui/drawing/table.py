"""Tables as lines of text. Rich's own table takes twenty times as long, which shows from a few hundred rows."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len
from rich.segment import Segment

from finsoc_replays.output.pages import Table
from finsoc_replays.output.text import one_line, printable, shared_widths
from finsoc_tui.drawing.cells import Line, folded
from finsoc_tui.drawing.palette import Palette, ink

GAP = "  "
NARROWEST = 8  # rather than squeeze columns below this, a table goes on in a further block
RowLine = tuple[int | None, Line]  # a line, after the index of the row that it shows


def _size(text: str) -> int:
    return max(map(cell_len, text.split("\n"))) if "\n" in text else cell_len(text)


def _laid(row: Sequence[str], columns: list[tuple[int, int, bool]], order: int = 1) -> Iterator[str]:
    """A column is its place, its width and whether it aligns to the right. At order -1, cells align at the bottom."""
    cells = [folded(row[at], room)[::order] for at, room, _ in columns]
    for parts in list(zip_longest(*cells, fillvalue=""))[::order]:
        yield GAP.join(
            spare + text if right else text + spare
            for text, (_, room, right) in zip(parts, columns, strict=True)
            for spare in [" " * (room - cell_len(text))]
        ).rstrip()


def _sizes(table: Table, tight: bool) -> list[int]:
    head = [max(name.split() or [""], key=cell_len) if tight else one_line(name) for name in table.columns]
    return [max(map(_size, column)) for column in zip(head, *table.rows, strict=True)]


def table_width(table: Table, tight: bool = False) -> int:
    """Return the width at which no cell is wrapped. With `tight`, the headings may be."""
    return sum(_sizes(table, tight)) + len(GAP) * (len(table.columns) - 1)


def table_rows(table: Table, width: int, palette: Palette, tight: bool = False) -> Iterator[RowLine]:
    """Lay a table out. Columns that do not fit go on below, beside the first one again. `tight` wraps the headings."""
    head, numeric = [one_line(name) for name in table.columns], table.numeric
    rows = [[cell if cell.isprintable() else printable(cell) for cell in row] for row in table.rows]
    sizes = _sizes(Table("", head, rows), tight)
    if sum(sizes) + len(GAP) * (len(head) - 1) > width and table_width(Table("", head, rows), tight=True) <= width:
        sizes = _sizes(Table("", head, rows), tight=True)
    blocks = [[0]] if head else []
    for at in range(1, len(head)):
        if (
            len(blocks[-1]) > 1
            and sum(min(sizes[column], NARROWEST) + len(GAP) for column in (*blocks[-1], at)) > width
        ):
            blocks.append([0])
        blocks[-1].append(at)
    for place, block in enumerate(blocks):
        widths = shared_widths([sizes[at] for at in block], width - len(GAP) * (len(block) - 1), 2)
        columns = [(at, room, numeric[at]) for at, room in zip(block, widths, strict=True)]
        if place:
            yield None, []
        if any(head):
            yield from ((None, [Segment(line, ink(bold=True))]) for line in _laid(head, columns, order=-1))
            yield None, [Segment("─" * (sum(widths) + len(GAP) * (len(block) - 1)), ink(palette.faint))]
        for index, row in enumerate(rows):
            yield from ((index, [Segment(line, ink())]) for line in _laid(row, columns))
