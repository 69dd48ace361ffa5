"""How often blame puts a planted cause first, and names somebody where none was planted. Prints the manual's table.

Each case draws its own size, seats, rounds and strengths.
"""

import argparse
import asyncio
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

import finsoc
from finsoc_engine.arrays import Bools
from finsoc_engine.description import Frozen
from finsoc_engine.loop import Batch, play_to_end
from finsoc_engine.policy import Request
from finsoc_engine.simulation import Simulation
from finsoc_engine.world import Decisions

sys.path.append(str(Path(__file__).parents[1] / "docs" / "example"))
from finsoc_peg.world import Peg

Keys = dict[str, Any]


class Habits(Frozen):
    calm: int = 0
    alarmed: int = 0  # its chance once `trigger` has been withdrawn
    trigger: float = 0.5
    spread: float = 0  # of the triggers, over seats
    forgets: bool = False  # it sees only the last round's withdrawals
    noise: int = 0
    binary: bool = False  # it rolls its own dice, and says 0 or 100


class Depositor(finsoc.Policy[Habits]):
    """Depositors unlike the rule agents: with thresholds, short memories, noise or plain choices."""

    Options = Habits

    async def decide(self, request: Request) -> Decisions:
        habits, view, draws, seats = self.options, request.view, request.draws, request.who.shape[1]
        gone = view["withdrawn_last_round"] if habits.forgets else 15 - view["deposits_left"]
        trigger = habits.trigger + habits.spread * draws.uniform(0, "trigger", seats)
        chance = np.where(gone >= trigger, habits.alarmed, habits.calm)
        chance = np.clip(chance + draws.integers(request.turn, "noise", seats, -habits.noise, habits.noise), 0, 100)
        if habits.binary:
            chance = 100 * (100 * draws.uniform(request.turn, "own dice", seats) < chance)
        return Decisions({"probability": chance.astype(np.int8)}, request.who)


class Plant(Frozen):
    first: int
    last: int = 10**6
    reply: dict[str, float]


class Planted(finsoc.Policy[Plant]):
    """A rule agent that gives one fixed reply in some turns."""

    Options = Plant

    async def decide(self, request: Request) -> Decisions:
        reply = request.world.rule(request.phase, request.view, request.traits, request.turn, request.draws)
        if request.phase.signals and self.options.first <= request.turn <= self.options.last:
            reply |= {name: np.full(request.who.shape, value, np.int8) for name, value in self.options.reply.items()}
        return Decisions(reply, request.who)


@dataclass
class Case:
    """`odd` holds the seats that differ from the `crowd`, and `causes` the (seat, turn) pairs that may come first."""

    world: Any
    seats: int
    crowd: Keys
    odd: dict[int, Keys] = field(default_factory=dict)
    causes: list[tuple[int, int]] = field(default_factory=list)
    params: Keys = field(default_factory=dict)
    mechanism: str = "none"

    def scenario(self, seed: int, planted: bool = True) -> finsoc.Scenario:
        left_out = [] if planted else [seat for seat, _ in self.causes]
        agents = [self.crowd if seat in left_out else self.odd.get(seat, self.crowd) for seat in range(self.seats)]
        runs = np.flatnonzero([at == 0 or agents[at] is not agents[at - 1] for at in range(self.seats)]).tolist()
        groups = [agents[at] | {"count": end - at} for at, end in zip(runs, [*runs[1:], self.seats], strict=True)]
        keys = {"params": self.params, "agents": groups, "mechanism": self.mechanism}
        return finsoc.Scenario(world=self.world, seed=seed, episodes=8, **keys)


def script(turn: int, chance: int = 100, stays: bool = True) -> Keys:
    return {"kind": "script", "probabilities": [0] * (turn - 1) + [chance] + ([0] if stays else [])}


def bank(random: np.random.Generator, crowd: Keys, odd: list[Keys] = (), turns: list[int] = (), **params: Any) -> Case:
    size = int(random.choice([10, 15, 20, 30]))
    seats = random.permutation(size).tolist()
    params = {"depositors": size, "balance_spread": float(random.choice([0.15, 0.4]))} | params
    return Case("bank-run", size, crowd, dict(zip(seats, odd)), list(zip(seats, turns)), params)  # noqa: B905


def followers(random: np.random.Generator, **habits: Any) -> Keys:
    drawn = {"calm": int(random.integers(2)), "alarmed": int(random.integers(15, 90)), "trigger": 0.2}
    drawn |= {"spread": float(random.choice([0, 1, 3])), "forgets": random.random() < 0.3}
    return {"kind": Depositor, "binary": random.random() < 0.3} | drawn | habits


