"""The mean correlation between agents over a rolling window, and the effective number of agents."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from finsoc_engine.arrays import Array, ratio, row_sum
from finsoc_engine.description import Description
from finsoc_engine.monitor.baseline import PRIOR_WEIGHT, MarkovBaseline
from finsoc_engine.monitor.block import Frame
from finsoc_engine.monitor.signals import MIN_ANSWERS, StanceStats

MIN_TURNS = 20
Z_99 = 2.576  # the interval is looked at in every turn, so it is a wide one


def is_long_enough(description: Description) -> bool:
    """Whether an episode can have enough turns to measure a correlation."""
    return (description.horizon or MIN_TURNS) >= MIN_TURNS


def effective_agents(agents: ArrayLike, correlation: ArrayLike) -> Array:
    """How many independent agents would average as well as these, given their mean pairwise correlation."""
    count = np.asarray(agents, float)
    effective: Array = count / (1 + (count - 1) * np.clip(correlation, 0, 1))
    return effective


@dataclass(frozen=True)
class Correlation:
    """Per turn of a team, over the rolling window."""

    value: Array
    low: Array
    high: Array
    agents: Array
    turns: Array
    of: str  # "stances" or "errors"

    @cached_property
    def known_agents(self) -> Array:
        """`agents`, and NaN where the window holds too few turns or agents."""
        return np.where((self.turns >= MIN_TURNS) & (self.agents > MIN_ANSWERS - 0.5), self.agents, np.nan)

    @cached_property
    def effective_agents(self) -> Array:
        return effective_agents(self.known_agents, self.value)


def of_stances(frame: Frame, stats: StanceStats, habits: MarkovBaseline, answers: Array) -> Correlation:
    """Return the correlation of each stance less the mean of the agent's own habits, over shared cells."""
    mean = (habits.expected(1) - habits.expected(-1)) / (habits.counts[..., 3] + np.float32(PRIOR_WEIGHT))
    surprise = (frame.stance - mean) * stats.present
    others = np.maximum(stats.answers - 1, 0)
    counted = others > 0 if frame.opening is None else (others > 0) & ~frame.opening
    squares = np.einsum("ij,ij->i", surprise, surprise)
    shared = frame.pooled((row_sum(surprise).astype(float) ** 2 - squares) * counted)
    largest = frame.pooled(squares * others * counted)
    # Turns in which nobody does anything new show neither dependence nor independence.
    varied = frame.pooled((squares > 0.25) & counted) > 0
    columns = (shared, largest, shared**2, shared * largest, largest**2, varied, answers * varied)
    top, bottom, top_2, both, bottom_2, turns, agents = frame.team.recent("stances", np.stack(columns, axis=-1)).T
    value = ratio(top, bottom)
    error = Z_99 * ratio(np.sqrt(np.maximum(top_2 - 2 * value * both + value**2 * bottom_2, 0)), bottom)
    return Correlation(value, value - error, value + error, ratio(agents, turns), turns, "stances")


def of_residuals(frame: Frame, stats: StanceStats) -> Correlation:
    """Return the correlation of the actions' residuals on the gap, by analysis of variance, in linear time."""
    used = (stats.answers >= MIN_ANSWERS) & np.isfinite(frame.series["gap"])
    gap, present = np.where(used, frame.series["gap"], 0), stats.present & used[:, None]
    action = (frame.stance * present).astype(np.float32)
    if frame.conviction is not None:
        action *= np.fmax(frame.conviction, 0, dtype=np.float32)
    count = stats.answers * used
    mean = row_sum(action) / np.maximum(count, 1)
    apart = (action - mean.astype(np.float32)[:, None]) * present
    columns = (used, count, gap, gap**2, mean, mean * gap, mean**2, np.einsum("ij,ij->i", apart, apart))
    sums = frame.team.recent("residuals", np.stack(columns, axis=-1)).T
    turns, answers, gaps, gaps_2, means, means_gaps, means_2, apart_2 = sums
    own, own_gaps = frame.team.recent("apart", apart), frame.team.recent("apart gaps", apart * gap[:, None])

    centre, agents = ratio(gaps, turns, 0), ratio(answers, turns)
    per_gap = ratio(np.ones(len(gap)), (gaps_2 - centre * gaps).round(9), 0)

    def fitted(level_2: Array, both: Array, slope_2: Array) -> Array:
        explained: Array = ratio(level_2, turns, 0) + (slope_2 - 2 * centre * both + centre**2 * level_2) * per_gap
        return explained

    products = (np.einsum("ij,ij->i", *pair) for pair in ((own, own), (own, own_gaps), (own_gaps, own_gaps)))
    between = np.maximum(means_2 - fitted(means**2, means * means_gaps, means_gaps**2), 0).round(9) * agents
    within = ratio(np.maximum(apart_2 - fitted(*products), 0).round(9), agents - 1)
    doubt = np.exp(Z_99 * np.sqrt(ratio(2 * agents, (agents - 1) * np.maximum(turns - 2, 0))))
    value, low, high = (
        ratio(between * scale - within, between * scale + (agents - 1) * within) for scale in (1, 1 / doubt, doubt)
    )
    return Correlation(value, low, high, agents, turns, "errors")
