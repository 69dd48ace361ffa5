"""The jackknife, the bootstrap and permutations.

scipy.stats is not used: it is slow to import, and resamples single rows where we need blocks or shared seeds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from math import exp, factorial, log

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_replays.output.pages import Dot
from finsoc_replays.stats.intervals import Estimate, student

MIN_BLOCKS, MAX_BLOCKS = 4, 40
CORRELATION_TIMES = 5  # in one block
TINY = 1e-9
INTERVAL_QUANTILES = (0.025, 0.975)


def block_count(rows: int, correlation: float) -> int:
    """Return how many nearly independent blocks a series holds, given the correlation of its consecutive rows."""
    length = CORRELATION_TIMES * 2 * correlation / max(1 - correlation, TINY)
    return min(max(int(rows / max(length, 1)), MIN_BLOCKS), MAX_BLOCKS)


def block_sums(rows: Array, blocks: int = MAX_BLOCKS) -> Array:
    """Sum the rows in up to so many consecutive blocks, so that slow-moving errors do not narrow an interval."""
    blocks = min(len(rows), blocks)
    sums: Array = np.add.reduceat(rows, np.arange(blocks) * len(rows) // blocks, axis=0)
    return sums


def jackknife_sums(rows: Array, blocks: int) -> Array:
    """Return the sum of all the rows, and then the sum without each of so many consecutive blocks."""
    sums = block_sums(rows, blocks)
    total = sums.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - sums])


def jackknife_margin(without_each: Array) -> float:
    """Return half the width of a 95% interval, from a statistic computed without each block in turn."""
    freedom = len(without_each) - 1
    margin: float = student(max(freedom, 1)) * float(without_each.std()) * freedom**0.5
    return margin


def jackknifed(values: Array, minimum: float = -np.inf, maximum: float = np.inf) -> Estimate:
    """Return a statistic with its interval. `values` holds it for all blocks, then without each block in turn.

    Variances and correlations are skewed near their bounds, so the interval is drawn on a log or logit scale.
    """
    value, others = float(values[0]), values[1:][np.isfinite(values[1:])]
    margin = jackknife_margin(others)
    above, below = value - minimum, maximum - value
    if np.isinf(above) or margin == 0 or min(above, below) < TINY * margin:
        low, high = max(value - margin, minimum), min(value + margin, maximum)
    elif np.isinf(below):
        low, high = (minimum + above * exp(min(side * margin / above, 30)) for side in (-1, 1))
    else:
        logits = (log(above / below) + side * min(margin / above + margin / below, 30) for side in (-1, 1))
        low, high = (minimum + (maximum - minimum) / (1 + exp(-logit)) for logit in logits)
    value = min(max(value, minimum), maximum)
    return Estimate(value, min(low, value), max(high, value))


def percentile_interval(draws: Array | Sequence[float]) -> tuple[float, float]:
    """Return the range that holds the middle 95% of the draws, ignoring NaN."""
    low, high = np.nanquantile(draws, INTERVAL_QUANTILES).tolist()
    return low, high


def bootstrapped(value: float, draws: Array) -> Estimate:
    """Return a value with the percentile interval of its resamples."""
    return Estimate(float(value), *percentile_interval(draws))


@dataclass(frozen=True)
class BootstrapEstimate:
    """A value with its 95% bootstrap interval. Resamples in which it is not defined are discarded, and counted."""

    value: float | None
    low: float | None
    high: float | None
    discarded_draws: int

    @classmethod
    def of(cls, values: Array) -> "BootstrapEstimate":
        """Return the estimate, given a statistic of the sample and then of each resample."""
        value, draws = values[0], values[1:]
        lost = int(np.isnan(draws).sum())
        if np.isnan(value) or lost == len(draws):
            return cls(None, None, None, lost)
        return cls(float(value), *percentile_interval(draws), lost)

    def describe(self, form: str = ".3f", scale: float = 1) -> str:
        """Return the value and its interval, times `scale`, as text in the number format `form`."""
        if self.value is None or self.low is None or self.high is None:
            return "unresolved"
        return f"{self.value * scale:{form}} [{self.low * scale:{form}}, {self.high * scale:{form}}]"

    def dot(self, labels: Sequence[str], details: Sequence[str] = (), scale: float = 1) -> Dot:
        """Return a dot plot's row for the value and its interval, times `scale`."""
        value, low, high = (None if end is None else end * scale for end in (self.value, self.low, self.high))
        return Dot(labels, value, low, high, details)


def resampled_clusters(clusters: Array, times: int, random: np.random.Generator) -> Array:
    """Return how often a cluster bootstrap draws each episode, shaped (times, episodes)."""
    distinct, cluster = np.unique(clusters, return_inverse=True)
    counts: Array = random.multinomial(len(distinct), np.full(len(distinct), 1 / len(distinct)), times)[:, cluster]
    return counts


def seed_weights(seeds: int, draws: int) -> Array:
    """Return how often each seed counts, shaped (1 + draws, seeds): once in the sample, then in each resample.

    It is the same on every call, so that cells are resampled jointly.
    """
    return np.vstack([np.ones(seeds), resampled_clusters(np.arange(seeds), draws, np.random.default_rng(0))])


def resampled_rows(rows: Array, draws: int) -> Array:
    """Return bootstrap resamples of the rows along a new first axis, the same on every call."""
    return rows.take(np.random.default_rng(0).integers(len(rows), size=(draws, len(rows))), axis=0)


def permuted_orders(items: int, limit: int) -> Array:
    """Return every order of the items, or `limit` random ones if there are more. The original order is row 0."""
    if factorial(items) <= limit:
        return np.array(list(permutations(range(items))))
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(items), (limit, 1)), axis=1)
    orders[0] = np.arange(items)
    return orders
