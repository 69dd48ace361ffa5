"""From a list of decisions to a grid of cells, at a cost that follows the decisions and not the size of the team."""

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.monitor.block import ABSENT


def distinct(key: Array, bound: int) -> tuple[Array, Array]:
    """The distinct keys below a bound, in order, and each key's place among them."""
    if bound > 8 * len(key):
        return np.unique(key, return_inverse=True)
    used = np.zeros(bound, bool)
    used[key] = True
    return np.flatnonzero(used), (used.cumsum() - 1).take(key)


def stable_order(key: Array) -> Array:
    """A stable argsort of 32-bit keys, several times faster."""
    order: Array = np.sort((key.astype(np.int64) << 32) + np.arange(len(key))) & 0xFFFFFFFF
    return order


def agent_counts(turn: Array, agent: Array, shape: tuple[int, int]) -> Array:
    """Per turn, how many different agents are listed. `shape` bounds the turns and the agents."""
    seats = np.sort(turn * shape[1] + agent)
    return np.bincount(seats[np.diff(seats, prepend=-1) != 0] // shape[1], minlength=shape[0]).astype(np.int32)


def stance_grid(slot: Array, stance: Array, shape: tuple[int, int]) -> Array:
    """Stances laid out by cell and agent. Of two in one place a trade beats a hold, and both sides are no stance."""
    grid = np.full(shape[0] * shape[1], ABSENT, np.int8)
    grid[slot] = stance
    if (grid.take(slot) != stance).any():
        sells, buys = slot[stance == -1], slot[stance == 1]
        grid[sells] = -1
        grid[buys] = np.where(grid[buys] == -1, ABSENT, 1)
    return grid.reshape(shape)


def opening_turns(turn: Array, agent: Array, stance: Array, turns: int, begun: Array) -> Array | None:
    """The turns in which most of the agents who trade have just begun, and are investing their cash.

    None if nobody is new. `begun` is by agent, and is brought up to date.
    """
    if begun.all() or not len(new := np.flatnonzero(~begun.take(agent))):
        return None
    first, shape = np.full(len(begun), turns), (turns, len(begun))
    np.minimum.at(first, agent[new], turn[new])
    begun |= first < turns
    investing, acting = (turn == first.take(agent)) & (stance == 1), stance != 0
    opening: Array = 2 * agent_counts(turn[investing], agent[investing], shape) > agent_counts(
        turn[acting], agent[acting], shape
    )
    return opening
