"""The kinds of row that benchmarks give, and their tables."""

import math
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from benchmarks.harness import Cost


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    unit, size = next((one for one in (("s", 1), ("ms", 1e-3)) if seconds >= one[1]), ("µs", 1e-6))
    return f"{figure(seconds / size)} {unit}"


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def heading(columns: tuple[str, ...]) -> str:
    return f"{line(columns)}\n|{'---|' * len(columns)}"


@dataclass(frozen=True)
class Result:
    """A figure and its target, which is `target` in words and `most` or `least` in the figure's unit."""

    COLUMNS: ClassVar = "what", "finsoc", "peer", "finsoc ÷ peer", "target"

    what: str
    ours: float
    unit: str
    peer: str = ""
    theirs: float | None = None
    target: str = ""
    _: KW_ONLY
    most: float = math.inf
    least: float = -math.inf
    headline: bool = False

    @property
    def met(self) -> bool:
        return self.least <= self.ours <= self.most

    @property
    def shortfall(self) -> float:
        """The factor by which a missed target is missed."""
        return max(self.ours / self.most, self.least / self.ours) if self.ours else math.inf

    def cells(self) -> tuple[str, ...]:
        peer = f"{self.peer}: {figure(self.theirs)}" if self.theirs else ""
        ratio = f"{figure(self.ours / self.theirs)}×" if self.theirs else ""
        verdict = self.target and f"{self.target}: {'met' if self.met else '**missed**'}"
        return self.what, f"{figure(self.ours)} {self.unit}".strip(), peer, ratio, verdict

    def against_peer(self) -> tuple[str, ...]:
        return self.cells()[:4]


@dataclass(frozen=True)
class Timing:
    """Something a user waits for, on a usual input and on ten times that. What takes no input is timed once."""

    COLUMNS: ClassVar = "what", "input", "time", "growth", "peak MB", "peer", "finsoc ÷ peer"

    what: str
    given: str
    ours: list[Cost]
    peer: str
    theirs: list[float]
    headline: bool = False

    @property
    def title(self) -> str:
        return ", ".join(filter(None, (self.what, self.given)))

    @property
    def growth(self) -> float:
        return self.ours[-1].wall / self.ours[0].wall

    @property
    def ratios(self) -> list[float]:
        return [ours.wall / theirs for ours, theirs in zip(self.ours, self.theirs, strict=False)]

    def cells(self) -> tuple[str, ...]:
        return (
            self.what,
            self.given,
            " → ".join(duration(cost.wall) for cost in self.ours),
            f"{self.growth:.1f}×" if len(self.ours) > 1 else "",
            " → ".join(f"{cost.megabytes:,.0f}" for cost in self.ours if cost.megabytes),
            f"{self.peer}: {' → '.join(map(duration, self.theirs))}" if self.theirs else "none",
            " → ".join(f"{float(f'{ratio:.2g}'):,g}×" for ratio in self.ratios),
        )

    def against_peer(self) -> tuple[str, ...]:
        _, _, time, _, _, peer, ratios = self.cells()
        return self.title, time, peer, ratios


@dataclass(frozen=True)
class Failure:
    """Stands for the rows that an error kept from being measured."""

    what: str
    error: str

    def cells(self) -> tuple[str, ...]:
        return self.what, f"**failed**: {self.error}"


Row = Result | Timing | Failure


def attempt(what: str, measure: Callable[..., Row | Iterable[Row]], *arguments: object) -> Iterator[Row]:
    """Yield the row or rows of `measure(*arguments)`. An error becomes a Failure, so that the run goes on."""
    try:
        rows = measure(*arguments)
        yield from [rows] if isinstance(rows, Row) else rows
    except Exception as error:
        traceback.print_exc()
        yield Failure(what, repr(error)[:200])
