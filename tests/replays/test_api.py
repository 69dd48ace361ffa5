"""`import finsoc`, as a notebook uses it."""

import inspect
from pathlib import Path

import numpy as np
import pytest

import finsoc as api
from logs_made import as_csv, team_rows
from model_runs import bank, states
from model_server import ModelServer, Say, valid_answer


def test_a_run_is_the_one_that_the_command_plays(finsoc, store):
    run = api.run("bank-run", episodes=4, seed=7, mechanism="coalition", params={"cash": 2})
    settings = "--set", "mechanism=coalition", "--set", "params.cash=2"
    other = store.find(finsoc("run", "bank-run", "--episodes", 4, "--seed", 7, *settings, "--json").json["run"])
    assert states(store, run) == states(store, other)
    assert run == store.find(run.id) != other
    assert repr(run) == f"<Run {run.id}: 4 episodes, complete>"


def test_views_are_tables_in_the_order_of_play(store):
    run = store.find(api.sweep("bank-run", {"mechanism": ["none", "paid"]}, episodes=3).id)
    assert run.episodes["mechanism"].to_pylist() == ["none", "paid"] * 3
    places = [(row["episode"], row["turn"]) for row in run.decisions.to_pylist()]
    assert places == sorted(places) and len(places) == run.sql("SELECT count(*) FROM decisions")[0][0].as_py()
    assert len(run.turns) == sum(run.episodes["turns"].to_pylist()) and not len(run.calls)


def test_a_scenario_keeps_its_worlds_first_mechanism():
    run = api.run(api.Scenario(world="desk"), episodes=1)
    assert run.episodes["mechanism"] == api.run("desk", episodes=1).episodes["mechanism"]


def test_a_function_fills_the_seats():
    run = api.run("bank-run", episodes=1, model=lambda situation: {"probability": 100})
    assert run.episodes["success"].to_pylist() == [False] and set(run.decisions["probability"].to_pylist()) == {100}


def test_a_budget_stops_a_run_and_a_larger_one_finishes_it(store, caplog):
    with ModelServer(lambda seen: Say(valid_answer(seen, probability=0))) as server:
        scenario, priced = bank(server, episodes=4), api.Terms(prices={"openai:m": (10, 20)})
        estimate = api.estimate(scenario, terms=priced)
        assert estimate.most_calls == 40 and "your balance" in estimate._repr_html_()
        with pytest.raises(api.InputError, match="may cost money"):
            api.run(scenario, terms=priced)
        assert (server.seen, store.runs()) == ([], [])
        run = api.run(scenario, budget=0.15, terms=priced)
        assert run.status() == "interrupted" and "stopped short" in caplog.text
        assert api.resume(run, budget=5).status() == "complete" and len(server.seen) == len(run.calls) == 40


def test_a_study_that_its_budget_stops_says_so(caplog):
    with ModelServer(lambda seen: Say(valid_answer(seen))) as server:
        changes, priced = {"base_url": server.url, "params.days": 3}, api.Terms(prices={"openai:m": (10, 20)})
        result = api.reproduce("desk", models="openai:m", changes=changes, budget=0.3, terms=priced)
    assert result.source.status == "interrupted" and "stopped short" in caplog.text


def test_a_fork_shows_itself_beside_its_original():
    run = api.run("bank-run", episodes=3, store="elsewhere")
    failed = run.episodes["success"].to_pylist().index(False)
    branch = api.fork(run, episode=failed, at=1, commit=1)
    assert branch.folder.parent == Path.cwd() / "elsewhere" and branch.episodes["success"].to_pylist() == [True]
    assert f"Fork of {run.id}" in branch._repr_html_()


def test_a_logs_text_stays_text_in_a_notebook():
    rows = [row | {"agent": f"<script>{row['agent']}"} for row in team_rows()]
    Path("log.csv").write_text(as_csv(rows))
    summary = api.import_log("log.csv", "elsewhere")
    assert "convergence" in api.load(summary).alarms["kind"].to_pylist()
    for result in (summary, api.load(summary)):
        assert "&lt;script&gt;ada" in result._repr_html_() and "<script" not in result._repr_html_()
        assert len(repr(result)) < 250


def test_public_calls_have_real_signatures_and_docstrings():
    for name in api.__all__:
        public = getattr(api, name)
        assert public.__doc__, name
        if inspect.isfunction(public) or public is api.Recorder:
            kinds = {parameter.kind for parameter in inspect.signature(public).parameters.values()}
            assert inspect.Parameter.VAR_KEYWORD not in kinds, name


def test_a_wrong_argument_is_named():
    with pytest.raises(api.InputError, match="bank-run"):
        api.run("bankrun")
    with pytest.raises(api.InputError, match="not 3"):
        api.audit(3)


def test_numpy_values_and_functions_make_a_grid(store):
    def calm(situation):
        return {"probability": 0}

    def scared(situation):
        return {"probability": 100}

    grid = {"params.cash": np.linspace(1, 2, 2), "model": [calm, scared]}
    run = api.sweep("bank-run", grid, episodes=np.int64(1), params={"rounds": np.int8(6)})
    assert run.episodes["success"].to_pylist() == [True, False, True, False]
    assert store.sql("SELECT count(*) FROM episodes", runs=[run.id])[0][0].as_py() == 4
    store.delete(run.id)
    assert store.runs() == []
    assert len(api.threshold(api.run("bank-run"), rounds=np.arange(1, 3), shares=np.linspace(0, 1, 3)).causal) == 2


@pytest.mark.parametrize(
    ("call", "argument"),
    [
        (lambda: api.run(None), "scenario"),
        (lambda: api.run("bank-run", budget="2"), "budget"),
        (lambda: api.run("bank-run", terms={"workers": 2}), "terms"),
        (lambda: api.run("bank-run", params=[1]), "params"),
        (lambda: api.sweep("bank-run", {"mechanism": "coalition"}), "vary"),
        (lambda: api.fork("latest", at="2"), "at"),
        (lambda: api.threshold("latest", rounds=2), "rounds"),
        (lambda: api.import_log([{"agent": "a"}]), "path"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(call, argument):
    with pytest.raises(api.InputError, match=f"`{argument}` of"):
        call()


def test_a_verdict_may_be_a_dict_and_an_estimate_has_a_short_repr():
    assert api.veto({"a": {"action": "buy"}, "b": "buy"}).action == "buy"
    assert len(repr(api.estimate("bank-run", model="anthropic:claude-haiku-4-5"))) < 250


def test_a_long_market_without_informed_traders_is_scored_to_its_end(store):
    run = api.run("market", episodes=1, params={"informed_share": 0, "rounds": 200}, store=store)
    assert store.sql("SELECT turn FROM turns ORDER BY turn", runs=[run])["turn"].to_pylist() == list(range(1, 201))
