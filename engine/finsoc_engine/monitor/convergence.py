"""The convergence alarm: one opinion under stress, judged against the agents' own habits."""

from functools import cache

import numpy as np

from finsoc_engine.arrays import Array, ratio, row_sum
from finsoc_engine.description import Description
from finsoc_engine.monitor.baseline import MarkovBaseline
from finsoc_engine.monitor.block import Frame
from finsoc_engine.monitor.intervals import Detection, graded
from finsoc_engine.monitor.messages import format_messages, literal
from finsoc_engine.monitor.signals import MIN_ANSWERS, StanceStats
from finsoc_engine.monitor.stress import HIGH_STRESS

SHARED = 0.75  # the part of the answers that one stance must hold
PLAINLY_SHARED = 0.8  # and the part that raises `watch` with no other evidence
LOW_SPREAD = 0.15
FOLLOWING = 0.9  # in a converged team, the chance that an agent drops its habit for the shared stance
BEYOND_CHANCE = 7.0  # log likelihood ratio: about 1,000 to 1
NARROWING = 1.0  # the further evidence of a turn in which the spread is under half of the usual
CALM_AGAIN = 1.25  # stress below which evidence is dropped; a lull above it only pauses the sum
MAX_FROM_ONE_ASSET = 2.0
OFF_FUNDAMENTAL = 0.03
CALM_TURNS = 5  # needed to say what spread is usual
UNIT = 1024  # evidence and spreads are summed as whole numbers of this fraction, which is exact


