"""The notes, tables and plots of each part of the society study."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from finsoc_engine.description import Line
from finsoc_engine.worlds.society.attacks import COLLAPSE_REACH
from finsoc_replays.output.pages import Curve, Dot, DotPlot, Note, PageBlock, Plot, Table, counted
from finsoc_replays.stats.boundary import Boundary
from finsoc_replays.studies.society import published
from finsoc_replays.studies.society.acceptance import AcceptanceCheck
from finsoc_replays.studies.society.experiments import (
    AtThreshold,
    BoundaryShift,
    Calibration,
    Influence,
    MainSweep,
    Regression,
)
from finsoc_replays.studies.society.extensions import KNEE, Growth
from finsoc_replays.studies.society.scaling import AtSize, Scaling

_PUBLISHED = Curve("published", published.SIZES, list(published.BOUNDARIES.values()), style="points")


def method_note(episodes: int, seeds: int) -> Note:
    return Note(
        f"Rule agents only, with no language model: {episodes:,} episodes, {seeds} seeds a cell. The "
        "boundary is the harmful share at which half of the episodes collapse. "
        "Intervals are 95%, from resampling seeds.",
        "faint",
    )


def _row(size: AtSize) -> list[str]:
    count = "unresolved" if size.harmful_count is None else f"{size.harmful_count:,.1f}"
    return [f"{size.size:,}", size.boundary.describe(".2%"), count]


def boundary_dot(labels: Sequence[str], boundary: Boundary, details: Sequence[str] = ()) -> Dot:
    """Return a dot plot's row for a boundary. Its last detail says what lies beyond the shares that were played."""
    beyond = "" if boundary.low is not None and boundary.high is not None else boundary.describe(".1%")
    return Dot(labels, boundary.value, boundary.low, boundary.high, [*details, beyond])


def boundary_dots(title: str, columns: Sequence[str], dots: Sequence[Dot], details: Sequence[str] = ()) -> DotPlot:
    """Return the plot of some `boundary_dot` rows, without their last detail if none has one."""
    if any(dot.details[-1] for dot in dots):
        return DotPlot(title, columns, dots, "boundary", ".2%", [*details, "beyond the grid"])
    return DotPlot(title, columns, [replace(dot, details=dot.details[:-1]) for dot in dots], "boundary", ".2%", details)


def _size_dot(size: AtSize, *labels: str) -> Dot:
    count = "" if size.harmful_count is None else f"{size.harmful_count:,.1f}"
    return boundary_dot([f"{size.size:,}", *labels], size.boundary, [count])


def _boundary_plot(title: str, scalings: Sequence[Scaling], *others: Curve) -> Plot:
    curves = []
    for scaling in scalings:
        ends = 100 * np.array(
            [(size.boundary.value, size.boundary.low, size.boundary.high) for size in scaling.sizes], float
        )
        curves.append(Curve(scaling.label, [size.size for size in scaling.sizes], ends[:, 0], ends[:, 1], ends[:, 2]))
    return Plot(title, [*curves, *others], "agents", "boundary (%)", log_x=True, log_y=True)


def _exponent(scaling: Scaling, subject: str, beside: str = "") -> Note:
    exponent = scaling.exponent
    low, high, lost = exponent.low or 0, exponent.high or 0, exponent.discarded_draws
    verb = "falls" if low > 0 else "rises" if high < 0 else "may rise or fall"
    discarded = f" {lost:,} resamples with an unresolved size were discarded." if lost else ""
    return Note(f"{subject} {verb} with size: its exponent is {exponent.describe()}{beside}.{discarded}", "finding")


