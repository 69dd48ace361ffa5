"""How alike the agents' answers are, turn by turn."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, row_sum
from finsoc_engine.description import Measure
from finsoc_engine.monitor.block import ABSENT, Frame

MIN_ANSWERS = 3

SIGNALS = (
    Measure(name="answers", label="answers", unit="count", meaning="Agents who gave a valid answer of their own."),
    Measure(name="stances", label="stances", unit="count", meaning="Distinct stances among those answers."),
    Measure(
        name="diversity",
        label="bias diversity",
        meaning="Entropy of the stances: 1 when they split evenly three ways, 0 when all agree.",
    ),
    Measure(
        name="spread",
        label="conviction spread",
        meaning="Standard deviation of the convictions: near 0 when all are equally sure.",
    ),
    Measure(
        name="stress",
        label="stress",
        unit="ratio",
        meaning="Recent volatility or outflow as a multiple of normal; from 2 up it counts as high.",
    ),
    Measure(
        name="effective_agents",
        label="effective agents",
        meaning="How many independent agents the team has lately amounted to: 1 when all are one opinion.",
    ),
)


@dataclass(frozen=True)
class StanceStats:
    """Per cell. `counts` has the stances -1, 0 and +1 as a first axis."""

    present: Array  # (cells, agents)
    counts: Array
    answers: Array
    stances: Array
    diversity: Array
    spread: Array


def stance_stats(frame: Frame) -> StanceStats:
    present = frame.stance != ABSENT
    answers, against, along = row_sum(present), row_sum(frame.stance == -1), row_sum(frame.stance == 1)
    counts = np.array([against, answers - against - along, along])
    whole = np.arange(present.shape[1] + 1)
    n_log_n = whole * np.log(np.maximum(whole, 1)) / np.log(3)
    enough = np.where(whole >= MIN_ANSWERS, 1 / np.maximum(whole, 1), np.nan)
    diversity = (n_log_n.take(answers) - n_log_n.take(counts).sum(axis=0)) * enough.take(answers)
    stances = (counts > 0).sum(axis=0, dtype=np.int32)
    return StanceStats(present, counts, answers, stances, diversity, _spread(frame, present, answers, enough))


def _spread(frame: Frame, known: Array, count: Array, enough: Array) -> Array:
    if frame.conviction is None:
        return np.full(len(count), np.nan)
    stated = frame.conviction * known
    total = row_sum(stated)
    if np.isnan(total).any():
        known = known & ~np.isnan(stated)
        stated, count = np.fmax(stated, 0), row_sum(known)
        total = row_sum(stated)
    share = enough.take(count)
    variance = np.einsum("ij,ij->i", stated, stated) * share - (total * share) ** 2
    # Rounding leaves equal convictions with no spread at all.
    spread: Array = np.sqrt(np.maximum(variance.round(13), 0))
    return spread