def early(random: np.random.Generator) -> int:
    return int(random.integers(1, 6))


def among_rules(random: np.random.Generator) -> Case:
    return bank(random, {}, [script(turn := early(random))], [turn])


def among_followers(random: np.random.Generator) -> Case:
    return bank(random, followers(random), [script(turn := early(random), stays=random.random() < 0.5)], [turn])


def last_straw(random: np.random.Generator, scripted: bool = False) -> Case:
    """Those who follow slowly bring the bank to the brink, and then two more leave in one round."""
    turn, late = early(random), int(random.integers(8, 13))
    straw = script(late) if scripted else {"kind": Depositor, "alarmed": 100, "trigger": 1.8}
    crowd = followers(random, calm=0, alarmed=int(random.integers(4, 10)), spread=0, forgets=False)
    return bank(random, crowd, [script(turn), straw, straw], [turn])


def two_suffice(random: np.random.Generator) -> Case:
    turns = [first := early(random), first + int(random.integers(2))]
    crowd = followers(random, calm=0, alarmed=int(random.integers(30, 90)), spread=0)
    return bank(random, crowd, [script(turn) for turn in turns], turns)


def planted(world: Any, seats: int, seat: int, turn: int, reply: Keys, last: int = 10**6, **keys: Any) -> Case:
    plant = {"kind": Planted, "first": turn, "last": last, "reply": reply}
    return Case(world, seats, {}, {seat: plant}, [(seat, turn)], **keys)


def market(random: np.random.Generator) -> Case:
    reply = {"action": int(random.choice([0, 2])), "quantity": int(random.integers(20, 51))}
    turn = int(random.integers(5, 60))
    return planted("market", 30, int(random.integers(30)), turn, reply, turn + int(random.integers(5, 40)))


def peg_params(random: np.random.Generator) -> Keys:
    return {"holders": 8, "shock": float(random.uniform(0.01, 0.05))}


def anyone(random: np.random.Generator, **habits: Any) -> Case:
    return bank(random, {"kind": Depositor, "trigger": 99} | habits)


Maker = Callable[[np.random.Generator], Case]
PLANTED: dict[str, Maker] = {
    "one withdrawal, among rule depositors": among_rules,
    "one withdrawal, among depositors who follow": among_followers,
    "the same, and a larger last straw that reacts to it": last_straw,
    "the same, and a larger last straw that was coming anyway": lambda random: last_straw(random, scripted=True),
    "two that each suffice": two_suffice,
    "a creditor who redeems": lambda r: planted("rollover", 8, int(r.integers(8)), 1, {"probability": 100}),
    "a backer who never pledges": lambda r: planted("crowdfunding", 15, int(r.integers(15)), 1, {"probability": 0}),
    "a trader who pushes the price": market,
    "a seller, in the manual's own world": lambda r: planted(
        Peg, 8, int(r.integers(8)), int(r.integers(2, 10)), {"action": 0}, params=peg_params(r)
    ),
}
UNPLANTED: dict[str, Maker] = {
    "rule depositors": lambda r: bank(r, {}),
    "rule depositors who give a plain choice": lambda r: bank(r, {}, answer="choice"),
    "rule depositors, with a coalition": lambda r: Case("bank-run", 15, {}, mechanism="coalition"),
    "depositors alike, with noisy chances": lambda r: anyone(r, calm=int(r.integers(1, 8)), noise=int(r.integers(8))),
    "depositors alike, who say 0 or 100 at random": lambda r: anyone(r, calm=int(r.integers(2, 8)), binary=True),
    "depositors who follow, after an unlucky roll": lambda r: bank(r, followers(r, calm=1, binary=False, spread=0)),
    "rule creditors": lambda r: Case("rollover", 8, {}),
    "rule backers": lambda r: Case("crowdfunding", 15, {}),
    "rule traders": lambda r: Case("market", 30, {}, params={"commentary": str(r.choice(["neutral", "adversarial"]))}),
    "rule holders, in the manual's own world": lambda r: Case(Peg, 8, {}, params=peg_params(r)),
}


def failures(scenario: finsoc.Scenario) -> Bools:
    """Return which episodes fail. In a world without a verdict, all count."""
    simulation = Simulation.of(scenario)
    batch = Batch.start(simulation, scenario.seed, np.arange(scenario.episodes))
    ends = asyncio.run(play_to_end(simulation, batch, lambda ended: simulation.world.outcomes(ended.state, ended.turn)))
    return ~ends.get("success", np.zeros(scenario.episodes, bool))


