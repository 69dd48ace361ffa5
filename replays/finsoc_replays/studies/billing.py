"""The billing study: the overhead that providers and payers cause together, by the size of their errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from finsoc_engine.scenario import Scenario
from finsoc_replays.correlated.decomposition.estimates import Response
from finsoc_replays.output.pages import DotPlot, HeatMap, Note, Page, PageBlock, Plot, Table, number
from finsoc_replays.output.result import Result
from finsoc_replays.scenarios.seating import seat_models
from finsoc_replays.stats.factorial import Contrasted
from finsoc_replays.stats.intervals import Estimate, estimate_dot, interval_curve, shown
from finsoc_replays.studies.options import StudyOptions
from finsoc_replays.studies.trials import Setup, StudySource, run_trials, trial_contrasts

RESIDUALS, CORRELATIONS, COUPLINGS = (1.0, 2.0, 4.0, 6.0), (0.0, 0.4, 0.8), (0.0, 0.3, 0.6, 0.9)
KEYS = ("residual", "side_correlation", "coupling")
NAMED = {
    "small, independent, uncoupled": (1.0, 0.0, 0.0),
    "small, correlated, coupled": (1.0, 0.8, 0.9),
    "large, independent, coupled": (6.0, 0.0, 0.9),
    "large, correlated, uncoupled": (6.0, 0.8, 0.0),
    "large, correlated, coupled": (6.0, 0.8, 0.9),
}
OVERHEAD = (
    "Overhead is the two sides' gross push less their net. A side is sound if it corrects the gap and has no "
    "bias. An arms race shows as opposite biases, which cancel before they reach the intensity, so that "
    "tracking error hides it."
)
UNCOUPLED = "The uncoupled rows are the same agents judged alone, with nobody to answer."


@dataclass(frozen=True)
class Regime:
    """The three settings are those of rule agents, and unknown for models."""

    name: str | None
    residual: float | None
    side_correlation: float | None
    coupling: float | None
    bills: Estimate | None
    denials: Estimate | None
    overhead: Estimate | None
    tracking_error: Estimate | None
    sides: list[Response]


@dataclass(frozen=True, repr=False)
class BillingResult(Contrasted, Result):
    source: StudySource
    regimes: list[Regime]

    def page(self) -> Page:
        named = [regime for regime in self.regimes if regime.name]
        together = [
            estimate_dot(
                [f"{regime.name}"],
                regime.overhead,
                [
                    number(cost.value if cost else None)
                    for cost in (regime.bills, regime.denials, regime.tracking_error)
                ],
            )
            for regime in named
        ]
        alone = [
            (f"{regime.name}", side.name.rpartition(", ")[2], shown(side.responsiveness), shown(side.bias))
            for regime in named
            for side in regime.sides
        ]
        kind = "model" if self.source.run else "residuals"
        blocks: list[PageBlock] = [
            Note("After the appendix of arXiv 2609.04373, which gives no numbers: all are ours. Intervals are 95%."),
            DotPlot(
                "Both sides together",
                [kind],
                together,
                "overhead",
                detail_columns=("bills", "denials", "tracking error"),
            ),
            *([_by_model(self.regimes)] if self.source.run else _maps(self.regimes)),
            *self.contrast_blocks,
            Table("Each side's response to the gap", (kind, "side", "λ", "bias"), alone),
            Note(OVERHEAD if self.source.run else f"{OVERHEAD} {UNCOUPLED}", "faint"),
        ]
        return self.source.page("Billing: the regimes", blocks)


def billing_study(options: StudyOptions) -> BillingResult:
    """Play providers against payers over a grid of residuals, and return the overhead at each point."""
    trials, source = run_trials(options, "billing", billing_setups, rule_episodes=200)
    regimes = []
    for trial in trials:
        residual, correlation, coupling = point = tuple(trial.values.get(key) for key in KEYS)
        name = next((name for name, named in NAMED.items() if named == point), trial.values.get("model"))
        outcomes = {key: trial.outcomes[key] for key in ("bills", "denials", "overhead", "tracking_error")}
        sides = trial.decomposition.models if trial.decomposition else []
        regimes.append(Regime(name, residual, correlation, coupling, **outcomes, sides=sides))
    contrasts = trial_contrasts(trials, (*KEYS, "model"), {"overhead": "overhead", "tracking_error": "tracking error"})
    return BillingResult(source, regimes, **vars(contrasts))


def billing_setups(base: Scenario, models: Sequence[str]) -> list[Setup]:
    """Return the grid of rule agents' settings or, with models, one set-up each, with that model on both sides."""
    if models:
        return [Setup.of(base, {"model": model}, seat_models([model])) for model in models]
    found = []
    for point in product(RESIDUALS, CORRELATIONS, COUPLINGS):
        values = dict(zip(KEYS, point, strict=True))
        changes = {f"params.{key}": value for key, value in values.items()}
        found.append(Setup.of(base, values, changes, decomposed=point in NAMED.values()))
    return found


def _by_model(regimes: list[Regime]) -> Plot:
    points = [
        interval_curve(f"{regime.name}", [regime.tracking_error.value], [regime.overhead], "points")
        for regime in regimes
        if regime.tracking_error
    ]
    return Plot("Overhead against tracking error", points, "tracking error", "overhead")


def _maps(regimes: list[Regime]) -> list[HeatMap]:
    overhead = np.array([regime.overhead.value if regime.overhead else np.nan for regime in regimes])
    grid = overhead.reshape(len(RESIDUALS), len(CORRELATIONS), len(COUPLINGS))[::-1]
    rows, columns = [f"{residual:g}" for residual in reversed(RESIDUALS)], [f"{coupling:g}" for coupling in COUPLINGS]
    scale = (0.0, float(np.nan_to_num(grid).max()))
    return [
        HeatMap(
            f"Overhead, residuals {correlation:.0%} shared",
            grid[:, place],
            rows,
            columns,
            "coupling",
            "residual SD",
            "overhead",
            scale,
        )
        for place, correlation in enumerate(CORRELATIONS)
    ]
