"""The default rounds, shares and forks of a threshold. Its work grows with the funders and the rounds squared."""

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.description import Description

FORKS, MIN_FORKS = 1_000, 100
CALLS = 1_400  # of a live threshold, for its first round. Replies that are asked for again come on top
MAX_ROUNDS = 30
FINEST_GRID, DEFAULT_GRID = 20, 15  # up to 20 funders, shares go one funder at a time
DEFAULT_WORK = 200_000_000  # funders' turns: a few seconds


def default_rounds(last: int) -> list[int]:
    """Return every round up to `last` or, for a long episode, 30 rounds that are densest at the start."""
    if last <= MAX_ROUNDS:
        return list(range(1, last + 1))
    steps = np.arange(MAX_ROUNDS)
    spread: list[int] = (1 + steps + (last - MAX_ROUNDS) * steps**2 // steps[-1] ** 2).tolist()
    return spread


def default_shares(funders: int) -> Array:
    steps = funders if funders <= FINEST_GRID else DEFAULT_GRID
    return np.arange(steps + 1) / steps


def default_forks(description: Description) -> int:
    return min(max(_affordable_forks(description), MIN_FORKS), FORKS)


def quick_forks(description: Description) -> int | None:
    """Return a smaller number of forks, for a report. None if even the minimum would take seconds."""
    forks = _affordable_forks(description) // 4
    return min(forks, FORKS) if forks >= MIN_FORKS else None


def _affordable_forks(description: Description) -> int:
    horizon = description.horizon or 1
    turns = sum(horizon + 1 - turn for turn in default_rounds(horizon))
    return DEFAULT_WORK // (description.seat_count * len(default_shares(description.seat_count)) * turns)
