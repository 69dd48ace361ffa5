"""A stablecoin: holders who sell push it off its peg, and the slide frightens the rest."""

import numpy as np
from pydantic import Field

from finsoc_engine.arrays import Array, Bools, State
from finsoc_engine.description import Chart, Description, Frozen, Limit, Line, Measure, Phase
from finsoc_engine.draws import Draws
from finsoc_engine.world import Ask, Decisions, Observation, Reply, View, World

BROKEN = 0.8


class PegParams(Frozen):
    holders: int = Field(12, ge=1, le=1000)
    shock: float = Field(0.04, ge=0, le=0.2)  # the fall in round 10


class Peg(World[PegParams]):
    Params = PegParams

    def roles(self) -> dict[str, int]:
        return {"holder": self.params.holders}

    def describe(self) -> Description:
        trade = Phase(name="trade", role="holder", question="Your move?", actions=("sell", "hold", "buy"), signals=True)
        return Description(
            title="Stablecoin",
            horizon=30,
            phases=(trade,),
            series=(Measure(name="price", label="price"), Measure(name="discount", label="discount", unit="share")),
            charts=(Chart(title="Price against the peg", series=("price",), lines=(Line(label="peg", value=1),)),),
            limits=(Limit(kind="depeg", series="discount", warning=0.05, message="{discount:.0%} below the peg."),),
            verdicts=("broke", "held"),
            calm_volatility=0.003,
            rule_note="Rule holders sell when the discount passes their own tolerance.",
        )

    def briefing(self, role: str) -> str:
        return f"You hold a coin pegged at 1. Selling lowers its price, and below {BROKEN} it is worthless."

    def start(self, draws: Draws) -> State:
        return {"price": np.ones(len(draws))}

    def ask(self, state: State, turn: int, phase: Phase, draws: Draws) -> Ask:
        return Ask(np.ones((len(draws), self.params.holders), bool), {"price": state["price"][:, None]})

    def step(self, state: State, turn: int, phase: Phase, decisions: Decisions, draws: Draws) -> State:
        demand = ((decisions.values["action"] - 1) * decisions.ok).mean(axis=1)
        news = 0.002 * draws.normal(turn, "news")[:, 0] - self.params.shock * (turn == 10)
        return {"price": state["price"] + 0.1 * (1 - state["price"]) + 0.04 * demand + news}

    def done(self, state: State, turn: int) -> Bools:
        return state["price"] < BROKEN

    def observe(self, state: State, turn: int) -> Observation:
        return Observation({"price": state["price"], "discount": 1 - state["price"]})

    def outcomes(self, state: State, turn: int) -> dict[str, Array]:
        return {"success": ~self.done(state, turn)}

    def temperament(self, draws: Draws) -> State:
        return {"tolerance": 0.01 + 0.05 * draws.uniform(0, "tolerance", self.params.holders)}

    def rule(self, phase: Phase, view: View, traits: State, turn: int, draws: Draws) -> Reply:
        return {"action": np.where(1 - view["price"] > traits["tolerance"], 0, 1)}
