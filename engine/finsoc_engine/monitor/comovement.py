"""Whether agents depart from their own habits together, which independent agents do not."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, ratio, row_sum
from finsoc_engine.description import Description
from finsoc_engine.monitor.baseline import MarkovBaseline
from finsoc_engine.monitor.block import Frame
from finsoc_engine.monitor.signals import StanceStats

MAX_FROM_ONE_CELL = 3.0  # in standard deviations, so that no single event decides
MIN_CELLS = 12
LEARNING_TURNS = 2  # before which a leaning that all share would pass for herding
TRUST = 0.7  # habits are estimates, so they are taken to explain only this much of what they seem to


@dataclass(frozen=True)
class Comovement:
    """Sums over some turns, for each row of a team. Only cells in which two agents trade count."""

    excess: Array  # of agreement over what habits predict
    variance: Array  # of that, among independent agents
    cells: Array
    pairs: Array
    same: Array  # pairs on one side
    leaning: Array  # pairs on one side less pairs on opposite sides, as habits predict

    @property
    def score(self) -> Array:
        """The excess in standard deviations, or 0 where there are too few cells."""
        score: Array = ratio(self.excess, np.sqrt(np.maximum(self.variance, 0)), 0) * (self.cells >= MIN_CELLS)
        return score

    @property
    def observed(self) -> Array:
        """The share of pairs on one side."""
        return ratio(self.same, self.pairs)

    @property
    def chance(self) -> Array:
        """The share of pairs on one side that habits predict."""
        chance: Array = (1 + ratio(self.leaning, self.pairs)) / 2
        return chance


def is_measured(description: Description) -> bool:
    """Whether comovement is a fault here. Agents who all see a real gap are right to take one side."""
    return not description.failing_stance and all(series.name != "fundamental" for series in description.series)


def per_turn(frame: Frame, stats: StanceStats, habits: MarkovBaseline) -> Array:
    """Return for each row of the team what it adds to the fields of `Comovement`, as columns."""
    sells, buys = stats.counts[0], stats.counts[2]
    acting = sells + buys
    counted = (acting > 1) & (frame.scan.turn > LEARNING_TURNS)
    if frame.opening is not None:
        counted &= ~frame.opening
    acts = (frame.stance & 1).astype(np.float32)
    for_it, against = habits.expected(1), habits.expected(-1)
    lean = (for_it - against) / (for_it + against) * acts
    # Each agent's surprise has mean zero given its past, and so has the product of two, if they are independent.
    excess, variance = pair_sum(frame.stance * acts - lean), np.maximum(pair_sum(acts - TRUST * lean * lean), 1e-6)
    score = np.minimum(excess / np.sqrt(variance), MAX_FROM_ONE_CELL)
    weight = np.sqrt(variance / np.maximum(acting - 1, 1))
    same = (sells * (sells - 1.0) + buys * (buys - 1.0)) / 2
    columns = (score * weight, weight**2, 1, acting * (acting - 1.0) / 2, same, pair_sum(lean))
    return np.stack([frame.pooled(column * counted) for column in columns], axis=-1)


def pair_sum(values: Array) -> Array:
    """Per row, the sum of the products of all pairs, in linear time."""
    pairs: Array = (row_sum(values).astype(float) ** 2 - np.einsum("ij,ij->i", values, values)) / 2
    return pairs
