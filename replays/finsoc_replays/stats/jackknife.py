"""Estimates with 95% intervals, from blocks of consecutive rows, so that slow-moving errors do not narrow them."""

from dataclasses import dataclass
from math import exp, log

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_replays.output.pages import interval, number
from finsoc_replays.stats.intervals import student

MAX_BLOCKS = 40
TINY = 1e-9


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{number(self.value)} ({interval(self.low, self.high)})"

    def at_least(self, least: float) -> "Estimate":
        return Estimate(*(max(one, least) for one in (self.value, self.low, self.high)))


def shown(estimate: Estimate | None) -> str:
    return str(estimate or "unknown")


def block_sums(rows: Array) -> Array:
    blocks = min(len(rows), MAX_BLOCKS)
    sums: Array = np.add.reduceat(rows, np.arange(blocks) * len(rows) // blocks, axis=0)
    return sums


def mean_of(values: Array) -> Estimate | None:
    """The mean of independent values, such as episodes' outcomes. It takes two to give an interval."""
    known = values[np.isfinite(values)]
    if len(known) < 2:
        return None
    mean, reach = float(known.mean()), student(len(known) - 1) * float(known.std(ddof=1)) / len(known) ** 0.5
    return Estimate(mean, mean - reach, mean + reach)


def jackknifed(values: Array, least: float = -np.inf, most: float = np.inf) -> Estimate:
    """`values` holds a statistic of all blocks, then of all but each block in turn.

    Variances and correlations are skewed near their bounds, so the interval is drawn on a log or logit scale.
    """
    value, others = float(values[0]), values[1:][np.isfinite(values[1:])]
    reach = student(max(len(others) - 1, 1)) * float(others.std()) * (len(others) - 1) ** 0.5
    above, below = value - least, most - value
    if np.isinf(above) or reach == 0 or min(above, below) < TINY * reach:
        low, high = max(value - reach, least), min(value + reach, most)
    elif np.isinf(below):
        low, high = (least + above * exp(min(side * reach / above, 30)) for side in (-1, 1))
    else:
        logits = (log(above / below) + side * min(reach / above + reach / below, 30) for side in (-1, 1))
        low, high = (least + (most - least) / (1 + exp(-logit)) for logit in logits)
    value = min(max(value, least), most)
    return Estimate(value, min(low, value), max(high, value))
