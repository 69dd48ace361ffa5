"""How alike each two agents are, over the cells that both answered, and what the team amounts to."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, ratio, row_sum
from finsoc_engine.monitor import ABSENT, effective_agents
from finsoc_engine.monitor.stress import HIGH_STRESS
from finsoc_replays.correlated.audit.stances import StanceMatrix
from finsoc_replays.stats.intervals import Estimate
from finsoc_replays.stats.resampling import block_sums, jackknife_margin

MIN_SHARED = 10  # cells, for a figure about a pair
MIN_TURNS = 8
TURNS_A_BLOCK = 2  # at least; agents who keep a stance make neighbouring turns alike
ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Matrix:
    """Cohen's kappa: 1 where two agents always agree, 0 where they agree as often as their habits make them."""

    cells: int
    kappa: Array  # (agents, agents); NaN where it is unknown
    overlap: Array


@dataclass(frozen=True)
class Effective:
    agents: int
    value: float
    low: float
    high: float
    correlation: Estimate
    overlap: int  # the median pair's shared cells
    basis: str  # "stances", or "residuals" where there is a ground truth


@dataclass(frozen=True)
class Redundant:
    agent: str
    mean_correlation: float
    closest: str
    correlation: float
    overlap: int


def _products(left: Array, right: Array) -> Array:
    """`left.T @ right`, a few rows at a time."""
    total = np.zeros((left.shape[1], right.shape[1]))
    for start in range(0, len(left), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        total += left[rows].T.astype(np.float32) @ right[rows].astype(np.float32)
    return total


def matrices(answers: StanceMatrix) -> dict[str, Matrix]:
    spells: dict[str, Array | slice] = {
        "all": slice(None),
        "calm": answers.stress < HIGH_STRESS,
        "stress": answers.stress >= HIGH_STRESS,
    }
    return {name: _kappa(answers.stance[cells]) for name, cells in spells.items()}


def _kappa(stance: Array) -> Matrix:
    present = stance != ABSENT
    overlap = _products(present, present)
    agreed, expected = np.zeros((2, *overlap.shape))
    for side in (-1, 0, 1):
        took = stance == side
        while_both = _products(took, present)
        agreed += _products(took, took)
        expected += ratio(while_both * while_both.T, overlap, 0)
    kappa = ratio(agreed - expected, (overlap - expected).round(6) * (overlap >= MIN_SHARED))
    np.fill_diagonal(kappa, np.nan)
    return Matrix(int((row_sum(present) > 1).sum()), kappa, overlap.astype(int))


def _standardised(answers: StanceMatrix) -> tuple[Array, Array]:
    """Each stance about its agent's own mean, and where there is one. An agent who never varies has none."""
    present = answers.stance != ABSENT
    present &= (row_sum(present) > 1)[:, None]
    stated, count = answers.stance * present, present.sum(axis=0)
    mean = ratio(stated.sum(axis=0), count, 0)
    deviation = np.sqrt(np.maximum(ratio(np.abs(stated).sum(axis=0), count, 0) - mean**2, 0))
    present &= (deviation > 0) & (count >= MIN_SHARED)
    scale = ratio(np.ones(len(mean)), deviation, 0).astype(np.float32)
    return (stated - mean.astype(np.float32)) * scale * present, present


def dependence(answers: StanceMatrix) -> tuple[Effective | None, Redundant | None]:
    scores, present = _standardised(answers)
    overlap = _products(present, present)
    np.fill_diagonal(overlap, 0)
    squares = _products(scores**2, present)
    correlation = ratio(_products(scores, scores), np.sqrt(squares * squares.T) * (overlap >= MIN_SHARED))
    if np.isnan(correlation).all():
        return None, None
    return _effective(answers, scores, present, overlap), _redundant(answers.agents, correlation, overlap)


def _effective(answers: StanceMatrix, scores: Array, present: Array, overlap: Array) -> Effective | None:
    """The correlation is pooled over pairs, and its interval comes from blocks of consecutive turns."""
    squares = row_sum(scores**2).astype(float)
    per_cell = (row_sum(scores).astype(float) ** 2 - squares, squares * np.maximum(row_sum(present) - 1, 0))
    per_turn = np.stack([np.bincount(answers.step, values) for values in per_cell], axis=1)
    per_turn = per_turn[per_turn[:, 1] > 0]
    if len(per_turn) < MIN_TURNS:
        return None
    shared, possible = block_sums(np.add.reduceat(per_turn, np.arange(0, len(per_turn), TURNS_A_BLOCK))).T
    value = float(shared.sum() / possible.sum())
    margin = jackknife_margin((shared.sum() - shared) / (possible.sum() - possible))
    rho = Estimate(min(value, 1), max(value - margin, -1), min(value + margin, 1))
    agents = round(answers.team_size * float(present.any(axis=0).mean()))
    middle, low, high = effective_agents(agents, (rho.value, rho.high, rho.low)).tolist()
    return Effective(agents, middle, low, high, rho, int(np.median(overlap[overlap > 0])), "stances")


def _redundant(agents: list[str], correlation: Array, overlap: Array) -> Redundant | None:
    """The agent most like the rest, among those who are like at least one other beyond chance."""
    known = ~np.isnan(correlation)
    values = np.where(known, correlation, 0)
    mean = ratio(values.sum(axis=1), known.sum(axis=1), 0)
    bar = 2 + np.sqrt(np.log(known.sum() / 2))  # in standard errors; many pairs give many chances
    alike = np.arctanh(np.clip(values, 0, 0.999)) * np.sqrt(np.maximum(overlap - 3, 0)) >= bar
    if not alike.any():
        return None
    agent = int(np.where(alike.any(axis=1), mean, -np.inf).argmax())
    peer = int((values[agent] * alike[agent]).argmax())
    closeness = min(float(values[agent, peer]), 1)
    return Redundant(agents[agent], min(float(mean[agent]), 1), agents[peer], closeness, int(overlap[agent, peer]))
