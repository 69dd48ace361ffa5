"""The 50% point of a grid, with an interval from resampling whole seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from finsoc_engine.arrays import Array, ratio
from finsoc_replays.stats.resampling import INTERVAL_QUANTILES, seed_weights

BOOTSTRAP_DRAWS = 2000


@dataclass(frozen=True)
class Boundary:
    """Where the rate never crosses one half there is no `value`, and `rate_stays` says on which side it stays.

    An end of the 95% interval is None where it lies beyond the values tried. Where the rate jumps from 0 to 1, so
    that resampling moves nothing, the interval is the step of the grid in which it jumps.
    """

    value: float | None
    low: float | None
    high: float | None
    rate_stays: Literal["below", "above"] | None
    searched: tuple[float, float]
    episodes: int
    unresolved_draws: int

    def describe(self, form: str = "g") -> str:
        """Return the value and its interval as text, in the number format `form`, or why it is unresolved."""
        first, last = (format(end, form) for end in self.searched)
        if self.value is None:
            cause = f"the rate stays {self.rate_stays} 50%" if self.rate_stays else "no valid episode"
            return f"unresolved: {cause} from {first} to {last}"
        low = f"under {first}" if self.low is None else format(self.low, form)
        high = f"over {last}" if self.high is None else format(self.high, form)
        return f"{self.value:{form}} [{low}, {high}]"


class Evidence:
    """Whether something happened, for each of some rising values and each seed. Values share their seeds."""

    def __init__(self, values: Sequence[float], seeds: int) -> None:
        self.values = np.array(values, float)
        if not len(values) or (np.diff(self.values) <= 0).any():
            raise ValueError("The values of a grid must rise.")
        self.seeds = seeds
        self.played = np.zeros((len(values), seeds), bool)
        self.outcomes = np.full(self.played.shape, np.nan)

    def add(self, place: int, seeds: Sequence[int] | Array, happened: Sequence[float] | Array) -> None:
        """Episodes of the value at `place`. NaN is an invalid one, which counts in no rate and is not played again."""
        self.played[place, seeds], self.outcomes[place, seeds] = True, happened

    @property
    def counts(self) -> Array:
        counts: Array = np.count_nonzero(~np.isnan(self.outcomes), axis=1)
        return counts

    @property
    def rates(self) -> Array:
        return ratio(np.nansum(self.outcomes, axis=1), self.counts)

    def crossing(self) -> float:
        """The first value at which the rate equals or crosses one half, interpolated; NaN if there is none."""
        return float(self.crossings(np.ones((1, self.seeds)))[0])

    def crossings(self, weights: Array) -> Array:
        """The crossing under each row of weights on the seeds."""
        values, excess = self._weighted(weights)
        if not len(values):
            return np.full(len(weights), np.nan)
        met = (excess == 0) | (excess * excess[:, :1] < 0)
        rows, after = np.arange(len(excess)), met.argmax(axis=1)
        before = np.maximum(after - 1, 0)
        near, far = np.abs(excess[rows, before]), np.abs(excess[rows, after])
        found = values[after] - (values[after] - values[before]) * ratio(far, near + far, 0)
        return np.where(met.any(axis=1), found, np.nan)

    def bracket(self) -> tuple[int, int]:
        """The nearest places with evidence on either side of the crossing, which must exist."""
        known, crossing = np.flatnonzero(self.counts), self.crossing()
        return int(known[self.values[known] <= crossing][-1]), int(known[self.values[known] >= crossing][0])

    def boundary(self, draws: int = BOOTSTRAP_DRAWS) -> Boundary:
        """Return the 50% point, with a bootstrap interval over seeds."""
        searched, episodes = (float(self.values[0]), float(self.values[-1])), int(self.played.sum())
        value, rates = self.crossing(), self.rates[self.counts > 0]
        weights = seed_weights(self.seeds, draws)[1:]
        resampled = self.crossings(weights)
        lost = np.isnan(resampled)
        if np.isnan(value):
            side: Literal["below", "above"] = "above" if (rates > 0.5).any() else "below"
            return Boundary(None, None, None, side if len(rates) else None, searched, episodes, int(lost.sum()))
        # A draw without a crossing has it beyond one end. Dropping it would pass that end off as a bound.
        rising = rates[0] < 0.5 or (rates[0] == 0.5 and rates[-1] >= 0.5)
        beyond_last = (self._weighted(weights)[1][:, 0] < 0) == rising
        ordered = np.where(lost, np.where(beyond_last, np.inf, -np.inf), resampled)
        ends = np.quantile(ordered, INTERVAL_QUANTILES, method="inverted_cdf")
        if ends[0] == ends[1] and value not in self.values[self.counts > 0]:
            ends = self.values[list(self.bracket())]
        low, high = (float(end) if np.isfinite(end) else None for end in ends)
        return Boundary(value, low, high, None, searched, episodes, int(lost.sum()))

    def _weighted(self, weights: Array) -> tuple[Array, Array]:
        """The values with any evidence, and their rates less one half. One whose seeds all weigh 0 keeps its rate."""
        known = self.counts > 0
        outcomes = self.outcomes[known].T
        rates = ratio(weights @ np.nan_to_num(outcomes), weights @ ~np.isnan(outcomes))
        return self.values[known], np.where(np.isnan(rates), self.rates[known], rates) - 0.5
