"""The threshold explorer, blame on the grid, and changing a decision."""

import json
import re
import sys

import numpy as np
import pytest

from finsoc_engine import Scenario
from finsoc_replays.forks import experiment_plan, fork_change
from finsoc_replays.runner.plan import Plan
from finsoc_replays.threshold import Question
from finsoc_replays.threshold.exploration import Exploration, ThresholdMap
from finsoc_tui.app.playback.playhead import Playhead
from finsoc_tui.app.screens import threshold_map
from finsoc_tui.app.screens.episode import EpisodeScreen
from finsoc_tui.app.screens.home import HomeScreen
from finsoc_tui.app.screens.starting import start
from model_runs import bank, play, rows
from model_server import ModelServer, Say
from piloting import using
from playing import stored

SEED = 130


def paused(run):
    return EpisodeScreen(run, 0, Playhead(playing=False))


async def test_snapshots_of_who_started_a_run_and_what_would_have_stopped_it(store, monkeypatch):
    monkeypatch.setattr("finsoc_replays.threshold.defaults.FORKS", 200)
    run = stored(store, "bank-spooked", episodes=1, seed=SEED)
    async with using(store, paused(run), then="Who started it") as user:
        await user.press("o", then=["★ depositor-6, in round 2", "round 2/12"])
        await user.matches_at_both_sizes("blame")
        await user.press("t", then="200 futures")
        await user.matches_at_both_sizes("threshold")
        await user.press("right", "up", "enter", then=["20% of the funding locked from round 2", "B survived"])
        await user.press("escape", "escape", "enter", "f", then="it was “decide: probability 100")
        await user.press("0", "enter", then=["forced depositor-6 = 0", "They part in round 2"])


@pytest.mark.parametrize(("scenario", "series"), [("bank-rescue", "distance"), ("crowdfunding", "pool")])
def test_a_stored_future_is_the_one_that_the_fan_drew(store, scenario, series):
    run = stored(store, scenario, episodes=3)
    fan = Exploration(run, Question(cell=0, forks=30), "").fans.fan(2, 0.2)
    assert len(fan.futures) == 30
    future = fan.futures[-1]
    change = fork_change(run, future.episode, 2, 0.2)
    branch = play(store, experiment_plan(run, future.episode, [change], future=future.number))
    path = rows(store, f"SELECT {series} AS value FROM turns WHERE run = ? ORDER BY turn", branch)
    assert np.allclose([row["value"] for row in path], future.path, atol=1e-4)
    assert rows(store, "SELECT success FROM episodes WHERE run = ?", branch) == [{"success": future.success}]


def test_a_chance_below_the_target_is_never_shown_as_the_target():
    shown = ThresholdMap(0, [1], [0], 0.8, {}, "", "", [], [], "", False, False)
    assert [shown.percent(chance) for chance in (0.784, 0.796, 0.8, 0.806, np.nan)] == ["78%", "79%", "80%", "81%", "?"]


async def test_a_python_function_is_imported_only_after_the_user_allows_it(store, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "calm_depositor.py").write_text("def decide(situation):\n    return {'probability': 0}\n")
    scenario = Scenario(world="bank-run", params={"rounds": 1}, model="python:calm_depositor:decide", episodes=1)
    async with using(store, HomeScreen()) as user:
        for answer in "ny":
            started = user.app.run_worker(start(user.screen, Plan([scenario])))
            await user.sees("Run this Python code?", "calm_depositor:decide")
            assert "calm_depositor" not in sys.modules and not store.runs()
            await user.press(answer)
            assert bool(await started.wait()) == bool(store.runs()) == (answer == "y")


@pytest.mark.slow
async def test_models_are_asked_only_after_the_cost_is_shown(store, monkeypatch):
    monkeypatch.setenv("FINSOC_PRICES", "openai:m=1,4")
    monkeypatch.setattr(threshold_map, "REFIT_SECONDS", 0.05)
    monkeypatch.setattr("finsoc_replays.threshold.defaults.CALLS", 40)
    monkeypatch.setattr("finsoc_replays.threshold.defaults.FORKS", 100)

    def depositor(seen):
        calm = "locked" in seen.user or seen.user.endswith("Stay.")
        return Say(json.dumps({"probability": 0 if calm else 100, "explanation": "So."}))

    with ModelServer(depositor) as server:
        run = play(store, bank(server, episodes=1), confirmed=True)
        recorded = len(server.seen)
        async with using(store, paused(run), then="Who started it") as user:
            await user.press("f", then="in a sentence")
            user.screen.fields["prompt"].insert("Stay.")
            await user.sees("Live. 1 episode")
            await user.press("ctrl+s", then=["Ask the models in this fork?", "Estimated cost: $0.0"])
            assert len(server.seen) == recorded
            await user.press("y", then=["another prompt for depositor-0", "A failed; B failed"])
            [edited] = server.seen[recorded:]  # the others' prompts are unchanged, and their replies reused
            assert (edited.system, edited.user[-5:]) == (server.seen[0].system, "Stay.")

            await user.press("escape", "t", then=["Not known yet", "m ask the models"])
            await user.press("m", then=["Ask the models about round 1?", "about 40 calls", "stops at its budget"])
            assert len(server.seen) == recorded + 1
            await user.press("y")
            await user.until(lambda: "in 40 probes" in user.screen.state.map.method and not user.screen.working)
            assert len(re.findall(r"\d\?", user.text)) < 4
