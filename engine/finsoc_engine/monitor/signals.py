"""How alike the agents' answers are, turn by turn."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, ratio, row_sum
from finsoc_engine.description import Measure
from finsoc_engine.monitor.block import ABSENT, Block

FEWEST_ANSWERS = 3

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
)


@dataclass(frozen=True)
class Opinion:
    """Arrays shaped (streams, turns); `counts` has the stances -1, 0 and +1 as a first axis."""

    counts: Array
    answers: Array
    diversity: Array
    spread: Array


def opinion(block: Block) -> Opinion:
    counts = np.stack([row_sum(block.stance == stance) for stance in (-1, 0, 1)])
    answers = counts.sum(axis=0)
    shares = counts / np.maximum(answers, 1)
    entropy = np.abs((shares * np.log(np.maximum(shares, 1e-300))).sum(axis=0))
    diversity = np.where(answers >= FEWEST_ANSWERS, entropy / np.log(3), np.nan)
    return Opinion(counts, answers, diversity, _spread(block))


def _spread(block: Block) -> Array:
    if block.conviction is None:
        return np.full(block.failed.shape, np.nan)
    known = (block.stance != ABSENT) & ~np.isnan(block.conviction)
    count = row_sum(known)
    convictions = np.where(known, block.conviction, 0.0)
    deviations = (convictions - ratio(row_sum(convictions), count, 0)[..., None]) * known
    variance = ratio(np.einsum("...i,...i->...", deviations, deviations), count)
    return np.where(count >= FEWEST_ANSWERS, np.sqrt(variance), np.nan)