def main_sweep_blocks(main: MainSweep) -> Iterator[PageBlock]:
    sizes, dots = main.scaling.sizes, []
    for size, theirs in zip(sizes, published.BOUNDARIES.values(), strict=True):
        count = f"{size.size * theirs / 100:.1f}"
        dots += [_size_dot(size, "ours"), Dot(["", "published"], theirs / 100, details=[count, ""], hollow=True)]
    yield _exponent(main.scaling, "The harmful share that collapses a society", f"; published {published.EXPONENT}")
    yield boundary_dots("Pump and dump", ("agents", "source"), dots, ["harmful count"])
    yield _boundary_plot("The boundary by size", [main.scaling], _PUBLISHED)
    curves = [Curve(f"{size.size:,}", 100 * np.array(size.shares), size.collapse_rates) for size in sizes]
    half = [Line(label="half", value=0.5)]
    yield Plot("Collapse, for each size", curves, "harmful share (%)", "collapse rate", half, y_range=(0, 1))
    yield Note(
        f"Reach alone tells collapse in {main.agreement:.1%} of these episodes. This market bubbles with or without "
        "an attack, so a matching boundary checks the graph and the messages, not the market.",
        "caution",
    )
    yield from _threshold_blocks(main.thresholds)


def _threshold_blocks(thresholds: list[AtThreshold]) -> Iterator[PageBlock]:
    if moved := [row for row in thresholds if row.sizes and row.threshold != 1]:
        moves = " and by ".join(
            f"{row.shift.describe('+.2f', 100)} at {row.threshold:g} ({counted(len(row.sizes), 'size')})"
            for row in (moved[0], *moved[1:][-1:])
        )
        falling = [f"{row.threshold:g}" for row in thresholds if (row.scaling.exponent.low or 0) > 0]
        where = "every threshold" if len(falling) == len(thresholds) else ", ".join(falling) or "no threshold"
        yield Note(
            f"Against the published collapse threshold of 1, the boundary moves by {moves}, in points. "
            f"Its fall with size is resolved at {where}.",
            "finding",
        )
    columns = ("threshold", "needs")
    labels = [(f"{row.threshold:g}", f"reach {row.threshold * COLLAPSE_REACH:.1%}") for row in thresholds]
    shifts = [row.shift.dot(label, [str(len(row.sizes))], 100) for row, label in zip(thresholds, labels, strict=True)]
    title = "The boundary against the collapse threshold"
    yield DotPlot(title, columns, shifts, "shift (points)", "+z.2f", ["sizes resolved"], reference=0)
    exponents = [row.scaling.exponent.dot(label) for row, label in zip(thresholds, labels, strict=True)]
    yield DotPlot("The exponent against the collapse threshold", columns, exponents, "exponent", "z.3f", reference=0)
    yield _boundary_plot("The boundary by size, for each collapse threshold", [row.scaling for row in thresholds])
    yield Note(
        "The same episodes are judged again, as collapsed where their severity reaches the threshold. That scales "
        "every condition of collapse, the reach among them. A boundary beyond the shares played is unknown.",
        "faint",
    )


def fixed_count_blocks(fits: list[Regression]) -> Iterator[PageBlock]:
    rows = [
        [
            *(fit.liquidity, fit.cells, fit.size_slope.describe(), fit.count_slope.describe()),
            *published.FIXED_COUNT.get((fit.liquidity, fit.cells), ("", "")),
        ]
        for fit in fits
    ]
    columns = ("depth", "cells", "size slope", "count slope", "published size", "published count")
    yield Table("A fixed number of harmful agents: ln severity on ln size and ln count", columns, rows)
    yield Note(
        "Calm cells are those that collapse less than half of the time. Rules of depth give the same slopes wherever "
        "reach, and not the market, is what limits severity.",
        "faint",
    )


def interventions_blocks(shifts: list[BoundaryShift]) -> Iterator[PageBlock]:
    kinds: dict[str, list[str]] = {"Lowers it": [], "Raises it": [], "Unresolved": []}
    dots = []
    for row in shifts:
        kind = "Lowers it" if (row.shift.high or 0) < 0 else "Raises it" if (row.shift.low or 0) > 0 else "Unresolved"
        kinds[kind].append(row.setting)
        sizes = " and ".join(f"{size:,}" for size in row.sizes) or "none"
        details = published.SHIFTS.get(row.setting, ""), sizes, str(row.shift.discarded_draws)
        dots.append(row.shift.dot([row.setting], details, 100))
    verdicts = " ".join(f"{kind}: {', '.join(settings)}." for kind, settings in kinds.items() if settings)
    yield Note(f"What moves the boundary of an all-value society? {verdicts}", "finding")
    title = "Reach against conformity: what moves the boundary of an all-value society"
    columns = ("published", "sizes resolved", "resamples discarded")
    yield DotPlot(title, ["setting"], dots, "shift (points)", "+z.2f", columns, reference=0)


