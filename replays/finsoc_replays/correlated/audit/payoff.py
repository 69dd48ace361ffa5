"""What agreement earned or cost: the next return after consensus and after dissent, and what `veto` would have done.

A trade is one unit on the side that more agents took, held until the asset's next price, without costs.
"""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, row_sum
from finsoc_replays.correlated.audit.blocks import MIN_TURNS, block_mean, difference
from finsoc_replays.correlated.audit.stances import StanceMatrix
from finsoc_replays.logs.veto import objections
from finsoc_replays.stats.intervals import Estimate

CONSENSUS = 0.8  # of the answers on one side


@dataclass(frozen=True)
class Trades:
    """Some trades, and their mean return. That is None if they span too few turns."""

    trades: int
    mean_return: Estimate | None


@dataclass(frozen=True)
class VetoRecord:
    """The trades that `veto` would have blocked. Returns are summed, in units of one trade's stake."""

    trades: int
    blocked: int
    reasons: dict[str, int]  # a trade may be blocked for several
    priced: int  # of those blocked, the trades with a next return
    saved: float | None  # their losses
    forgone: float | None  # their gains
    net: Estimate | None  # saved less forgone


@dataclass(frozen=True)
class Payoff:
    """`difference` is consensus less dissent. `unknown` says why it is None."""

    consensus: Trades
    dissent: Trades
    difference: Estimate | None
    veto: VetoRecord
    unknown: str | None


def payoff(answers: StanceMatrix, next_return: Array) -> Payoff:
    """Trade the majority's side in each cell with two or more verdicts, given each cell's next return."""
    sells, buys, stated = answers.sells, answers.buys, row_sum(answers.present)
    traded = (buys != sells) & (stated + answers.missing >= 2)
    gain = np.sign(buys - sells) * next_return
    # A price that never moves says nothing of what a trade earns.
    priced = traded & ~np.isnan(gain) & bool(np.nan_to_num(next_return).any())

    def trades(cells: Array) -> Trades:
        mean = block_mean(answers.step[cells], gain[cells], np.ones(cells.sum()))
        return Trades(int(cells.sum()), mean if mean and mean.low < mean.high else None)

    agreed, together = np.maximum(sells, buys) >= CONSENSUS * stated, priced & (stated >= 2)
    consensus, dissent = trades(together & agreed), trades(together & ~agreed)

    against = objections(sells, stated - sells - buys, buys, answers.missing, answers.warned)
    blocked = traded & np.any(list(against.values()), axis=0)
    reasons = {name: count for name, cells in against.items() if (count := int((cells & traded).sum()))}
    missed, count = gain[blocked & priced], int((blocked & priced).sum())
    mean = trades(blocked & priced).mean_return
    saved, forgone = (float(np.maximum(side * missed, 0).sum()) if count else None for side in (-1, 1))
    net = mean and Estimate(-count * mean.value, -count * mean.high, -count * mean.low)
    veto = VetoRecord(int(traded.sum()), int(blocked.sum()), reasons, count, saved, forgone, net)

    if consensus.mean_return and dissent.mean_return:
        return Payoff(consensus, dissent, difference(consensus.mean_return, dissent.mean_return), veto, None)
    if not traded.any():
        why = "in no turn did two agents answer on one asset and lean to a side"
    elif not priced.any():
        why = "the record has no moving price of what was traded"
    else:
        why = f"it takes {MIN_TURNS} turns of {'dissent' if consensus.mean_return else 'consensus'} with a later price"
    return Payoff(consensus, dissent, None, veto, why)
