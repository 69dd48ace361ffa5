"""How often each two agents agree, beyond what their habits make them, over the cells that both answered."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, ratio, row_sum
from finsoc_engine.monitor import ABSENT
from finsoc_engine.monitor.stress import HIGH_STRESS
from finsoc_replays.correlated.audit.blocks import MIN_SHARED
from finsoc_replays.correlated.audit.stances import StanceMatrix

ROWS_AT_ONCE = 10_000


@dataclass(frozen=True)
class Matrix:
    """Cohen's kappa: 1 where two agents always agree, 0 where they agree as often as their habits make them."""

    cells: int
    kappa: Array  # (agents, agents); NaN where it is unknown
    overlap: Array


def matrices(answers: StanceMatrix) -> dict[str, Matrix]:
    """Return each pair's kappa over "all" cells, those in "calm" and those under "stress"."""
    calm, stress = answers.stress < HIGH_STRESS, answers.stress >= HIGH_STRESS
    shared = row_sum(answers.present) > 1
    spells = [calm, stress, ~calm & ~stress]
    sums = [_products(answers.stance.compress(cells, axis=0)) for cells in spells]
    return {
        "all": _kappa(int(shared.sum()), np.sum(sums, axis=0)),
        "calm": _kappa(int((shared & calm).sum()), sums[0]),
        "stress": _kappa(int((shared & stress).sum()), sums[1]),
    }


def _products(stance: Array) -> Array:
    """For each pair, the sums of products from which `_kappa` counts each side."""
    sums = np.zeros((5, stance.shape[1], stance.shape[1]))
    for start in range(0, len(stance), ROWS_AT_ONCE):
        rows = stance[start : start + ROWS_AT_ONCE]
        present, side = (rows != ABSENT).astype(np.float32), (rows * (rows & 1)).astype(np.float32)
        trades = np.abs(side)
        sums += [present.T @ present, side.T @ present, trades.T @ present, side.T @ side, trades.T @ trades]
    return sums


def _kappa(cells: int, sums: Array) -> Matrix:
    overlap, net, trades, net_together, both_trade = sums
    agreed = (both_trade + net_together) / 2 + overlap - trades - trades.T + both_trade
    took = (trades - net) / 2, overlap - trades, (trades + net) / 2  # each stance, while the other agent answered
    expected = ratio(np.sum([count * count.T for count in took], axis=0), overlap, 0)
    kappa = ratio(agreed - expected, (overlap - expected).round(6) * (overlap >= MIN_SHARED))
    np.fill_diagonal(kappa, np.nan)
    return Matrix(cells, kappa, overlap.astype(int))
