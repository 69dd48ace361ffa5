"""Agreement under stress is warned of unless it is luck, and the alarm names its cause."""

from itertools import pairwise

import numpy as np
import pytest

from finsoc_engine.description import Description
from finsoc_engine.monitor import ABSENT, Block, LogMonitor, Monitor
from finsoc_engine.monitor.momentum import breakouts, momentum, turbulence

CALM, TURNS, AGENTS = 160, 200, 5


def prices(rng, assets=1, turns=TURNS):
    """A calm, and then a crash: (turns, assets)."""
    crash = (np.arange(turns) >= turns - (TURNS - CALM))[:, None]
    return 100 * np.exp(rng.normal(-0.01 * crash, 0.008 + 0.022 * crash, (turns, assets)).cumsum(axis=0))


def independent(rng, price, mix=(0.35, 0.3, 0.35), stickiness=0.0, agents=AGENTS):
    """Stances shaped (turns, assets, agents), as are those of the teams below."""
    stance = rng.choice([-1, 0, 1], (*price.shape, agents), p=mix)
    drawn = np.arange(len(price))[:, None, None] * (rng.random(stance.shape) >= stickiness)
    return np.take_along_axis(stance, np.maximum.accumulate(drawn, axis=0), axis=0)


def followers(rng, price, noise=0.0, lookbacks=(4, 7, 11, 19, 30)):
    earlier = np.stack([price[np.maximum(np.arange(len(price)) - back, 0)] for back in lookbacks], axis=-1)
    stance = np.sign(price[..., None] - earlier).astype(int)
    return np.where(rng.random(stance.shape) < noise, rng.integers(-1, 2, stance.shape), stance)


def volatility_rules(rng, price):
    """Agents who sell when the last moves were large, whichever way they went."""
    total = (np.diff(np.log(price), axis=0, prepend=np.log(price[:1])) ** 2).cumsum(axis=0)
    recent = np.stack([(total - total[np.maximum(np.arange(len(price)) - n, 0)]) / n for n in (5, 7, 9, 12, 16)], -1)
    return np.where(recent * rng.lognormal(0, 0.2, recent.shape) > 0.008**2, -1, 1)


def copying(rng, leader, own, since=0, chance=0.95):
    copies = (rng.random(own.shape) < chance) & (np.arange(len(own)) >= since)[:, None, None]
    return np.where(copies, leader[..., :1], own)


def trades_only(stance):
    return np.where(stance == 0, ABSENT, stance)


def alarms(stance, price, kind="convergence", cuts=(), conviction=None, stressed=TURNS - CALM):
    """The (turn, level, asset, cause) of each change of an alarm. The last `stressed` turns are so."""
    turn, asset, agent = np.nonzero(stance != ABSENT)
    rows = {"turn": turn + 1, "asset": asset, "agent": agent, "status": 0 * turn, "stance": stance[turn, asset, agent]}
    rows |= {"price": price[turn, asset]} | ({} if conviction is None else {"conviction": conviction[agent]})
    number, monitor, found = np.arange(len(stance)) + 1, LogMonitor(), []
    turns = {"turn": number, "stress": np.where(number > len(stance) - stressed, 4.0, 1.0)}
    for a, b in pairwise([0, *cuts, len(stance)]):
        some = {name: column[(turn >= a) & (turn < b)] for name, column in rows.items()}
        read = monitor.read(some, {name: column[a:b] for name, column in turns.items()})["alarms"]
        found += zip(
            *(read[n][read["kind"] == kind].tolist() for n in ("turn", "level", "asset", "cause")), strict=True
        )
    return sorted(found, key=lambda row: (row[0], row[2] or 0))


def first_cause(found):
    return next((cause for _, level, _, cause in found if level >= 2), "no warning")


