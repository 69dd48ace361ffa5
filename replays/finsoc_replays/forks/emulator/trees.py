"""Randomised regression trees whose leaves keep their training rows. Importing this imports numba."""

from typing import NamedTuple

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.compiled import kernel

BINS = 8  # a split is sought among the edges of so many bins, shifted at random


class Forest(NamedTuple):
    """Arrays by node. Tree t has its root at node t."""

    feature: Array  # -1 in a leaf
    cut: Array
    left: Array  # the right child follows it
    start: Array  # a node's training rows are `rows[start:stop]`
    stop: Array
    rows: Array


def grow(
    x: Array,
    y: Array,
    chosen: Array,
    min_gain: float,
    min_leaf: int,
    *,
    shared: int = 0,
    max_leaf: int = 0,
    apart: int = -1,
) -> Forest:
    """Return a tree for each row of the mask `chosen`, fitted to the marked columns of `x` (features, rows).

    A node is split if that lowers the squared error of `y` by `min_gain`. One of over `max_leaf` rows is also split
    for less, but evenly, and only by the first `shared` features: others could turn noise into an agent's trait.
    Rows that differ in the feature `apart` never share a leaf.
    A leaf's rows are in rising order of `y`, so that one random number draws similar values from different trees.
    """
    order = np.argsort(y, kind="stable")
    rows = order[np.nonzero(chosen[:, order])[1]].astype(np.int32)
    ends = np.cumsum(chosen.sum(axis=1))
    return Forest(*_grow(x, y, rows, ends, min_gain, min_leaf, shared, max_leaf, apart), rows)


def leaves(forest: Forest, x: Array, columns: Array, trees: Array) -> Array:
    """Return the leaf that each of the `columns` of `x` falls in, in its tree."""
    return _leaves(forest.feature, forest.cut, forest.left, x, columns, trees)


@kernel
def _leaves(feature: Array, cut: Array, left: Array, x: Array, columns: Array, trees: Array) -> Array:
    found = np.empty(len(columns), np.int64)
    for at in range(len(columns)):
        node = trees[at]
        while feature[node] >= 0:
            node = left[node] + (x[feature[node], columns[at]] > cut[node])
        found[at] = node
    return found


@kernel
def _grow(
    x: Array, y: Array, rows: Array, ends: Array, min_gain: float, min_leaf: int, shared: int, max_leaf: int, apart: int
) -> tuple[Array, Array, Array, Array, Array]:
    """Reorders `rows` so that each node's are adjacent."""
    size = 2 * len(rows) + len(ends)
    feature, left = np.empty(size, np.int32), np.empty(size, np.int32)
    start, stop, right_rows = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.int32)
    cut, counts, sums = np.empty(size), np.empty(BINS + 1), np.empty(BINS + 1)
    for tree in range(len(ends)):
        start[tree], stop[tree] = ends[tree - 1] if tree else 0, ends[tree]
    node, nodes, shift = 0, len(ends), 0.5
    while node < nodes:
        first, last, total = start[node], stop[node], 0.0
        for at in range(first, last):
            total += y[rows[at]]
        n = last - first
        feature[node], best = -1, 1e-9
        for column in range(len(x) if n >= 2 * min_leaf else 0):
            low = high = x[column, rows[first]]
            for at in range(first, last):
                low, high = min(low, x[column, rows[at]]), max(high, x[column, rows[at]])
            if high - low <= 1e-5 * max(abs(low), abs(high), 1e-3):
                continue
            shift, width = (shift + 0.6180339887) % 1, (high - low) / BINS
            for place in range(BINS + 1):
                counts[place] = sums[place] = 0.0
            for at in range(first, last):
                place = min(int((x[column, rows[at]] - low) / width + shift), BINS)
                counts[place] += 1
                sums[place] += y[rows[at]]
            below = below_sum = 0.0
            for place in range(BINS):
                below, below_sum = below + counts[place], below_sum + sums[place]
                if counts[place] and min_leaf <= below <= n - min_leaf:
                    gain = (below_sum - total * below / n) ** 2 * n / (below * (n - below))
                    gain += 1e12 * (column == apart)
                    even = n > max_leaf and column < shared and n <= 4 * min(below, n - below)
                    if gain > best and (even or gain > min_gain):
                        beyond = place + 1
                        while not counts[beyond]:
                            beyond += 1
                        best, feature[node] = gain, column
                        cut[node] = low + width * ((place + 1 + beyond) / 2 - shift)
        if feature[node] >= 0:
            middle, moved = first, 0
            for at in range(first, last):
                if x[feature[node], rows[at]] > cut[node]:
                    right_rows[moved], moved = rows[at], moved + 1
                else:
                    rows[middle], middle = rows[at], middle + 1
            for at in range(moved):
                rows[middle + at] = right_rows[at]
            if first < middle < last:
                left[node], start[nodes], stop[nodes] = nodes, first, middle
                start[nodes + 1], stop[nodes + 1], nodes = middle, last, nodes + 2
            else:  # rounding put the cut at an end
                feature[node] = -1
        node += 1
    return feature[:nodes], cut[:nodes], left[:nodes], start[:nodes], stop[:nodes]
