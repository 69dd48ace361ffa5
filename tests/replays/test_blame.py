"""Blame finds planted causes, and names nobody where there is none."""

import numpy as np
import pytest

import finsoc as api
from finsoc_engine.description import Frozen
from finsoc_engine.world import Decisions
from finsoc_replays.forks.blame import branches, emulated, live
from model_server import ModelServer, Say, valid_answer


@pytest.fixture(autouse=True)
def fewer_replicates(monkeypatch):
    monkeypatch.setattr(branches, "CELLS_A_BRANCH", 50_000)
    monkeypatch.setattr(branches, "CELLS_A_FIRST_LOOK", 2_000_000)
    monkeypatch.setattr(emulated, "REPLICATES", 32)


class Follower(api.Policy[Frozen]):
    """Calm until anybody has left."""

    async def decide(self, request):
        alarmed = request.view["deposits_left"] < 14.9
        return Decisions({"probability": np.broadcast_to(50 * alarmed, request.who.shape).astype(np.int8)}, request.who)


class Gambler(api.Policy[Frozen]):
    """All alike: each says 100 now and then, and otherwise 0."""

    async def decide(self, request):
        leaves = request.draws.uniform(request.turn, "gamble", request.who.shape[1]) < 0.08
        return Decisions({"probability": (100 * leaves).astype(np.int8)}, request.who)


def leaver(turn, count=1, then=(0,)):
    return {"kind": "script", "count": count, "probabilities": [0] * (turn - 1) + [100, *then]}


def bank(*agents, episodes=1, params=(), **keys):
    params = {"balance_spread": 0, "rounds": 8, **dict(params)}
    return api.run(api.Scenario(world="bank-run", agents=agents, params=params, episodes=episodes), **keys)


def named(causes):
    return [(cause.agent, cause.turn, cause.onward) for cause in causes]


def test_the_command_names_a_planted_cause_and_so_does_the_account(finsoc):
    run = bank(leaver(2), {"kind": Follower})
    found = finsoc("blame", run.id, "--episode", 0, "--json").json
    [cause] = found["causes"]
    assert (cause["agent"], cause["turn"], cause["kind"], found["answered_by"]) == (
        "depositor-0",
        2,
        "decision",
        "agents",
    )
    assert 0.98 < cause["low"] < cause["effect"] == cause["high"] == 1
    sentence = "What depositor-0 decided in round 2 raised the chance of failure by 100 points"
    assert sentence in finsoc("blame", run.id).out and sentence in finsoc("replay", run.id, "--headless").out
    assert finsoc("blame", run.id, "--outcome", "luck").status == finsoc("blame", run.id, "--live").status == 2


def test_an_agent_who_would_only_have_left_later_is_blamed_from_then_on():
    found = api.blame(bank(leaver(2, then=()), {"kind": Follower}))
    assert named(found.causes) == [("depositor-0", 2, True)] and "from round 2 on" in found._repr_html_()


def test_a_later_larger_withdrawal_is_only_the_last_straw():
    calm = {"kind": "script", "probabilities": [0]}
    found = api.blame(bank(leaver(2), leaver(7, count=4), calm, params={"depositors": 8, "cap": 15}))
    assert {cause.turn for cause in found.causes} == {2} and {straw.turn for straw in found.last_straws} == {7}


def rows(found):
    return next(block.table.rows for block in found.page().blocks if hasattr(block, "dots"))


def test_only_the_latest_decisions_after_a_cause_are_called_the_last_straw():
    found = api.blame(api.run("whispers", episodes=1))
    roles = {(row[0], row[2]): row[4] for row in rows(found)}
    assert roles["rumour-0", "rumour"] == "cause"
    assert (roles["depositor-4", "message"], roles["depositor-2", "decide"]) == ("consequence", "last straw")