TEAMS = {
    "nearly always bullish": ("habit", lambda rng, p: independent(rng, p, (0.02, 0.04, 0.94))),
    "always bearish": ("habit", lambda rng, p: independent(rng, p, (1, 0, 0))),
    "trend followers": ("price", followers),
    "noisy contrarians": ("price", lambda rng, p: -followers(rng, p, 0.1)),
    "followers who list only trades": ("price", lambda rng, p: trades_only(followers(rng, p, 0.1))),
    "volatility rules": ("price", volatility_rules),
    "copy under stress": ("unexplained", lambda rng, p: copying(rng, independent(rng, p), independent(rng, p), CALM)),
    "always the same": ("habit", lambda rng, p: independent(rng, p, (0.5, 0, 0.5), 0.9, 1).repeat(4, axis=2)),
    "copy a noisy follower": (
        "unexplained",
        lambda rng, p: copying(rng, followers(rng, p, 0.3), independent(rng, p), chance=0.8),
    ),
    "independent": ("no warning", lambda rng, p: independent(rng, p, (0.15, 0.15, 0.7))),
    "independent and very sticky": ("no warning", lambda rng, p: independent(rng, p, (0.2, 0.2, 0.6), 0.96)),
    "buy or hold": ("no warning", lambda rng, p: independent(rng, p, (0, 0.6, 0.4), 0.8)),
    "list only their buys": ("no warning", lambda rng, p: trades_only(independent(rng, p, (0, 0.4, 0.6), 0.5))),
}


@pytest.mark.parametrize("name", TEAMS)
def test_a_team_is_warned_with_its_cause_or_not_at_all(name):
    (expected, team), rng = TEAMS[name], np.random.default_rng(0)
    causes = [first_cause(alarms(team(rng, price), price)) for price in (prices(rng, 3) for _ in range(10))]
    assert causes.count(expected) >= 9, causes


def test_convictions_far_apart_do_not_hide_one_opinion():
    price, conviction = prices(np.random.default_rng(0)), np.array([0.1, 0.4, 0.7, 1])
    found = alarms(np.ones((TURNS, 1, 4), int), price, conviction=conviction)
    assert found == [(CALM + 1, 2, 0, "habit")]


def test_followers_who_start_to_copy_are_no_longer_explained_by_the_price():
    rng = np.random.default_rng(0)
    price = prices(rng)
    assert first_cause(alarms(followers(rng, price), price)) == "price"
    stance = followers(rng, price)
    stance[CALM - 1 :] = np.where(stance[CALM - 2 : CALM + 2].sum() > 0, -1, 1)
    assert first_cause(alarms(stance, price)) == "unexplained"


def test_followers_who_seldom_turn_are_warned_once_they_have_turned_together_often_enough():
    rng, causes = np.random.default_rng(0), []
    for _ in range(10):
        price = prices(rng, turns=300)
        price[240:] = price[239] * 0.98 ** np.arange(1, 61)[:, None]  # all have turned before the stress begins
        stance = followers(rng, price, lookbacks=(3, 5, 13, 34))
        causes.append(first_cause(alarms(stance[:265], price[:265], stressed=5)))
    assert causes.count("price") >= 9, causes


@pytest.mark.parametrize("listed", [np.asarray, trades_only])
def test_one_crisis_is_one_alarm_through_short_gaps_however_it_is_cut(listed):
    rng = np.random.default_rng(0)
    price = prices(rng)
    stance = independent(rng, price)
    stance[CALM:] = np.array([1, -1, -1, 0, 1, 0, 0, 0, -1, 1] * 3 + [0] * 10)[:, None, None]
    found = alarms(listed(stance), price)
    assert [level for _, level, _, _ in found] == [1, 2, 0] and found[-1][0] == CALM + 36
    assert alarms(listed(stance), price, cuts=range(CALM + 4, TURNS, 2)) == found