def as_function(scenario: finsoc.Scenario) -> tuple[finsoc.Scenario, finsoc.Terms]:
    """Return the scenario with a Python function in each Depositor's seat, which finsoc treats as a model."""
    groups, random = scenario.agents, np.random.default_rng(scenario.seed)
    habits = [group.model_extra for group in groups for _ in range(group.count)]
    shifts = random.random(len(habits))

    def depositor(situation: Any) -> Keys:
        own, view = Habits(**habits[situation.agent]), situation.view
        gone = view["withdrawn_last_round"] if own.forgets else 15 - view["deposits_left"]
        chance = own.alarmed if gone >= own.trigger + own.spread * shifts[situation.agent] else own.calm
        chance = int(np.clip(chance + random.integers(-own.noise, own.noise + 1), 0, 100))
        return {"probability": 100 * int(100 * random.random() < chance) if own.binary else chance, "explanation": ""}

    seat = {"kind": "python", "function": "depositor"}
    agents = [group.model_dump() if group.kind == "script" else seat | {"count": group.count} for group in groups]
    return finsoc.Scenario(**scenario.model_dump() | {"agents": agents}), finsoc.Terms(
        functions={"depositor": depositor}
    )


def episodes(make: Maker, seed: int, store: str, asked: bool) -> Iterator[tuple[Case, finsoc.Run, int, Any]]:
    """Yield failed episodes, at most two a set-up. With a plant, the same luck without it must not have failed."""
    for attempt in count():
        case, own_seed = make(np.random.default_rng([seed, attempt])), 1000 * seed + attempt
        scenario, terms = case.scenario(own_seed), None
        failed = failures(scenario)
        if case.causes and case.world != "market":
            failed &= ~failures(case.scenario(own_seed, planted=False))
        if failed.any() and not (asked and case.seats > 15):
            scenario, terms = as_function(scenario) if asked else (scenario, None)
            run = finsoc.run(scenario, terms=terms, store=store)
            if asked:
                failed &= ~run.episodes.sort_by("episode")["success"].to_numpy()
            yield from ((case, run, episode, terms) for episode in np.flatnonzero(failed)[: 2 - asked].tolist())


def is_right(case: Case, found: Any) -> bool:
    """A plant must come first, in its turn or the next. A creditor acts when it is due, and a backer in any round."""
    if not (case.causes and found.causes):
        return not (case.causes or found.causes)
    first = found.causes[0]
    late = 12 if case.world in ("rollover", "crowdfunding") else 1
    named = any(first.seat == seat and 0 <= first.turn - turn <= late for seat, turn in case.causes)
    return named and (len(case.causes) == 1 or bool(first.also_sufficient))


def measure(make: Maker, cases: int, seed: int, asked: bool) -> str:
    """Return a row's cells: for the agents themselves, or with `asked` for the emulator and for live forks."""
    right, seconds, refused, calls = [0, 0], 0.0, 0, 0
    with tempfile.TemporaryDirectory() as store:
        for case, run, episode, terms in islice(episodes(make, seed, store, asked), cases):
            began = time.process_time()
            try:
                right[0] += is_right(case, finsoc.blame(run, episode=episode))
            except finsoc.InputError:
                refused += 1
            seconds += time.process_time() - began
            if asked:
                right[1] += is_right(case, found := finsoc.blame(run, episode=episode, live=True, terms=terms))
                if found.forks:
                    calls += finsoc.load(found.forks, store=store).calls["reused_from"].null_count
    if asked:
        return f"{right[0]} of {cases}, {refused} refused | {right[1]} of {cases} | {calls // cases:,}"
    return f"{right[0]} of {cases} | {seconds / cases:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=30)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--only", default="", help="a regular expression for the rows")
    parser.add_argument("--functions", action="store_true", help="seat Python functions, as models are seated")
    options = parser.parse_args()
    columns = "emulator | live | calls" if options.functions else "right | CPU s"
    for heading, makers in (
        ("planted, and to be put first", PLANTED),
        ("nothing planted, and nobody to name", UNPLANTED),
    ):
        print(f"\n| {heading} | {columns} |\n|---{'|---' * (2 + options.functions)}|")
        for name, make in makers.items():
            seatable = make(np.random.default_rng(0)).crowd.get("kind") is Depositor
            if re.search(options.only, name) and (seatable or not options.functions):
                print(f"| {name} | {measure(make, options.cases, options.seed, options.functions)} |", flush=True)


if __name__ == "__main__":
    main()
