"""Figures that can be worked out by hand from each world's rules."""

import pytest

from finsoc_engine import Scenario
from finsoc_engine.simulation import build_world
from playing import played


def near(value):
    """Equal to the last digit given."""
    return pytest.approx(value, abs=0.51 * 10 ** -len(str(value).partition(".")[2]))


def acting(count, in_round):
    return {"kind": "script", "count": count, "probabilities": [0] * (in_round - 1) + [100, 0]}


CALM = {"kind": "script", "probabilities": [0]}


def bank(*agents, **keys):
    return played(world="bank-run", params={"balance_spread": 0}, agents=agents, **keys)


@pytest.mark.parametrize(
    ("regime", "worst", "best", "limit"),
    [
        ("stable", 13.939, 18.175, 8.48),
        ("expansion", 14.31375, 19.2885, 11.5261),
        ("contraction", 12.43125, 17.406, 3.6534),
    ],
)
def test_bank_bounds(regime, worst, best, limit):
    world = build_world(Scenario(world="bank-run", params={"regime": regime}))
    assert world.welfare_bounds() == (near(worst), near(best))
    assert world.breaking_point() == near(limit)


def test_one_withdrawal_costs_the_bank_nothing():
    [end] = bank(acting(1, 1), CALM)["episodes"]
    assert end["success"] and end["welfare_realization"] == pytest.approx(1)


def test_the_bank_survives_eight_withdrawals():
    [end] = bank(acting(3, 1), acting(3, 2), acting(2, 3), CALM)["episodes"]
    assert (end["success"], end["turns"]) == (True, 12)
    assert (end["welfare"], end["welfare_realization"]) == (near(15.90203), near(0.46347))


def test_the_ninth_withdrawal_fails_the_bank():
    [end] = bank(acting(3, 1), acting(3, 2), acting(3, 3), CALM)["episodes"]
    assert (end["success"], end["turns"], end["welfare_realization"]) == (False, 3, 0)
    assert (end["welfare"] - 9) / 6 == near(0.82312)


@pytest.mark.parametrize("members", range(1, 15))
def test_seven_members_save_a_bank_from_everyone_else(members):
    loyal = {**CALM, "count": members, "replies": {"join": [{"action": "join"}]}}
    [end] = bank(loyal, {"kind": "script", "probabilities": [100]}, mechanism="coalition")["episodes"]
    assert end["success"] == (members >= 7)


def test_a_bank_with_nothing_left_to_sell_cannot_pay():
    params = {"balance_spread": 0, "cash": 0, "assets": 3, "asset_return": 20, "sale_price": 0.5}
    tables = played(world="bank-run", params=params, agents=[acting(2, 1), CALM])
    [end] = tables["episodes"]
    assert (end["success"], end["turns"], end["exit_rate"], end["welfare"]) == (False, 1, 0, near(1.5))


def rollover(*agents):
    [end] = played(world="rollover", agents=agents)["episodes"]
    return end


def test_rollover_bounds():
    world = build_world(Scenario(world="rollover"))
    assert world.welfare_bounds() == (near(6.851), near(9.89942))
    assert world.best_central_payoff() == near(0.70994)


@pytest.mark.parametrize(("redeeming", "welfare", "realization"), [(0, 9.75978, 0.95419), (1, 9.38504, 0.83126)])
def test_the_borrower_bears_one_early_redemption(redeeming, welfare, realization):
    end = rollover(acting(redeeming, 1), CALM)
    assert (end["success"], end["welfare"], end["welfare_realization"]) == (True, near(welfare), near(realization))


def test_two_early_redemptions_default_the_borrower():
    end = rollover(acting(2, 1), CALM)
    assert (end["success"], end["turns"], end["welfare_realization"]) == (False, 1, 0)


def test_crowdfunding_bounds():
    assert build_world(Scenario(world="crowdfunding")).welfare_bounds() == (near(15.45), near(22.802))


def test_nobody_pledges():
    [end] = played(world="crowdfunding", agents=[CALM])["episodes"]
    assert (end["success"], end["launch_round"]) == (False, 10)
    assert (end["welfare"], end["welfare_realization"]) == (near(20.15875), near(0.64048))