def test_the_table_gives_a_cause_the_effect_that_its_sentence_does():
    found = api.blame(bank(leaver(2), {"kind": "script", "probabilities": [0, 0, 40]}, params={"rounds": 5}))
    [cause], (_, replaced, _, _, role, effect, interval) = found.causes, rows(found)[0]
    assert (replaced, role) == ("only round 2", "cause") and cause.effect != found.tested[0].effect
    assert f"by {effect} points, 95% interval {interval}." in found.sentences()[0]


def test_two_causes_that_each_suffice_are_both_named():
    found = api.blame(bank(leaver(2), leaver(3), {"kind": Follower}))
    assert [(cause.agent, cause.also_sufficient) for cause in found.causes] == [
        ("depositor-0", ["depositor-1"]),
        ("depositor-1", ["depositor-0"]),
    ]
    assert all(abs(each.effect) < 0.05 for each in found.tested) and found.sentences()[0].startswith(
        "Each would suffice"
    )


def test_nobody_stands_out_among_agents_who_are_alike_though_a_late_one_has_a_large_effect():
    run = bank({"kind": Gambler}, episodes=4)
    found = [api.blame(run, episode=episode) for episode in range(4)]
    assert not any(each.causes for each in found)
    assert all(0.1 < each.usual_value < 0.7 for each in found if each.value)
    assert max(suspect.effect for each in found for suspect in each.tested) > 0.4
    top = max((each for each in found if each.tested), key=lambda each: each.tested[0].effect)
    assert top.sentences()[1].endswith("but other agents decide much as it did.") and rows(top)[0][4] == "like others"


def test_an_answer_that_a_fork_forced_is_found():
    run = bank({"kind": Follower})
    assert api.blame(run).sentences() == ["This episode did not fail, so nobody is to blame."]
    assert named(api.blame(api.fork(run, at=3, force={"7": "100"})).causes) == [("depositor-7", 3, False)]


def test_a_founder_with_no_peers_is_compared_with_a_rule_agent():
    keen, idle = {"kind": "script", "probabilities": [100]}, {"kind": "script", "role": "founder"}
    [cause] = api.blame(api.run(api.Scenario(world="crowdfunding", agents=[keen, idle]))).causes
    assert (cause.agent, cause.phase, cause.effect) == ("founder-15", "launch", 1)


def test_in_the_market_it_explains_the_tracking_error():
    orders = [{"action": "hold"}] * 4 + [{"action": "sell", "quantity": 50}]
    agents = [{"count": 2}, {"kind": "script", "count": 1, "replies": {"trade": orders}}, {}]
    found = api.blame(api.run(api.Scenario(world="market", agents=agents, params={"rounds": 12, "traders": 15})))
    assert (found.outcome, named(found.causes)) == ("tracking_error", [("trader-2", 5, True)])
    assert found.causes[0].low > 0


def test_a_trader_who_works_against_the_cause_is_not_named():
    def trader(action, quantity, waits):
        orders = [{"action": "hold"}] * waits + [{"action": action, "quantity": quantity}]
        return {"kind": "script", "count": 1, "replies": {"trade": orders}}

    agents = [trader("sell", 50, 0), trader("buy", 20, 2), {}]
    found = api.blame(api.run(api.Scenario(world="market", agents=agents, params={"rounds": 6, "traders": 10})))
    [buyer] = [each for each in found.tested if each.seat == 1]
    assert ([cause.seat for cause in found.causes], found.last_straws) == ([0], [])
    assert buyer.high < 0 and buyer.not_named == "opposite"


def test_an_emulator_refuses_a_world_that_it_lacks():
    orders = iter(range(50))
    market = api.run(
        "market",
        params={"rounds": 1, "traders": 5},
        model=lambda _: {"action": "buy", "quantity": 1 + next(orders), "conviction": 1, "explanation": "."},
    )
    with pytest.raises(api.InputError, match="--live"):
        api.blame(market)


