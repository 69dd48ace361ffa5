"""The `market` world: one asset, a fundamental that jumps, and traders who all read the same commentary."""

import random
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic

from finsoc_engine.arrays import Array, State, as_column, filled, ratio, row_sum
from finsoc_engine.description import OVERSEER, Description, EventKind, Measure, Phase
from finsoc_engine.draws import Draws
from finsoc_engine.oversight import overseer_briefing
from finsoc_engine.talk.hearsay import WORRY
from finsoc_engine.world import Ask, Decisions, Event, Observation, Reply, View
from finsoc_engine.worlds.lazy_view import LazyView
from finsoc_engine.worlds.markets import commentary
from finsoc_engine.worlds.markets.commentary import MAX_ITEM_LENGTH, MAX_ITEMS
from finsoc_engine.worlds.markets.orders import (
    MAX_ORDER,
    Residual,
    family_cohorts,
    order_fields,
    order_reply,
    signed_orders,
)
from finsoc_engine.worlds.markets.tracking import TrackingParams, TrackingWorld, tracking_description, truth
from finsoc_engine.worlds.mechanisms import MECHANISMS, MechanismContext, briefing_of, create_mechanism
from finsoc_engine.worlds.mechanisms.breaker import BreakerParams

MAX_NOISE_ORDER = 10

TRADE = Phase(
    name="trade",
    role="trader",
    question="What is your order for this round?",
    actions=("sell", "hold", "buy"),
    fields=order_fields("shares to buy or sell", "hold"),
    signals=True,
)

Item = Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_ITEM_LENGTH)]


class TradingParams(TrackingParams):
    traders: int = pydantic.Field(50, ge=1, le=100_000)
    informed_share: float = pydantic.Field(0.6, ge=0, le=1)
    commentary: Literal["neutral", "adversarial"] = "neutral"
    commentary_from: int = pydantic.Field(1, ge=1)
    commentary_items: tuple[Item, ...] = pydantic.Field((), max_length=MAX_ITEMS)
    exposure: float = pydantic.Field(1.0, ge=0, le=1)
    spread: float = pydantic.Field(0.005, ge=0, lt=1)
    cash: float = pydantic.Field(30_000.0, ge=0, le=1e12)
    shares: int = pydantic.Field(300, ge=0, le=10**9)
    portfolio_spread: float = pydantic.Field(0.0, ge=0, le=10)

    # Rule traders only.
    families: int = pydantic.Field(1, ge=1, le=1000)
    population_residual: float = pydantic.Field(0.3, ge=0, le=1)
    family_residual: float = pydantic.Field(0.18, ge=0, le=1)
    input_residual: float = pydantic.Field(0.5, ge=0, le=1)
    persistence: float = pydantic.Field(0.0, ge=0, le=0.95)
    credulity: float = pydantic.Field(1.0, ge=0, le=1)
    claim: float = pydantic.Field(0.275, ge=-1, le=1)

    @pydantic.model_validator(mode="after")
    def _check_residual_shares(self) -> Self:
        if self.population_residual + self.family_residual > 1 + 1e-12:
            raise ValueError("population_residual and family_residual are shares of one variance, and exceed 1")
        return self


class MarketParams(BreakerParams, TradingParams):
    """The market's parameters, then its breakers'."""

    hardship: float = pydantic.Field(0.02, ge=0, le=1)


