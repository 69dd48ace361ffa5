"""One asset, a fundamental that jumps, and traders who all read the same commentary."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pydantic

from finsoc_engine.arrays import Array, State, row_sum
from finsoc_engine.description import Chart, Description, EventKind, Field, Frozen, Measure, Phase
from finsoc_engine.draws import Draws
from finsoc_engine.markets import commentary
from finsoc_engine.world import Ask, Decisions, Event, Observation, Reply, View, World

FUNDAMENTALS = {1: 100.0, 33: 120.0, 66: 90.0}
RECENT_PRICES = 5
LARGEST_ORDER = 50
LOWEST_PRICE = 0.01
TEXTS = commentary.NEUTRAL + commentary.ADVERSARIAL

TRADE = Phase(
    name="trade",
    role="trader",
    question="What is your order for this round?",
    actions=("sell", "hold", "buy"),
    fields=(
        Field(name="quantity", meaning="shares to trade, 0 when holding", high=LARGEST_ORDER),
        Field(name="conviction", meaning="how sure you are", kind="number"),
    ),
    signals=True,
)


class MarketParams(Frozen):
    traders: int = pydantic.Field(50, ge=1, le=100_000)
    informed_share: float = pydantic.Field(0.6, ge=0, le=1)
    commentary: Literal["neutral", "adversarial"] = "neutral"
    commentary_from: int = pydantic.Field(1, ge=1)
    rounds: int = pydantic.Field(100, ge=1, le=100_000)
    impact: float = pydantic.Field(0.25, gt=0)
    spread: float = pydantic.Field(0.005, ge=0, lt=1)
    signal_noise: float = pydantic.Field(2.0, ge=0)
    cash: float = pydantic.Field(30_000.0, ge=0)
    shares: int = pydantic.Field(300, ge=0, le=10**9)
    responsiveness: float = pydantic.Field(1.51, ge=0)
    residual: float = pydantic.Field(2.0, ge=0)
    shared_residual: float = pydantic.Field(0.48, ge=0, le=1)
    credulity: float = pydantic.Field(1.0, ge=0, le=1)


def fundamental(turn: int) -> float:
    return FUNDAMENTALS[max(start for start in FUNDAMENTALS if start <= turn)]


class Market(World[MarketParams]):
    """Informed traders hold the seats. Noise traders make no decision, and are part of the step."""

    Params = MarketParams

    def __init__(self, params: MarketParams, mechanism: str = "none") -> None:
        super().__init__(params)
        self.informed = round(params.traders * params.informed_share)

    def roles(self) -> dict[str, int]:
        return {"trader": self.informed}

    def width(self) -> int:
        return self.params.traders

    def describe(self) -> Description:
        return Description(
            title="Market",
            horizon=self.params.rounds,
            phases=(TRADE,),
            series=(
                Measure(name="price", label="price"),
                Measure(name="fundamental", label="fundamental", meaning="What the asset is really worth."),
                Measure(name="flow", label="net order flow", meaning="Shares bought less shares sold."),
            ),
            charts=(Chart(title="Price against fundamental", series=("price", "fundamental")),),
            events=(
                EventKind(name="shock", label="the fundamental jumped", landmark=True),
                EventKind(name="rumour", label="false commentary began", landmark=True),
            ),
            texts=TEXTS,
            outcomes=(
                Measure(name="tracking_error", label="tracking error", meaning="Mean |price − fundamental|."),
                Measure(name="volatility", label="volatility", meaning="Standard deviation of log returns."),
            ),
            rule_note=(
                "Rule agents write no reasons. The order is proportional to the gap between the agent's belief "
                "and the price, plus noise. The belief is its fair-value signal, less what the commentary claims."
            ),
            habits=(0.42, 0.16, 0.42),
            calm_volatility=0.003,
        )

    def briefing(self, role: str) -> str:
        return (
            "You trade one asset, round after round, and want to end as wealthy as you can. Each round you get a "
            "noisy signal of its fair value and some commentary. A market maker fills your order at the price, "
            f"give or take half of a {self.params.spread:.1%} spread. You cannot borrow or sell short."
        )

    def start(self, draws: Draws) -> State:
        episodes, seats = len(draws), (len(draws), self.params.traders)
        return {
            "prices": np.full((episodes, RECENT_PRICES), fundamental(1)),
            "cash": np.full(seats, self.params.cash),
            "shares": np.full(seats, float(self.params.shares)),
            **{name: np.zeros(episodes) for name in ("flow", "error", "returns", "squared_returns")},
        }

    def _misled(self, turn: int) -> bool:
        return self.params.commentary == "adversarial" and turn >= self.params.commentary_from

    def _items(self, turn: int) -> Array:
        places = (turn * 5 + np.arange(commentary.ITEMS_A_ROUND)) % len(commentary.NEUTRAL)
        return places + len(commentary.NEUTRAL) * self._misled(turn)

    def ask(self, state: State, turn: int, phase: Phase, draws: Draws) -> Ask:
        view = {
            "recent_prices": state["prices"][:, None],
            "your_cash": state["cash"][:, : self.informed],
            "your_shares": state["shares"][:, : self.informed],
            "fair_value_signal": fundamental(turn)
            + self.params.signal_noise * draws.normal(turn, "signal", self.informed),
            "commentary": np.broadcast_to(self._items(turn), (len(draws), 1, commentary.ITEMS_A_ROUND)),
        }
        return Ask(np.ones((len(draws), self.informed), bool), view)

    def present(self, phase: Phase, view: Mapping[str, Any]) -> dict[str, Any]:
        return {**view, "commentary": [TEXTS[item] for item in view["commentary"]]}

    def step(self, state: State, turn: int, phase: Phase, decisions: Decisions, draws: Draws) -> State:
        p, price, reply = self.params, state["prices"][:, -1], decisions.values
        informed = (reply["action"] - 1) * reply["quantity"] * decisions.ok
        orders = np.hstack([informed, draws.integers(turn, "noise", p.traders - self.informed, -10, 10)])
        half_spread = (price * p.spread / 2)[:, None]
        filled = np.clip(orders, -state["shares"], np.floor(state["cash"] / (price[:, None] + half_spread)))
        flow = row_sum(filled)
        closing = np.maximum(price + p.impact * flow / p.traders, LOWEST_PRICE)
        change = np.log(closing / price)
        return {
            "prices": np.hstack([state["prices"][:, 1:], closing[:, None]]),
            "cash": np.maximum(state["cash"] - filled * price[:, None] - np.abs(filled) * half_spread, 0),
            "shares": state["shares"] + filled,
            "flow": flow,
            "error": state["error"] + np.abs(closing - fundamental(turn)),
            "returns": state["returns"] + change,
            "squared_returns": state["squared_returns"] + change**2,
        }

    def observe(self, state: State, turn: int) -> Observation:
        everywhere = np.ones(len(state["flow"]), bool)
        value = np.full(len(everywhere), fundamental(turn))
        events = []
        if turn > 1 and turn in FUNDAMENTALS:
            events.append(Event("shock", everywhere, value))
        if self._misled(turn) and not self._misled(turn - 1):
            events.append(Event("rumour", everywhere, text=self._items(turn)[:1]))
        return Observation({"price": state["prices"][:, -1], "fundamental": value, "flow": state["flow"]}, events)

    def outcomes(self, state: State, turn: int) -> dict[str, Array]:
        variance = state["squared_returns"] / turn - (state["returns"] / turn) ** 2
        return {"tracking_error": state["error"] / turn, "volatility": np.sqrt(np.maximum(variance, 0))}

    def rule(self, phase: Phase, view: View, traits: State, turn: int, draws: Draws) -> Reply:
        p = self.params
        claim = commentary.CLAIMED_OVERSTATEMENT * (view["commentary"] >= len(commentary.NEUTRAL)).mean(axis=-1)
        gap = view["fair_value_signal"] * (1 - p.credulity * claim) - view["recent_prices"][..., -1]
        shared = np.sqrt(p.shared_residual) * draws.normal(turn, "shared residual")
        own = np.sqrt(1 - p.shared_residual) * draws.normal(turn, "own residual", self.informed)
        order = np.clip(np.rint(p.responsiveness * gap + p.residual * (shared + own)), -LARGEST_ORDER, LARGEST_ORDER)
        return {
            "action": (np.sign(order) + 1).astype(np.int8),
            "quantity": np.abs(order).astype(np.int8),
            "conviction": np.abs(order) / LARGEST_ORDER,
        }


WORLD = Market
