import numpy as np
import pytest

import finsoc as api
from finsoc_replays.store import Writer
from model_runs import seated, sized, states
from model_server import ModelServer

MECHANISMS = ("--vary", "mechanism=none,coalition")
RUMOUR = {"rumours": [[{"turn": 2, "text": "All is well."}], [{"turn": 2, "text": "The auditors have resigned."}]]}


def counting():
    asked = []

    async def depositor(situation):
        asked.append(situation.prompt)
        return {"probability": len(asked) % 3}

    return depositor, asked


def test_cells_share_their_replies_until_a_prompt_differs(store):
    depositor, asked = counting()
    keys = {"model": depositor, "episodes": 2, "params": {"depositors": 4, "rounds": 2}}
    keys["changes"] = {"llm.stateless": True}
    run = api.sweep("bank-run", RUMOUR, store=store, **keys)
    assert sum("a rumour" not in prompt for prompt in asked) == 2 * 4 and len(asked) > 5 * 4
    first = run.sql(
        "SELECT list(probability ORDER BY episode, agent) AS said FROM decisions WHERE turn = 1 GROUP BY episode % 2"
    )
    assert first["said"][0] == first["said"][1]
    estimate = api.estimate("bank-run", RUMOUR, **keys)
    assert estimate.reused == pytest.approx(8, abs=1)


def test_a_function_that_may_keep_state_is_skipped_only_where_the_user_asks(store):
    depositor, asked = counting()
    keys = {"model": depositor, "episodes": 1, "params": {"depositors": 4, "rounds": 2}}
    run = api.sweep("bank-run", RUMOUR, store=store, **keys)
    assert len(asked) == run.decisions.num_rows > 12 and api.estimate("bank-run", RUMOUR, **keys).reused == 0
    api.sweep("bank-run", RUMOUR, store=store, reuse=run, **keys)
    assert len(asked) == run.decisions.num_rows


def test_one_models_servers_share_no_reply(finsoc):
    with ModelServer() as first, ModelServer() as second:
        urls = f"base_url={first.url},{second.url}"
        assert finsoc("sweep", *sized(3, 1, 1), "--model", "openai:m", "--vary", urls, "--yes").status == 0
        assert len(first.seen) == len(second.seen) == 3


@pytest.mark.slow
def test_a_pilot_is_topped_up_or_reused_and_no_reply_is_bought_twice(finsoc, store):
    with ModelServer() as server:
        options = (*seated(server), *MECHANISMS, "--token-cap", 10**7, "--json")
        pilot = finsoc("sweep", *sized(3, 1, 1), *options).json["run"]
        bought = len(server.seen)
        dry = finsoc("sweep", *sized(3, 1, 2), *options, "--reuse", pilot, "--dry-run").json
        reusing = finsoc("sweep", *sized(3, 1, 2), *options, "--reuse", pilot).json["run"]
        added = len(server.seen) - bought
        topped = finsoc("resume", pilot, "--episodes", 2, "--yes", "--json").json
    assert dry["reused"] == pytest.approx(bought, abs=2) and 0 < added == len(server.seen) - bought - added
    assert store.find(reusing).manifest.summary["calls"] == added
    assert (topped["status"], [cell["episodes"] for cell in topped["cells"]]) == ("complete", [2, 2])
    assert states(store, store.find(pilot)) == states(store, store.find(reusing))
    assert finsoc("verify", pilot).status == finsoc("verify", reusing).status == 0
    assert "already plans 2" in finsoc("resume", pilot, "--episodes", 1).err


@pytest.mark.slow
def test_each_cell_stops_at_the_width_and_a_resumed_sweep_ends_alike(finsoc, monkeypatch):
    sweep = ("sweep", "bank-run", "--vary", "params.cash=1,1.01,2", "--precision", 0.45, "--json")
    whole = finsoc(*sweep).json
    baseline, near, far = (cell["episodes"] for cell in whole["cells"])
    widths = [row["high"] - row["low"] for row in whole["contrasts"] if row["outcome"] == "success"]
    assert near < far == baseline < whole["planned_episodes"] / 3 and np.allclose(widths, 0.42, atol=0.03)
    write, writes = Writer.write, iter(range(1))
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(Writer, "write", lambda writer, chunks: write(writer, chunks, next(writes, None) + np.inf))
        finsoc(*sweep)
    assert finsoc("resume", "latest", "--json").json["contrasts"] == whole["contrasts"]


def test_a_pilot_is_topped_up_to_a_width(finsoc):
    finsoc("sweep", "bank-run", "--vary", "params.cash=1,1.01,2", "--episodes", 20)
    topped = finsoc("resume", "latest", "--precision", 0.45, "--json").json
    baseline, near, far = (cell["episodes"] for cell in topped["cells"])
    assert 20 == near < far == baseline and topped["status"] == "complete"
    assert all(row["high"] - row["low"] <= 0.45 for row in topped["contrasts"] if row["outcome"] == "success")
    assert "at most 0.45 wide" in " ".join(finsoc("resume", "latest").out.split())


def test_reused_episodes_come_on_top_of_those_that_a_budget_buys(store):
    with ModelServer() as server:
        changes = {"base_url": server.url, "llm.max_tokens": 200}
        keys = {"model": "openai:m", "params": {"depositors": 2, "rounds": 1}, "changes": changes, "store": store}
        keys |= {"vary": {"llm.persona": ["", "Be calm."]}, "terms": api.Terms(prices={"openai:m": (1, 1)})}
        pilot = api.sweep("bank-run", episodes=5, budget=1, **keys)
    fresh, reusing = (api.estimate("bank-run", episodes=100, budget=0.02, reuse=runs, **keys) for runs in ((), pilot))
    assert reusing.episodes_per_cell == fresh.episodes_per_cell + 5 < 100
    assert fresh.target_cost - reusing.target_cost == pytest.approx(fresh.cost * 5 / 100)


def test_the_dry_run_says_what_the_episodes_resolve(finsoc):
    sweep = ("sweep", "bank-run", *MECHANISMS, "--dry-run")
    said = " ".join(finsoc(*sweep, "--episodes", 100).out.split())
    assert "about ±14.5 points, which resolves a difference of 20 points" in said and "±10 points take 211" in said
    assert "such as 0.2" in finsoc(*sweep, "--precision", 10).err
    assert "needs a contrast" in finsoc("sweep", "bank-run", "--vary", "seed=1,2", "--precision", 0.2).err
