"""Playing the capability study, and its result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from finsoc_engine.description import Frozen
from finsoc_engine.validation import validated
from finsoc_replays.correlated.decomposition.estimates import TOO_FEW_BLOCKS
from finsoc_replays.correlated.scores import check_scores
from finsoc_replays.output.pages import Note, Page
from finsoc_replays.output.result import Result
from finsoc_replays.stats.factorial import Contrasted
from finsoc_replays.stats.slopes import MIN_POINTS, LineFit, fit_line
from finsoc_replays.studies.capability import page
from finsoc_replays.studies.capability.points import FloorPoint, InformedMarket, ModelComparison, SharePoint
from finsoc_replays.studies.capability.setups import NO_REMEDY, PUBLISHED, capability_setups
from finsoc_replays.studies.options import StudyOptions
from finsoc_replays.studies.trials import StudySource, Trial, run_trials, trial_contrasts


@dataclass(frozen=True, repr=False)
class CapabilityResult(Contrasted, Result):
    """`regression` is that of the floor on the score, over the `markets` of models that have both."""

    source: StudySource
    shares: list[SharePoint]
    comparisons: list[ModelComparison]
    floors: list[FloorPoint]
    markets: list[InformedMarket]
    regression: LineFit | None

    def page(self) -> Page:
        blocks = [
            Note("Modelled on arXiv 2609.04373, whose full parameters are not public. Intervals are 95%."),
            *page.share_blocks(self.shares, self.comparisons),
            *page.floor_blocks(self.floors, self.source.run is None),
            *page.capability_blocks(self.markets, self.regression),
            *page.serial_blocks(self.markets),
            *self.contrast_blocks,
        ]
        return self.source.page("The capability paradox", blocks)


class _StoredScores(Frozen):
    scores: dict[str, float]


def capability_study(options: StudyOptions) -> CapabilityResult:
    """Play markets of each informed share, size, remedy and model, and return their tracking errors and floors."""
    run = options.stored_run()
    models = [cell.values["model"] for cell in run.manifest.cells if "model" in cell.values] if run else options.models
    scores = options.scores
    if run and not scores:
        scores = validated(_StoredScores, {"scores": run.manifest.details.get("scores", {})}, f"run {run.id}").scores
    check_scores(scores, list(dict.fromkeys(models)), MIN_POINTS)
    trials, source = run_trials(options, "market", capability_setups, rule_episodes=200)
    trials = list(map(_not_negative, trials))
    grid = [trial for trial in trials if "commentary" in trial.values]
    shares = [
        SharePoint(
            trial.values["commentary"],
            trial.values["informed_share"],
            *(trial.outcomes[name] for name in ("tracking_error", "volatility", "binding")),
        )
        for trial in grid
    ]
    remedied = [trial for trial in trials if "remedy" in trial.values]
    plain = {trial.values["traders"]: trial for trial in remedied if trial.values["remedy"] == NO_REMEDY}
    floors = [_floor(trial, plain[trial.values["traders"]]) for trial in remedied]
    # A run of 0.1.0 names no model in its cells.
    informed = [trial for trial in trials if trial.values.keys() & {"model", "persistence"}] or list(plain.values())
    markets = [_market(trial, scores, source) for trial in informed]
    points = [(market.score, market.floor) for market in markets if market.score is not None and market.floor]
    line = fit_line([score for score, _ in points], [floor for _, floor in points])
    compared = _with_models(informed, markets) if source.run else _with_rules(trials)
    labels = {"tracking_error": "tracking error", "volatility": "volatility"}
    contrasts = trial_contrasts(grid, ("commentary", "informed_share"), labels)
    return CapabilityResult(source, shares, compared, floors, markets, line, **vars(contrasts))


def _not_negative(trial: Trial) -> Trial:
    """With few episodes, Student's interval reaches below zero, where no outcome of a market lies."""
    return replace(trial, outcomes={name: mean.at_least(0) if mean else None for name, mean in trial.outcomes.items()})


def _market(trial: Trial, scores: Mapping[str, float], source: StudySource) -> InformedMarket:
    model = trial.values.get("model", source.agents) if source.run else None
    fit = trial.decomposition
    return InformedMarket(
        model,
        trial.values.get("persistence"),
        scores.get(model or ""),
        fit.shared.floor if fit and fit.shared else None,
        fit.serial_correlation if fit else None,
        trial.outcomes["tracking_error"],
        [TOO_FEW_BLOCKS] if fit and TOO_FEW_BLOCKS in fit.notes else [],
    )


def _with_rules(trials: Sequence[Trial]) -> list[ModelComparison]:
    return [
        ModelComparison(slope, trial.outcomes["tracking_error"], PUBLISHED[slope])
        for trial in trials
        if (slope := trial.values.get("lambda"))
    ]


def _with_models(trials: Sequence[Trial], markets: Sequence[InformedMarket]) -> list[ModelComparison]:
    slopes = [trial.decomposition.models[0].responsiveness.value if trial.decomposition else None for trial in trials]
    return [
        *(
            ModelComparison(slope, market.tracking_error, None, market.model)
            for slope, market in zip(slopes, markets, strict=True)
        ),
        *(ModelComparison(slope, None, published) for slope, published in PUBLISHED.items()),
    ]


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
