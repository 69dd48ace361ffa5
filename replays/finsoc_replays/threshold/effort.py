"""How fine a map is made by default. Its work grows with the funders and the square of the rounds."""

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.description import Description

FORKS, FEWEST_FORKS = 1_000, 100
MOST_ROUNDS = 30
FINEST_GRID, USUAL_GRID = 20, 15  # up to 20 funders, shares go one funder at a time
USUAL_WORK = 200_000_000  # funders' turns: a few seconds


def usual_rounds(last: int) -> list[int]:
    """All of them or, in a long episode, a spread that is densest at the start."""
    if last <= MOST_ROUNDS:
        return list(range(1, last + 1))
    steps = np.arange(MOST_ROUNDS)
    spread: list[int] = (1 + steps + (last - MOST_ROUNDS) * steps**2 // steps[-1] ** 2).tolist()
    return spread


def usual_shares(funders: int) -> Array:
    steps = funders if funders <= FINEST_GRID else USUAL_GRID
    return np.arange(steps + 1) / steps


def usual_forks(about: Description) -> int:
    return min(max(_affordable_forks(about), FEWEST_FORKS), FORKS)


def quick_forks(about: Description) -> int | None:
    """For a map that is not the main thing asked for. None where even a rough one would take seconds."""
    forks = _affordable_forks(about) // 4
    return min(forks, FORKS) if forks >= FEWEST_FORKS else None


def _affordable_forks(about: Description) -> int:
    horizon = about.horizon or 1
    turns = sum(horizon + 1 - turn for turn in usual_rounds(horizon))
    return USUAL_WORK // (about.seat_count * len(usual_shares(about.seat_count)) * turns)
