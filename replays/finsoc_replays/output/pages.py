"""The page: a result as notes, tables and plots. The terminal, the app, notebooks, figures and reports draw it."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import isfinite
from typing import Any, Literal, TypeVar, cast

from finsoc_engine.arrays import Array
from finsoc_engine.description import Line

T = TypeVar("T")
Numbers = Sequence[float] | Array

_NUMERIC = re.compile(r"[-−+$<>≥≤~]?[\d.,/]+(e[-+]?\d+)?[%×]?( \([\d,%]+\))?|unknown|NULL|none|[-–]?")


@dataclass(frozen=True)
class Note:
    """A paragraph of text. A "finding" is a conclusion, which is shown first wherever on its page it stands."""

    text: str
    tone: Literal["plain", "finding", "strong", "faint", "caution", "code"] = "plain"


@dataclass(frozen=True)
class EpisodeLink:
    """The episodes behind a row: those of some `cells` of a run, or one `episode`, perhaps at a turn and an asset."""

    run: str
    cells: tuple[int, ...] = ()
    episode: int | None = None
    turn: int | None = None
    asset: str | None = None


@dataclass(frozen=True)
class Table:
    """Rows of ready-to-print cells. A column of numbers is aligned to the right. `links` go with the rows, if any."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    links: Sequence[EpisodeLink | None] = ()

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

    def text(self, value: float) -> str:
        """Return the number that a cell shows."""
        if value != value:
            return "?"
        return f"{value:.0%}" if self.value_range == (0, 1) else f"{value:.2f}"


@dataclass(frozen=True)
class Dot:
    """One row of a dot plot. None or NaN is unknown. A `hollow` dot is for comparison, such as a published figure."""

    labels: Sequence[str]
    value: float | None
    low: float | None = None
    high: float | None = None
    details: Sequence[str] = ()
    link: EpisodeLink | None = None
    hollow: bool = False

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The interval, if both of its ends are known."""
        low, high = self.low, self.high
        return (low, high) if low is not None and high is not None and isfinite(low) and isfinite(high) else None


@dataclass(frozen=True)
class DotPlot:
    """Estimates as dots with intervals on one axis, and as a table.

    `columns` head the dots' labels, and `detail_columns` their details.
    `number_format` is a format specification such as "z.0%". `reference` draws a line, such as 0 for differences.
    """

    title: str
    columns: Sequence[str]
    dots: Sequence[Dot]
    value_label: str
    number_format: str = ""
    detail_columns: Sequence[str] = ()
    reference: float | None = None
    value_range: tuple[float, float] | None = None
    interval_label: str = "95% interval"

    @property
    def table(self) -> Table:
        """The same rows as text."""
        columns = [*self.columns, *self.detail_columns, self.value_label, self.interval_label]
        rows = [
            [*dot.labels, *dot.details, self.text(dot.value), " to ".join(map(self.text, dot.bounds or ()))]
            for dot in self.dots
        ]
        return Table(self.title, columns, rows, [dot.link for dot in self.dots])

    @property
    def limits(self) -> tuple[float, float]:
        """Two different ends for the axis, which hold `value_range`, the reference and every interval."""
        ends = [
            *(self.value_range or ()),
            self.reference,
            *(end for dot in self.dots for end in (dot.value, dot.low, dot.high)),
        ]
        known = [end for end in ends if end is not None and isfinite(end)] or [0, 1]
        low, high = min(known), max(known)
        margin = 0 if high - low > 1e-6 * abs(low) else abs(low) / 10 or 1
        return low - margin, high + margin

    def tick(self, value: float) -> str:
        """Return the label of a value on the axis."""
        return f"{value * 100:z.7g}%" if self.number_format.endswith("%") else f"{value:z,.10g}"

    def text(self, value: float | None) -> str:
        """Return a value as its row shows it."""
        if value is None or not isfinite(value):
            return "unknown"
        return format(value, self.number_format) if self.number_format else number(value)


Drawing = Plot | HeatMap | DotPlot
PageBlock = Note | Table | Drawing


@dataclass(frozen=True)
class Page:
    """A title and its blocks, in reading order."""

    title: str
    blocks: list[PageBlock] = field(default_factory=list)

    @property
    def findings(self) -> list[Note]:
        """The notes whose tone is "finding"."""
        return [block for block in self.blocks if isinstance(block, Note) and block.tone == "finding"]

    @property
    def body(self) -> list[PageBlock]:
        """Every block but the findings."""
        return [block for block in self.blocks if not (isinstance(block, Note) and block.tone == "finding")]


def with_text(part: T, convert: Callable[[str], str]) -> T:
    """Return a copy of a page, a block or a list of them, with `convert` applied to every text in it."""
    value: Any = part
    if isinstance(value, str):
        value = convert(value)
    elif isinstance(value, list | tuple):
        value = type(value)(with_text(item, convert) for item in value)
    elif isinstance(value, Line):
        value = value.model_copy(update={"label": convert(value.label)})
    elif isinstance(value, Page | PageBlock | Curve | Dot):
        value = replace(value, **{name: with_text(item, convert) for name, item in vars(value).items()})
    return cast(T, value)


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


def listed(names: Iterable[str], most: int, separator: str = ", ") -> str:
    """Return the first `most` distinct names, and how many more there are, as in "a, b and 3 more"."""
    distinct = list(dict.fromkeys(names))
    return separator.join(distinct[:most]) + (f" and {len(distinct) - most:,} more" if len(distinct) > most else "")


def when(word: str, turn: int) -> str:
    """Return a phrase such as "in round 3" or "on day 3"."""
    return f"{'on' if word == 'day' else 'in'} {word} {turn:,}"


def interval(low: float | None, high: float | None, unit: str = "number") -> str:
    """Format an interval as "LOW to HIGH", or "unknown"."""
    return "unknown" if low is None or high is None else f"{number(low, unit)} to {number(high, unit)}"