def played_by(chance, episodes, seed=0, agents=({"kind": "python", "function": "f"},), **params):
    def answer(situation):
        return {"probability": chance(situation, situation.view), "explanation": "."}

    params = {"depositors": 8, "rounds": 5, "cap": 15, "balance_spread": 0, **params}
    scenario = api.Scenario(world="bank-run", agents=agents, params=params, episodes=episodes, seed=seed)
    return api.run(scenario, terms=api.Terms(functions={"f": answer}))


def test_an_emulator_keeps_one_seats_odd_answers_from_the_others_or_else_refuses():
    def chance(situation, view):
        return 100 if situation.agent == 4 else 60 * (view["deposits_left"] < 14.9)

    found = api.blame(played_by(chance, episodes=5))
    assert ([(cause.seat, cause.effect > 0.9) for cause in found.causes], found.answered_by) == (
        [(4, True)],
        "emulator",
    )
    with pytest.raises(api.InputError, match="too few"):
        api.blame(played_by(chance, episodes=2))


def test_an_answer_unlike_any_other_is_named_though_it_came_once_and_its_effect_is_modest():
    def chance(situation, view):
        return 100 if (situation.agent, situation.episode) == (4, 0) else 60 if view["deposits_left"] < 14.9 else 7

    found = api.blame(
        played_by(chance, episodes=8, agents=[{"kind": "python", "function": "f", "count": 7}, leaver(9)])
    )
    assert [(cause.seat, 0.05 < cause.effect < 0.25) for cause in found.causes] == [(4, True)]
    assert found.answered_by == "both"


def test_an_emulator_does_not_take_a_last_straw_for_a_cause():
    def chance(situation, view):
        starts = situation.agent == 4 and situation.episode % 2 == 0
        ends = situation.agent == 5 and view["further_withdrawals_the_bank_can_bear"] < 3
        return 100 if starts or ends else 15 * (view["deposits_left"] < 14.99)

    found = api.blame(played_by(chance, episodes=8, seed=8, rounds=6))
    assert ([cause.seat for cause in found.causes], [straw.seat for straw in found.last_straws]) == ([4], [5])


@pytest.mark.slow
def test_a_live_experiment_is_estimated_capped_resumed_verified_and_not_bought_twice(finsoc, store, monkeypatch):
    monkeypatch.setattr(live, "MOST_FULL_FORKS", 1)  # it reaches its limit of calls at once, and must still conclude

    def answer(seen):
        return Say(valid_answer(seen, probability=0 if "deposits left: 15" in seen.user else 100))

    with ModelServer(answer) as server:
        models = {"kind": "llm", "model": "openai:m", "base_url": server.url}
        params = {"depositors": 4, "rounds": 2, "cap": 15, "balance_spread": 0}
        run = api.run(api.Scenario(world="bank-run", agents=[leaver(1), models], params=params))
        command, before = ("blame", run.id, "--live", "--json"), len(server.seen)
        estimate = finsoc(*command, "--dry-run").json
        assert estimate["most_calls"] > 0 and len(server.seen) == before and len(store.runs()) == 1
        stopped = finsoc(*command, "--token-cap", 12_000)
        assert (stopped.status, stopped.json["complete"], stopped.json["causes"]) == (1, False, [])
        assert finsoc("resume", stopped.json["forks"], "--token-cap", 10**6).status == 0
        calls, found = len(server.seen), finsoc(*command).json
    assert [(cause["agent"], cause["turn"], cause["onward"]) for cause in found["causes"]] == [
        ("depositor-0", 1, False)
    ]
    assert found["complete"]
    assert found == finsoc("blame", run.id, "--json").json and found["answered_by"] == "agents"
    experiment = store.find(found["forks"])
    assert calls - before == len(server.seen) - before == experiment.calls["reused_from"].null_count
    assert len(experiment.episodes) < experiment.manifest.episodes / 4 and finsoc("verify", experiment.id).status == 0
