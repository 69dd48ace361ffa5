"""Line charts in braille. Each column keeps its lowest and highest point, so a spike always shows."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from rich.segment import Segment
from rich.style import Style

from finsoc_engine.arrays import Array
from finsoc_replays.pages import Curve, Numbers, Plot
from finsoc_tui.drawing.palette import Palette

GUTTER = 7  # cells left of the plot, for the axis and its labels
_DOTS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]], np.uint32)
_REFERENCE = -1


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    log: bool

    def scaled(self, values: Numbers) -> Array:
        return _scaled(values, self.log)

    def dots(self, scaled: Array, count: int) -> Array:
        return (scaled - self.low) / (self.high - self.low) * (count - 1)

    def label(self, fraction: float) -> str:
        value = self.low + fraction * (self.high - self.low)
        return tick(10**value if self.log else 0 if abs(value) < 1e-9 * (self.high - self.low) else value)


def tick(value: float) -> str:
    """At most six characters."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e4, "k")):
        if abs(value) >= size:
            return f"{value / (1e3 if suffix == 'k' else size):.3g}{suffix}"
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}" if abs(value) >= 1 else f"{round(value, 3):.2g}"


def _scaled(values: Numbers, log: bool) -> Array:
    numbers = np.asarray(values, float)
    return np.log10(np.where(numbers > 0, numbers, np.nan)) if log else numbers


def _axis(fixed: tuple[float, float] | None, scaled: Callable[[], list[Array]], log: bool) -> _Axis:
    every = np.concatenate([np.empty(0), *([_scaled(fixed, log)] if fixed else scaled())])
    known = every[np.isfinite(every)]
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
    margin = 0 if high > low else abs(low) * 0.05 or 1
    return _Axis(low - margin * (low != 0), high + margin, log)


def _envelope(x: Array, y: Array, axis: _Axis, columns: int) -> tuple[Array, Array]:
    """The lowest and highest value of a line within each column of dots."""
    step = (axis.high - axis.low) / (columns - 1)
    edges = axis.low + (np.arange(columns + 1) - 0.5) * step
    crossing = np.interp(edges, x, y, left=np.nan, right=np.nan)
    low, high = np.fmin(crossing[:-1], crossing[1:]), np.fmax(crossing[:-1], crossing[1:])
    starts = np.searchsorted(x, edges)
    filled = np.flatnonzero(starts[1:] > starts[:-1])
    if len(filled):
        low[filled] = np.fmin(low[filled], np.fmin.reduceat(y[: starts[-1]], starts[filled]))
        high[filled] = np.fmax(high[filled], np.fmax.reduceat(y[: starts[-1]], starts[filled]))
    return low, high


def _spans(curve: Curve, across: _Axis, log_y: bool, columns: int) -> list[tuple[Array, Array]]:
    x, y = across.scaled(curve.x), _scaled(curve.y, log_y)
    if not len(x):
        return []
    spans = []
    if curve.style != "points":
        low, high = _envelope(x, y, across, columns)
        if curve.style == "dashed":
            low[np.arange(columns) % 4 > 1] = np.nan
        spans.append((low, high))
    bounded = curve.low is not None and curve.high is not None
    if curve.style == "points" or bounded:
        inside = (x >= across.low) & (x <= across.high)
        column = np.rint(across.dots(x[inside], columns)).astype(int)
        bars = [(column, curve.low, curve.high)] if bounded else []
        for at, lows, highs in [
            *bars,
            *((np.clip(column + side, 0, columns - 1), curve.y, curve.y) for side in (-1, 0, 1)),
        ]:
            assert lows is not None and highs is not None
            low, high = np.full(columns, np.nan), np.full(columns, np.nan)
            np.fmin.at(low, at, _scaled(lows, log_y)[inside])
            np.fmax.at(high, at, _scaled(highs, log_y)[inside])
            spans.append((low, high))
    return spans


