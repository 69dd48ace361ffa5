"""Drawing plots, heat maps and dot plots with matplotlib."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from finsoc_engine.progress import task
from finsoc_replays.output.pages import DotPlot, Drawing, HeatMap, Plot, with_text
from finsoc_replays.output.text import code_of, drawable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WIDTH, HEIGHT, LINE_HEIGHT = 5.5, 3.6, 0.19  # inches
TITLE_WIDTH, LABEL_WIDTH = 64, 38  # characters
MAX_DOTS = 60  # more would not fit on a page
MAX_NUMBERED_COLUMNS = 12
GREY = "#666666"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "savefig.bbox": "tight",  # grows the page where text would be clipped
    "savefig.dpi": 300,
    "text.parse_math": False,  # a "$" in a name is text
}


def is_drawable(block: object) -> bool:
    """Return whether a block of a page makes a figure. A very long dot plot is only a table."""
    return isinstance(block, Plot | HeatMap) or (isinstance(block, DotPlot) and 0 < len(block.dots) <= MAX_DOTS)


@task("Drawing figures")
def draw(plots: Sequence[Drawing], target: Path | BinaryIO, file_format: str) -> None:
    """Draw plots side by side, and save them to `target` as "pdf", "svg" or "png". Equal plots give an equal PDF."""
    import matplotlib
    from matplotlib.figure import Figure

    safe = with_text(plots, _in_font)
    columns = min(len(safe), 2)
    heights = [max(map(_height, safe[first : first + columns])) for first in range(0, len(safe), columns)]
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(WIDTH * columns, sum(heights)), layout="constrained")
        grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)
        for place, plot in enumerate(safe):
            panel = figure.add_subfigure(grid[place])
            panel.suptitle(fill(plot.title, TITLE_WIDTH), x=0.01, ha="left")
            axes = panel.add_subplot()
            if isinstance(plot, DotPlot):
                _draw_dots(axes, plot)
            elif isinstance(plot, HeatMap):
                _draw_heat_map(axes, plot)
            else:
                _draw_plot(axes, plot)
        figure.savefig(target, format=file_format, metadata={"CreationDate": None} if file_format == "pdf" else None)


def _in_font(text: str) -> str:
    """Return the text with each letter that the font lacks as its code. All such letters would draw the same box."""
    from matplotlib.font_manager import FontProperties, findfont, get_font

    font = get_font(findfont(FontProperties()))
    return "".join(
        letter if letter == "\n" or font.get_char_index(ord(letter)) else code_of(letter) for letter in drawable(text)
    )


def _height(plot: Drawing) -> float:
    title = LINE_HEIGHT * fill(plot.title, TITLE_WIDTH).count("\n")
    if isinstance(plot, DotPlot):
        lines = max(label.count("\n") + 1 for label in _dot_labels(plot))
        return title + 1 + LINE_HEIGHT * lines * len(plot.dots)
    if isinstance(plot, HeatMap):
        return title + max(HEIGHT, 1 + LINE_HEIGHT * min(len(plot.rows), MAX_DOTS))
    keys = [1 + len(curve.label) // LABEL_WIDTH for curve in plot.curves] + [1] * len(plot.lines)
    return title + HEIGHT + LINE_HEIGHT * sum(keys)


def _dot_labels(plot: DotPlot) -> list[str]:
    """A label that says nothing alone, such as a bare number, gets its column's name."""
    bare = plot.table.numeric
    vague = ("none", "True", "False") if len(plot.columns) > 1 else ()
    named = (
        [
            f"{name} {label}" if (numeric and label[-1:].isdigit()) or label in vague else label
            for name, label, numeric in zip(plot.columns, dot.labels, bare, strict=False)
        ]
        for dot in plot.dots
    )
    return [fill(", ".join(filter(None, labels)), LABEL_WIDTH, max_lines=4, placeholder="…") for labels in named]


