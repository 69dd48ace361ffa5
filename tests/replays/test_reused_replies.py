"""A reply has an address, and an address is paid for once."""

import random

import pytest

from finsoc_engine import Scenario
from finsoc_engine.llm.terms import Terms
from finsoc_replays import Job
from finsoc_replays.forks import experiment_plan, fork_change
from finsoc_replays.forks.runner import plan_from_spec
from finsoc_replays.forks.spec import Branch, ForkChange, ForkSpec, SourceEpisode
from finsoc_replays.queries.run_summary import summarise
from finsoc_replays.verify import verify
from model_runs import bank, count, play, rows, states
from model_server import Fail, ModelServer, Say, valid_answer


def noisy(seen):
    """Never twice alike. Some replies cannot be read, and some requests are turned down."""
    if seen.number % 7 == 0:
        return Say("no idea")
    if seen.number == 8:
        return Fail(400, "flagged", "content_filter")
    return Say(valid_answer(seen, probability=0, explanation=f"Reply {seen.number}."), delay=0.005)


def test_a_placebo_fork_and_its_own_fork_are_the_original_for_nothing(store):
    with ModelServer(noisy) as server:
        run = play(store, bank(server, rounds=3))
        paid, free = len(server.seen), Terms(token_cap=0)
        branch = Job(experiment_plan(run, 0, [fork_change(run, 0, 2, force={"1": "0"})], live=free), store).play()
        again = Job(experiment_plan(branch, 0, [fork_change(branch, 0, 1, force={"0": "0"})], live=free), store).play()
    assert len(server.seen) == paid and count(store, "decisions WHERE status = 'failed'") >= 3
    assert states(store, again) == states(store, run) and verify(again).ok
    totals = "SELECT DISTINCT reused_from, cost, tokens FROM calls WHERE run != ?"
    assert rows(store, totals, run) == [{"reused_from": run.id, "cost": 0, "tokens": 0}]
    [usage] = summarise(again.reloaded()).models
    assert usage.calls == again.reloaded().manifest.summary["calls"] == 0 < usage.reused
    shared = "SELECT address FROM calls GROUP BY address HAVING count(DISTINCT (turn, seat)) > 1"
    assert rows(store, shared) == []


def test_branches_share_calls_in_flight_and_across_a_resume(store):
    with ModelServer(noisy) as server:
        run = play(store, bank(server, rounds=3))
        before = len(server.seen)
        sources = tuple(SourceEpisode(episode=0, drawn_as=0, replicate=number) for number in (1, 2))
        branches = (Branch(changes=(ForkChange(at=2),), redrawn_from=2),) * 3
        spec = ForkSpec(run=run.id, scenario=run.manifest.cells[0].scenario, sources=sources, branches=branches)
        server.script = lambda seen: Fail(401) if seen.number > before + 7 else noisy(seen)
        stopped = Job(plan_from_spec(run, spec, [2] * 3), store).play()
        assert stopped.status() == "interrupted"
        server.script = noisy
        done = Job.resume(stopped.reloaded()).play()
    bought = "SELECT count(*) AS n FROM calls WHERE run = ? AND reused_from IS NULL AND error IS NULL GROUP BY address"
    assert rows(store, bought, done) == [{"n": 1}] * 20  # two replicates of two rounds of five depositors
    said = "SELECT count(DISTINCT reasoning) AS n, count(*) AS seats FROM decisions WHERE run = ? AND turn > 1"
    assert rows(store, said, done) == [{"n": 20, "seats": 60}] and verify(done).ok
    assert rows(store, "FROM calls GROUP BY ALL HAVING count(*) > 1") == []


@pytest.mark.parametrize("template", ["$view", "Decide."])
def test_a_function_is_asked_again_only_where_it_would_see_something_else(store, template):
    asked = []

    def decide(situation):
        asked.append((situation.episode, situation.agent))
        return {"probability": 0, "explanation": str(random.random())}

    terms, llm = Terms(functions={"decide": decide}), {"turn_template": template}
    scenario = Scenario(world="bank-run", params={"rounds": 3}, episodes=2, model="python:decide", llm=llm)
    run = Job(scenario, store, terms).play()
    asked.clear()
    Job(experiment_plan(run, 1, [fork_change(run, 1, 2, force={"3": "100"})], live=terms), store).play()
    assert sorted(asked) == [(1, agent) for agent in range(15) if agent != 3]  # in round 3
