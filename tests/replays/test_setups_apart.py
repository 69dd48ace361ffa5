"""Cells that differ in anything that can change a prompt or an answer are measured apart."""

import pytest

import finsoc
from finsoc_engine import InputError
from finsoc_engine.scenario import Scenario
from finsoc_replays.forks.setup_settings import differing_settings, settings_text
from finsoc_replays.runner.plan import Plan
from finsoc_replays.studies.fragility.study import scorecard


def differing(*changes):
    scenarios = [Scenario(**{"world": "bank-run", "model": "openai:m"} | change) for change in changes]
    return differing_settings(Plan(scenarios).manifest().cells)


def test_only_what_can_change_an_answer_sets_a_cell_apart():
    assert differing({}, {"llm": {"timeout": 5, "concurrency": 2, "persona": ""}, "seed": 3}) == [{}, {}]
    assert differing({}, {"llm": {"temperature": 0}}) == [{"llm.temperature": None}, {"llm.temperature": 0}]
    calm = {"kind": "llm", "persona": "Calm."}
    assert differing({"llm": {"persona": "Calm."}}, {"agents": [calm | {"count": 3}, calm]}) == [{}, {}]
    first, last = {"agents": [calm | {"count": 3}, {}]}, {"agents": [{}, calm | {"count": 1}]}
    assert differing(first, last) == [{"0-2.persona": "Calm."}, {"14.persona": "Calm."}]
    assert settings_text({"llm.persona": "x" * 99 + "a"}) != settings_text({"llm.persona": "x" * 99 + "b"})


def test_personas_are_scored_and_probed_apart(store):
    async def agent(situation):
        return {"probability": 100 if "Run." in situation.system else 0}

    params = {"depositors": 5, "rounds": 3}
    grid = {"llm.persona": ["Stay.", "Run."], "llm.timeout": [5, 6]}
    run = finsoc.sweep("bank-run", grid, model=agent, episodes=1, params=params, store=store)
    scored = scorecard([run])
    assert [(row.settings["llm.persona"], row.success) for row in scored.scorecard] == [("Stay.", 1), ("Run.", 0)]
    assert "none, llm.persona = Run." in repr(scored.page().blocks)
    asked = {"rounds": [1], "shares": [0, 0.2], "forks": 20}
    live = {"live": True, "calls": 20, "memory": False, "terms": finsoc.Terms(functions={"agent": agent})}
    with pytest.raises(InputError, match="--cell"):
        finsoc.threshold(run, **asked, **live)
    [probed] = finsoc.threshold(run, cell=2, **asked, **live).experiments
    calm, jumpy = finsoc.threshold(run, **asked).experiments
    assert probed.settings == jumpy.settings == {"llm.persona": "Run."}
    assert (calm.emulator.probes, jumpy.emulator.probes, calm.emulator.how_to_ask) == (0, 20, "add --live --cell 0")
