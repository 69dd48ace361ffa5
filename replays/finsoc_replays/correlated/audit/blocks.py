"""Sums over blocks of consecutive turns. Answers depend on each other within a turn and on the turns before, so
every interval and test of the audit counts blocks, and never answers.
"""

from statistics import NormalDist

import numpy as np

from finsoc_engine.arrays import Array, ratio
from finsoc_replays.stats.intervals import Estimate
from finsoc_replays.stats.resampling import jackknife_margin, jackknife_sums

MIN_TURNS = 8
MIN_SHARED = 10  # cells, for a figure about a pair
TEST_BLOCKS = 60  # for tests on residuals, which hardly depend on earlier ones
MIN_BLOCKS, MAX_BLOCKS, TURNS_A_BLOCK = 5, 12, 20  # for intervals: few and long, since stances can last for months
FALSE_FINDINGS = 0.025  # the chance of any, in one family of tests


def block_edges(step: Array) -> Array:
    """Return the bounds, in cells, of up to `TEST_BLOCKS` blocks of whole turns. `step` is each cell's turn."""
    cuts = step[np.arange(TEST_BLOCKS if len(step) else 0) * len(step) // TEST_BLOCKS]
    return np.append(np.unique(np.searchsorted(step, cuts)), len(step))


def block_products(left: Array, right: Array, edges: Array) -> Array:
    """Return `left.T @ right` for each block of rows, shaped (blocks, left's columns, right's columns)."""
    products = np.zeros((len(edges) - 1, left.shape[1], right.shape[1]), np.float32)
    for block, rows in enumerate(map(slice, edges, edges[1:])):
        products[block] = left[rows].T.astype(np.float32, copy=False) @ right[rows].astype(np.float32, copy=False)
    return products


def without_each(sums: Array, turns: int) -> Array:
    """Merge rows of sums, which span `turns`, into long blocks. Return their total, then the total less each."""
    return jackknife_sums(sums.astype(float), int(np.clip(turns // TURNS_A_BLOCK, MIN_BLOCKS, MAX_BLOCKS)))


def block_mean(step: Array, totals: Array, counts: Array) -> Estimate | None:
    """Return the cells' `totals` over their `counts`, with a 95% interval. None if they span too few turns."""
    by_turn = np.stack([np.bincount(step, totals), np.bincount(step, counts)], axis=1)
    by_turn = by_turn[by_turn[:, 1] > 0]
    if len(by_turn) < MIN_TURNS:
        return None
    means = ratio(*without_each(by_turn, len(by_turn)).T)
    return around(float(means[0]), jackknife_margin(means[1:]))


def around(value: float, margin: float) -> Estimate:
    """Return a value with this margin on each side."""
    return Estimate(value, value - margin, value + margin)


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Return the first of two separate means less the second, with its interval."""
    return around(first.value - second.value, float(np.hypot(first.high - first.value, second.high - second.value)))


def is_significant(sums: Array, tests: int) -> Array:
    """Return where sums by block (the first axis) are above zero beyond chance, allowing for this many tests.

    The total is scaled by the blocks' own root sum of squares, so a few large blocks prove nothing.
    """
    score = ratio(sums.sum(axis=0), np.sqrt(np.square(sums).sum(axis=0)), 0)
    return score >= NormalDist().inv_cdf(1 - FALSE_FINDINGS / max(tests, 1))