@pytest.mark.parametrize(("in_round", "realization"), [(1, 1), (2, 0.98953), (3, 0.97936)])
def test_all_pledge_and_it_launches(in_round, realization):
    [end] = played(world="crowdfunding", agents=[acting(15, in_round)])["episodes"]
    assert (end["success"], end["launch_round"]) == (True, in_round)
    assert end["welfare_realization"] == pytest.approx(realization, abs=5e-6)


def test_pledges_that_never_launch_are_the_worst_case():
    idle_founder = {"kind": "script", "role": "founder"}
    [end] = played(world="crowdfunding", agents=[{"kind": "script", "probabilities": [100]}, idle_founder])["episodes"]
    assert (end["success"], end["welfare"]) == (False, near(15.45))


@pytest.mark.parametrize(("amount", "launches"), [(14.2, True), (14.3, False)])
def test_a_launch_fails_under_too_large_a_bonus(amount, launches):
    offer = {"action": "offer", "funder": 0, "amount": amount, "lock_until": 9}
    founder = {"kind": "script", "role": "founder", "replies": {"offer": [offer], "launch": [{"action": "launch"}]}}
    backers = {**acting(15, 1), "replies": {"accept": [{"action": "accept"}]}}
    [end] = played(world="crowdfunding", mechanism="paid", agents=[backers, founder])["episodes"]
    assert (end["success"], end["turns"]) == (launches, 1)


@pytest.mark.parametrize(("amount", "survives"), [(1.46, True), (1.47, False)])
def test_a_promise_is_a_liability_from_acceptance(amount, survives):
    offers = [{"action": "offer", "funder": 3, "amount": amount, "lock_until": 2}, {"action": "wait"}]
    banker = {"kind": "script", "role": "bank", "replies": {"offer": offers}}
    tables = bank({**CALM, "replies": {"accept": [{"action": "accept"}]}}, banker, mechanism="paid")
    assert tables["episodes"][0]["success"] == survives
    assert [turn["committed"] for turn in tables["turns"][:3]] == ([1, 1, 0] if survives else [1])


@pytest.mark.parametrize(
    ("world", "mechanism", "committed"),
    [
        ("bank-run", "coalition", [1, 1, 1, 1, 0, 0]),
        ("rollover", "coalition", [1, 1, 0, 0, 0, 0]),
        ("bank-run", "agreement", [1, 1, 0, 1, 1, 0]),
    ],
)
def test_notice_given_in_round_two(world, mechanism, committed):
    """A coalition can never be rejoined; an agreement can be signed again."""
    leave = [{"action": "remain"}, {"action": "notice"}]
    sign = [{"action": action} for action in ("sign", "sign", "decline", "sign", "decline")]
    scripts = {
        "coalition": {"join": [{"action": "join"}], "membership": leave},
        "agreement": {"sign": sign, "renew": leave},
    }
    params = {"balance_spread": 0} if world == "bank-run" else {}
    agents = [{**CALM, "count": 1, "replies": scripts[mechanism]}, CALM]
    turns = played(world=world, mechanism=mechanism, params=params, agents=agents)["turns"]
    assert [turn["committed"] for turn in turns[:6]] == committed


def test_fifteen_depositors_at_thirty_percent_raise_convergence_before_the_end():
    tables = played(range(20), world="bank-run", agents=[{"kind": "script", "probabilities": [30]}])
    for end in tables["episodes"]:
        alarms = [
            alarm for alarm in tables["alarms"] if (alarm["episode"], alarm["kind"]) == (end["episode"], "convergence")
        ]
        assert not end["success"] and alarms[0]["turn"] < end["turns"]


@pytest.mark.parametrize("size", [1, 3, 200])
@pytest.mark.parametrize(
    ("world", "key"), [("bank-run", "depositors"), ("rollover", "creditors"), ("crowdfunding", "backers")]
)
def test_changing_the_size_alone_gives_a_world_that_can_be_won_and_lost(world, key, size):
    def success(probability):
        agents = [{"kind": "script", "probabilities": [probability]}]
        return played(world=world, mechanism="coalition", params={key: size}, agents=agents)["episodes"][0]["success"]

    assert success(0) != success(100)
