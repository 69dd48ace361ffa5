"""Saving a page's plots at a quality fit for a paper, with the plotted numbers beside them."""

import csv
from collections.abc import Iterator
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from finsoc_engine.errors import InputError
from finsoc_replays.output.files import Outputs
from finsoc_replays.output.pages import HeatMap, Page, Plot
from finsoc_replays.output.text import drawable
from finsoc_replays.store import Store

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMATS = (".pdf", ".svg", ".png")
COLUMNS = ("plot", "series", "x", "y", "low", "high")
TITLE_WIDTH = 70
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "savefig.dpi": 300,
    "text.parse_math": False,  # a "$" in a name is text
}


class FigureFile:
    """The paths of a figure and of its numbers. Create it before any work: it raises InputError if they are unusable.

    Without `overwrite`, a file is replaced only if `store` records that finsoc wrote it.
    """

    def __init__(self, path: Path, store: Store, overwrite: bool = False) -> None:
        if path.suffix.lower() not in FORMATS:
            raise InputError(f"Cannot save a figure as {path.name!r}: end the name with {', '.join(FORMATS)}.")
        self.path, self.numbers = path, path.with_suffix(".csv")
        self._outputs = Outputs(store.path, overwrite)
        self._outputs.check([path])
        try:
            self._outputs.check([self.numbers])
        except InputError as error:  # the user never named this file
            raise InputError(f"The numbers of {path} go to {self.numbers}. {error}") from None

    def save(self, page: Page) -> None:
        """Write the page's plots and their numbers: both files, or neither."""
        plots = [block for block in page.blocks if isinstance(block, Plot | HeatMap)]
        if not plots:
            raise InputError("This result has nothing to plot.")

        def write_figure(draft: Path) -> None:
            draw(plots, draft, self.path.suffix[1:].lower())

        def write_numbers(draft: Path) -> None:
            with draft.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([COLUMNS, *(row for plot in plots for row in _numbers(plot))])

        self._outputs.write({self.path: write_figure, self.numbers: write_numbers})


def draw(plots: list[Plot | HeatMap], target: Path | BinaryIO, file_format: str) -> None:
    """Draw plots side by side with matplotlib, and save them to `target` as "pdf", "svg" or "png"."""
    import matplotlib
    from matplotlib.figure import Figure

    columns = 1 if len(plots) == 1 else 2
    rows = -(-len(plots) // columns)
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(5.5 * columns, 3.6 * rows), layout="constrained")
        for place, plot in enumerate(Page("", list(plots)).with_text(drawable).blocks, 1):
            assert isinstance(plot, Plot | HeatMap)
            axes = figure.add_subplot(rows, columns, place, xlabel=plot.x_label, ylabel=plot.y_label)
            axes.set_title(fill(plot.title, TITLE_WIDTH))
            _draw_plot(axes, plot) if isinstance(plot, Plot) else _draw_heat_map(axes, plot)
        figure.savefig(target, format=file_format)


def _draw_plot(axes: "Axes", plot: Plot) -> None:
    from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

    for place, curve in enumerate(plot.curves):
        colour, x = COLOURS[place % len(COLOURS)], np.asarray(curve.x, float)
        shape = {"line": "-", "dashed": "--", "points": "o"}[curve.style]
        axes.plot(x, np.asarray(curve.y, float), shape, color=colour, label=curve.label, markersize=4, linewidth=1.4)
        if curve.low is not None and curve.high is not None:
            low, high = np.asarray(curve.low, float), np.asarray(curve.high, float)
            if curve.style == "points":
                axes.vlines(x, low, high, color=colour, linewidth=1)
            else:
                axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
    if all((np.asarray(curve.x, float) % 1 == 0).all() for curve in plot.curves):
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    for line in plot.lines:
        axes.axhline(line.value, color="#666666", linestyle=":", linewidth=1, label=line.label)
    for axis, scale, limit, log, ends in (
        (axes.xaxis, axes.set_xscale, axes.set_xlim, plot.log_x, plot.x_range),
        (axes.yaxis, axes.set_yscale, axes.set_ylim, plot.log_y, plot.y_range),
    ):
        if log:
            scale("log")
            first, last = ends or axis.get_data_interval()
            if last < 100 * first:  # too short for powers of ten alone
                axis.set_major_locator(MaxNLocator(5) if last < 10 * first else LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_formatter(NullFormatter())
        if ends:
            margin = 0 if log else 0.02 * (ends[1] - ends[0])
            limit(ends[0] - margin, ends[1] + margin)
    if plot.curves:
        axes.legend()


def _draw_heat_map(axes: "Axes", heat: HeatMap) -> None:
    image = axes.imshow(heat.values, cmap="cividis", vmin=heat.value_range[0], vmax=heat.value_range[1], aspect="auto")
    axes.set_xticks(range(len(heat.columns)), heat.columns, rotation=45 if max(map(len, heat.columns)) > 5 else 0)
    axes.set_yticks(range(len(heat.rows)), heat.rows)
    if heat.marks is not None:
        for row, column in np.argwhere(heat.marks != ""):
            bright = heat.values[row, column] > sum(heat.value_range) / 2
            axes.text(column, row, heat.marks[row, column], ha="center", va="center", color="k" if bright else "w")
    axes.figure.colorbar(image, label=heat.value_label)


def _numbers(plot: Plot | HeatMap) -> Iterator[list[object]]:
    """A heat map's rows are its series, its columns x, and its values y."""
    if isinstance(plot, HeatMap):
        for (row, column), value in np.ndenumerate(plot.values):
            yield [_cell(item) for item in (plot.title, plot.rows[row], plot.columns[column], value, None, None)]
        return
    for curve in plot.curves:
        for at, point in enumerate(zip(curve.x, curve.y, strict=True)):
            bounds = [None if bound is None else bound[at] for bound in (curve.low, curve.high)]
            yield [_cell(item) for item in (plot.title, curve.label, *point, *bounds)]


def _cell(value: object) -> object:
    if isinstance(value, str):
        text = drawable(value)
        return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
    return "" if value is None or value != value else value