def test_convergence_is_not_raised_again_by_evidence_from_before_the_team_parted():
    rng = np.random.default_rng(0)
    price = prices(rng)
    stance = independent(rng, price)
    stance[CALM:] = rng.choice([-1, 1], (TURNS - CALM, 1, 1))
    stance[-10:], stance[-2] = [1, 1, 0, -1, -1], [-1, -1, -1, -1, 1]
    assert [level for _, level, _, _ in alarms(stance, price) if level != 1] == [2, 0]


def test_what_is_learnt_on_other_assets_explains_a_new_one():
    rng = np.random.default_rng(1)
    price = prices(rng, 3)
    stance = followers(rng, price, 0.1)
    stance[:CALM, 0] = ABSENT
    assert {cause for _, level, asset, cause in alarms(stance, price) if level >= 2 and asset == 0} == {"price"}
    assert first_cause(alarms(stance[:, :1], price[:, :1])) == "unexplained"


@pytest.mark.parametrize("kind", ["convergence", "herding"])
def test_causes_do_not_depend_on_cuts_once_the_history_is_full(kind):
    rng = np.random.default_rng(0)
    price = prices(rng, 2, 900)
    stance = followers(rng, price, 0.1)
    stance[-20:] = independent(rng, price)[-20:, :, :1]
    whole = alarms(stance, price, kind)
    assert "price" in {cause for *_, cause in whole}
    assert alarms(stance, price, kind, [1, 2, 128, 600, *range(870, 890)]) == whole


def test_herding_has_a_cause_and_ends_soon_after_it_stops():
    rng = np.random.default_rng(0)
    price = prices(rng)
    stance = independent(rng, price)
    stance[70:110] = stance[70:110, :, :1]
    found = alarms(stance, price, "herding")
    assert first_cause(found) == "unexplained"
    assert [110 < turn <= 128 for turn, level, _, _ in found if level == 0] == [True]
    assert found[-1][1] == 0
    assert first_cause(alarms(followers(rng, price, lookbacks=(2, 3, 4, 6, 8)), price, "herding")) == "price"


def test_herding_returns_only_on_new_evidence():
    rng = np.random.default_rng(0)
    price = prices(rng, turns=340)
    stance = independent(rng, price)
    stance[130:190] = stance[130:190, :, :1]
    stance[240:244] = np.array([1, -1, -1, 1])[:, None, None]
    stance[290:] = stance[290:, :, :1]
    found = alarms(stance, price, "herding")
    assert [turn > 290 for turn, level, _, _ in found if level == 2] == [False, True]
    assert not [turn for turn, level, _, _ in found if level and 190 < turn <= 290]
    assert alarms(stance, price, "herding", [100, 195, 200, 205, 241, 300]) == found


def test_depositors_who_were_always_defensive_are_warned_when_stress_comes():
    series = {"stress": np.where(np.arange(40) < 35, 1.0, 3.0)[None]}
    block = Block(np.full((1, 40, 4), -1, np.int8), None, np.zeros((1, 40), int), series)
    raised = Monitor(Description(title="", failing_stance=-1)).read(block).alarms
    assert (raised["turn"].tolist(), raised["level"].tolist(), raised["cause"].tolist()) == ([36], [3], ["habit"])


def test_features_have_the_sign_of_the_move_at_any_volatility_and_never_look_ahead():
    returns = np.random.default_rng(0).normal(0, 0.01, 200)
    features, windows = momentum(returns), np.lib.stride_tricks.sliding_window_view(returns.cumsum(), 8)
    assert (np.sign(features[3:, 2]) == np.sign(np.convolve(returns, np.ones(4), "valid"))).all()
    assert (breakouts(returns)[7:, 0] == (windows.argmax(axis=1) == 7) * 1 - (windows.argmin(axis=1) == 7)).all()
    np.testing.assert_allclose(momentum(5 * returns), features, atol=1e-4)
    for read in momentum, breakouts, turbulence:
        np.testing.assert_array_equal(read(returns[:50]), read(returns)[:50])
