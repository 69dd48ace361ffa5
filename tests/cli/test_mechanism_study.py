"""A study of a user's own mechanism: its estimate, its resume, its table and its folder."""

import shlex
from pathlib import Path

import pytest

import finsoc as api
from finsoc_engine import Scenario
from finsoc_engine.description import Measure
from finsoc_replays import Job
from finsoc_replays.output.pages import Dot, DotPlot
from finsoc_replays.output.plotting import _dot_labels
from finsoc_replays.queries.result_page import result_page
from finsoc_replays.report.contents import run_pages
from finsoc_replays.report.folder import record_files
from finsoc_replays.runner.call_counts import CHARACTERS_PER_TOKEN, TYPICAL_EXPLANATION
from model_runs import seated, sized, suggested
from model_server import ModelServer, Say, valid_answer


class Bonus(api.Mechanism):
    briefing = "Whoever stays gets a bonus."
    outcomes = (Measure(name="bonuses", label="bonuses paid"),)

    def measure_outcomes(self, state, turn):
        return {"bonuses": 0.3 + 1e-16 * (state["stake"][:, 0] * 1000 % 7)}  # equal but for rounding errors


PATH = f"{__name__}:Bonus"


def test_a_mechanisms_own_outcome_is_a_column_and_its_folder_names_the_code(store):
    run = api.sweep("bank-run", {"mechanism": ["none", Bonus]}, episodes=4, store=store)
    table = next(block for block in result_page(run).blocks if isinstance(block, DotPlot)).table
    assert table.columns[2:-2] == ["welfare", "welfare realization", "bonuses paid"]
    assert [row[4] for row in table.rows] == ["", "0.30 ± 0.00"]
    record_files([run])[Path("README.md")](Path("README.md"))
    assert f"finsoc redraw . --allow-code {PATH}\n" in Path("README.md").read_text()


def test_a_stopped_sweep_names_a_budget_and_a_command_that_finish_it(finsoc, monkeypatch):
    monkeypatch.setenv("MINE", "dummy-key")
    with ModelServer(lambda seen: Say(valid_answer(seen, probability=0), tokens=(10, 10))) as server:
        terms = "--key-env", "MINE", "--price", "1,4", "--budget", 0.001
        stopped = finsoc("sweep", *sized(2, 1, 1), "--vary", f"mechanism=none,{PATH}", *seated(server), *terms)
        assert "by cell" not in stopped.out
        assert f"--allow-code {PATH}" in shlex.join(suggested(stopped))
        needed = float(stopped.err.partition("the total to $")[2].partition(". ")[0])
        assert finsoc(*suggested(stopped), "--budget", needed - 0.0001).status == 1
        assert finsoc(*suggested(stopped), "--budget", needed + 0.0001).status == 0
        assert server.seen and all("dummy-key" in str(seen.headers) for seen in server.seen)


def test_the_estimate_counts_the_short_first_prompts_of_agents_with_memory(store):
    lengths = []

    def stay(situation):
        lengths.append(len(situation.system + situation.prompt))
        return {"probability": 0, "explanation": TYPICAL_EXPLANATION}

    keys = {"episodes": 1, "params": {"depositors": 3, "rounds": 4, "cash": 15}, "store": store}
    run = api.run("bank-run", model=stay, changes={"llm.memory": 3}, **keys)
    terms = api.Terms(prices={"*": (1e6, 0)})
    with ModelServer() as server:
        changes = {"llm.memory": 3, "base_url": server.url}
        estimate = api.estimate("bank-run", model="openai:m", changes=changes, terms=terms, **keys)
    assert estimate.cost / estimate.calls == pytest.approx(sum(lengths) / len(lengths) / CHARACTERS_PER_TOKEN, rel=0.1)
    assert "python:MODULE:FUNCTION" in str(run_pages(run)[-1].blocks)


def test_a_figure_says_which_factor_is_none():
    dots = [Dot(labels, 0.5, 0.4, 0.6) for labels in (["none", "ring"], ["paid", "none"])]
    assert _dot_labels(DotPlot("", ["mechanism", "talk"], dots, "")) == ["mechanism none, ring", "paid, talk none"]


def test_a_run_that_the_user_stops_names_the_code_that_its_resume_needs(store):
    job = Job(Scenario(world="bank-run", mechanism=PATH, episodes=10**6), store)
    job.stop()
    reason = job.play().reloaded().manifest.reason
    assert reason == f"Stopped by the user. To go on: finsoc resume {job.run.id} --allow-code {PATH}"
