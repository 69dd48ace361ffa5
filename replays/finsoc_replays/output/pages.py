"""The page: a result as notes, tables and plots. The terminal, the app, notebooks, figures and reports draw it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from finsoc_engine.arrays import Array
from finsoc_engine.description import Line

Numbers = Sequence[float] | Array

_NUMERIC = re.compile(r"[-−+$<>≥≤~]?[\d.,/]+(e[-+]?\d+)?[%×]?( \([\d,%]+\))?|unknown|NULL|none|[-–]?")


@dataclass(frozen=True)
class Note:
    """A paragraph of text."""

    text: str
    tone: Literal["plain", "strong", "faint", "caution", "code"] = "plain"


@dataclass(frozen=True)
class Table:
    """Rows of ready-to-print cells. A column of numbers is aligned to the right."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]

    @property
    def numeric(self) -> list[bool]:
        return [all(_NUMERIC.fullmatch(row[at]) for row in self.rows) for at in range(len(self.columns))]


@dataclass(frozen=True)
class Curve:
    """One series of a plot. `x` rises, NaN leaves a gap, and `low` and `high` bound an interval."""

    label: str
    x: Numbers
    y: Numbers
    low: Numbers | None = None
    high: Numbers | None = None
    style: Literal["line", "dashed", "points"] = "line"


@dataclass(frozen=True)
class Plot:
    """Curves on one pair of axes, with any horizontal reference `lines`."""

    title: str
    curves: Sequence[Curve]
    x_label: str = ""
    y_label: str = ""
    lines: Sequence[Line] = ()
    x_range: tuple[float, float] | None = None
    y_range: tuple[float, float] | None = None
    log_x: bool = False
    log_y: bool = False


@dataclass(frozen=True)
class HeatMap:
    """A grid of values with labelled rows and columns."""

    title: str
    values: Array  # (rows, columns), top row first; NaN is unknown
    rows: Sequence[str]
    columns: Sequence[str]
    x_label: str = ""
    y_label: str = ""
    value_label: str = ""
    value_range: tuple[float, float] = (0.0, 1.0)
    marks: Array | None = None  # per cell, "" or one character that a Note explains


PageBlock = Note | Table | Plot | HeatMap


@dataclass(frozen=True)
class Page:
    """A title and its blocks, in reading order."""

    title: str
    blocks: list[PageBlock] = field(default_factory=list)

    def with_text(self, convert: Callable[[str], str]) -> "Page":
        """A copy with `convert` applied to every title, label, note and cell."""
        return Page(convert(self.title), [_with_text(block, convert) for block in self.blocks])


def _with_text(block: PageBlock, convert: Callable[[str], str]) -> PageBlock:
    def each(texts: Sequence[str]) -> list[str]:
        return [convert(text) for text in texts]

    if isinstance(block, Note):
        return replace(block, text=convert(block.text))
    if isinstance(block, Table):
        return Table(convert(block.title), each(block.columns), [each(row) for row in block.rows])
    title, x_label, y_label = each([block.title, block.x_label, block.y_label])
    block = replace(block, title=title, x_label=x_label, y_label=y_label)
    if isinstance(block, HeatMap):
        rows, columns = each(block.rows), each(block.columns)
        return replace(block, rows=rows, columns=columns, value_label=convert(block.value_label))
    curves = [replace(curve, label=convert(curve.label)) for curve in block.curves]
    lines = [line.model_copy(update={"label": convert(line.label)}) for line in block.lines]
    return replace(block, curves=curves, lines=lines)


def number(value: float | None, unit: str = "number") -> str:
    """Format a value by its unit ("share", "ratio", "count" or any other). None and NaN give "unknown"."""
    if value is None or value != value:
        return "unknown"
    if unit == "share":
        return f"{value:z.0%}"
    if unit == "ratio":
        return f"{value:.1f}×"
    if unit == "count" or abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.2f}" if abs(value) >= 0.1 or value == 0 else f"{value:.2g}"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 turn" or "2,000 turns"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def when(word: str, turn: int) -> str:
    """Return a phrase such as "in round 3" or "on day 3"."""
    return f"{'on' if word == 'day' else 'in'} {word} {turn:,}"


def interval(low: float | None, high: float | None, unit: str = "number") -> str:
    """Format an interval as "LOW to HIGH", or "unknown"."""
    return "unknown" if low is None or high is None else f"{number(low, unit)} to {number(high, unit)}"
