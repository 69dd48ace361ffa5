"""Figures that can be worked out by hand from each world's rules."""

import pytest

from finsoc_engine import Scenario
from finsoc_engine.society import build_world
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