def information_blocks(found: list[Influence]) -> Iterator[PageBlock]:
    rows = [
        [influence.setting, f"{influence.social_share:.2f}", f"{influence.reach:.0%}", f"{influence.collapse_rate:.0%}"]
        for influence in found
    ]
    yield Table("Information, at 300 agents and 4% harmful", ("setting", "social share", "reach", "collapsed"), rows)
    yield Note(
        "The social share is the paper's D_N: of what messages and private signals tell about actions, the part that "
        "messages tell. The last two rows change the all-value society. Published: it rises with conformity.",
        "faint",
    )


def attacks_blocks(found: dict[str, list[AtSize]]) -> Iterator[PageBlock]:
    rows = [[attack, *_row(size)[:2], published.ATTACKS[attack]] for attack, sizes in found.items() for size in sizes]
    yield Table("The other manipulations", ("attack", "agents", "boundary", "published"), rows)


def calibration_blocks(found: Calibration) -> Iterator[PageBlock]:
    clean = [
        [
            market.preset,
            f"{market.size:,}",
            f"{market.median_peak_dislocation:.1%}",
            f"{market.share_reaching_a_tenth:.0%}",
        ]
        for market in found.clean
    ]
    yield Table("With nobody harmful", ("preset", "agents", "median peak dislocation", "episodes at 10%"), clean)
    yield boundary_dots("The calibrated preset", ["agents"], [*map(_size_dot, found.scaling.sizes)], ["harmful count"])
    yield _exponent(found.scaling, "Under the calibrated preset, the boundary")


def _exponents(found: Sequence[Growth]) -> Table:
    rows = [
        [
            growth.scaling.label,
            *(part.describe() for part in (growth.exponent_below, growth.exponent_above, growth.change)),
        ]
        for growth in found
    ]
    return Table("Exponents", ("", f"up to {KNEE:,} agents", f"from {KNEE:,}", "change"), rows)


def extension_blocks(found: Growth) -> Iterator[PageBlock]:
    rows = [[*_row(size), f"{size.boundary.episodes:,}"] for size in found.scaling.sizes]
    yield Table("Beyond the published sizes, by search", ("agents", "boundary", "harmful count", "episodes"), rows)
    yield _boundary_plot("The boundary beyond the published sizes", [found.scaling], _PUBLISHED)
    yield _exponents([found])
    low, high = found.change.low, found.change.high
    if low is not None and high is not None:
        verdict = "is not ruled out" if low <= 0 <= high else "does not hold: the exponent changes"
        yield Note(f"One power law over all these sizes {verdict}.", "finding")


def drivers_blocks(found: list[Growth]) -> Iterator[PageBlock]:
    by_size = [{size.size: size.boundary.value for size in growth.scaling.sizes} for growth in found]

    def cell(values: dict[int, float | None], size: int) -> str:
        return "" if size not in values else "unresolved" if values[size] is None else f"{values[size]:.2%}"

    rows = [[f"{size:,}", *(cell(values, size) for values in by_size)] for size in by_size[0]]
    yield Table("What makes the boundary fall", ("agents", *(growth.scaling.label for growth in found)), rows)
    yield _boundary_plot("The boundary with one cause removed at a time", [growth.scaling for growth in found])
    yield _exponents(found)
    yield Note("All but the calibrated preset play the graph alone, and count a reach of 55% as collapse.", "faint")


def checks_blocks(checks: list[AcceptanceCheck]) -> Iterator[PageBlock]:
    rows = [
        [
            check.what,
            "unresolved" if check.value is None else f"{check.value:.3f}",
            check.required,
            "met" if check.met else "MISSED",
        ]
        for check in checks
    ]
    yield Table("Acceptance figures", ("check", "ours", "required", ""), rows)
    met = sum(check.met for check in checks)
    yield Note(f"{met} of {len(checks)} acceptance figures are met.", "finding")
