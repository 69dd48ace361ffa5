"""How many independent agents a team amounts to, and which one is the most redundant."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from finsoc_engine.arrays import Array, ratio
from finsoc_engine.monitor import effective_agents
from finsoc_replays.correlated.audit.blocks import (
    MIN_SHARED,
    MIN_TURNS,
    block_products,
    is_significant,
    without_each,
)
from finsoc_replays.correlated.audit.camps import best_sides, opposed_camps
from finsoc_replays.correlated.audit.stances import StanceMatrix
from finsoc_replays.stats.intervals import Z95, Estimate
from finsoc_replays.stats.resampling import jackknife_margin

LEANING, ONE_SIDED = 0.75, 0.9  # between these shares of one side, an agent counts for less and less
SLOWEST = 50  # answers to a change of stance, of the slowest agent that counts as varying
MIN_OPPOSED = 0.1  # the correlation from which camps that are not clear widen the interval
MIN_TRADING_TURNS = 5  # for stances to say anything of an agent whose holdings are known
MIN_UNEXPLAINED = 0.1  # of an agent's variance; smaller residuals are not scaled up to count in full


@dataclass(frozen=True)
class Effective:
    """How many independent agents `agents` amount to, with a 95% interval."""

    agents: int
    value: float
    low: float
    high: float
    correlation: Estimate | None  # None if no two agents vary
    overlap: int  # the median pair's shared cells
    basis: (
        str  # "stances", "residuals" on a ground truth, "given the price", or "given the index" if only that is known
    )


@dataclass(frozen=True)
class Redundant:
    """The agent most like the others, and the one that it is closest to."""

    agent: str
    mean_correlation: float
    closest: str
    correlation: float
    overlap: int


class Variety:
    """How far each agent counts as an opinion: 0 if it never varies, or nearly always takes one side."""

    def __init__(self, answers: StanceMatrix) -> None:
        kinds = answers.stance == -1, answers.stance == 1, answers.present
        ones = np.ones((len(answers.step), 1), np.float32)
        self._counts = np.concatenate([block_products(ones, kind, answers.edges) for kind in kinds], axis=1)
        sells, buys, self.answers = self._counts.sum(axis=0, dtype=float)
        self.mean = ratio(buys - sells, self.answers, 0)
        self.variance = ratio(buys + sells, self.answers, 0) - self.mean**2
        self.compared = (self.answers >= MIN_SHARED) & (answers.overlap.sum(axis=1) >= MIN_SHARED)
        self.idle = self.compared & _is_idle(answers, self.compared)
        self.compared &= ~self.idle
        repeats, changes = _repeats_and_changes(answers)
        self._varies = self.compared & (self.variance > 0) & ((repeats < MIN_SHARED) | (changes > 0))
        self.weight = self._weights(self._counts.sum(axis=0))
        slow = self._slow_share(np.maximum(ratio(changes, repeats, 1), 1 / SLOWEST) * self.answers)
        self.most = float(self.weight.sum() + slow * (self.compared - self.weight).sum())  # that may really vary
        unvarying = self.compared & (self.weight == 0)
        self.unvarying, self.maybe_slow = unvarying & (slow < 1), unvarying & (slow == 1)

    def _weights(self, counts: Array) -> Array:
        share = ratio(counts[..., :2, :].max(axis=-2), counts[..., 2, :], 0)
        weights: Array = np.clip((ONE_SIDED - share) / (ONE_SIDED - LEANING), 0, 1).round(6) * self._varies
        return weights

    def _slow_share(self, changes: Array) -> float:
        """The largest share of the missing weight that may, at 95%, be lost only because agents change slowly."""
        # With n changes expected, an agent loses about exp(-n / 2) of its weight by luck, and all of it in exp(-n).
        loss, missing = np.exp(-changes / np.where(self._varies.any(), 2, 1)), self.compared - self.weight
        shares = np.linspace(0, 1, 101)
        varying = self.weight + np.outer(shares, missing)
        by_luck = varying @ loss + Z95 * np.sqrt(varying @ (loss * (1 - loss)))
        return float(shares[shares * missing.sum() <= by_luck].max())

    def margin(self, turns: int) -> float:
        """Return the 95% margin of the sum of the weights."""
        return jackknife_margin(self._weights(without_each(self._counts, turns)[1:]).sum(axis=1))


def _is_idle(answers: StanceMatrix, compared: Array) -> Array:
    """The agents of a log whose view is in what they hold, and not in their trades."""
    if answers.order is None or not compared.any():  # in a world, a hold is the whole opinion
        return np.zeros_like(compared)
    if answers.holdings is None:
        return np.full_like(compared, not (answers.stance[:, compared] & 1).any())
    starts = np.flatnonzero(np.diff(answers.step, prepend=-1))
    idle: Array = np.bitwise_or.reduceat(answers.stance & 1, starts).sum(axis=0) < MIN_TRADING_TURNS
    return idle


def _repeats_and_changes(answers: StanceMatrix) -> tuple[Array, Array]:
    """How often each agent answered on an asset twice in a row, and how often with another stance."""
    repeated = answers.present & answers.present.take(answers.previous, axis=0) & (answers.previous >= 0)[:, None]
    changed = repeated & (answers.stance != answers.stance.take(answers.previous, axis=0))
    ones = np.ones((len(repeated), 1), np.float32)
    repeats, changes = (block_products(ones, flags, answers.edges).sum(axis=(0, 1)) for flags in (repeated, changed))
    return repeats, changes


class Correlations:
    """How alike each two agents are in one turn, from their stances or their residuals."""

    def __init__(self, answers: StanceMatrix, variety: Variety, residuals: Array | None = None) -> None:
        self._answers, self._variety = answers, variety
        values, edges, varied = residuals, answers.edges, variety.weight > 0
        if values is None:
            values = (answers.stance - variety.mean.astype(np.float32)) * answers.present
        self.varied: Array = varied
        squares = block_products(np.square(values), answers.present, edges)
        variance = ratio(squares.sum(axis=0).diagonal(), variety.answers, 0)
        floor = np.maximum(variance, MIN_UNEXPLAINED * variety.variance)
        scale = ratio(varied, np.sqrt(floor), 0).astype(np.float32)
        self.scores: Array = values * scale  # (cells, agents)
        pairs = np.outer(varied, varied) & ~np.eye(len(varied), dtype=bool)
        self.products = block_products(self.scores, self.scores, edges) * pairs  # (blocks, agents, agents)
        padding = (floor - variance).astype(np.float32)[:, None] * answers.block_overlap
        self._squares = (squares + padding) * (np.square(scale)[:, None] * pairs)
        total = self._squares.sum(axis=0)
        known = answers.overlap >= MIN_SHARED
        self.matrix = np.clip(ratio(self.products.sum(axis=0), np.sqrt(total * total.T) * known), -1, 1)
        self.camps = opposed_camps(answers, self.scores)
        sign = np.where(self.camps < 0, -1, 1).astype(np.float32)
        self._signs = np.outer(sign, sign)
        self.oriented: Array = self.matrix * self._signs  # with the smaller camp's stances reversed

    @cached_property
    def alike(self) -> Array:
        """Which pairs correlate beyond chance. It holds for residuals only, as stances depend on earlier ones."""
        known = ~np.isnan(self.matrix)
        alike: Array = known & is_significant(self.products, int(known.sum()) // 2)
        return alike

    def effective(self, basis: str) -> Effective | None:
        """Return the team's effective agents, labelled with `basis`, or None if too few answers are shared."""
        answers, variety, turns = self._answers, self._variety, self._answers.shared_turns
        overlap = answers.overlap[np.ix_(variety.compared, variety.compared)]
        if turns < MIN_TURNS or overlap.max(initial=0) < MIN_SHARED:
            return None
        sums = np.stack([(self.products * self._signs).sum(axis=(1, 2)), self._squares.sum(axis=(1, 2))], axis=1)
        rho = None
        if len(sums := sums[sums[:, 1] > 0]) >= 2:
            pooled = ratio(*without_each(sums, turns).T)
            value, margin = min(float(pooled[0]), 1), jackknife_margin(pooled[1:])
            # A few blocks can be alike by luck, so the margin is at least that of independent agents as slow as these.
            noise = float(np.sqrt(2 * self._lasting / sums[:, 1].sum()))
            margin = max(margin, Z95 * (1 - abs(value)) * noise)
            most = max(value, self._if_opposed(noise))
            # What the agents share for the whole record is in their means, where no correlation shows it.
            hidden = min(2 * self._lasting / turns, 1) * (1 - most)
            rho = Estimate(value, max(value - margin, -1), min(most + margin + hidden, 1))
        elif self._variety.weight.sum() > 1:  # those who vary never meet
            return None
        agents, doubt = round(self._seats * variety.compared.sum()), variety.margin(turns)
        weight = variety.weight.sum()
        counts = np.clip(self._seats * np.array([weight, weight - doubt, variety.most + doubt]), 1, agents)
        value, low, high = effective_agents(counts, (rho.value, rho.high, rho.low) if rho else 0).tolist()
        shared = int(np.median(overlap[overlap > 0]))
        return Effective(agents, *widened(Estimate(value, low, high), agents, turns), rho, shared, basis)

    def effective_if_independent(self, changed: Sequence[int]) -> float:
        """Return the effective agents if these varied, and were unlike every other. It is 0 if none varies."""
        kept = np.ones(len(self.matrix), bool)
        kept[list(changed)] = False
        weight = np.where(kept, self._variety.weight, 1)
        before, after = (int(np.count_nonzero(weights)) for weights in (self._variety.weight, weight))
        shared, possible = self._totals
        rho = ratio(kept @ shared @ kept, possible, 0) * before * (before - 1) / max(after * (after - 1), 1)
        return float(effective_agents(self._seats * weight.sum(), rho))

    def _if_opposed(self, noise: float) -> float:
        """The correlation given camps that are likely, if not clear; else 0. `noise` is its standard error."""
        shared, possible = self._totals
        sides = best_sides(shared)
        rho = float(sides @ shared @ sides / possible)
        # By luck, the best of the 2^(N - 1) splits of N agents is up to this many standard errors high.
        by_luck = noise * np.sqrt(2 * np.log(2) * (self.varied.sum() - 1))
        return rho if rho > max(by_luck, MIN_OPPOSED) else 0

    @cached_property
    def _lasting(self) -> float:
        """How many answers are worth one independent one, for a correlation (Bartlett's formula)."""
        scores, previous = self.scores, self._answers.previous
        before = scores.take(previous, axis=0) * (self._answers.present & (previous >= 0)[:, None])
        kept = float(ratio(np.vdot(scores, before), np.vdot(before, before), 0))
        kept += (1 + 3 * kept) / self._answers.shared_turns  # a short record shows too little of it
        kept = min(kept**2, 1 - 2 / SLOWEST)
        return (1 + kept) / (1 - kept)

    @cached_property
    def _totals(self) -> tuple[Array, Array]:
        return self.products.sum(axis=0, dtype=float) * self._signs, self._squares.sum(dtype=float)

    @property
    def _seats(self) -> float:
        """How many of the team each compared agent stands for."""
        return self._answers.team_size / len(self._answers.agents)


def widened(count: Estimate, agents: int, turns: int) -> tuple[float, float, float]:
    """Return a count and its bounds, no narrower than what these turns could have missed (the rule of three)."""
    unseen = min(3 / turns, 1)
    value = count.value
    return value, min(count.low, value - (value - 1) * unseen), max(count.high, value + (agents - value) * unseen)


def most_redundant(answers: StanceMatrix, stances: Correlations, alike: Array) -> Redundant | None:
    """Return the agent with the highest mean correlation, of those in a pair that `alike` marks; or None."""
    known = ~np.isnan(stances.matrix)
    values = np.where(known, stances.oriented, 0)
    if not (alike := alike & (values > 0)).any():
        return None
    mean = ratio(values.sum(axis=1), known.sum(axis=1), 0)
    agent = int(np.where(alike.any(axis=1), mean, -np.inf).argmax())
    peer = int((values[agent] * alike[agent]).argmax())
    names, overlap = answers.agents, int(answers.overlap[agent, peer])
    return Redundant(names[agent], float(mean[agent]), names[peer], float(stances.matrix[agent, peer]), overlap)
