"""Finding what answers owe to the seat and the episode, and not to the view."""

from math import comb

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_replays.forks.emulator import trees

PASSES, TREES, MIN_LEAF = 3, 10, 6
SIGNIFICANT = 4.0  # standard errors
FALSE_OUTLIER = 0.01  # the chance of finding an outlying seat among seats that are alike, at most


def out_of_bag(x: Array, y: Array, share: float, min_leaf: int, random: np.random.Generator) -> Array:
    """Return a prediction of each `y` by trees that did not see it. Each tree is fitted to a `share` of the rows."""
    chosen = random.random((TREES, len(y))) < share
    chosen[:, 0] = True
    forest = trees.grow(x, y, chosen, 0.0, min_leaf)
    tree, row = np.nonzero(~chosen)
    leaf, sums = trees.leaves(forest, x, row.copy(), tree.copy()), np.append(0, np.cumsum(y[forest.rows]))
    means = (sums[forest.stop[leaf]] - sums[forest.start[leaf]]) / (forest.stop[leaf] - forest.start[leaf])
    counts = np.bincount(row, minlength=len(y))
    return np.where(counts > 0, np.bincount(row, means, len(y)) / np.maximum(counts, 1), y.mean())


def temperaments(
    x: Array, y: Array, place: Array, seat: Array, shape: tuple[int, int], share: float, random: np.random.Generator
) -> list[Array]:
    """Return features shaped (places, seats) that explain the part of `y` which the view `x` does not.

    They are the seat's number and level, the episode's level, and the sum of both with the level of the seat in that
    episode. Each is left out unless the answers show it clearly.
    """
    places, seats = np.indices(shape)
    groupings = seats, places, places * shape[1] + seats
    levels = [np.zeros(shape) for _ in groupings]
    for _ in range(PASSES):
        left = y - out_of_bag(x, y - np.sum(levels, axis=0)[place, seat], share, MIN_LEAF, random)
        for at, groups in enumerate(groupings):
            levels[at] = _shrunk_means(left, groups[place, seat], groups.size)[groups]
            left = left - levels[at][place, seat]
        if not np.any(levels):
            return []
    by_seat, by_episode, by_both = levels
    found = [seats, by_seat] if by_seat.any() else []
    found += [by_episode] if by_episode.any() else []
    return [*found, np.sum(levels, axis=0)] if by_both.any() or len(found) == 3 else found


def outlying_seats(errors: Array, place: Array, seat: Array, shape: tuple[int, int]) -> list[int]:
    """Return the seats that have too many of the largest `errors` for chance, counting one for each episode.

    A level misses them where their answers are few, as those of a seat that always leaves at once are.
    """
    found, sizes, seats = np.zeros(shape[1], bool), (4, 8, 16, 32), len(np.unique(seat))
    for signed in (errors, -errors):
        largest = np.zeros(shape)
        np.maximum.at(largest, (place, seat), signed)
        ranked = np.sort(largest, axis=None)[::-1]
        for size in (size for size in sizes if size < len(ranked)):
            counts = (largest > max(ranked[size], ranked[0] / 2)).sum(axis=0)
            chances = np.array([comb(int(counts.sum()), count) * seats**-count for count in counts.tolist()])
            found |= chances * seats * 2 * len(sizes) < FALSE_OUTLIER
    return np.flatnonzero(found).tolist()


def _shrunk_means(values: Array, groups: Array, size: int) -> Array:
    """Return each group's random effect, given values in the order of time. All are 0 unless they differ clearly.

    Each value is compared with those before it in its group. An analysis of variance would be misled, because an
    agent's answers end when it leaves.
    """
    values, order = values - values.mean(), np.argsort(groups, kind="stable")
    counts, ordered = np.bincount(groups, minlength=size), values[order]
    before = np.cumsum(ordered) - ordered
    products = ordered * (before - before[(np.cumsum(counts) - counts)[groups[order]]])
    if products.sum() <= 1e-9 + SIGNIFICANT * np.sqrt(products @ products):
        return np.zeros(size)
    between = min(products.sum() / (counts @ (counts - 1) / 2), 0.99 * values.var())
    shrunk: Array = np.bincount(groups, values, size) / (counts + values.var() / between - 1)
    return shrunk
