import re

import pytest

from finsoc_replays.stats.intervals import wilson
from model_server import ModelServer, Say, valid_answer


def reassured(seen):
    """Runs unless it sees a fifth of the funding committed."""
    share = re.search(r"committed share: ([\d.]+)", seen.user)
    return Say(valid_answer(seen, probability=0 if share and float(share[1]) >= 0.2 else 90))


@pytest.fixture
def played_by_a_model(finsoc):
    with ModelServer(reassured) as server:

        def play(episodes):
            model = ("--model", "openai:m", "--base-url", server.url, "--set", "params.balance_spread=0")
            return finsoc("run", "bank-run", "--episodes", episodes, *model, "--yes", "--json").json["run"], server

        yield play


def test_threshold_gives_both_curves_and_a_figure(finsoc, tmp_path):
    finsoc("run", "bank-rescue", "--episodes", 30)
    found = finsoc("threshold", "latest", "--forks", 30, "--json").json
    assert sum(one["episodes"] for one in found["observed"][0]["bins"]) == 30
    assert [one["round"] for one in found["causal"]] == list(range(1, 13))
    shown = finsoc("threshold", "latest", "--forks", 30, "--at", 1, "--figure", tmp_path / "map.svg").out
    assert "Observed" in shown and "Causal" in shown and (tmp_path / "map.csv").exists()


def test_fork_shows_both_sides(finsoc):
    finsoc("run", "bank-run", "--episodes", 1, "--set", 'agents=[{kind="script",probabilities=[100]}]')
    found = finsoc("fork", "latest", "--episode", 0, "--at", 2, "--commit", 0.5, "--json").json
    assert (found["original"]["success"], found["branch"]["success"]) == (False, True)
    assert finsoc("verify", found["run"]).status == 0
    refused = finsoc("fork", found["original"]["run"], "--at", 40)
    assert refused.status == 2 and "Cannot fork at round 40" in refused.err


def test_without_live_no_call_is_made_and_the_page_prices_the_rest(finsoc, played_by_a_model):
    run, server = played_by_a_model(1)
    calls = len(server.seen)
    shown = " ".join(finsoc("threshold", run, "--at", 1, "--forks", 20).out.split())
    assert "by an emulator" in shown and "add --live: up to 1,400 calls" in shown
    same = finsoc("fork", run, "--at", 1, "--json").json
    assert same["branch"]["series"] == same["original"]["series"] and len(server.seen) == calls


def test_only_invalid_episodes_are_explained(finsoc):
    with ModelServer(lambda seen: Say("no idea") if seen.number % 2 else None) as server:
        model = ("--model", "openai:m", "--base-url", server.url, "--set", "params.rounds=1")
        assert finsoc("run", "bank-run", "--episodes", 1, *model, "--set", "llm.asks=1", "--yes").status == 0
    refused = finsoc("threshold", "latest")
    assert refused.status == 2 and "no valid episode" in refused.err


@pytest.mark.slow
def test_probes_are_priced_capped_resumed_and_kept(finsoc, store, played_by_a_model):
    run, server = played_by_a_model(1)
    before, asked = len(server.seen), ("threshold", run, "--live", "--at", 1, "--calls", 40, "--forks", 50, "--json")
    asked += ("--commit", 0.1, "--commit", 0.2)
    priced = finsoc(*asked, "--dry-run").json
    assert (priced["calls"], priced["most_calls"], len(server.seen)) == (40, 40, before)
    assert "An outside rule has locked" in priced["prompts"][0]["prompt"]
    assert finsoc(*asked, "--token-cap", 12_000).status == 1 and 0 < len(server.seen) - before < 40
    [found] = finsoc("resume", "latest", "--token-cap", 10**6, "--json").json["causal"]
    assert (found["share"], found["answered_by"], len(server.seen) - before) == (0.2, "both", 40)
    assert finsoc("verify", store.runs()[0].id).status == 0
    free = finsoc("threshold", run, "--at", 1, "--commit", 0.2, "--forks", 20, "--json").json
    assert free["experiments"][0]["emulator"]["probes"] == 40 and len(server.seen) - before == 40