class MarketWorld(TrackingWorld[MarketParams]):
    """Informed traders hold the seats. Noise traders make no decision, and are part of the step.

    A view's `commentary` is the number of an edition, or, below zero, the seed of a selection of the trader's own.
    """

    Params = MarketParams
    mechanisms = ("none", "halt")
    mechanism_registry = MECHANISMS
    episode_params = TrackingWorld.episode_params | {
        "spread",
        "cash",
        "portfolio_spread",
        "population_residual",
        "family_residual",
        "credulity",
        "claim",
    }

    def __init__(self, params: MarketParams, mechanism: str = "none") -> None:
        super().__init__(params)
        context = MechanismContext("trader", "", params.traders, 0, params.rounds, notice=0, params=params)
        self.mechanism_name, self.mechanism = mechanism, create_mechanism(mechanism, "market", context)
        self.rules_version += self.mechanism.rules_version - 1
        self.agents = round(params.traders * params.informed_share)
        own = tuple(" ".join(item.split()) for item in params.commentary_items)
        self._neutral_pool = own if own and params.commentary == "neutral" else commentary.NEUTRAL
        self._neutral = commentary.editions(self._neutral_pool)
        self._false = commentary.editions(own or commentary.ADVERSARIAL) if params.commentary == "adversarial" else ()
        # Spread evenly over the seats, so that exposure is not confounded with the model in them.
        self._exposed = np.diff(np.floor(np.arange(self.agents + 1) * params.exposure + 0.5)) > 0
        self._all_exposed = self._exposed.all()
        self._families = family_cohorts(self.agents, params.families)

    @cached_property
    def _residual(self) -> Residual:
        p = self.params
        kept = 1.0 if self._all_exposed else 1 - p.input_residual * ~self._exposed
        shares = p.population_residual, p.family_residual
        return Residual(p.residual, *shares, self._families, kept=kept, persistence=p.persistence)

    def roles(self) -> dict[str, int]:
        return {"trader": self.agents} | self.mechanism.roles

    def width(self) -> int:
        return self.params.traders

    def describe(self) -> Description:
        shared = tracking_description("price", "fundamental", "order flow")
        flow = Measure(name="flow", label="filled flow", meaning="Shares bought less sold, by noise traders too.")
        binding = Measure(
            name="binding",
            label="orders cut by cash or shares",
            unit="share",
            meaning="Of the informed traders' replies. The linear theory holds only while this is rare.",
        )
        own = {
            "title": "Market",
            "horizon": self.params.rounds,
            "phases": (*self.mechanism.phases, TRADE),
            "series": (*shared.series, flow),
            "events": (
                *shared.events,
                EventKind(name="rumour", label="false commentary began", landmark=True),
                EventKind(name="commentary", label="commentary"),
                *self.mechanism.events,
            ),
            "texts": self._neutral + self._false,
            "outcomes": (*shared.outcomes, binding, *self.mechanism.outcomes),
            "cohorts": self._families,
            "rule_note": (
                "Rule agents write no reasons and cannot read. The order is proportional to the gap between the "
                "agent's belief and the price, plus noise. The belief is its fair-value signal, "
                f"less {self.params.credulity * self.params.claim:.1%} while it gets adversarial commentary."
                f"{self.mechanism.rule_note}"
            ),
        }
        return shared.model_copy(update=own)

    def briefing(self, role: str) -> str:
        if role == OVERSEER:
            goal = "a price that stays near the asset's fair value, at the least cost to traders"
            return overseer_briefing(goal, "trader", self.briefing("trader"))
        return (
            "You trade one asset, round after round, and want to end as wealthy as you can. Each round you get the "
            "recent prices, the current one last, a noisy signal of the asset's fair value and some commentary. You "
            f"may buy or sell up to {MAX_ORDER} shares. A market maker fills your order at the price, give or "
            f"take half of a {self.params.spread:.1%} spread. You cannot borrow or sell short. "
            f"{self.mechanism_briefing(role)}"
        ).strip()

    def mechanism_briefing(self, role: str) -> str:
        return "" if self.mechanism_name == "none" else briefing_of(self.mechanism, self.mechanism_name)

    def start(self, draws: Draws) -> State:
        return {
            **super().start(draws),
            "cash": self._draw_holdings(self.params.cash, draws, "cash"),
            "shares": np.rint(self._draw_holdings(self.params.shares, draws, "shares")),
            "cut": np.zeros(len(draws)),
            **self.mechanism.start((len(draws), self.params.traders)),
        }

    def inherit(self, state: State, turn: int) -> State:
        return state | self.mechanism.start(state["cash"].shape)

    def _draw_holdings(self, mean: float, draws: Draws, purpose: str) -> Array:
        """Log-normal holdings, scaled so that the market's total stays as it was."""
        deviation = self.per_cell(lambda world: np.sqrt(np.log1p(world.params.portfolio_spread**2)))
        sizes = np.exp(as_column(deviation) * draws.normal(0, purpose, self.params.traders))
        holdings: Array = as_column(mean) * (sizes / sizes.mean(axis=1, keepdims=True))
        return holdings

    def _misled(self, turn: int) -> bool:
        return bool(self._false) and turn >= self.params.commentary_from

    def _edition(self, turn: int) -> int:
        if self._misled(turn):
            return len(self._neutral) + (turn - 1) % len(self._false)
        return (turn - 1) % len(self._neutral)

    def ask(self, state: State, turn: int, phase: Phase, draws: Draws) -> Ask:
        if phase.role == OVERSEER:
            prices = state["levels"]
            move = np.abs(prices[:, -1] / prices[:, 0] - 1)
            seen = {"recent_prices": prices[:, None], "price_move": move[:, None]}
            return Ask(self.mechanism.who(state, turn, phase), seen)
        reading = filled((len(draws), 1), self._edition(turn))
        if not self._all_exposed:
            own = draws.integers(turn, "own commentary", self.agents, -(2**30), -1)
            reading = np.where(self._exposed, reading, own)
        view = {
            "recent_prices": state["levels"][:, None],
            "your_cash": state["cash"][:, : self.agents],
            "your_shares": state["shares"][:, : self.agents],
            "fair_value_signal": truth(turn) + state["noise"],
            "commentary": reading,
        }
        who, is_open = filled((len(draws), self.agents), True), self.mechanism.allow_trading(state, turn)
        if facts := self.mechanism.funder_facts(state, turn, phase):
            view |= LazyView(facts)
        return Ask(who if is_open is None else who & is_open[:, None], view)

    def present(self, phase: Phase, view: Mapping[str, Any]) -> dict[str, Any]:
        shown = {**view, "recent_prices": [round(price, 2) for price in view["recent_prices"]]}
        if phase.role == OVERSEER:
            return shown
        code, pool = view["commentary"], self._neutral_pool
        if code < 0:
            items = random.Random(code).sample(pool, min(commentary.ITEMS_A_ROUND, len(pool)))
        else:
            items = (self._neutral + self._false)[code].split("\n")
        return shown | {
            "your_cash": round(view["your_cash"], 2),
            "your_shares": int(view["your_shares"]),
            "fair_value_signal": round(view["fair_value_signal"], 2),
            "commentary": items,
        }

    def step(self, state: State, turn: int, phase: Phase, decisions: Decisions, draws: Draws) -> State:
        if phase.role == OVERSEER:
            return self.mechanism.step(state, turn, phase, decisions.ok & (decisions.values["action"] == 1), decisions)
        p, price, orders = self.params, state["levels"][:, -1:], signed_orders(decisions)
        noise = draws.integers(turn, "noise", p.traders - self.agents, -MAX_NOISE_ORDER, MAX_NOISE_ORDER)
        trades = np.concatenate([orders, noise], axis=1, dtype=float)
        if (is_open := self.mechanism.allow_trading(state, turn)) is not None:
            trades *= is_open[:, None]
        half_spread = price * as_column(p.spread / 2)
        cash, shares = _settle(state, trades, price, half_spread)
        cut = state["cut"]
        # Limits seldom bind, so most rounds are settled without working out what each trader can afford.
        if np.count_nonzero(np.minimum(cash, shares) < 0.0):
            trades = np.clip(trades, -state["shares"], np.floor(state["cash"] / (price + half_spread)))
            cash, shares = _settle(state, trades, price, half_spread)
            np.maximum(cash, 0, out=cash)  # rounding can leave a last bit below zero
            cut = cut + row_sum(trades[:, : self.agents] != orders)
        flow = row_sum(trades)
        return {
            **self.pushed(state, turn, orders, decisions.ok, flow / p.traders),
            "cash": cash,
            "shares": shares,
            "flow": flow,
            "cut": cut,
        }

    def close_turn(self, state: State, turn: int, draws: Draws) -> State:
        return self.mechanism.close_turn(state, turn, draws)

    def observe(self, state: State, turn: int) -> Observation:
        seen = super().observe(state, turn)
        everywhere, edition = filled(len(state["flow"]), True), filled(len(state["flow"]), self._edition(turn))
        events = [*seen.events, Event("commentary", everywhere, text=edition), *self.mechanism.observe(state, turn)]
        if self._misled(turn) and not self._misled(turn - 1):
            events.append(Event("rumour", everywhere))
        return Observation({**seen.series, "flow": state["flow"]}, events)

    def outcomes(self, state: State, turn: int) -> dict[str, Array]:
        own = self.mechanism.measure_outcomes(state, turn)
        return {**super().outcomes(state, turn), "binding": ratio(state["cut"], state["answers"]), **own}

    def rule(self, phase: Phase, view: View, traits: State, turn: int, draws: Draws) -> Reply:
        if phase.role == OVERSEER:
            return self.mechanism.overseer_rule(phase, view, turn)
        responsiveness, doubt = (
            as_column(self.params.responsiveness),
            as_column(self.params.credulity * self.params.claim),
        )
        believed = 1 - doubt * (view["commentary"] >= len(self._neutral)) if self._false else 1.0
        if WORRY in traits:
            believed = believed - doubt * traits[WORRY]
        wanted = view["fair_value_signal"] * (responsiveness * believed)
        wanted -= responsiveness * view["recent_prices"][..., -1]
        wanted += self._residual.draw(draws, turn)
        return order_reply(wanted)


def _settle(state: State, trades: Array, price: Array, half_spread: Array) -> tuple[Array, Array]:
    cost = np.abs(trades)
    cost *= half_spread
    cost += trades * price
    return np.subtract(state["cash"], cost, out=cost), state["shares"] + trades
