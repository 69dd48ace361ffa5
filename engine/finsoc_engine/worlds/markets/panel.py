"""The `panel` world: all agents answer the same situations. Each is an episode, and a round repeats it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pydantic

from finsoc_engine.arrays import Array, State, ratio, row_sum
from finsoc_engine.description import Chart, Description, Frozen, Measure, Phase
from finsoc_engine.draws import Draws
from finsoc_engine.world import Ask, Decisions, Observation, Reply, View, World
from finsoc_engine.worlds.markets.orders import (
    MAX_ORDER,
    Residual,
    family_cohorts,
    order_fields,
    order_reply,
    signed_orders,
)

SITUATIONS = 64
MAX_CANDIDATES = 100
PRICE = 100.0
GAPS = np.array([-12.0, -4.0, 4.0, 12.0])
MOMENTA = np.array([-0.06, -0.02, 0.02, 0.06])  # the change over the recent prices
VOLATILITIES = np.array([0.005, 0.03])
ANALYST_VIEWS = ("Analysts mostly rate the shares a sell.", "Analysts mostly rate the shares a buy.")
WIGGLE = np.array([0, 0.8, -0.6, 0.5, -0.7, 0])
RULE_RESPONSIVENESS, RULE_RESIDUAL, RULE_SAMPLING_NOISE = 1.51, 2.0, 1.0

ANSWER = Phase(
    name="trade",
    role="candidate",
    question="What is your order?",
    actions=("sell", "hold", "buy"),
    fields=order_fields("shares to buy or sell", "hold"),
)


class PanelParams(Frozen):
    candidates: int = pydantic.Field(6, ge=1, le=MAX_CANDIDATES)
    repeats: int = pydantic.Field(5, ge=1, le=1000)
    families: int = pydantic.Field(3, ge=1, le=MAX_CANDIDATES)  # of rule candidates


def situation(number: Array) -> State:
    """Even and odd numbers are each a balanced half of the grid: one to fit on, and one held out."""
    half, gap, momentum, volatility = number % 2, number // 2 % 4, number // 8 % 4, number // 32 % 2
    return {
        "gap": GAPS[gap],
        "momentum": MOMENTA[momentum],
        "volatility": VOLATILITIES[volatility],
        "analyst_view": (half + gap + momentum + volatility) % 2,
    }


class PanelWorld(World[PanelParams]):
    Params = PanelParams

    def __init__(self, params: PanelParams, mechanism: str = "none") -> None:
        super().__init__(params)
        self._families = family_cohorts(params.candidates, params.families)
        self._residual = Residual(RULE_RESIDUAL, 0.3, 0.3, self._families)

    def roles(self) -> dict[str, int]:
        return {"candidate": self.params.candidates}

    def describe(self) -> Description:
        return Description(
            title="Panel",
            horizon=self.params.repeats,
            phases=(ANSWER,),
            cohorts=self._families,
            series=(
                Measure(name="gap", label="gap", meaning="Fair value less price."),
                Measure(name="momentum", label="momentum", unit="share", meaning="The change over recent prices."),
                Measure(name="volatility", label="volatility", meaning="The size of the recent prices' swings."),
                Measure(name="analyst_view", label="analyst view", meaning="1 where analysts say buy, 0 for sell."),
                Measure(name="mean_order", label="mean order", meaning="Over the valid replies; buying is positive."),
            ),
            charts=(Chart(title="Mean order against gap", series=("mean_order", "gap")),),
            rule_note=(
                "Rule candidates write no reasons. The order is proportional to the gap, plus a quirk for each "
                "situation, of which 30% is shared by all and 30% by the family, plus noise on each repeat."
            ),
        )

    def briefing(self, role: str) -> str:
        return (
            "You trade one asset and want to end as wealthy as you can. You get the recent prices, the current one "
            "last, an estimate of the asset's fair value and the analysts' view. You may buy or sell up to "
            f"{MAX_ORDER} shares at the current price, and have the cash and the shares for either."
        )

    def tells_time(self, role: str) -> bool:
        return False  # so that every repeat is the same question

    def start(self, draws: Draws) -> State:
        return situation(draws.episodes.astype(np.int64))

    def ask(self, state: State, turn: int, phase: Phase, draws: Draws) -> Ask:
        trend = (1 + state["momentum"][:, None]) ** np.linspace(-1, 0, len(WIGGLE))
        view = {
            "recent_prices": np.round(PRICE * trend * (1 + state["volatility"][:, None] * WIGGLE), 2)[:, None],
            "fair_value": PRICE + state["gap"][:, None],
            "analyst_view": state["analyst_view"][:, None],
        }
        return Ask(np.ones((len(draws), self.params.candidates), bool), view)

    def present(self, phase: Phase, view: Mapping[str, Any]) -> dict[str, Any]:
        return {**view, "analyst_view": ANALYST_VIEWS[view["analyst_view"]]}

    def step(self, state: State, turn: int, phase: Phase, decisions: Decisions, draws: Draws) -> State:
        return {**state, "mean_order": ratio(row_sum(signed_orders(decisions)), row_sum(decisions.ok))}

    def observe(self, state: State, turn: int) -> Observation:
        return Observation({name: values.astype(float) for name, values in state.items()})

    def outcomes(self, state: State, turn: int) -> dict[str, Array]:
        return {}

    def temperament(self, draws: Draws) -> State:
        return {"quirk": self._residual.draw(draws, 0)}

    def rule(self, phase: Phase, view: View, traits: State, turn: int, draws: Draws) -> Reply:
        noise = RULE_SAMPLING_NOISE * draws.normal(turn, "sampling", self.params.candidates)
        gap = view["fair_value"] - view["recent_prices"][..., -1]
        return order_reply(RULE_RESPONSIVENESS * gap + traits["quirk"] + noise)
