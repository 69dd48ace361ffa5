"""The notes, tables and plots of each part of the society study."""

from collections.abc import Iterator, Sequence

import numpy as np

from finsoc_engine.description import Line
from finsoc_replays.output.pages import Curve, Note, PageBlock, Plot, Table
from finsoc_replays.studies.society import published
from finsoc_replays.studies.society.acceptance import AcceptanceCheck
from finsoc_replays.studies.society.experiments import BoundaryShift, Calibration, Influence, MainSweep, Regression
from finsoc_replays.studies.society.extensions import KNEE, Growth
from finsoc_replays.studies.society.scaling import AtSize, Scaling

_PUBLISHED = Curve("published", published.SIZES, list(published.BOUNDARIES.values()), style="points")


def method_note(episodes: int, seeds: int) -> Note:
    return Note(
        f"Rule agents only, with no language model: {episodes:,} episodes, {seeds} seeds a cell. The "
        "boundary is the harmful share at which half of the episodes collapse. Brackets are 95% bootstrap intervals.",
        "faint",
    )


def _row(size: AtSize) -> list[str]:
    count = "unresolved" if size.harmful_count is None else f"{size.harmful_count:,.1f}"
    return [f"{size.size:,}", size.boundary.describe(".2%"), count]


def _boundary_plot(title: str, scalings: Sequence[Scaling], *others: Curve) -> Plot:
    curves = []
    for scaling in scalings:
        ends = 100 * np.array(
            [(size.boundary.value, size.boundary.low, size.boundary.high) for size in scaling.sizes], float
        )
        curves.append(Curve(scaling.label, [size.size for size in scaling.sizes], ends[:, 0], ends[:, 1], ends[:, 2]))
    return Plot(title, [*curves, *others], "agents", "boundary (%)", log_x=True, log_y=True)


def _exponent(scaling: Scaling, beside: str = "") -> Note:
    lost = scaling.exponent.discarded_draws
    discarded = f" {lost:,} resamples with an unresolved size were discarded." if lost else ""
    return Note(f"Exponent of the fall with size: {scaling.exponent.describe()}{beside}.{discarded}", "strong")


def main_sweep_blocks(main: MainSweep) -> Iterator[PageBlock]:
    sizes = main.scaling.sizes
    rows = [
        [*_row(size), f"{theirs:.2f}%", f"{size.size * theirs / 100:.1f}"]
        for size, theirs in zip(sizes, published.BOUNDARIES.values(), strict=True)
    ]
    yield Table("Pump and dump", ("agents", "boundary", "harmful count", "published", "published count"), rows)
    yield _exponent(main.scaling, f"; published {published.EXPONENT}")
    yield _boundary_plot("The boundary by size", [main.scaling], _PUBLISHED)
    curves = [Curve(f"{size.size:,}", 100 * np.array(size.shares), size.collapse_rates) for size in sizes]
    half = [Line(label="half", value=0.5)]
    yield Plot("Collapse, for each size", curves, "harmful share (%)", "collapse rate", half, y_range=(0, 1))
    yield Note(
        f"Reach alone tells collapse in {main.agreement:.1%} of these episodes. This market bubbles with or without "
        "an attack, so a matching boundary checks the graph and the messages, not the market.",
        "caution",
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
    rows = [
        [
            shift.setting,
            shift.shift.describe("+.2f", 100),
            published.SHIFTS.get(shift.setting, ""),
            " and ".join(f"{size:,}" for size in shift.sizes) or "none",
            str(shift.shift.discarded_draws),
        ]
        for shift in shifts
    ]
    columns = ("setting", "shift (points)", "published", "sizes resolved", "resamples discarded")
    yield Table("Reach against conformity: what moves the boundary of an all-value society", columns, rows)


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
    yield Table("The calibrated preset", ("agents", "boundary", "harmful count"), [*map(_row, found.scaling.sizes)])
    yield _exponent(found.scaling)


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
        yield Note(f"One power law over all these sizes {verdict}.", "strong")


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
    yield Note(f"{met} of {len(checks)} are met.", "strong" if met == len(checks) else "caution")
