import runpy
from pathlib import Path

import pytest

from finsoc import Mechanism
from finsoc_replays.studies.fragility.published import PUBLISHED
from playing import played

skill = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "forecast_skill.py"))["skill"]


@pytest.mark.parametrize(("world", "mechanism"), PUBLISHED)
def test_the_forecast_beats_the_base_rate_and_the_outflow_rules(world, mechanism):
    found = skill(world, mechanism, 1500)
    assert found.brier < min(found.base_brier, found.outflow_brier)


def test_the_forecast_warns_of_bank_failures_and_is_calibrated():
    found = skill("bank-run", "none", 20_000)
    assert found.caught >= 0.9 and found.precision >= 0.8 and found.calibration <= 0.05


def cascades(tables):
    return [alarm for alarm in tables["alarms"] if alarm["kind"] == "cascade" and alarm["level"]]


def saying(*percents):
    return [{"kind": "script", "probabilities": percents}]


@pytest.mark.parametrize("keys", [{"params": {"regime": "contraction"}}, {"agents": saying(30)}])
def test_others_than_it_was_fitted_on_get_no_chance_of_failure(keys):
    tables = played(range(8), world="bank-run", **keys)
    assert {turn["forecast"] for turn in tables["turns"]} == {None}
    assert {alarm["message"].partition(",")[0] for alarm in cascades(tables)} == {
        "If everyone kept to what they just said"
    }


@pytest.mark.parametrize(("world", "percent"), [("bank-run", 12), ("rollover", 45), ("crowdfunding", 50)])
def test_most_that_are_warned_of_a_steady_pace_fail(world, percent):
    tables = played(range(200), world=world, agents=saying(percent))
    warned = {alarm["episode"] for alarm in cascades(tables)}
    failed = {episode["episode"] for episode in tables["episodes"] if not episode["success"]}
    assert len(warned & failed) >= 0.8 * len(warned) > 0.3 * len(failed)


def test_a_mechanism_that_suspends_in_time_gets_no_warning():
    def gate(limit):
        class Suspension(Mechanism):
            briefing = "Withdrawals stop once too much is out."

            def allow_exits(self, state, turn, asking):
                return asking & (state["withdrawn"] < limit)[:, None]

        return played(range(20), world="bank-run", mechanism=Suspension, agents=saying(60))

    assert not cascades(gate(4))
    assert len(cascades(gate(9))) == 20
