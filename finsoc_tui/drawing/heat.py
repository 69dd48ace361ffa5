"""Heat maps in which every cell holds its number, so that colour is never the only sign."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from rich.cells import cell_len

from finsoc_replays.output.pages import HeatMap
from finsoc_tui.drawing.cells import Line, fitted, span, wrapped
from finsoc_tui.drawing.palette import Palette

ROOMY_CELL = 8
_STOPS = (178, 84, 10), (58, 64, 80), (24, 92, 168)  # orange, slate and blue, all dark enough for white figures


@lru_cache(maxsize=1024)
def _shade(fraction: float) -> str:
    red, green, blue = (round(np.interp(fraction, (0, 0.5, 1), stops)) for stops in zip(*_STOPS, strict=True))
    return f"#{red:02x}{green:02x}{blue:02x}"


def _right(text: str, width: int) -> str:
    return " " * (width - cell_len(text)) + text


def heat_lines(heat: HeatMap, width: int, palette: Palette) -> Iterator[Line]:
    """Columns that do not fit go on in a further block."""
    (low, high), values = heat.value_range, heat.values.tolist()
    texts = [[heat.text(cell) for cell in row] for row in values]
    gutter = min(max(map(cell_len, [heat.y_label, *heat.rows])), width // 3)
    room = max(1, width - gutter - 1)
    least = max((len(text) for row in texts for text in row), default=1) + 1
    longest = max(map(cell_len, heat.columns), default=0) + 1
    cell = max(least, min(max(ROOMY_CELL, longest + 1), room // max(1, len(heat.columns))), min(longest, ROOMY_CELL))
    per_block = max(1, room // cell)
    for first in range(0, len(heat.columns), per_block):
        shown = range(first, min(first + per_block, len(heat.columns)))
        heads = [wrapped(heat.columns[at], cell - 1, 3) for at in shown]
        tall = max(map(len, heads))
        for row in range(-tall, 0):
            corner = fitted(heat.y_label if row == -1 else "", gutter).rstrip()
            names = "".join(_right(head[row] if -row <= len(head) else "", cell - 1) + " " for head in heads)
            yield [span(f"{_right(corner, gutter)} {names}", palette.faint)]
        for row, name in enumerate(heat.rows):
            line = [span(_right(fitted(name, gutter).rstrip(), gutter) + " ", palette.faint)]
            for at in shown:
                mark, value = "" if heat.marks is None else str(heat.marks[row, at]), values[row][at]
                text = f"{texts[row][at]:>{cell - 1}}{mark or ' '}"
                shade = None if value != value else _shade(round((value - low) / (high - low or 1), 2))
                line.append(span(text, "#ffffff" if shade else palette.faint, shade, bool(mark)))
            yield line
