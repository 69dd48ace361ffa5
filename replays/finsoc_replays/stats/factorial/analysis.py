"""All the contrasts of an experiment, and for each level whether its effect holds, flips or is unresolved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from finsoc_replays.stats.factorial.design import FactorialDesign, PlannedContrast
from finsoc_replays.stats.factorial.differences import OutcomeGrid, PairedDifference
from finsoc_replays.stats.factorial.interactions import interactions
from finsoc_replays.stats.factorial.samples import EpisodeSample
from finsoc_replays.stats.factorial.verdicts import ConditionDifference, Verdict, effect_finding, verdict_of


@dataclass(frozen=True)
class Contrast:
    """An outcome's mean at a level of the factor `key`, less that at its baseline. `model` is None for all of them."""

    outcome: str
    model: str | None
    key: str
    level: Any
    baseline: Any
    difference: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class EffectSummary(Contrast):
    """A pooled contrast of the main outcome, with the same under each model, wording and world, and its conclusion."""

    conditions: list[ConditionDifference]
    by_level: list[ConditionDifference]  # at the levels of each other factor across which it clearly differs
    verdict: Verdict
    sentence: str


@dataclass(frozen=True)
class ContrastAnalysis:
    """The intervals of `contrasts` and `effects`, but for `by_level`, all hold together with a chance of 95%."""

    design: FactorialDesign
    sample: EpisodeSample
    contrasts: list[Contrast]
    effects: list[EffectSummary]  # one for each of the design's


def analyse_contrasts(
    cells: Sequence[Mapping[str, Any]], sample: EpisodeSample, factors: Mapping[str, Any] | None = None
) -> ContrastAnalysis:
    """Return each level's contrasts with its factor's first, given each cell's levels by factor, and the episodes.

    `factors` is as in `FactorialDesign`. Other outcomes than the main one are left out where they are unknown.
    """
    design = FactorialDesign(cells, factors)
    contrasts: list[Contrast] = []
    effects: list[EffectSummary] = []
    main_error, other_error = design.errors(len(sample.outcomes))
    for outcome in sample.outcomes if design.effects else ():
        grid, is_main = OutcomeGrid(design, sample, outcome), outcome is sample.outcomes[0]
        dependences = interactions(design, grid) if is_main else []
        asked = [effect.contrasts if is_main else [effect.pooled, *effect.by_model] for effect in design.effects]
        pairs = [planned.pairs for some in asked for planned in some]
        measured = iter(grid.differences(pairs, main_error if is_main else other_error))
        for place, effect in enumerate(design.effects):
            reported = [effect.pooled, *effect.by_model]
            differences = {repr(planned.within): next(measured) for planned in asked[place]}
            rows = [_contrast(outcome.name, planned, differences[repr(planned.within)]) for planned in reported]
            contrasts += [row for row in rows if is_main or row.difference is not None]
            if is_main:
                pooled, *conditions = (
                    ConditionDifference(planned.within, *_rounded(differences[repr(planned.within)]))
                    for planned in (effect.pooled, *effect.by_condition)
                )
                by_level = [
                    ConditionDifference(planned.within, *_rounded(grid.difference(planned.pairs, main_error)))
                    for planned in dependences[place]
                ]
                verdict = verdict_of(pooled, conditions)
                sentence = effect_finding(effect.pooled, outcome, pooled, conditions, by_level)
                effects.append(
                    EffectSummary(
                        **vars(rows[0]), conditions=conditions, by_level=by_level, verdict=verdict, sentence=sentence
                    )
                )
    return ContrastAnalysis(design, sample, contrasts, effects)


def _contrast(outcome: str, planned: PlannedContrast, paired: PairedDifference) -> Contrast:
    model = planned.within.get("model")
    return Contrast(outcome, model, planned.key, planned.level, planned.baseline, *_rounded(paired))


def _rounded(paired: PairedDifference) -> tuple[float | None, float | None, float | None]:
    """The last digits of a sum are noise, which would show as a difference between equal cells."""
    difference, low, high = (None if value is None else round(value, 12) + 0.0 for value in paired[:3])
    return difference, low, high
