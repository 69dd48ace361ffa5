"""How likely each answer was, given that agent's own past alone."""

import numpy as np

from finsoc_engine.arrays import Array, State
from finsoc_engine.monitor.block import ABSENT

PRIOR_WEIGHT = 4.0  # the declared habits count as this many answers


def start(streams: int, agents: int) -> State:
    return {
        "last_stance": np.zeros((streams, 1, agents), np.int8),
        "transitions": np.zeros((streams, agents, 3, 3), np.float32),
    }


def likelihood(carried: State, stance: Array, prior: Array) -> tuple[Array, State]:
    """The chance of each stance after that agent's previous one, from the turns before it."""
    streams, turns, agents = stance.shape
    present = stance != ABSENT
    history = np.concatenate([carried["last_stance"], stance], axis=1)
    if turns == 1:
        history[:, 1:] = np.where(present, stance, history[:, :1])
    else:
        latest = np.where(history != ABSENT, np.arange(turns + 1, dtype=np.int32)[:, None], 0)
        history = np.take_along_axis(history, np.maximum.accumulate(latest, axis=1), axis=1)
    before, now = history[:, :-1] + 1, history[:, 1:] + 1

    counts = carried["transitions"].reshape(-1)
    row = np.arange(0, counts.size, 9).reshape(streams, 1, agents) + before * 3
    same = counts.take(row + now)
    total = counts.take(row) + counts.take(row + 1) + counts.take(row + 2)
    if turns > 1:
        same += _earlier(before * 3 + now, present, 9)
        total += _earlier(before, present, 3)
    chance = (same + (PRIOR_WEIGHT * prior).astype(np.float32).take(now)) / (total + PRIOR_WEIGHT)
    np.add.at(counts, (row + now).ravel(), present.ravel().astype(np.float32))
    return chance, {"last_stance": history[:, -1:], "transitions": counts.reshape(streams, agents, 3, 3)}


def _earlier(codes: Array, present: Array, kinds: int) -> Array:
    """How often each cell's code came up for the same agent earlier in the block."""
    seen = np.zeros(codes.shape, np.int32)
    for code in range(kinds):
        match = (codes == code) & present
        seen += (np.cumsum(match, axis=1, dtype=np.int32) - 1) * match
    return seen
