import runpy
from pathlib import Path

import pytest

from finsoc_engine import Scenario
from finsoc_engine.simulation import Simulation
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


@pytest.mark.parametrize(
    ("keys", "outside"),
    [
        ({}, None),
        ({"params": {"regime": "contraction"}}, "other values of regime, asset_return, sale_price"),
        ({"agents": [{"kind": "script", "probabilities": [60]}]}, "not all are rule agents"),
    ],
)
def test_the_cascade_alarm_says_when_a_run_is_outside_the_fit(keys, outside):
    messages = [
        alarm["message"] for alarm in played(range(4), world="bank-run", **keys)["alarms"] if alarm["kind"] == "cascade"
    ]
    assert outside in messages[0] if outside else "Outside" not in messages[0]
    label = next(
        one.label
        for one in Simulation.of(Scenario(world="bank-run", **keys)).description.series
        if one.name == "forecast"
    )
    assert ("outside" in label) == bool(outside)