def _draw_dots(axes: "Axes", plot: DotPlot) -> None:
    from matplotlib.ticker import FuncFormatter, MaxNLocator

    for row, dot in enumerate(plot.dots):
        colour = GREY if dot.hollow else COLOURS[0]
        if dot.bounds:
            axes.plot(dot.bounds, (row, row), "|-", color=colour, linewidth=1.2, markersize=4)
        if dot.value is not None and np.isfinite(dot.value):
            axes.plot(dot.value, row, "o", color=colour, markersize=5, markerfacecolor="w" if dot.hollow else colour)
        elif not dot.bounds:
            axes.text(0.02, row, "unknown", color=GREY, va="center", transform=axes.get_yaxis_transform())
    if plot.reference is not None:
        axes.axvline(plot.reference, color=GREY, linewidth=0.8, zorder=1)
    low, high = plot.limits
    axes.set(xlim=(low - 0.03 * (high - low), high + 0.03 * (high - low)), ylim=(len(plot.dots) - 0.4, -0.6))
    axes.set_xlabel(fill(f"{plot.value_label} ({plot.interval_label})", LABEL_WIDTH))
    axes.set_yticks(range(len(plot.dots)), _dot_labels(plot))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: plot.tick(round(value, 12))))
    axes.grid(color="#e6e6e6", linewidth=0.6)
    axes.tick_params(left=False)
    axes.spines["left"].set_visible(False)


def _draw_plot(axes: "Axes", plot: Plot) -> None:
    from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

    handles = []
    for place, curve in enumerate(plot.curves):
        colour, x = COLOURS[place % len(COLOURS)], np.asarray(curve.x, float)
        shape = {"line": "-", "dashed": "--", "points": "o"}[curve.style]
        handles += axes.plot(
            x, np.asarray(curve.y, float), shape, color=colour, label=curve.label, markersize=4, linewidth=1.4
        )
        if curve.low is not None and curve.high is not None:
            low, high = np.asarray(curve.low, float), np.asarray(curve.high, float)
            if curve.style == "points":
                axes.vlines(x, low, high, color=colour, linewidth=1)
            else:
                axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
    if all((np.asarray(curve.x, float) % 1 == 0).all() for curve in plot.curves):
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    for line in plot.lines:
        handles.append(axes.axhline(line.value, color=GREY, linestyle=":", linewidth=1, label=line.label))
    for axis, scale, limit, log, ends in (
        (axes.xaxis, axes.set_xscale, axes.set_xlim, plot.log_x, plot.x_range),
        (axes.yaxis, axes.set_yscale, axes.set_ylim, plot.log_y, plot.y_range),
    ):
        if log:
            scale("log")
            first, last = ends or axis.get_view_interval()
            if last < 100 * first:  # too short for powers of ten alone
                axis.set_major_locator(MaxNLocator(5) if last < 10 * first else LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_formatter(NullFormatter())
        if ends:
            margin = 0 if log else 0.02 * (ends[1] - ends[0])
            limit(ends[0] - margin, ends[1] + margin)
    axes.set(xlabel=fill(plot.x_label, TITLE_WIDTH), ylabel=fill(plot.y_label, LABEL_WIDTH))
    labels = [fill(str(handle.get_label()), LABEL_WIDTH) for handle in handles]
    if handles:  # inside the axes, it could cover an interval
        columns = 2 if max(map(len, labels)) < 32 else 1
        axes.figure.legend(handles, labels, loc="outside lower center", ncols=columns, fontsize=8)


def _draw_heat_map(axes: "Axes", heat: HeatMap) -> None:
    image = axes.imshow(heat.values, cmap="cividis", vmin=heat.value_range[0], vmax=heat.value_range[1], aspect="auto")
    axes.set(xlabel=fill(heat.x_label, TITLE_WIDTH), ylabel=fill(heat.y_label, LABEL_WIDTH))
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right"} if max(map(len, heat.columns)) > 5 else {}
    axes.set_xticks(range(len(heat.columns)), heat.columns, **slanted)
    axes.set_yticks(range(len(heat.rows)), [fill(row, LABEL_WIDTH) for row in heat.rows])
    numbered = len(heat.columns) <= MAX_NUMBERED_COLUMNS and len(heat.rows) <= MAX_DOTS
    for (row, column), value in np.ndenumerate(heat.values):
        text = (heat.text(value) if numbered else "") + ("" if heat.marks is None else str(heat.marks[row, column]))
        if text:
            colour = "w" if value <= sum(heat.value_range) / 2 else "k"
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=7, in_layout=False)
    axes.figure.colorbar(image, label=fill(heat.value_label, LABEL_WIDTH))
