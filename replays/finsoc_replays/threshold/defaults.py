"""How fine a map is made by default. Its work grows with the funders and the square of the rounds."""

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.description import Description

FORKS, MIN_FORKS = 1_000, 100
MAX_ROUNDS = 30
FINEST_GRID, USUAL_GRID = 20, 15  # up to 20 funders, shares go one funder at a time
USUAL_WORK = 200_000_000  # funders' turns: a few seconds


def default_rounds(last: int) -> list[int]:
    """All of them or, in a long episode, a spread that is densest at the start."""
    if last <= MAX_ROUNDS:
        return list(range(1, last + 1))
    steps = np.arange(MAX_ROUNDS)
    spread: list[int] = (1 + steps + (last - MAX_ROUNDS) * steps**2 // steps[-1] ** 2).tolist()
    return spread


def default_shares(funders: int) -> Array:
    steps = funders if funders <= FINEST_GRID else USUAL_GRID
    return np.arange(steps + 1) / steps


def default_forks(description: Description) -> int:
    return min(max(_affordable_forks(description), MIN_FORKS), FORKS)


def quick_forks(description: Description) -> int | None:
    """For a map that is not the main thing asked for. None where even a rough one would take seconds."""
    forks = _affordable_forks(description) // 4
    return min(forks, FORKS) if forks >= MIN_FORKS else None


def _affordable_forks(description: Description) -> int:
    horizon = description.horizon or 1
    turns = sum(horizon + 1 - turn for turn in default_rounds(horizon))
    return USUAL_WORK // (description.seat_count * len(default_shares(description.seat_count)) * turns)
