"""Forks that change what models are told or who they are, and the effect of a change over paired replicates."""

import random
from types import SimpleNamespace

import pytest

import finsoc as api
from finsoc_replays import Job
from finsoc_replays.forks import experiment_plan, fork_change
from finsoc_replays.queries.comparison import Difference
from finsoc_replays.queries.fork_effect import fork_effect
from model_runs import bank, play, rows
from model_server import ModelServer, Say, valid_answer
from playing import stored

ALARM = "The auditors have resigned."


def nervous(seen):
    alarmed = ALARM in seen.system + seen.user or seen.model == "jumpy"
    return Say(valid_answer(seen, probability=100 if alarmed else 0, explanation=f"Reply {seen.number}."))


@pytest.fixture
def played(store):
    with ModelServer(nervous) as server:
        run = play(store, bank(server, rounds=3))
        server.seen.clear()
        yield run, server


@pytest.mark.slow
def test_one_agent_is_changed_and_only_new_prompts_are_paid_for(finsoc, store, played):
    run, server = played
    changes = ("--tell", f"1={ALARM}", "--set", f"depositor-2.persona={ALARM}", "--set", "3.model=openai:jumpy")
    command = ("fork", run.id, "--at", 3, *changes, "--live", "--json")
    estimate, found = finsoc(*command, "--dry-run").json, finsoc(*command).json
    assert (found["answered_by"], found["calls"], found["reused"], len(server.seen)) == ("agents", 3, 2, 3)
    assert (estimate["calls"], estimate["reused"], estimate["most_calls"]) == (3, 2, 5)
    leaving = "SELECT list([turn, seat] ORDER BY seat) AS who FROM decisions WHERE probability = 100"
    assert rows(store, leaving) == [{"who": [[3, 1], [3, 2], [3, 3]]}]
    assert "1 openai:m, then openai:jumpy from round 3" in found["agents"] and finsoc("verify", "latest").status == 0
    again = finsoc("fork", "latest", "--at", 3, "--live", "--token-cap", 0, "--json").json
    assert (again["calls"], again["agents"]) == (0, found["agents"])


def test_repeats_stop_at_their_cap_and_resume_to_the_effect(finsoc, played):
    run, server = played
    change = ("--at", 2, "--tell", f"depositor={ALARM}", "--repeats", 4, "--live")
    stopped = finsoc("fork", run.id, *change, "--token-cap", 20_000, "--json")
    assert stopped.status == 1 and 0 < stopped.json["pairs"] < 4
    found = finsoc("resume", "latest", "--token-cap", 10**6, "--json").json
    assert (found["pairs"], found["calls"]) == (4, len(server.seen))
    effect = found["effect"]
    assert (effect["outcome"], effect["control"], effect["effect"]) == ("success", 1, -1) and effect["high"] < 0
    assert finsoc("verify", "latest").status == 0


def test_forcing_the_answer_that_was_given_changes_no_replicate_and_needs_no_emulator(store):
    def moody(situation):
        return valid_answer(
            SimpleNamespace(system="", user=situation.prompt, schema=situation.schema), probability=random.randrange(30)
        )

    run = api.run("bank-run", episodes=1, params={"rounds": 2}, mechanism="paid", model=moody, store=store)
    said = rows(store, "SELECT agent, probability FROM decisions WHERE turn = 1 AND probability >= 0")[0]
    placebo = {"at": 1, "force": {said["agent"]: said["probability"]}}
    same = api.fork(run, **placebo)
    assert same.answered_by == "agents" and same.decisions["probability"] == run.decisions["probability"]
    repeated = api.fork(run, **placebo, repeats=3, live=True, terms=api.Terms(functions={"moody": moody}))
    assert {effect.effect for effect in repeated.effects} == {0}


def test_a_change_that_cannot_work_is_explained(finsoc, store, played):
    for change, reason in [
        (("--tell", "3=Run."), "add --live"),
        (("--tell", "3= ", "--live"), "nothing to tell"),
        (("--tell", "3=Run.", "--set", "3.model=rule", "--live"), "cannot read"),
        (("--tell", "3=Run.", "--commit", 1, "--live"), "not asked"),
        (("--set", "model=rule", "--set", "llm.persona=Calm."), "read no prompt"),
        (("--set", "3.persna=Calm."), "persona"),
        (("--set", "base_url=http://127.0.0.1:1/v1", "--live"), "another name"),
        (("--repeats", 0), "1 to 10,000"),
    ]:
        refused = finsoc("fork", played[0].id, "--at", 2, *change)
        assert refused.status == 2 and reason in refused.err and len(store.runs()) == 1


def test_branches_of_rule_agents_share_a_control_and_pair_with_it(store):
    run = stored(store, "bank-run", episodes=1, mechanism="coalition")
    changes = [fork_change(run, 0, 2, commit=share) for share in (0, 0.6)]
    done = Job(experiment_plan(run, 0, changes, repeats=40), store).play()
    nothing, lock = (fork_effect(done, cell)[0].effect for cell in (0, 1))
    assert done.manifest.episodes == 3 * 40 and 0 < nothing.control == lock.control < 1
    assert nothing.low < nothing.effect == 0 < lock.low


def test_a_world_without_success_gives_the_effect_on_its_outcomes(finsoc, store):
    run = stored(store, "market", episodes=1)
    found = finsoc("fork", run.id, "--at", 3, "--set", "params.commentary=adversarial", "--repeats", 5, "--json").json
    assert found["effect"] == found["outcomes"][0] and 0 < found["effect"]["low"] < found["effect"]["high"]


def test_a_page_shows_no_error_of_rounding_and_no_doubled_full_stop(finsoc, played):
    assert str(Difference("cash", "cash", "number", 1, 1, -1.8e-15, None, None)) == "+0"
    shown = finsoc("fork", played[0].id, "--at", 3, "--set", "2.persona=Calm.", "--live").out
    assert "Calm." in shown and "Calm.." not in shown


def test_a_cost_that_a_fork_removes_is_among_its_effects(finsoc, store):
    run = stored(store, "bank-run", episodes=1, mechanism="insurance")
    costs = {outcome.name for outcome in run.manifest.cells[0].description.outcomes if outcome.is_cost}
    done = finsoc("fork", run.id, "--at", 1, "--set", "mechanism=none", "--repeats", 3, "--json")
    assert costs and costs <= {effect["outcome"] for effect in done.json["outcomes"]}
