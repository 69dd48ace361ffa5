import duckdb
import numpy as np
import pytest

import finsoc
from finsoc_engine import InputError
from finsoc_replays.forks.emulator.probes import MEMORY_PAIRS, Probe, read_probes, shows_memory
from finsoc_replays.forks.emulator.temperament import _shrunk_means
from finsoc_replays.queries.run_list import list_runs
from finsoc_replays.verify import verify

SMALL = {"depositors": 5, "rounds": 3, "balance_spread": 0}


def measured(store, agent, world="bank-run", params=SMALL, **keys):
    run = finsoc.run(world, model=agent, episodes=2, params=params, store=store)
    terms = finsoc.Terms(functions={"agent": agent})
    return run, finsoc.threshold(run, rounds=[1], forks=100, live=True, terms=terms, **keys)


def test_probes_find_what_the_record_cannot_and_a_changed_answer_fails_verification(store):
    asked = []

    async def agent(situation):
        asked.append(situation)
        return {"action": "stay" if 0 < situation.view.get("committed_share", 0) < 0.3 else "withdraw"}

    _, found = measured(store, agent, params=SMALL | {"answer": "choice"}, calls=60, memory=False)
    assert (found.causal[0].low, found.causal[0].share, found.causal[0].guaranteed) == (0.2, 0.2, 0.6)
    probes = store.runs()[0]
    assert len(read_probes(probes)) == len(probes.calls) == 60 and verify(probes).ok
    assert {one.episode for one in asked} == {0, 1}
    assert "by agents and an emulator" in repr(found.page().blocks)
    with duckdb.connect(probes.parts()[0]) as part:
        part.execute("UPDATE decisions SET probability = 50 WHERE episode = 7")
    assert verify(probes).differences == ["probe 7: its answer is not the one in its reply"]


@pytest.mark.slow
def test_agents_that_decide_at_first_sight_are_found_out_and_forked(store):
    first = {}

    async def agent(situation):
        seen = first.setdefault((situation.episode, situation.agent), situation.view.get("committed_share", 0))
        return {"probability": 0 if seen > 0.3 else 100}

    run, found = measured(store, agent, calls=240, shares=[0.4, 0.6])
    assert (found.causal[0].method, found.causal[0].share) == ("live", 0.4)
    assert [one.manifest.kind for one in store.runs()] == ["fork", "probe", "run"] and verify(store.runs()[0]).ok
    terms = finsoc.Terms(functions={"agent": agent})
    search = store.runs()[0]
    more = finsoc.threshold(run, shares=[0.4, 0.6], target=0.98, live=True, calls=60, terms=terms).experiments[0]
    addresses = [set(one.calls["address"].to_pylist()) for one in (search, store.runs()[0])]
    assert addresses[1] and not addresses[0] & addresses[1] and more.forks > found.experiments[0].forks
    assert finsoc.threshold(run).experiments[0].forks == more.forks
    assert all(entry.episodes == entry.planned_episodes for entry in list_runs(store))
    free = finsoc.threshold(run, rounds=[1, 2], forks=20)
    assert not any(one.arithmetic for one in free.causal if not one.low)
    assert "have memory" in free.experiments[0].caveats[0] and free.causal[0].share == 0.6


def test_real_forks_of_several_rounds_are_read_together_and_a_search_stands_for_its_run(store):
    def agent(situation):
        return {"probability": 0 if situation.view.get("committed_share", 0) > 0.3 else 30}

    run, _ = measured(store, agent, calls=15, memory=True)
    first = store.runs()[0]
    finsoc.threshold(run, rounds=[2], live=True, calls=15, memory=True, terms=finsoc.Terms(functions={"agent": agent}))
    assert [(row.round, row.method) for row in finsoc.threshold(run).causal] == [(1, "live"), (2, "live")]
    assert [(row.round, row.method) for row in finsoc.threshold(first, pool=True).causal] == [(1, "live")]


def test_a_search_that_needs_no_fork_still_answers(store):
    def agent(situation):
        return {"probability": 100}

    _, found = measured(store, agent, memory=True, shares=[1.0])
    assert (found.causal[0].method, found.causal[0].share, found.experiments[0].forks) == ("live", 1, 0)


def test_too_few_calls_for_the_check_are_refused_before_any(store):
    def agent(situation):
        return {"probability": 100}

    with pytest.raises(InputError, match="--no-memory"):
        measured(store, agent, calls=100)
    assert len(store.runs()) == 1


def test_noise_is_not_taken_for_memory():
    random = np.random.default_rng(0)
    checks = 100 * (random.random((200, 6 * MEMORY_PAIRS)) < random.random((200, 1)))
    assert sum(shows_memory([Probe(0, 1, 0, 0, 0, {}, {"probability": one}) for one in row]) for row in checks) <= 4


def test_leaving_at_random_is_not_taken_for_a_temperament():
    stays = np.random.default_rng(0).geometric(0.15, 400)
    agents, left = np.repeat(np.arange(400), stays), np.concatenate([np.arange(n) == n - 1 for n in stays])
    assert not _shrunk_means(left * 1.0, agents, 400).any()
    assert _shrunk_means(left + agents % 2 * 1.0, agents, 400).any()
