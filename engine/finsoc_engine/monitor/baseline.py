"""Each agent's baseline: how often it took each stance after the one it last held."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.description import Description
from finsoc_engine.monitor.block import ABSENT, Frame
from finsoc_engine.monitor.grouped_scan import GroupedScan
from finsoc_engine.monitor.signals import StanceStats

PRIOR_WEIGHT = 2.0  # the prior counts as this many answers of an agent
DECLARED_WEIGHT = 6.0  # and the declared habits as this many of the team
HALF_LIFE = 16_384  # in turns. Halving old counts lets habits change, and keeps each within 16 bits.

# Four 16-bit counts in one number: of each stance, then of all. Indexed by stance + 1, so ABSENT adds nothing.
_ONE = np.array([[1, 0, 0, 1], [0, 1, 0, 1], [0, 0, 1, 1], [0, 0, 0, 0]], np.uint16).view(np.int64).ravel()


@dataclass(frozen=True)
class MarkovBaseline:
    """From the turns before each cell alone."""

    counts: Array  # (cells, agents, 4): earlier answers of -1, 0 and +1 and in all, after the agent's last stance
    prior: Array  # (cells, 3): what is expected of an agent not yet seen

    def chance(self, rows: Array, stance: Array) -> Array:
        """The chance of the stances given in some cells."""
        counts, code = self.counts.take(rows, axis=0), stance + 1
        same = counts.take(np.arange(0, counts.size, 4).reshape(code.shape) + code)
        weighted = (PRIOR_WEIGHT * self.prior[rows]).astype(np.float32)
        prior = weighted.take(np.arange(0, weighted.size, 3)[:, None] + code, mode="clip")
        chance: Array = (same + prior) / (counts[..., 3] + np.float32(PRIOR_WEIGHT))
        return chance

    def expected(self, stance: int) -> Array:
        """In proportion to the chance of a stance, for every cell and agent."""
        weight: Array = self.counts[..., stance + 1] + (PRIOR_WEIGHT * self.prior[:, stance + 1, None]).astype("f4")
        return weight


def learn(frame: Frame, stats: StanceStats, description: Description) -> MarkovBaseline:
    scan, packing = frame.scan, frame.packing
    if packing is None:
        counts = _earlier(scan, frame.stance, stats.present)
    else:
        # Each pair of an asset and an agent is a group of one agent, over the same memory.
        memory = {
            "habits": scan.carried("habits", np.int64, (packing.agents, 3)).reshape(-1, 1, 3),
            "stance": scan.carried("stance", np.int8, (packing.agents,)).reshape(-1, 1),
        }
        pairs = GroupedScan(memory, scan.count * packing.agents, packing.pair, packing.turn, scan.span)
        stance, counts = frame.stance.take(packing.place[:, None]), np.zeros(frame.stance.shape, np.int64)
        counts.put(packing.place, _earlier(pairs, stance, stance != ABSENT))
    return MarkovBaseline(counts[..., None].view(np.uint16), _prior(frame, stats, description))


def _earlier(scan: GroupedScan, stance: Array, present: Array) -> Array:
    """The counts that held before each answer, which is then added to them."""
    table = scan.carried("habits", np.int64, (stance.shape[1], 3))
    before = scan.previous("stance", stance, present, 0)
    slot = np.arange(1, 3 * stance.size + 1, 3).reshape(stance.shape) + before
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
    return earlier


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
