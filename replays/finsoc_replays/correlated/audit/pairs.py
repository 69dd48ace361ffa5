"""How often each two agents agree, beyond what their habits make them, over the cells that both answered."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, ratio, row_sum
from finsoc_engine.monitor import ABSENT
from finsoc_engine.monitor.stress import HIGH_STRESS
from finsoc_replays.correlated.audit.blocks import MIN_SHARED, block_products
from finsoc_replays.correlated.audit.stances import StanceMatrix

ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Matrix:
    """Cohen's kappa: 1 where two agents always agree, 0 where they agree as often as their habits make them."""

    cells: int
    kappa: Array  # (agents, agents); NaN where it is unknown
    overlap: Array


def matrices(answers: StanceMatrix) -> dict[str, Matrix]:
    """Return each pair's kappa over "all" cells, those in "calm" and those under "stress"."""
    spells: dict[str, Array | slice] = {
        "all": slice(None),
        "calm": answers.stress < HIGH_STRESS,
        "stress": answers.stress >= HIGH_STRESS,
    }
    return {name: _kappa(answers.stance[cells]) for name, cells in spells.items()}


def _products(left: Array, right: Array) -> Array:
    edges = np.append(np.arange(0, len(left), ROWS_AT_ONCE), len(left))
    total: Array = block_products(left, right, edges).sum(axis=0, dtype=float)
    return total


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
