"""A share split is no stress, and a crash is no split."""

import numpy as np
import pytest

from finsoc_engine.arrays import stacked
from finsoc_engine.monitor import LogMonitor

TURNS, JUMP = 40, 25
WEEKDAYS = np.busday_offset("2026-01-05", np.arange(TURNS)).astype("datetime64[us]")
ALL_WEEK = WEEKDAYS[0] + np.arange(TURNS) * np.timedelta64(1, "D")
HOURS = WEEKDAYS[0] + np.arange(TURNS) * np.timedelta64(1, "h")


def walk(volatility=0.01, move=0.004, seed=0):
    moves = np.random.default_rng(seed).normal(0, volatility, TURNS)
    moves[JUMP] = move
    return 600 * np.exp(moves.cumsum())


def jumped(price, factor):
    return price * np.where(np.arange(TURNS) >= JUMP, factor, 1)


def monitored(prices, times=WEEKDAYS, batch=TURNS, overall=False, stances=(-1, 0, 1)):
    """The stress of each row of `turns`, and the jumps, for three agents and a series of prices for each asset."""
    monitor, found = LogMonitor(), []
    for start in range(0, TURNS, batch):
        places = np.arange(start, min(start + batch, TURNS))
        place, asset, agent = (
            axis.ravel() for axis in np.meshgrid(places, range(len(prices)), range(3), indexing="ij")
        )
        rows = {
            "turn": place + 1,
            "agent": agent,
            "asset": asset,
            "status": 0 * agent,
            "stance": np.take(stances, agent),
        }
        turns = {"turn": places + 1} | ({} if times is None else {"time": times[places]})
        if overall:
            turns["price"] = prices[0][places]
        else:
            rows["price"] = np.array(prices)[asset, place]
        found.append(monitor.read(rows, turns)["turns"])
    rows = stacked(found)
    return rows["stress"][np.argsort(rows["turn"], kind="stable")], monitor.jumps


@pytest.mark.parametrize("overall", [False, True])
@pytest.mark.parametrize("factor", [1 / 2, 1 / 3, 1 / 10, 1 / 20, 2, 8])
def test_a_split_gives_the_stress_of_adjusted_prices_in_any_batches(factor, overall):
    prices = [jumped(walk(), factor), walk(seed=1)]
    stress, [jump] = monitored(prices, overall=overall)
    np.testing.assert_allclose(stress, monitored([walk(), walk(seed=1)], overall=overall)[0], rtol=1e-5)
    assert (jump.turn, jump.asset, jump.is_split) == (JUMP + 1, -1 if overall else 0, True)
    for batch in (1, 7):
        again, jumps = monitored(prices, batch=batch, overall=overall)
        np.testing.assert_array_equal(again, stress)
        assert jumps == [jump]


CRASHES = {
    "off the ratio": ([jumped(walk(), 0.46)], WEEKDAYS),
    "an exact halving": ([jumped(walk(move=0), 0.5).round(2)], WEEKDAYS),
    "a halving in a market that never closes": ([jumped(walk(), 0.5)], ALL_WEEK),
    "a wild coin": ([jumped(walk(0.04), 0.25)], ALL_WEEK),
    "within a day": ([jumped(walk(), 0.25)], HOURS),
    "without times": ([jumped(walk(), 0.25)], None),
    "already falling": ([jumped(walk() * np.where(np.arange(TURNS) >= JUMP - 1, 0.85, 1), 0.5)], WEEKDAYS),
    "to a few cents": ([jumped(walk() / 100, 0.1)], WEEKDAYS),
    "all assets at once": ([jumped(walk(seed=seed), 0.5) for seed in range(3)], WEEKDAYS),
}


@pytest.mark.parametrize(("prices", "times"), CRASHES.values(), ids=CRASHES)
def test_a_crash_is_stress(prices, times):
    stress, jumps = monitored(prices, times)
    assert np.nanmax(stress) > 10
    assert not any(jump.is_split for jump in jumps)


@pytest.mark.parametrize("overall", [False, True])
@pytest.mark.parametrize("factor", [1 / 2, 1 / 4, 1 / 10])
def test_a_fall_on_which_the_agents_sell_is_never_hidden(factor, overall):
    stress, [jump] = monitored([jumped(walk(), factor)], overall=overall, stances=(-1, -1, -1))
    assert np.nanmax(stress) > 10
    assert not jump.is_split
