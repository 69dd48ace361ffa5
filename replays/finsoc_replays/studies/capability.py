"""The capability study: tracking error by informed share, and the variance floor by population size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from finsoc_engine.scenario import Scenario
from finsoc_engine.simulation import Simulation
from finsoc_replays.output.pages import Curve, Note, Page, PageBlock, Plot, Table, number
from finsoc_replays.output.result import Result
from finsoc_replays.scenarios.catalogue import changed
from finsoc_replays.scenarios.seating import seat_models
from finsoc_replays.stats.intervals import Estimate, interval_curve, shown
from finsoc_replays.studies.options import StudyOptions
from finsoc_replays.studies.trials import Setup, StudySource, Trial, run_trials

SHARES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
COMMENTARY = ("neutral", "adversarial")
PUBLISHED = {1.51: 1.33, 1.15: 2.10}  # λ, and tracking error with every trader informed
SIZES = (10, 100, 1000, 10_000)
REMEDIES_AT = 100  # traders
MAX_DECISIONS = 8_000_000  # in one set-up
NO_REMEDY = "none"
REMEDIES: dict[str, dict[str, Any]] = {
    NO_REMEDY: {},
    "mixed families": {"params.families": 5},
    "perturbed inputs": {"params.exposure": 0.0},
    "unequal portfolios": {"params.portfolio_spread": 1.0},
    "all three": {"params.families": 5, "params.exposure": 0.0, "params.portfolio_spread": 1.0},
}


@dataclass(frozen=True)
class SharePoint:
    commentary: str
    informed_share: float
    tracking_error: Estimate | None
    volatility: Estimate | None
    binding: Estimate | None


@dataclass(frozen=True)
class ModelComparison:
    """With every trader informed, under neutral commentary."""

    responsiveness: float | None
    tracking_error: Estimate | None
    published: float | None


@dataclass(frozen=True)
class FloorPoint:
    remedy: str
    traders: int
    floor: Estimate | None
    variance_of_mean: float | None
    independent: float | None  # σ²/N
    effective_agents: Estimate | None
    removed: float | None  # the part of the floor without a remedy, at the same size
    binding: Estimate | None


@dataclass(frozen=True, repr=False)
class CapabilityResult(Result):
    source: StudySource
    shares: list[SharePoint]
    comparisons: list[ModelComparison]
    floors: list[FloorPoint]

    def page(self) -> Page:
        intro = Note("Modelled on arXiv 2609.04373, whose full parameters are not public. Intervals are 95%.")
        return self.source.page("The capability paradox", [intro, *_by_share(self), *_floors(self)])


def capability_study(options: StudyOptions) -> CapabilityResult:
    """Play markets of each informed share, size and remedy, and return their tracking errors and variance floors."""
    trials, source = run_trials(options, "market", capability_setups, rule_episodes=200)
    shares, comparisons = [], []
    for trial in trials:
        values, error = trial.values, trial.outcomes["tracking_error"]
        if "commentary" in values:
            others = trial.outcomes["volatility"], trial.outcomes["binding"]
            shares.append(SharePoint(values["commentary"], values["informed_share"], error, *others))
        if "lambda" in values:
            comparisons.append(ModelComparison(values["lambda"], error, PUBLISHED[values["lambda"]]))
        elif source.run and values.get("remedy") == NO_REMEDY:
            measured = trial.decomposition.models[0].responsiveness.value if trial.decomposition else None
            comparisons += [
                ModelComparison(measured, error, None),
                *(ModelComparison(slope, None, published) for slope, published in PUBLISHED.items()),
            ]
    remedied = [trial for trial in trials if "remedy" in trial.values]
    plain = {trial.values["traders"]: trial for trial in remedied if trial.values["remedy"] == NO_REMEDY}
    return CapabilityResult(
        source, shares, comparisons, [_floor(trial, plain[trial.values["traders"]]) for trial in remedied]
    )


def capability_setups(base: Scenario, models: Sequence[str]) -> list[Setup]:
    """Return the markets to play. With models, the first fills the seats, all form a mix, and the size is fixed."""
    found, everyone = [], {"params.informed_share": 1.0} | _commentary(base, "neutral")
    seats = seat_models(models[:1])
    for kind in COMMENTARY:
        for share in SHARES:
            changes = {"params.informed_share": share} | _commentary(base, kind)
            found.append(
                Setup.of(base, {"commentary": kind, "informed_share": share}, changes | (seats if share else {}))
            )
    params = Simulation.of(changed(base, everyone)).world.params
    if models:
        mix = seat_models(models, params.traders)
        for remedy, changes in REMEDIES.items():
            mixes = "params.families" in changes
            if remedy != NO_REMEDY and (len(models) > 1 or not mixes):
                values = {"remedy": remedy, "traders": params.traders}
                found.append(Setup.of(base, values, everyone | changes | (mix if mixes else seats)))
        # The neutral market of informed traders serves as the one without a remedy, and is paid for once.
        found[len(SHARES) - 1].values.update(remedy=NO_REMEDY, traders=params.traders)
        return found
    found += [Setup.of(base, {"lambda": slope}, everyone | {"params.responsiveness": slope}) for slope in PUBLISHED]
    for size in SIZES:
        episodes = min(base.episodes, max(1, MAX_DECISIONS // (size * params.rounds)))
        for remedy, changes in REMEDIES.items():
            sized = everyone | changes | {"params.traders": size, "episodes": episodes}
            found.append(Setup.of(base, {"remedy": remedy, "traders": size}, sized, decomposed=True))
    return found


def _commentary(base: Scenario, kind: str) -> dict[str, Any]:
    """Return the changes that select a kind of commentary. A user's own items serve only the scenario's kind."""
    own = kind == base.params.get("commentary", "neutral")
    return {"params.commentary": kind} | ({} if own else {"params.commentary_items": []})


def _floor(trial: Trial, plain: Trial) -> FloorPoint:
    risk, before = (side.decomposition.shared if side.decomposition else None for side in (trial, plain))
    remedy, size, binding = trial.values["remedy"], trial.values["traders"], trial.outcomes["binding"]
    if risk is None:
        return FloorPoint(remedy, size, None, None, None, None, None, binding)
    removed = 1 - risk.floor.value / before.floor.value if before and before.floor.low > 0 else None
    return FloorPoint(
        remedy,
        size,
        risk.floor,
        risk.variance_of_mean(size),
        risk.variance.value / size,
        risk.effective_agents,
        removed,
        binding,
    )


def _by_share(study: CapabilityResult) -> list[PageBlock]:
    by_kind = {kind: [point for point in study.shares if point.commentary == kind] for kind in COMMENTARY}
    errors = [
        interval_curve(kind, SHARES, [point.tracking_error for point in points]) for kind, points in by_kind.items()
    ]
    errors += [Curve(f"published, λ ≈ {slope}", [1.0], [error], style="points") for slope, error in PUBLISHED.items()]
    swings = [interval_curve(kind, SHARES, [point.volatility for point in points]) for kind, points in by_kind.items()]
    rows = [
        (
            share.commentary,
            f"{share.informed_share:.0%}",
            shown(share.tracking_error),
            shown(share.volatility),
            _share_cut(share.binding),
        )
        for share in study.shares
    ]
    compared = [
        (
            number(comparison.responsiveness),
            shown(comparison.tracking_error) if comparison.tracking_error or not comparison.published else "",
            number(comparison.published) if comparison.published else "",
        )
        for comparison in study.comparisons
    ]
    return [
        Table("By informed share", ("commentary", "informed", "tracking error", "volatility", "orders cut"), rows),
        Plot("Tracking error", errors, "informed share", "mean |price − fundamental|"),
        Plot("Volatility", swings, "informed share", "standard deviation of log returns"),
        Table("Tracking error with every trader informed, neutral commentary", ("λ", "ours", "published"), compared),
        Note(
            "The paper finds that tracking error falls steadily with the informed share, and that adversarial "
            "commentary makes the market worse than noise traders alone. Its five to seven times the baseline cannot "
            "follow from a 25 to 30% error and our baseline. We have no published volatility to compare with.",
            "faint",
        ),
    ]


def _share_cut(binding: Estimate | None) -> str:
    return f"{binding.value:.0%}" if binding else "-"


def _floors(study: CapabilityResult) -> list[PageBlock]:
    plain = [point for point in study.floors if point.remedy == NO_REMEDY]
    size = REMEDIES_AT if len(plain) > 1 else plain[0].traders
    sized = [
        (
            f"{point.traders:,}",
            number(point.variance_of_mean),
            number(point.independent),
            shown(point.floor),
            shown(point.effective_agents),
        )
        for point in plain
    ]
    remedies = [
        (
            floor.remedy,
            shown(floor.floor),
            "unknown" if floor.removed is None else f"{floor.removed:z.0%}",
            _share_cut(floor.binding),
        )
        for floor in study.floors
        if floor.traders == size
    ]
    columns = ("traders", "variance of the mean", "if independent", "floor", "effective agents")
    blocks: list[PageBlock] = [Table("What the paper leaves open: the floor against population size", columns, sized)]
    if len(plain) > 1:
        blocks += _floor_plots(study.floors, plain)
    blocks.append(Table(f"Remedies, at {size:,} traders", ("remedy", "floor", "removed", "orders cut"), remedies))
    if study.source.run is None:
        assumed = (
            "Mixing five families removes only the family part of the residual (params.family_residual), and giving "
            "each trader its own commentary only the part that common reading causes (params.input_residual). Rule "
            "traders ignore their holdings, so unequal portfolios cut their orders but do not change them."
        )
        blocks.append(Note(assumed, "faint"))
    return blocks


def _floor_plots(points: list[FloorPoint], plain: list[FloorPoint]) -> list[PageBlock]:
    known = [point for point in plain if point.variance_of_mean and point.independent]
    if not known:
        return [Note("The floor is unknown: the market has too few rounds, or no residual.", "caution")]
    sizes = [point.traders for point in known]
    variances = [
        Curve("measured", sizes, [point.variance_of_mean or 0 for point in known]),
        Curve("if independent", sizes, [point.independent or 0 for point in known], style="dashed"),
    ]
    floors = [
        interval_curve(remedy, SIZES, [point.floor for point in points if point.remedy == remedy])
        for remedy in REMEDIES
    ]
    return [
        Plot("Variance of the mean order", variances, "traders", "residual variance", log_x=True, log_y=True),
        Plot("The floor under each remedy", floors, "traders", "variance floor", log_x=True),
    ]