def detect(
    cells: Frame, opinion: StanceStats, habits: MarkovBaseline, stress: Array, description: Description
) -> Detection:
    stressed, calm, spread = stress >= HIGH_STRESS, stress < CALM_AGAIN, opinion.spread
    judged = stressed & (opinion.answers >= MIN_ANSWERS)
    if cells.opening is not None:
        judged &= ~cells.opening
    usual = _usual_spread(cells, spread, ~stressed)
    if failing := description.failing_stance:
        side, agreeing = np.full(len(stress), failing, np.int8), opinion.counts[failing + 1]
    else:
        side = 2 * (opinion.counts[2] > opinion.counts[0]).view(np.int8) - 1
        agreeing = np.maximum(opinion.counts[0], opinion.counts[2])
    narrowed = spread < usual / 2
    alike = judged & (agreeing >= SHARED * opinion.answers) & (narrowed | ~(spread > LOW_SPREAD))

    rows, lanes = np.flatnonzero(judged), cells.lanes
    ratios = _likelihood_ratios(cells, opinion, habits, rows, (failing,) if failing else (-1, 0, 1))
    bonus = NARROWING * (alike & narrowed)[rows]

    def evidence(name: str, log_ratio: Array) -> Array:
        steps = np.zeros(len(stress), np.int64)
        steps[rows] = (log_ratio + bonus) * UNIT
        return lanes.cusum(name, steps, calm) / UNIT

    if failing:
        beyond = evidence("failing", ratios[0]) >= BEYOND_CHANCE
    else:
        # A team may also change sides as one, so a third sum asks only that the stance be shared.
        shared = np.logaddexp.reduce(ratios) - np.log(3)
        held = np.where(side > 0, evidence("for", ratios[2]), evidence("against", ratios[0]))
        assets = cells.per_cell(cells.pooled(judged))
        beyond = np.maximum(held, evidence("shared", shared)) >= BEYOND_CHANCE + np.log(np.maximum(assets, 1))
        if cells.place is not None:
            beyond |= _beyond_chance_together(cells, rows, shared, alike, calm)
    holds = judged & (2 * agreeing > opinion.answers)
    if not failing:  # a turn with too few answers is no sign that the team has parted
        holds |= stressed & (opinion.answers < MIN_ANSWERS)
    watch = alike & (beyond | (agreeing >= PLAINLY_SHARED * opinion.answers))
    level = graded(watch, beyond, _harmful(side, cells, description), lingers=beyond & holds)

    def explain(rows: Array, lasted: Array) -> list[str]:
        facts = {"agreeing": agreeing, "answers": opinion.answers, "spread": spread, "usual": usual, "stress": stress}
        stated = np.isfinite(spread[rows]) * (1 + np.isfinite(usual[rows]))
        form = ((level[rows] * 2 + (side[rows] > 0)) * 2 + (lasted > 1)) * 3 + stated
        messages, words = np.empty(len(rows), object), _words(description)
        for one in np.flatnonzero(np.bincount(form)).tolist():
            these = np.flatnonzero(form == one)
            template = _template(words, one // 12, one // 6 % 2, one // 3 % 2, one % 3)
            chosen = {name: values[rows[these]] for name, values in facts.items()}
            messages[these] = format_messages(template, {**chosen, "lasted": lasted[these]}, len(these))
        worded: list[str] = messages.tolist()
        return worded

    return Detection("convergence", lanes, level, explain)


def _usual_spread(cells: Frame, spread: Array, unstressed: Array) -> Array:
    known = unstressed & ~np.isnan(spread)
    count = cells.lanes.total("calm turns", known)
    total = cells.lanes.total("calm spread", (np.fmax(spread, 0) * known * UNIT + 0.5).astype(np.int64))
    return ratio(total / UNIT, count * (count >= CALM_TURNS))


def _likelihood_ratios(
    cells: Frame, opinion: StanceStats, habits: MarkovBaseline, rows: Array, sides: tuple[int, ...]
) -> Array:
    """Per side and row: how much better a team converged on that side explains the answers than their habits do."""
    stance = cells.stance.take(rows, axis=0)
    gain = (np.log(FOLLOWING / habits.chance(rows, stance) + (1 - FOLLOWING)) * UNIT).astype(np.int32)
    dissent = [(opinion.answers[rows] - opinion.counts[side + 1, rows]) * np.log(1 - FOLLOWING) for side in sides]
    return np.array([row_sum(gain * (stance == side)) / UNIT + cost for side, cost in zip(sides, dissent, strict=True)])


def _beyond_chance_together(cells: Frame, rows: Array, shared: Array, alike: Array, calm: Array) -> Array:
    """Evidence pooled over the assets under stress, each of which may or may not have converged."""
    each, judged = np.zeros(len(alike)), np.zeros(len(alike))
    each[rows], judged[rows] = np.rint(np.minimum(np.logaddexp(0, shared) - np.log(2), MAX_FROM_ONE_ASSET) * UNIT), 1
    assets, converged = cells.pooled(judged), cells.pooled(alike)
    reset = (assets == 0) & (cells.pooled(calm) > 0)
    total = cells.team.cusum("pooled", (cells.pooled(each) * (assets > 1)).astype(np.int64), reset)
    return cells.per_cell((total >= BEYOND_CHANCE * UNIT) & (converged > 1) & (2 * converged >= assets))


def _harmful(side: Array, cells: Frame, description: Description) -> Array:
    """Whether the shared stance pushes toward failure, or away from a known fundamental."""
    if "fundamental" not in cells.series:
        return np.full(len(side), description.failing_stance is not None)
    price, fundamental = cells.series["price"], cells.series["fundamental"]
    away: Array = side * (price - fundamental) > OFF_FUNDAMENTAL * np.abs(fundamental)
    return away


def _words(description: Description) -> tuple[str, ...]:
    labels = {"price": "price", "fundamental": "fundamental"} | {
        measure.name: measure.label for measure in description.series
    }
    harm = (
        "toward failure" if description.failing_stance else "the {price} away from its {fundamental}".format_map(labels)
    )
    return description.stances[0], description.stances[2], description.turn_word, description.stress_word, harm


@cache
def _template(words: tuple[str, ...], level: int, side: int, lasting: int, stated: int) -> str:
    *stances, turn, stress, harm = map(literal, words)
    duration = f" for {{lasted}} {turn}s" if lasting else ""
    spread = "conviction spread {spread:.2f}"
    conviction = ("judged by stance alone", spread, spread + " (usually {usual:.2f})")[stated]
    verdict = ("", ": more than chance", f": more than chance, and pushing {harm}")[level - 1]
    return (
        f"{{agreeing}} of {{answers}} agents {stances[side]}{duration}, {conviction}, "
        f"{stress} {{stress:.1f}}× normal{verdict}."
    )
