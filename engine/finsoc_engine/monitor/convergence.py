"""The convergence alarm: one opinion under stress, unless it is luck among agents who really differ."""

from functools import cache

import numpy as np

from finsoc_engine.arrays import Array, ratio, row_sum
from finsoc_engine.description import Description
from finsoc_engine.monitor.agreement import PERIOD
from finsoc_engine.monitor.baseline import MarkovBaseline
from finsoc_engine.monitor.block import Frame
from finsoc_engine.monitor.comovement import Comovement, is_measured
from finsoc_engine.monitor.detector import Detector, Signals
from finsoc_engine.monitor.intervals import CRITICAL, LEVELS, WARNING, Detection, graded
from finsoc_engine.monitor.messages import format_messages, literal
from finsoc_engine.monitor.signals import MIN_ANSWERS, StanceStats
from finsoc_engine.monitor.stress import HIGH_STRESS

SHARED = 0.75  # the part of the answers that one stance must hold
PLAINLY_SHARED = 0.8  # and the part that raises `watch` with no other evidence
LOW_SPREAD = 0.15
FOLLOWING = 0.9  # in a converged team, the chance that an agent drops its habit for the shared stance
BEYOND_CHANCE = 7.0  # log likelihood ratio: about 1,000 to 1
NARROWING = 3  # the most evidence from a spread under half the usual: 1 for each further turn in a row
SHORT_STRESS = 8  # turns, after which the bar rises
UNITED_ANSWERS = 10  # given under stress by a team that has always agreed, to show that it still does
CALM_AGAIN = 1.25  # stress below which evidence is dropped; a lull above it only pauses the sum
GAP = 5  # turns without a shared side, or without high stress, through which an alarm stands
COMOVING = 3.7  # standard deviations of comovement from which agents are not independent
MAX_FROM_ONE_ASSET = 2.0
OFF_FUNDAMENTAL = 0.03
CALM_TURNS = 5  # needed to say what spread is usual
UNIT = 1024  # evidence and spreads are summed as whole numbers of this fraction, which is exact
TOO_SHORT = "too few turns to tell habit from luck"  # stored runs are searched for these words
REASONS = ("", "more than chance", "they nearly always agree", "they change sides together", TOO_SHORT)


class ConvergenceDetector(Detector):
    kind = "convergence"

    def detect(self, signals: Signals) -> Detection:
        frame, stats, stress, description = signals.frame, signals.stats, signals.stress, signals.description
        stressed, spread = stress >= HIGH_STRESS, stats.spread
        judged = stressed & (stats.answers >= MIN_ANSWERS)
        if frame.opening is not None:
            judged &= ~frame.opening
        usual = _usual_spread(frame, spread, ~stressed)
        if failing := description.failing_stance:
            side, agreeing = np.full(len(stress), failing, np.int8), stats.counts[failing + 1]
        else:
            side = 2 * (stats.counts[2] > stats.counts[0]).view(np.int8) - 1
            agreeing = np.maximum(stats.counts[0], stats.counts[2])
        alike, narrowed = judged & (agreeing >= SHARED * stats.answers), spread < usual / 2
        beyond = _beyond_habits(signals, side, judged, alike, narrowed)
        record, comoving, united = signals.agreement, _comoving(signals), _still_united(frame, stats, stressed)
        always = record.always & (record.habit | united)
        warned = beyond | always | (comoving & united)
        holds = judged & (2 * agreeing > stats.answers)
        if not failing:  # neither a turn with too few answers nor a short gap shows that the team has parted
            holds |= stressed & (stats.answers < MIN_ANSWERS)
            holds |= (frame.scan.cusum("since alike", ~alike, alike) <= GAP) & ~(stress < CALM_AGAIN)
        lingers = holds & (beyond | record.always | comoving | record.too_short)
        plain = (agreeing >= PLAINLY_SHARED * stats.answers) & (narrowed | ~(spread > LOW_SPREAD))
        harmful = _harmful(side, frame, description)
        level = graded(alike & (warned | plain | record.too_short), warned, harmful, lingers=lingers)

        def cause(rows: Array) -> Array:
            causes, warns = np.zeros(len(rows), np.int8), level[rows] >= WARNING  # a watch may be luck
            causes[warns] = signals.cause(rows[warns])
            return causes

        def explain(rows: Array, lasted: Array) -> list[str]:
            facts = {"agreeing": agreeing, "answers": stats.answers, "spread": spread, "usual": usual, "stress": stress}
            variant = (
                level[rows],
                np.select([beyond[rows], always[rows], warned[rows], record.too_short[rows]], [1, 2, 3, 4]),
                side[rows] > 0,
                lasted > 1,
                np.isfinite(spread[rows]),
                np.isfinite(usual[rows]),
            )
            forms = np.ravel_multi_index(variant, (len(LEVELS), len(REASONS), 2, 2, 2, 2))
            messages, words = np.empty(len(rows), object), _words(description)
            for form in np.flatnonzero(np.bincount(forms)):
                these = np.flatnonzero(forms == form)
                template = _template(words, *(part[these[0]].item() for part in variant))
                chosen = {name: values[rows[these]] for name, values in facts.items()}
                messages[these] = format_messages(template, {**chosen, "lasted": lasted[these]}, len(these))
            worded: list[str] = messages.tolist()
            return worded

        return Detection(frame.scan, level, explain, cause, gap=GAP)


