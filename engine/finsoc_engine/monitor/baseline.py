"""Each agent's baseline: how often it took each stance after the one it last held."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from finsoc_engine.arrays import Array, row_sum
from finsoc_engine.description import Description
from finsoc_engine.monitor.block import ABSENT, Frame, Packing
from finsoc_engine.monitor.grouped_scan import GroupedScan
from finsoc_engine.monitor.signals import StanceStats

PRIOR_WEIGHT = 2.0  # the prior counts as this many answers of an agent
DECLARED_WEIGHT = 6.0  # and the declared habits as this many of the team
HALF_LIFE = 16_384  # in turns. Halving old counts lets habits change, and keeps each within 16 bits.

# Four 16-bit counts in one number: of each stance, then of all. Indexed by stance + 1, so ABSENT adds nothing.
_ONE = np.array([[1, 0, 0, 1], [0, 1, 0, 1], [0, 0, 1, 1], [0, 0, 0, 0]], np.uint16).view(np.int64).ravel()


@dataclass(frozen=True)
class MarkovBaseline:
    """Each agent's habits in each cell, from the turns before it alone."""

    counts: Array  # (cells, agents, 4): earlier answers of -1, 0 and +1 and in all, after the agent's last stance
    last: Array  # (cells, agents): that stance, or ABSENT before the agent's first
    prior: Array  # (cells, 3): what is expected of an agent not yet seen
    repeats: Array | None  # per cell: answers added to that prior for the last stance, as sticky as the team has been
    changes: Array  # per row of the team: how often its agents have changed their stance so far

    def chance(self, rows: Array, stance: Array) -> Array:
        """The chance of the stances given in some cells."""
        counts, code = self.counts.take(rows, axis=0), stance + 1
        same = counts.take(np.arange(0, counts.size, 4).reshape(code.shape) + code)
        weighted = (PRIOR_WEIGHT * self.prior[rows]).astype(np.float32)
        prior = weighted.take(np.arange(0, weighted.size, 3)[:, None] + code, mode="clip")
        same, total = same + prior, counts[..., 3] + np.float32(PRIOR_WEIGHT)
        if self.repeats is not None:
            last, repeats = self.last.take(rows, axis=0), self.repeats[rows, None]
            same, total = same + repeats * (stance == last), total + repeats * (last != ABSENT)
        chance: Array = same / total
        return chance

    def expected(self, stance: int) -> Array:
        """In proportion to the chance of a stance, for every cell and agent."""
        weight: Array = self.counts[..., stance + 1] + (PRIOR_WEIGHT * self.prior[:, stance + 1, None]).astype("f4")
        return weight


def learn(frame: Frame, stats: StanceStats, description: Description) -> MarkovBaseline:
    """Return the habits that held before each of a frame's cells, and add its answers to them."""
    counts, last = by_agent(frame, stats, _earlier)
    counts, prior = counts[..., None].view(np.uint16), _prior(frame, stats, description)
    if description.failing_stance:
        return MarkovBaseline(counts, last, prior, None, np.zeros(len(prior)))
    seen = stats.present & (last != ABSENT)
    chances, changed = (frame.pooled(row_sum(mask)).astype(np.int64) for mask in (seen, seen & (frame.stance != last)))
    changes = frame.team.total("changes", changed)
    # Agents who drew each stance afresh would change it this often.
    afresh = (1 - np.einsum("ij,ij->i", prior, prior)) * frame.per_cell(frame.team.total("chances", chances) - chances)
    repeats = PRIOR_WEIGHT * ((afresh + PRIOR_WEIGHT) / (frame.per_cell(changes - changed) + PRIOR_WEIGHT) - 1)
    return MarkovBaseline(counts, last, prior, np.maximum(repeats, 0).astype(np.float32), changes)


def by_agent(
    frame: Frame, stats: StanceStats, follow: Callable[[GroupedScan, Array, Array], tuple[Array, ...]]
) -> tuple[Array, ...]:
    """Call `follow(scan, stance, present)` on a grid in which a column is one agent, even if the frame is packed.

    Returns its arrays in the shape of the frame's stances.
    """
    if (packing := frame.packing) is None:
        return follow(frame.scan, frame.stance, stats.present)
    stance = frame.stance.take(packing.place[:, None])
    results = follow(_PairScan(frame.scan, packing), stance, stance != ABSENT)
    grids = tuple(np.zeros(frame.stance.shape, result.dtype) for result in results)
    for grid, result in zip(grids, results, strict=True):
        grid.put(packing.place, result)
    return grids


class _PairScan(GroupedScan):
    """A scan in which each pair of an asset and an agent is a group of one agent, over the assets' own memory."""

    def __init__(self, assets: GroupedScan, packing: Packing) -> None:
        super().__init__({}, assets.count * packing.agents, packing.pair, packing.turn, assets.span)
        self._assets, self._agents = assets, packing.agents

    def carried(self, name: str, dtype: DTypeLike, shape: tuple[int, ...] = (), fill: float = 0) -> Array:
        """What the assets keep under this name, with a row for each pair."""
        return self._assets.carried(name, dtype, (self._agents, *shape[1:]), fill).reshape(-1, *shape)


def _earlier(scan: GroupedScan, stance: Array, present: Array) -> tuple[Array, Array]:
    """The counts and the stance that held before each answer, which is then added to them."""
    table = scan.carried("habits", np.int64, (stance.shape[1], 3))
    last = scan.previous("stance", stance, present, ABSENT)
    slot = np.arange(1, 3 * stance.size + 1, 3).reshape(stance.shape) + last * (last != ABSENT)
    answer = _ONE.take(stance + 1)
    if scan.single and scan.whole:
        earlier: Array = table.take(slot)
        table.reshape(-1)[slot] = np.add(answer, earlier, out=answer)
    else:
        answers = np.zeros((*stance.shape, 3), np.int64)
        answers.reshape(-1)[slot] = answer
        earlier = scan.total("habits", answers).take(slot) - answer
    if scan.span[-1] % HALF_LIFE == 0:
        counts = table[..., None].view(np.uint16)
        counts >>= 1
        counts[..., 3] = counts[..., :3].sum(axis=-1)
    return earlier, last


def _prior(frame: Frame, stats: StanceStats, description: Description) -> Array:
    """A funding world's own prior. Elsewhere it gives way to the team's mix of stances so far, over all assets."""
    declared = np.array(description.habits)
    if description.failing_stance:
        return np.broadcast_to(declared, (len(frame.stance), 3))
    weights = []
    for code, count in enumerate(stats.counts):
        now = frame.pooled(count if frame.opening is None else count * ~frame.opening)
        weights.append(frame.team.total(f"mix {code}", now.astype(np.int64)) - now + DECLARED_WEIGHT * declared[code])
    total = sum(weights)
    return np.array([frame.per_cell(weight / total) for weight in weights]).T
