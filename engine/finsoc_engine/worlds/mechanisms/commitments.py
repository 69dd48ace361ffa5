"""The state that records which funders are committed, and the functions that change it.

Per funder: `stake`, `in` (it has not left for good) and `free_from` (the first round in which it may leave).
Per episode: `committed`, `promised` and `locked`.
"""

import numpy as np

from finsoc_engine.arrays import Array, Bools, State, as_column
from finsoc_engine.draws import Draws

TOLERANCE = 1e-9  # sums of balances are not exact
LOCKED = np.int16(32_767)  # as `free_from`: bound to the end by an experiment
UNTIL_NOTICE = np.int16(32_766)


def row_dot(amounts: Array, counted: Bools) -> Array:
    """Each episode's sum of the counted amounts."""
    total: Array = np.einsum("ij,ij->i", amounts, counted.view(np.uint8).astype(amounts.dtype))
    return total


def opened(stake: Array) -> State:
    """Return the opening state, in which nobody is committed."""
    nothing = np.zeros(len(stake))
    book = {"in": np.ones(stake.shape, bool), "free_from": np.zeros(stake.shape, np.int16)}
    return {"stake": stake, **book, "committed": nothing, "promised": nothing, "locked": nothing}


def is_free(state: State, turn: int) -> Bools:
    free: Bools = state["in"] & (state["free_from"] <= turn)
    return free


def put(values: Array, where: Bools, value: Array | np.int16 | int) -> Array:
    """`np.where` for small integers, without its branches."""
    result: Array = values + where * (value - values)
    return result


def bound(state: State, turn: int, free_from: Array) -> State:
    """Return the state with a new `free_from`, and the `committed` total that follows from it."""
    return {**state, "free_from": free_from, "committed": row_dot(state["stake"], free_from > turn)}


def queued_ahead(state: State, turn: int, draws: Draws) -> Array:
    """Return the funding that a lock takes before each funder's: the committed first, then at random.

    It is infinite for those who have nothing to lock.
    """
    stake, free_from = state["stake"], state["free_from"]
    rank = draws.uniform(turn, "lock", stake.shape[1]) - (free_from > turn) - (free_from == LOCKED)
    queue = np.argsort(rank, axis=1) + np.arange(0, stake.size, stake.shape[1])[:, None]
    queued, ahead = (stake * state["in"]).take(queue), np.empty(stake.shape)
    ahead.put(queue, np.where(queued > 0, np.cumsum(queued, axis=1) - queued, np.inf))
    return ahead


def lock(state: State, turn: int, amounts: Array, ahead: Array) -> State:
    """Bind funders to the end, in the order of `queued_ahead`, until each episode's amount is reached."""
    state = bound(state, turn, put(state["free_from"], ahead < amounts[:, None] - TOLERANCE, LOCKED))
    return {**state, "locked": row_dot(state["stake"], state["free_from"] == LOCKED)}


def served(asking: Bools, amounts: Array, cap: Array | float, turn: int, draws: Draws) -> tuple[Bools, Array]:
    """Who is paid, and how much in all: whole requests, in random order, while they fit under the cap."""
    total = row_dot(amounts, asking)
    crowded = np.flatnonzero(total > cap + TOLERANCE)
    if not len(crowded):
        return asking, total
    width = asking.shape[1]
    queue = np.argsort(draws.take(crowded).bits(turn, "queue", width), axis=1) + (crowded * width)[:, None]
    waiting = asking.take(queue)
    queued = amounts.take(queue) * waiting
    waiting &= np.cumsum(queued, axis=1) <= as_column(cap[crowded] if isinstance(cap, np.ndarray) else cap) + TOLERANCE
    paid = asking.copy()
    paid.put(queue, waiting)
    total[crowded] = row_dot(queued, waiting)
    return paid, total
