"""Stress matches history, lasts as long as a crisis, and does not depend on how the prices are cut into blocks."""

from itertools import pairwise

import numpy as np
import pytest

from benchmarks.stress_table import SESSION, falls_caught, intraday, minute_bars, stress_of, stressed_share
from finsoc_engine.monitor.grouped_scan import GroupedScan
from finsoc_engine.monitor.quotes import Quotes, with_bars
from finsoc_engine.monitor.stress import price_stress


def test_the_large_falls_of_the_sp500_are_stress():
    caught, falls = falls_caught("sp500", 0.04)
    assert falls == 31
    assert caught >= 29


@pytest.mark.parametrize(
    ("name", "first", "start", "stop", "least", "most"),
    [
        ("sp500", "1999", "2008-11", "2009-04", 0.7, 1),
        ("sp500", "2008-05", "2008-11", "2009-04", 0.7, 1),
        ("sp500", "1999", "2017", "2018", 0, 0.08),
        ("sp500", "2017", "2017", "2018", 0, 0.08),
        ("sp500", "1999", "2018-02-05", "2018-02-13", 1, 1),
        ("sp500", "1999", "2008-09-15", "2008-09-16", 1, 1),
        ("sp500_long", "2020", "2020-02-24", "2020-05", 0.9, 1),
        ("oil", "1986", "2008-10", "2009-04", 0.7, 1),
    ],
)
def test_crises_are_stress_and_calm_years_are_not(name, first, start, stop, least, most):
    assert least <= stressed_share((name,), first, start, stop) <= most


def test_a_crisis_ends_with_its_moves_and_a_lasting_change_becomes_normal():
    moves = np.random.default_rng(0).normal(0, 0.007, (2, 20, 1200))
    moves[0, :, 30:180] *= 4
    moves[1, :, 30:] *= 3
    scan = GroupedScan.dense({}, 40, range(1, 1201))
    crisis, change = price_stress(Quotes(scan, np.exp(moves.cumsum(axis=2)).ravel())).reshape(moves.shape) >= 2
    assert crisis[:, 130:180].mean() > 0.9
    assert crisis[:, 190:260].mean() < 0.2
    assert change[:, 1100:].mean() < 0.1


@pytest.mark.parametrize("bar", [1, 60])
def test_nights_openings_and_bounce_are_no_stress_but_a_turbulent_fortnight_is(bar):
    calm, turbulent, later = intraday(0.015, bar, seeds=8)
    assert max(calm, later) < 0.08
    assert turbulent > 0.9


def test_a_steady_fall_shows_in_minute_bars_of_which_none_is_large():
    times, prices = minute_bars(1, 0.008, np.ones((5, SESSION)))
    prices[-1] *= 1 - np.clip(np.arange(SESSION) - 120, 0, 180) * 0.035 / 180
    assert (stress_of(times.ravel(), prices.ravel())[-SESSION:][210:300] >= 2).all()


def test_hourly_prices_show_that_a_short_crash_is_over():
    moves = np.random.default_rng(0).normal(0, 0.003, (20, 50, 24))
    moves[:, 36, 8:16] = -0.04
    times = np.datetime64("2026-01-05T00:00:00") + np.arange(50 * 24).astype("timedelta64[h]")
    stress = np.array([stress_of(times, 100 * np.exp(path.cumsum())) for path in moves]).reshape(moves.shape)
    assert (stress[:, 36, 8:] >= 2).all()
    assert (stress[:, 39:46] >= 2).mean() < 0.15


def test_every_horizon_gives_the_same_however_it_is_cut():
    rng = np.random.default_rng(2)
    gaps = np.concatenate([np.full(40, 86_400), rng.choice([60, 900, 3600, 70_000], 460, p=[0.4, 0.3, 0.2, 0.1])])
    price = np.exp(rng.normal(0, 0.01, (2, 500)).cumsum(axis=1) * 3).round(2)
    clock = np.tile(gaps.cumsum().astype(float), (2, 1))

    def cut(edges):
        memory, parts = {}, []
        for a, b in pairwise(edges):
            scan = GroupedScan.dense(memory, 2, range(a + 1, b + 1))
            parts.append(price_stress(Quotes(scan, price[:, a:b].ravel(), clock[:, a:b].ravel())).reshape(2, -1))
        return np.hstack(parts)

    np.testing.assert_array_equal(cut([0, 7, *range(100, 300), 411, 500]), cut([0, 500]))


def test_quotes_give_the_returns_between_turns_and_those_from_before_the_log():
    bars = {"turn": np.array([1, 1, 1, 1, 2, 2]), "price": np.exp([0, 1, 3, 6, 10, 15]), "clock": np.arange(6.0)}
    bars |= {"delay": np.array([np.nan] * 3 + [0] * 3), "source": np.ones(6)}
    quotes = with_bars(GroupedScan.dense({}, 1, range(1, 4)), np.full(3, np.nan), np.zeros(3), bars, np.zeros(6, int))
    np.testing.assert_allclose(quotes.returns, [3, 9, 0])
    np.testing.assert_allclose(quotes.earlier_returns(3)[1], [[0, 1, 2]])
