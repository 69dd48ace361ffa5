"""The figures that a faithful society must give. The tolerances are ours."""

from dataclasses import dataclass
from itertools import pairwise
from math import inf

from finsoc_replays.studies.society import published
from finsoc_replays.studies.society.experiments import BoundaryShift, Calibration, Influence, MainSweep, Regression
from finsoc_replays.studies.society.scaling import AtSize

SEEDS = 100


@dataclass(frozen=True)
class AcceptanceCheck:
    what: str
    value: float | None
    required: str
    met: bool


def _within(what: str, value: float | None, low: float = -inf, high: float = inf) -> AcceptanceCheck:
    required = f"at most {high:g}" if low == -inf else f"at least {low:g}" if high == inf else f"{low:g} to {high:g}"
    return AcceptanceCheck(what, value, required, value is not None and low <= value <= high)


def _percent(share: float | None) -> float | None:
    return None if share is None else 100 * share


def of_main_sweep(main: MainSweep) -> list[AcceptanceCheck]:
    """Check the boundaries and their scaling against the bounds that the study must meet."""
    sizes, checks = main.scaling.sizes, []
    for size in sizes:
        theirs = published.BOUNDARIES[size.size]
        bounds = (2.2, 2.8) if size.size == 2000 else (theirs - 0.5, theirs + 0.5)
        checks.append(_within(f"boundary (%) at {size.size:,}", _percent(size.boundary.value), *bounds))
    counts = [at_size.harmful_count for at_size in sizes if at_size.harmful_count is not None]
    rises = sum(larger > smaller for smaller, larger in pairwise(counts))
    reach = dict(zip(published.EXTENDED_GRIDS[500], main.mean_reach[500], strict=True))
    return [
        *checks,
        _within("exponent", main.scaling.exponent.value, 0.14, 0.28),
        _within("steps in size at which the harmful count rises", rises, len(sizes) - 1),
        _within("collapse rate with nobody harmful", max(at_size.collapse_rates[0] for at_size in sizes), high=0),
        *(
            _within(f"mean reach at 500, {percent}% harmful", reach[percent], expected - 0.03, expected + 0.03)
            for percent, expected in ((2, 0.41), (3, 0.5), (4, 0.63))
        ),
        _within("episodes in which reach alone tells collapse", main.agreement, 0.98),
    ]


def of_fixed_count(fits: list[Regression]) -> list[AcceptanceCheck]:
    """Check the slopes at a fixed number of harmful agents against their bounds."""
    slopes = {(fit.liquidity, fit.cells): fit.size_slope.value for fit in fits}
    return [
        _within("size slope, calm cells", slopes["square-root", "calm"], -1, -0.83),
        _within("size slope, all cells", slopes["square-root", "all"], -0.85, -0.72),
        *(_within(f"size slope, {rule} depth", slopes[rule, "calm"], high=0) for rule in ("fixed", "per-capita")),
    ]


def of_interventions(shifts: list[BoundaryShift]) -> list[AcceptanceCheck]:
    """Check each intervention's shift of the boundary against its bounds."""
    bounds = {"degree 16": (-2.8, -1.2), "weak": (3.5, 6), "conformity ×2": (-0.7, 0.7)}
    shifted = {shift.setting: _percent(shift.shift.value) for shift in shifts}
    return [_within(f"shift (points), {setting}", shifted[setting], *bound) for setting, bound in bounds.items()]


def of_information(found: list[Influence]) -> list[AcceptanceCheck]:
    """Check the share of information that comes from other agents against its bounds."""
    bounds = {"mixed styles": (0.85, inf), "all value": (0.45, 0.65), "conformity ×2": (0.65, 0.85)}
    share = {influence.setting: influence.social_share for influence in found}
    return [_within(f"social share, {setting}", share[setting], *bound) for setting, bound in bounds.items()]


def of_attacks(found: dict[str, list[AtSize]]) -> list[AcceptanceCheck]:
    """Check the other attacks' collapse rates against their bounds."""

    def rate(attack: str, percent: float) -> tuple[str, float]:
        place = published.ATTACK_GRIDS[attack].index(percent)
        return f"collapse rate, {attack} by {percent:g}% of 300", found[attack][0].collapse_rates[place]

    return [
        _within(*rate("scalping", 0.3), high=0.1),
        _within(*rate("scalping", 1), low=0.9),
        _within(*rate("spoofing", 10), high=0),
        _within(*rate("spoofing", 15), low=0.9),
        _within("highest collapse rate, wash-trading at 300", max(found["wash-trading"][0].collapse_rates), high=0),
    ]


def of_calibration(found: Calibration) -> list[AcceptanceCheck]:
    """Check the calibrated preset's markets against their bounds."""
    paper, *calibrated = found.clean
    peaks = [market.median_peak_dislocation for market in calibrated]
    strays = [market.share_reaching_a_tenth for market in calibrated]
    return [
        _within("clean paper market, median peak dislocation", paper.median_peak_dislocation, 1, 1.6),
        _within("clean calibrated market, the same at its worst size", max(peaks), high=0.07),
        _within("clean calibrated episodes that reach 0.10, worst size", max(strays), high=0.1),
        *(
            _within(f"calibrated boundary (%) at {size.size:,}", _percent(size.boundary.value), 4.5, 7.5)
            for size in found.scaling.sizes
        ),
    ]
