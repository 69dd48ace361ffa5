"""A price's normal volatility: a long median, which may rise only slowly, so that a crisis does not become normal."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from finsoc_engine.arrays import Array
from finsoc_engine.monitor.grouped_scan import GroupedScan

MIN_MOVES = 8  # in a block. The baseline needs one block, and is renewed with each
BLOCKS = 96  # three years of daily moves
DECLARED_BLOCKS = 6  # what a world's declared volatility counts as
MAX_RISE = 0.01  # of the baseline, per block
EARLY_ERROR = 0.5  # the median of n blocks may be too low by this over n
CRISIS_BLOCKS = 10  # how far back the volatility of a long crisis is measured
MEAN_TO_SD = 1.2533
UNIT = 2.0**20  # logarithms are summed as whole numbers of this fraction, which is exact


def volatilities(scan: GroupedScan, mean: Array, seen: Array, calm: float | None) -> Array:
    """Two series by row: the volatility of a normal move, and that of the last CRISIS_BLOCKS. NaN while unknown.

    `mean` is the mean size of the last MIN_MOVES moves, of `seen` so far. `calm` is a world's declared volatility.
    """
    rows = np.flatnonzero((seen % MIN_MOVES == 0) & (seen > 0))
    found = np.empty((2, len(rows)))
    if len(rows):
        blocks, count = scan.only(rows), seen[rows] // MIN_MOVES + (DECLARED_BLOCKS if calm else 0)
        joined, at = blocks.history("blocks", mean[rows] * MEAN_TO_SD, BLOCKS, calm or 0)
        found[0] = _rising_slowly(blocks, _median(joined, at, np.minimum(count, BLOCKS)), count)
        found[1] = sum(joined.take(at - back) for back in range(CRISIS_BLOCKS)) / CRISIS_BLOCKS
    return scan.held("volatilities", found, rows, calm or np.nan)


def _median(values: Array, at: Array, count: Array) -> Array:
    """The median of the `count` values that end at each place."""
    width, row = int(count.max()), np.arange(len(count))
    windows = sliding_window_view(values, width)[at + 1 - width]
    windows[np.arange(width) < width - count[:, None]] = np.inf
    windows.sort()
    median: Array = (windows[row, (count - 1) // 2].astype(float) + windows[row, count // 2]) / 2
    return np.maximum(median, 1 / UNIT**2)


def _rising_slowly(scan: GroupedScan, median: Array, count: Array) -> Array:
    """Each median, held to the upper bound of every earlier one, raised by MAX_RISE for each block since."""
    error = EARLY_ERROR / count
    bound = np.rint((np.log(median) + error - MAX_RISE * count) * UNIT)
    step = np.nan_to_num(bound - scan.previous("bound", bound, count > 0))
    excess = scan.cusum("above bound", step, np.zeros(len(count), bool)) / UNIT
    held: Array = median * np.exp(np.minimum(error - excess, 0))
    return held
