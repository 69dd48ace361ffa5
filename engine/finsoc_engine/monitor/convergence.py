"""The convergence alarm: one opinion under stress, judged against the agents' own habits."""

from functools import cache

import numpy as np

from finsoc_engine.arrays import Array, ratio, row_sum
from finsoc_engine.description import Description
from finsoc_engine.monitor.baseline import MarkovBaseline
from finsoc_engine.monitor.block import Frame
from finsoc_engine.monitor.detector import Detector, Signals
from finsoc_engine.monitor.intervals import LEVELS, Detection, graded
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


class ConvergenceDetector(Detector):
    kind = "convergence"

    def detect(self, signals: Signals) -> Detection:
        frame, stats, stress, description = signals.frame, signals.stats, signals.stress, signals.description
        stressed, calm, spread = stress >= HIGH_STRESS, stress < CALM_AGAIN, stats.spread
        judged = stressed & (stats.answers >= MIN_ANSWERS)
        if frame.opening is not None:
            judged &= ~frame.opening
        usual = _usual_spread(frame, spread, ~stressed)
        if failing := description.failing_stance:
            side, agreeing = np.full(len(stress), failing, np.int8), stats.counts[failing + 1]
        else:
            side = 2 * (stats.counts[2] > stats.counts[0]).view(np.int8) - 1
            agreeing = np.maximum(stats.counts[0], stats.counts[2])
        narrowed = spread < usual / 2
        alike = judged & (agreeing >= SHARED * stats.answers) & (narrowed | ~(spread > LOW_SPREAD))

        rows, scan = np.flatnonzero(judged), frame.scan
        ratios = _likelihood_ratios(frame, stats, signals.baseline, rows, (failing,) if failing else (-1, 0, 1))
        bonus = NARROWING * (alike & narrowed)[rows]

        def evidence(name: str, log_ratio: Array) -> Array:
            steps = np.zeros(len(stress), np.int64)
            steps[rows] = (log_ratio + bonus) * UNIT
            return scan.cusum(name, steps, calm) / UNIT

        if failing:
            beyond = evidence("failing", ratios[0]) >= BEYOND_CHANCE
        else:
            # A team may also change sides as one, so a third sum asks only that the stance be shared.
            shared = np.logaddexp.reduce(ratios) - np.log(3)
            held = np.where(side > 0, evidence("for", ratios[2]), evidence("against", ratios[0]))
            assets = frame.per_cell(frame.pooled(judged))
            beyond = np.maximum(held, evidence("shared", shared)) >= BEYOND_CHANCE + np.log(np.maximum(assets, 1))
            if frame.place is not None:
                beyond |= _beyond_chance_together(frame, rows, shared, alike, calm)
        holds = judged & (2 * agreeing > stats.answers)
        if not failing:  # a turn with too few answers is no sign that the team has parted
            holds |= stressed & (stats.answers < MIN_ANSWERS)
        watch = alike & (beyond | (agreeing >= PLAINLY_SHARED * stats.answers))
        level = graded(watch, beyond, _harmful(side, frame, description), lingers=beyond & holds)

        def explain(rows: Array, lasted: Array) -> list[str]:
            facts = {"agreeing": agreeing, "answers": stats.answers, "spread": spread, "usual": usual, "stress": stress}
            variant = (level[rows], side[rows] > 0, lasted > 1, np.isfinite(spread[rows]), np.isfinite(usual[rows]))
            forms = np.ravel_multi_index(variant, (len(LEVELS), 2, 2, 2, 2))
            messages, words = np.empty(len(rows), object), _words(description)
            for form in np.flatnonzero(np.bincount(forms)):
                these = np.flatnonzero(forms == form)
                template = _template(words, *(part[these[0]].item() for part in variant))
                chosen = {name: values[rows[these]] for name, values in facts.items()}
                messages[these] = format_messages(template, {**chosen, "lasted": lasted[these]}, len(these))
            worded: list[str] = messages.tolist()
            return worded

        return Detection(scan, level, explain)


def _usual_spread(frame: Frame, spread: Array, unstressed: Array) -> Array:
    known = unstressed & ~np.isnan(spread)
    count = frame.scan.total("calm turns", known)
    total = frame.scan.total("calm spread", (np.fmax(spread, 0) * known * UNIT + 0.5).astype(np.int64))
    return ratio(total / UNIT, count * (count >= CALM_TURNS))


def _likelihood_ratios(
    frame: Frame, stats: StanceStats, habits: MarkovBaseline, rows: Array, sides: tuple[int, ...]
) -> Array:
    """Per side and row: how much better a team converged on that side explains the answers than their habits do."""
    stance = frame.stance.take(rows, axis=0)
    gain = (np.log(FOLLOWING / habits.chance(rows, stance) + (1 - FOLLOWING)) * UNIT).astype(np.int32)
    dissent = [(stats.answers[rows] - stats.counts[side + 1, rows]) * np.log(1 - FOLLOWING) for side in sides]
    return np.array([row_sum(gain * (stance == side)) / UNIT + cost for side, cost in zip(sides, dissent, strict=True)])


def _beyond_chance_together(frame: Frame, rows: Array, shared: Array, alike: Array, calm: Array) -> Array:
    """Evidence pooled over the assets under stress, each of which may or may not have converged."""
    each, judged = np.zeros(len(alike)), np.zeros(len(alike))
    each[rows], judged[rows] = np.rint(np.minimum(np.logaddexp(0, shared) - np.log(2), MAX_FROM_ONE_ASSET) * UNIT), 1
    assets, converged = frame.pooled(judged), frame.pooled(alike)
    reset = (assets == 0) & (frame.pooled(calm) > 0)
    total = frame.team.cusum("pooled", (frame.pooled(each) * (assets > 1)).astype(np.int64), reset)
    return frame.per_cell((total >= BEYOND_CHANCE * UNIT) & (converged > 1) & (2 * converged >= assets))


def _harmful(side: Array, frame: Frame, description: Description) -> Array:
    """Whether the shared stance pushes toward failure, or away from a known fundamental."""
    if "fundamental" not in frame.series:
        return np.full(len(side), description.failing_stance is not None)
    price, fundamental = frame.series["price"], frame.series["fundamental"]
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
def _template(
    words: tuple[str, ...], level: int, bullish: bool, lasting: bool, has_spread: bool, has_usual: bool
) -> str:
    *stances, turn, stress, harm = map(literal, words)
    duration = f" for {{lasted}} {turn}s" if lasting else ""
    usual = " (usually {usual:.2f})" if has_usual else ""
    conviction = "conviction spread {spread:.2f}" + usual if has_spread else "judged by stance alone"
    verdict = ("", ": more than chance", f": more than chance, and pushing {harm}")[level - 1]
    return (
        f"{{agreeing}} of {{answers}} agents {stances[bullish]}{duration}, {conviction}, "
        f"{stress} {{stress:.1f}}× normal{verdict}."
    )