def _beyond_habits(signals: Signals, side: Array, judged: Array, alike: Array, narrowed: Array) -> Array:
    """Whether the agreement since stress began is more than the agents' own habits would give by chance."""
    frame, failing, calm = signals.frame, signals.description.failing_stance, signals.stress < CALM_AGAIN
    if not failing:  # evidence from before the team parted must not raise the next alarm
        shares = judged & (signals.stats.counts.max(axis=0) >= SHARED * signals.stats.answers)
        parted = frame.scan.cusum("parted", judged, shares) > GAP
    rows, narrow = np.flatnonzero(judged), alike & narrowed
    bar = BEYOND_CHANCE - np.clip(frame.scan.cusum("narrowed", narrow, ~narrow) - 1, 0, NARROWING)
    ratios = _likelihood_ratios(frame, signals.stats, signals.baseline, rows, (failing,) if failing else (-1, 0, 1))

    def evidence(name: str, log_ratio: Array) -> Array:
        steps = np.zeros(len(judged), np.int64)
        steps[rows] = log_ratio * UNIT
        return frame.scan.cusum(name, steps, calm if failing else calm | parted) / UNIT

    if failing:
        return np.asarray(evidence("failing", ratios[0]) >= bar)
    # A team may also change sides as one, so a third sum asks only that the stance be shared.
    shared = np.logaddexp.reduce(ratios) - np.log(3)
    held = np.where(side > 0, evidence("for", ratios[2]), evidence("against", ratios[0]))
    # Each asset, and each turn of a long crisis, is one more chance to be unlucky.
    lasted = np.log(np.maximum(frame.scan.cusum("stressed turns", judged, calm) / SHORT_STRESS, 1)) * 2
    assets = np.log(np.maximum(frame.per_cell(frame.pooled(judged)), 1))
    beyond: Array = np.maximum(held, evidence("shared", shared)) >= bar + assets + lasted
    if frame.place is not None:
        beyond |= _beyond_chance_together(frame, rows, shared, alike, calm, BEYOND_CHANCE + lasted)
    return beyond


def _comoving(signals: Signals) -> Array:
    """Whether the agents have lately changed sides together too often to be independent, as trend followers do."""
    frame = signals.frame
    if not is_measured(signals.description):
        return np.zeros(len(signals.stress), bool)
    score = Comovement(*frame.team.recent("comoving", signals.comovement, PERIOD).T).score
    return frame.per_cell(score >= COMOVING)


def _still_united(frame: Frame, stats: StanceStats, stressed: Array) -> Array:
    """Whether a team has been all but unanimous under stress for long enough to show that it has not parted."""
    united = stressed & (stats.counts.max(axis=0) >= FOLLOWING * stats.answers)
    return frame.scan.cusum("united", stats.answers, ~united) >= UNITED_ANSWERS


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


def _beyond_chance_together(frame: Frame, rows: Array, shared: Array, alike: Array, calm: Array, bar: Array) -> Array:
    """Evidence pooled over the assets under stress, each of which may or may not have converged."""
    each, judged = np.zeros(len(alike)), np.zeros(len(alike))
    each[rows], judged[rows] = np.rint(np.minimum(np.logaddexp(0, shared) - np.log(2), MAX_FROM_ONE_ASSET) * UNIT), 1
    assets, converged = frame.pooled(judged), frame.pooled(alike)
    reset = (assets == 0) & (frame.pooled(calm) > 0)
    total = frame.team.cusum("pooled", (frame.pooled(each) * (assets > 1)).astype(np.int64), reset)
    return np.asarray(frame.per_cell(total * (converged > 1) * (2 * converged >= assets)) >= bar * UNIT)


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
    words: tuple[str, ...], level: int, reason: int, bullish: bool, lasting: bool, has_spread: bool, has_usual: bool
) -> str:
    *stances, turn, stress, harm = map(literal, words)
    duration = f" for {{lasted}} {turn}s" if lasting else ""
    usual = " (usually {usual:.2f})" if has_usual else ""
    conviction = "conviction spread {spread:.2f}" + usual if has_spread else "judged by stance alone"
    verdict = (f": {REASONS[reason]}" if reason else "") + (f", and pushing {harm}" if level == CRITICAL else "")
    return (
        f"{{agreeing}} of {{answers}} agents {stances[bullish]}{duration}, {conviction}, "
        f"{stress} {{stress:.1f}}× normal{verdict}."
    )