def chart_lines(
    plot: Plot, width: int, height: int, palette: Palette, cursor: float | None = None, x_axis: bool = True
) -> list[list[Segment]]:
    """The plot without its title or legend, as `height` lines of `width` cells."""
    cells, rows = width - GUTTER, height - x_axis
    if cells < 2 or rows < 1:
        return [[Segment(" " * width)] for _ in range(height)]
    across = _axis(plot.x_range, lambda: [_scaled(one.x, plot.log_x) for one in plot.curves], plot.log_x)
    layers = [
        (place, span)
        for place, curve in enumerate(plot.curves)
        for span in _spans(curve, across, plot.log_y, cells * 2)
    ]
    dashes = np.where(np.arange(cells * 2) % 4 == 0, 1.0, np.nan)
    references = [
        (_REFERENCE, (level, level)) for line in plot.lines for level in [_scaled([line.value], plot.log_y) * dashes]
    ]
    layers = references + layers[::-1]  # the first curve ends on top
    up = _axis(plot.y_range, lambda: [bound for _, span in layers for bound in span], plot.log_y)

    codes, owner = np.zeros((rows, cells), np.uint32), np.full((rows, cells), _REFERENCE)
    heights = np.arange(rows * 4)[::-1, None]
    for place, (low, high) in layers:
        bottom, top = (np.clip(np.rint(up.dots(bound, rows * 4)), 0, rows * 4 - 1) for bound in (low, high))
        lit = ((heights >= bottom) & (heights <= top)).reshape(rows, 4, cells, 2)
        drawn = np.einsum("rycx,yx->rc", lit, _DOTS)
        codes |= drawn
        owner[drawn > 0] = place

    faint = Style(color=palette.faint)
    styles = {_REFERENCE: faint} | {at: palette.curves[at % len(palette.curves)] for at in range(len(plot.curves))}
    marked = None if cursor is None else round(float(across.dots(across.scaled([cursor]), cells * 2)[0])) // 2
    glyphs = np.where(codes > 0, codes + 0x2800, 0x20).astype("<u4")
    labelled = {0, rows - 1, *range(0, rows - 2, 4)}
    lines = []
    for row in range(rows):
        label = up.label(1 - row / (rows - 1)) if rows > 1 and row in labelled else ""
        gutter = Segment(f"{label:>{GUTTER - 1}.{GUTTER - 1}}{'┤' if label else '│'}", faint)
        lines.append([gutter, *_runs(glyphs[row].tobytes().decode("utf-32-le"), owner[row], styles, marked, palette)])
    if x_axis:
        lines.append([Segment(" " * GUTTER + _x_labels(across, cells, plot), faint)])
    return lines


def _runs(text: str, owner: Array, styles: dict[int, Style], marked: int | None, palette: Palette) -> list[Segment]:
    cuts = {0, len(text), *(np.flatnonzero(owner[1:] != owner[:-1]) + 1).tolist()}
    if marked is not None and 0 <= marked < len(text):
        cuts |= {marked, marked + 1}
    edges, highlight = sorted(cuts), Style(bgcolor=palette.cursor)
    return [
        Segment(text[start:end], styles[owner[start]] + highlight if start == marked else styles[owner[start]])
        for start, end in pairwise(edges)
    ]


def _x_labels(axis: _Axis, cells: int, plot: Plot) -> str:
    """Round values, each under its own place."""
    if axis.log:
        values = np.arange(np.ceil(axis.low), axis.high + 1e-9) if axis.high - axis.low >= 1 else np.empty(0)
    else:
        rough = (axis.high - axis.low) / max(2, cells // 10)
        size = 10 ** np.floor(np.log10(rough))
        step = size * next(one for one in (1, 2, 5, 10) if one * size >= rough)
        if plot.x_range and all(isinstance(end, int) for end in plot.x_range):
            step = max(step, 1)
        values = np.arange(np.ceil(axis.low / step - 1e-9), axis.high / step + 1e-9) * step
    line = ""
    for value in (axis.low, *values, axis.high) if axis.log else values:
        label = axis.label((value - axis.low) / (axis.high - axis.low))
        start = min(max(round(float(axis.dots(np.asarray(value), cells))) - len(label) // 2, 0), cells - len(label))
        if start > len(line) or not line:
            line = line.ljust(start) + label
    return line.ljust(cells)[:cells]
