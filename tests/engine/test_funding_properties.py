"""What must hold in every funding world, whatever the agents do."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from finsoc_engine import Scenario
from finsoc_engine.loop import Batch, play, play_to_end, run_sync
from finsoc_engine.policy import Policy, Request
from finsoc_engine.simulation import Simulation
from finsoc_engine.world import Decisions
from finsoc_engine.worlds.funding.base import FundingWorld
from finsoc_replays.forks.rollout import in_panic

EVERY_WORLD = pytest.mark.parametrize("world", ["bank-run", "rollover", "crowdfunding"])
EVERY_MECHANISM = pytest.mark.parametrize("mechanism", FundingWorld.mechanisms)
REGIMES = st.sampled_from(["stable", "expansion", "contraction"])
SEEDS = st.integers(0, 2**32 - 1)


class Erratic(Policy):
    """Any reply that the format allows, and now and then none."""

    def __init__(self, seed):
        self.chance = np.random.default_rng(seed)
        self.eagerness = self.chance.random()

    async def decide(self, request):
        values, shape = request.blank_reply(), request.who.shape
        if request.phase.actions:
            values["action"][:] = self.chance.random(shape) < self.eagerness
        for item in request.phase.fields:
            high = 0.3 if item.name == "amount" else item.high + 0.99
            drawn = self.chance.uniform(item.low, high, shape) * (self.chance.random() if request.phase.signals else 1)
            values[item.name][:] = drawn >= 1 if item.kind == "flag" else drawn
            if request.phase.signals and request.world.name == "crowdfunding":
                values[item.name] = 100 - values[item.name]
        return Decisions(values, request.who & (self.chance.random(shape) < 0.95))


def erratic(world, mechanism, seed, regime="stable", episodes=24, lock=0.0):
    simulation = Simulation.of(Scenario(world=world, mechanism=mechanism, params={"regime": regime}))
    simulation = Simulation.played_by(Erratic(seed), simulation.world, simulation.description)
    batch = Batch.start(simulation, seed, np.arange(episodes))
    batch = replace(batch, state=simulation.world.lock(batch.state, 1, np.full(episodes, lock), batch.draws))

    async def turns():
        return [turn async for turn in play(simulation, batch)]

    return simulation.world, run_sync(turns())


def bank_money(p, flows, won):
    sold = max(sum(flows) - p.cash, 0) / p.sale_price
    return p.cash + sold * p.sale_price + (p.assets - sold) * (p.asset_return if won else p.sale_price)


def rollover_money(p, flows, won):
    cash, tranches = p.cash, list(p.maturing)
    for turn, flow in enumerate(flows):
        cash, tranches[turn] = cash * (1 + p.interest) + tranches[turn] - flow, 0
        for later in range(turn + 1, len(tranches)):
            sold = min(tranches[later], max(-cash, 0) / p.sale_price)
            cash, tranches[later] = cash + sold * p.sale_price, tranches[later] - sold
    return sum(flows) + cash + p.sale_price * sum(tranches)


def crowdfunding_money(p, pools, won):
    idle, pool = p.backers, 0
    for turn in range(p.rounds):
        if turn < len(pools):
            idle, pool = idle + pool - pools[turn], pools[turn]
        idle *= 1 + p.interest
        if won and turn == len(pools):
            idle, pool = idle + pool * (p.reward + p.margin), 0
    return idle * (1 + p.interest) + pool * (p.reward + p.margin if won else 1 + p.interest)


LEDGERS = {"bank-run": bank_money, "rollover": rollover_money, "crowdfunding": crowdfunding_money}


@EVERY_WORLD
@EVERY_MECHANISM
@settings(max_examples=4)
@given(seed=SEEDS, regime=REGIMES)
def test_payoffs_add_up_to_the_money_that_a_separate_ledger_finds(world, mechanism, seed, regime):
    rules, turns = erratic(world, mechanism, seed, regime)
    flows = {}
    for turn in turns:
        state, number = turn.batch.state, turn.batch.turn
        funders, central = rules.final_payoffs(state, number)
        assert (state["outflow"] <= rules.params.cap + 1e-9).all()
        for row, episode in enumerate(turn.batch.episodes):
            flows.setdefault(episode, []).append(state["pool" if world == "crowdfunding" else "outflow"][row])
            if turn.ended[row]:
                money = LEDGERS[world](rules.params, flows[episode], rules.succeeded(state, number)[row])
                assert funders[row].sum() + central[row] == pytest.approx(money)
                assert funders[row].min() >= 0 and money <= rules.welfare_bounds()[1] + 1e-9


@EVERY_WORLD
@EVERY_MECHANISM
@settings(max_examples=4)
@given(seed=SEEDS, lock=st.floats(0.1, 0.7))
def test_committed_funds_never_leave(world, mechanism, seed, lock):
    rules, turns = erratic(world, mechanism, seed, lock=lock)
    locked = turns[0].steps[0].before["free_from"] > 1
    assert ((turns[0].batch.state["stake"] * locked).sum(axis=1) >= lock * rules.context.funding - 1e-9).all()
    for turn in turns:
        [deciding] = [step for step in turn.steps if step.phase.signals]
        bound, state = deciding.before["free_from"] > turn.batch.turn, turn.batch.state
        assert bound[locked[turn.batch.episodes]].all() and not deciding.asked[bound].any()
        assert state.get("pledged", state["in"])[bound].all()
        assert np.allclose(state["committed"], (state["stake"] * bound).sum(axis=1))


def seen(world, state, turn, phase, row, seat):
    ask = world.ask(state, turn.batch.turn, phase, turn.batch.draws)
    request = Request(world, phase, turn.batch.turn, turn.batch.episodes, 0, ask.who, ask.view, {}, turn.batch.draws)
    return request.view_of(row, seat)


def outsiders_guess(state, mechanism, turn, seat):
    """The same state with every secret that this funder is not party to wiped out."""
    mine = np.arange(state["in"].shape[1]) == seat
    bound, guess = state["free_from"] > turn, dict(state)
    if mechanism == "paid":
        known = mine | state["deal_open"]
        guess["offer_amount"] = state["offer_amount"] * (state["offer_to"] == seat)
        guess["offer_until"] = state["offer_until"] * (state["offer_to"] == seat)
        guess["owed"] = state["owed"] * known
    else:
        known = mine | bound[:, [seat]]
    told = state.get("disclosed_in", np.zeros(len(bound))) > 0
    guess["committed"] = state["committed"] * (told | (bound[:, seat] & (mechanism != "paid")))
    for name in ("free_from", "joined_in", "notice_in"):
        if name in state:
            guess[name] = state[name] * known
    for name in ("in", "paid", "pledged", "moved", "idle", "redeemed_in"):
        if name in state:
            guess[name] = state[name] * mine
    return guess | {name: state[name] * 0 for name in ("intent", "last_intent", "reported")}


@EVERY_WORLD
@EVERY_MECHANISM
@settings(max_examples=4)
@given(seed=SEEDS, seat=st.integers(0, 7))
def test_a_view_holds_nothing_that_its_funder_may_not_know(world, mechanism, seed, seat):
    rules, turns = erratic(world, mechanism, seed, episodes=3)
    for turn in turns[:4]:
        for step in (step for step in turn.steps if step.phase.role == rules.context.funder):
            guess = outsiders_guess(step.before, mechanism, turn.batch.turn, seat)
            for row in range(len(turn.batch)):
                assert seen(rules, step.before, turn, step.phase, row, seat) == seen(
                    rules, guess, turn, step.phase, row, seat
                )


@pytest.mark.parametrize(("votes", "outsiders_see"), [(2, False), (3, True)])
def test_outsiders_see_the_coalition_only_after_a_strict_majority(votes, outsiders_see):
    def members(count, vote):
        replies = {"join": [{"action": "join"}], "membership": [{"action": "remain", "disclose": vote}]}
        return {"kind": "script", "count": count, "probabilities": [0], "replies": replies}

    agents = [members(votes, True), members(4 - votes, False), {"kind": "script", "probabilities": [0]}]
    simulation = Simulation.of(
        Scenario(world="bank-run", mechanism="coalition", params={"balance_spread": 0}, agents=agents)
    )
    turn = asyncio.run(anext(play(simulation, Batch.start(simulation, 0, np.arange(1)))))
    step = turn.steps[-1]
    member, outsider = (seen(simulation.world, step.before, turn, step.phase, 0, seat) for seat in (0, 9))
    assert member["coalition_members"] == [{"number": seat, "position": 1} for seat in range(4)]
    assert member["committed_share"] == pytest.approx(4 / 15)
    assert "coalition_members" not in outsider and ("committed_share" in outsider) == outsiders_see


@pytest.mark.parametrize(
    "params", [{}, {"sale_price": 1.0, "cap": 15}, {"cap": 2, "rounds": 3}, {"regime": "expansion"}]
)
def test_the_safe_lock_holds_against_a_panic_and_a_much_smaller_one_does_not(params):
    simulation = in_panic(Simulation.of(Scenario(world="bank-run", params=params)))
    world, batch = simulation.world, Batch.start(simulation, 1, np.arange(200))
    safe = world.safe_lock(batch.state, 1).clip(0) / world.context.funding

    def survived(shares):
        locked = replace(batch, state=world.lock(batch.state, 1, shares, batch.draws))
        return run_sync(play_to_end(simulation, locked, lambda end: world.outcomes(end.state, end.turn)))["success"]

    assert survived(safe).all()
    assert safe.max() < 0.15 or not survived(safe - 0.15).any()
