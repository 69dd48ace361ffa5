"""The difference that one contrast makes to one outcome, with its interval. docs/methods.md gives the method."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from finsoc_engine.arrays import Array, Bools, grouped, ratio
from finsoc_replays.stats.factorial.design import FactorialDesign
from finsoc_replays.stats.factorial.samples import EpisodeSample, OutcomeValues
from finsoc_replays.stats.intervals import student

MAX_EPISODES = 50_000_000
MAX_VALUES = 200_000  # of the contrasts that are worked out at once
SIGNS = np.array([-1.0, 1.0])[:, None]  # of the baseline and the level


class PairedDifference(NamedTuple):
    """None is unknown. `invalid_width` is the part of the interval that invalid episodes account for."""

    difference: float | None = None
    low: float | None = None
    high: float | None = None
    invalid_width: float = 0.0


class OutcomeGrid:
    """One outcome of a sample, with a row for each set-up and a column for each set of random draws."""

    def __init__(self, design: FactorialDesign, sample: EpisodeSample, outcome: OutcomeValues) -> None:
        draws, column = np.unique(sample.draw_keys, return_inverse=True)
        shape, place = (len(design.setups), len(draws)), design.setup_of[sample.cells] * len(draws) + column

        def totals(weights: Array) -> Array:
            return np.bincount(place, weights, shape[0] * shape[1]).reshape(shape)

        known = sample.valid & np.isfinite(outcome.values)
        counts = totals(known)
        self._bounded, self._known = outcome.bounded, counts > 0
        self._values = totals(np.where(known, outcome.values, 0)) / np.maximum(counts, 1)
        self._played = totals(np.ones(len(place))) > 0
        self._invalid = self._played & (totals(sample.valid) == 0)
        self._range = (0.0, 1.0) if outcome.bounded or not known.any() else _range(outcome.values[known])

    @cached_property
    def means(self) -> Array:
        """Each set-up's mean over its valid episodes, or NaN if it has none."""
        return ratio(self._values.sum(axis=1), self._known.sum(axis=1))

    def difference(self, pairs: Array, error: float) -> PairedDifference:
        """Return the mean over `pairs` of set-ups of the second less the first. Its interval misses with `error`."""
        return self.differences([pairs], error)[0]

    def differences(self, contrasts: Sequence[Array], error: float) -> list[PairedDifference]:
        """Return the `difference` of each contrast's pairs. Those with equally many pairs are worked out together."""
        results = {}
        for count, places in grouped(np.array([len(pairs) for pairs in contrasts], int)).items():
            step = max(1, MAX_VALUES // max(2 * count * self._values.shape[1], 1))
            for some in np.split(places, range(step, len(places), step)):
                rows = self._differences(np.stack([contrasts[place] for place in some]), error).tolist()
                for place, row in zip(some.tolist(), rows, strict=True):
                    results[place] = PairedDifference(*(value for value in row if value == value))
        return [results[place] for place in range(len(contrasts))]

    @np.errstate(invalid="ignore", divide="ignore")  # a contrast with no measured pair is NaN throughout
    def _differences(self, pairs: Array, error: float) -> Array:
        """Return a row for each contrast: the fields of a `PairedDifference`, which are NaN from the first unknown."""
        played: Array = self._played[pairs]  # (contrasts, pairs, 2, draws)
        shared = played.all(axis=2, keepdims=True)
        # Where one cell stopped before the other, the other's later episodes would only undo the pairing.
        played &= shared | ~(played == shared).all(axis=3, keepdims=True).any(axis=2, keepdims=True)
        values, known, invalid = self._values[pairs], played & self._known[pairs], played & self._invalid[pairs]
        difference = _mean_difference(values, _paired(known))[0]
        counted = _paired(known | invalid)
        lowest = values.min(axis=(1, 2, 3), where=known, initial=np.inf)
        highest = values.max(axis=(1, 2, 3), where=known, initial=-np.inf)
        lowest, highest = np.where(
            (highest > lowest) & (not self._bounded), [lowest, highest], np.c_[list(self._range)]
        )
        # Episodes may turn invalid because of how they were going, so each end takes the worst case for them.
        worst = np.stack([highest, lowest], axis=1)[:, None, :, None]
        cases = [np.where(invalid, fill, values) for fill in (worst, worst[:, :, ::-1])] if invalid.any() else [values]
        intervals = [self._interval(case, counted, highest - lowest, error) for case in cases]
        (least, low, _), (most, _, high) = intervals[0], intervals[-1]
        rows = np.column_stack([difference, np.minimum(low, difference), np.maximum(high, difference), most - least])
        rows[np.isnan(difference) | ((counted.sum(axis=3) == 1).any(axis=(1, 2)) & (not self._bounded)), 1:] = np.nan
        return rows

    def _interval(self, values: Array, counted: Bools, span: Array, error: float) -> tuple[Array, Array, Array]:
        """Return the mean differences and the ends of their intervals, for outcomes whose ranges are `span` wide."""
        mean, residuals = _mean_difference(values, counted)
        sizes = counted.sum(axis=3).min(axis=2)
        pairs = (sizes > 0).sum(axis=1)
        episodes = pairs / ratio(np.ones(1), sizes, 0).sum(axis=1)
        squares = episodes**2 * ((residuals.sum(axis=1) / pairs[:, None]) ** 2).sum(axis=1)
        squares_if_alike = episodes**2 * (residuals**2).sum(axis=(1, 2)) / pairs
        # Pairs of set-ups that vary independently seldom all reach an extreme in one episode.
        reach = np.where(span > 0, np.sqrt((squares + span**2) / (squares_if_alike + span**2)), 0)
        if self._bounded:
            low, high = padded_interval(mean, squares, episodes, reach * (SIGNS - mean), error)
            return mean, np.maximum(low, -1.0), np.minimum(high, 1.0)
        spread = (residuals.max(axis=(1, 2), initial=0) - residuals.min(axis=(1, 2), initial=0)) * episodes
        extremes, freedom = reach * np.maximum(spread, span / 2) * SIGNS, np.fmax(episodes.round() - 1, 1).astype(int)
        return mean, *padded_interval(mean, squares, episodes, extremes, error, freedom)


def padded_interval(
    mean: Array | float,
    squares: Array | float,
    episodes: Array | float,
    extremes: Array,
    error: float,
    freedom: Array | None = None,
) -> tuple[Any, Any]:
    """Return the interval of each mean of paired differences, whose squared deviations add up to `squares`.

    A few pairs may show none of the differences that can occur, so some are added at the two `extremes` (the first
    axis), measured from the mean. The quantile is the normal one, or Student's if there are degrees of `freedom`.
    """
    normal = -NormalDist().inv_cdf(error / 2)
    added = normal**2 / 4
    total = episodes + 2 * added
    shift = added * extremes.sum(axis=0) / total
    squares = squares + (episodes * shift**2 + added * ((extremes - shift) ** 2).sum(axis=0))
    quantile = normal if freedom is None else np.array([student(degrees, error) for degrees in freedom.tolist()])
    margin = quantile * np.sqrt(squares) / total
    return mean + shift - margin, mean + shift + margin


def unpaired_width(episodes: int, error: float) -> float:
    """Return the width of the interval between two success rates near a half, if pairing is of no help."""
    low, high = padded_interval(0, episodes / 2, episodes, np.array([-1, 1]), error)
    return min(float(high - low), 2.0)


def unpaired_episodes(width: float, error: float) -> int:
    """Return the fewest episodes a cell whose `unpaired_width` is within `width`."""
    return bisect_left(range(MAX_EPISODES), True, lo=1, key=lambda episodes: unpaired_width(episodes, error) <= width)


def _paired(counted: Bools) -> Bools:
    """Leave out the pairs in which one side has no episode."""
    paired: Bools = counted & (counted.sum(axis=3, keepdims=True).min(axis=2, keepdims=True) > 0)
    return paired


def _mean_difference(values: Array, counted: Bools) -> tuple[Array, Array]:
    """Return each contrast's mean difference, and what each set of draws adds to the error of each pair's."""
    sizes = counted.sum(axis=3, keepdims=True)
    weights = counted / np.maximum(sizes, 1)
    means = (values * weights).sum(axis=3, keepdims=True)
    mean = (means * SIGNS).sum(axis=2).sum(axis=(1, 2)) / (sizes[:, :, 0, 0] > 0).sum(axis=1)
    return mean, ((values - means) * weights * SIGNS).sum(axis=2)


def _range(values: Array) -> tuple[float, float]:
    return float(values.min()), float(values.max())