@pytest.mark.parametrize("change", [(), ("--set", "mechanism=coalition")])
@pytest.mark.slow
def test_a_live_fork_stops_at_its_cap_and_resumes(finsoc, played_by_a_model, change):
    run, server = played_by_a_model(1)
    calls = len(server.seen)
    assert finsoc("fork", run, "--at", 2, "--commit", 0.2, *change, "--live", "--token-cap", 5000).status != 0
    assert (len(server.seen) - calls) * 450 <= 5000
    assert finsoc("resume", "latest", "--token-cap", 10**6).status == 0
    assert finsoc("sql", "SELECT success FROM episodes WHERE run LIKE '%fork%'", "--json").json == [{"success": True}]
    assert finsoc("verify", "latest").status == 0


def test_an_interrupted_episode_forks_live_only(finsoc):
    with ModelServer() as server:
        model = ("--model", "openai:m", "--base-url", server.url, "--set", "params.rounds=4")
        finsoc("run", "bank-run", "--episodes", 1, *model, "--token-cap", 20_000)
        refused = finsoc("fork", "latest", "--at", 1)
        assert refused.status == 2 and "--live" in refused.err
        found = finsoc("fork", "latest", "--at", 1, "--live", "--yes", "--json").json
    assert (found["original"]["valid"], found["branch"]["valid"]) == (None, True)


def test_models_are_never_briefed_on_rules_that_begin_later(finsoc, played_by_a_model):
    run, _ = played_by_a_model(1)
    live = ("--live", "--token-cap", 10**7)
    assert finsoc("fork", run, "--at", 3, "--set", "params.cap=2", *live).status == 0
    refused = finsoc("fork", "latest", "--at", 1, "--commit", 0.2, *live)
    assert refused.status == 2 and "change at round 3" in refused.err


@pytest.mark.slow
def test_an_emulator_in_a_fork_is_named(finsoc, played_by_a_model):
    run, _ = played_by_a_model(1)
    found = finsoc("fork", run, "--at", 2, "--commit", 0.2, "--json").json
    assert "an emulator from round 2 (no agent has answered under such a lock)" in found["branch"]["agents"]
    assert found["branch"]["success"] is False and finsoc("verify", found["run"]).status == 0
    refused = finsoc("fork", run, "--at", 2, "--commit", 0.2, "--repeats", 30)
    assert refused.status == 2 and "effect is unknown" in refused.err
    assert finsoc("fork", run, "--at", 2, "--repeats", 3).status == 0
    keyless = ("--live", "--base-url", "http://127.0.0.1:1/v1", "--price", "openai:m=1,1", "--json")
    assert finsoc("fork", run, "--at", 2, *keyless).json["calls"] == 0


def test_fragility_is_a_fit_in_which_every_mechanism_helps(finsoc):
    found = finsoc("reproduce", "fragility", "--episodes", 400, "--json").json
    assert len(found["cells"]) == 12 and found["fitted"]
    for first in (0, 4, 8):
        alone, *helped = found["cells"][first : first + 4]
        low, high = wilson(alone["published"]["successes"], 35)
        assert low < alone["success"]["rate"] < high
        assert all(cell["success"]["rate"] > alone["success"]["rate"] for cell in helped)
    assert "This is a fit" in finsoc("scorecard", "latest", "--published").out


def test_trajectories_carry_an_ended_episode_forward(finsoc):
    panic = 'agents=[{kind="script",probabilities=[0,100]}]'
    finsoc("run", "bank-run", "--episodes", 2, "--set", panic, "--set", "params.balance_spread=0")
    [cell] = finsoc("scorecard", "latest", "--json").json["cells"]
    assert cell["trajectory"] == {
        "intent_margin": [0.0] * 12,
        "intent": [0] + [1] * 11,
        "withdrawn": [0, 3, 6] + [9] * 9,
        "committed": [0] * 4 + [None] * 8,
    }
