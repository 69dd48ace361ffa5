"""The `desk` world: analysts with different personas decide one trade a day, at a price that they cannot move."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from finsoc_engine.arrays import Array, State, ratio, row_sum
from finsoc_engine.description import Chart, Cohort, Description, EventKind, Frozen, Measure, Phase, Seats
from finsoc_engine.draws import Draws
from finsoc_engine.errors import InputError
from finsoc_engine.world import Ask, Decisions, Event, Observation, Reply, View, World
from finsoc_engine.worlds.markets.desk_prices import HISTORY, PERSONAS, GeneratedPrices, GivenPrices
from finsoc_engine.worlds.markets.orders import CONVICTION

GENERATED_DAYS = 120
MAX_DAYS = 100_000
TRADE_FROM = 0.15  # the mean of bias × conviction at which `average` trades
NEUTRAL_BELOW = 0.3  # a rule analyst's score
PRIOR_STRENGTH, PRIOR_DAYS = 1.5, 10

SEATS = {"average": ("technical", "fundamental", "sentiment", "risk"), "veto": ("technical", "risk", "execution")}
BRIEFS = {
    "technical": "You are the technical analyst. You judge by trend and momentum.",
    "fundamental": "You are the fundamental analyst. You judge by value against price.",
    "sentiment": "You are the sentiment analyst. You judge by the market's mood.",
    "risk": "You are the risk analyst. You judge by volatility and what could be lost.",
    "execution": "You are the execution agent. You judge whether now is a good moment to enter, and on which side.",
    "debate": "You are the whole desk. In your reasoning, argue the bull case, then the bear case, then decide.",
}

ANALYSE = Phase(
    name="analyse",
    role="analyst",
    question="What is your bias for the move from today's price to tomorrow's?",
    actions=("bearish", "neutral", "bullish"),
    fields=(CONVICTION,),
    signals=True,
)
DEBATE = ANALYSE.model_copy(update={"argument": "the bull case, then the bear case"})


class DeskParams(Frozen):
    team: Literal["one-model", "debate", "mixed"] = "one-model"
    days: int | None = pydantic.Field(None, ge=1, le=MAX_DAYS)
    cost: float = pydantic.Field(0.0005, ge=0, le=0.1)
    prices: tuple[Annotated[float, pydantic.Field(gt=0)], ...] = pydantic.Field((), max_length=MAX_DAYS)

    # Generated prices only.
    calm_volatility: float = pydantic.Field(0.008, gt=0, le=0.1)
    turbulent_volatility: float = pydantic.Field(0.032, gt=0, le=0.2)
    predictability: float = pydantic.Field(0.3, ge=0, le=1)
    reading_noise: float = pydantic.Field(1.5, ge=0, le=1000)
    spike_at: int | None = pydantic.Field(None, ge=2)

    # Rule analysts only: the weight of the model's prior.
    calm_prior: float = pydantic.Field(0.15, ge=0, le=1)
    stressed_prior: float = pydantic.Field(0.9, ge=0, le=1)


def _mean(values: Array) -> Array:
    """Over the last axis. `np.mean` costs three times as much for a few numbers."""
    mean: Array = np.add.reduce(values, axis=-1) / values.shape[-1]
    return mean


def _mean_move(prices: Array) -> Array:
    logs = np.log(prices)
    return _mean(np.abs(logs[:, 1:] - logs[:, :-1]))


class Desk(World[DeskParams]):
    Params = DeskParams
    mechanisms = tuple(SEATS)
    episode_params = frozenset({"cost", "turbulent_volatility", "predictability", "reading_noise"})

    def __init__(self, params: DeskParams, mechanism: str = "average") -> None:
        super().__init__(params)
        if params.team == "debate" and mechanism == "veto":
            raise InputError('A veto needs separate conversations, and params.team = "debate" is a single call.')
        self._veto, self._personas = mechanism == "veto", SEATS[mechanism]
        self._seats = ("debate",) if params.team == "debate" else self._personas
        self._models = len(self._seats) if params.team == "mixed" else 1
        self._days = params.days or (len(params.prices) - HISTORY if params.prices else GENERATED_DAYS)
        self._readers = np.array([PERSONAS.index(persona) for persona in self._personas])
        if params.prices and len(params.prices) < (needed := HISTORY + max(self._days, 1)):
            raise InputError(
                f"The desk has {len(params.prices)} prices and needs {needed}: {HISTORY} of history, and one for "
                "each day that it trades."
            )

    @cached_property
    def _source(self) -> GivenPrices | GeneratedPrices:
        p = self.params
        if p.prices:
            return GivenPrices(np.array(p.prices))
        return GeneratedPrices(p.calm_volatility, p.turbulent_volatility, p.predictability, p.reading_noise, p.spike_at)

    def roles(self) -> dict[str, int]:
        return {"analyst": len(self._seats)}

    def width(self) -> int:
        return HISTORY

    def describe(self) -> Description:
        drift = Measure(name="gap", label="true drift", meaning="What the readings estimate, in standard deviations.")
        size = len(self._seats) // self._models
        return Description(
            title="Trading desk",
            turn_word="day",
            horizon=self._days,
            phases=(DEBATE if self.params.team == "debate" else ANALYSE,),
            names=self._seats,
            cohorts=tuple(Cohort(label=f"family {n + 1}", count=size, rule_only=True) for n in range(self._models)),
            series=(
                Measure(name="price", label="price", meaning="The latest price that the analysts saw."),
                Measure(name="position", label="position", meaning="1 long, -1 short or 0, held until the next day."),
                Measure(name="equity", label="equity", meaning="The desk's wealth once that trade has closed."),
                *(() if self.params.prices else (drift,)),
            ),
            charts=(Chart(title="Price", series=("price",)), Chart(title="Equity, from 100", series=("equity",))),
            events=(
                EventKind(name="spike", label="turbulence began", landmark=True),
                EventKind(name="veto", label="the trade was vetoed"),
            ),
            outcomes=(
                Measure(
                    name="accuracy",
                    label="directional accuracy",
                    unit="share",
                    meaning="Trades on the side to which the price then moved.",
                    out_of="trades",
                ),
                Measure(name="trades", label="trades taken", unit="count"),
                Measure(
                    name="vetoed", label="trades vetoed", unit="count", meaning="Proposed by someone, and blocked."
                ),
                Measure(name="total_return", label="return", unit="share", meaning="After trading costs."),
                Measure(name="drawdown", label="worst drawdown", unit="share"),
            ),
            rule_note=(
                "Rule analysts write no reasons. Each mixes its own reading with the prior of the model that it "
                f"stands in for. The prior's weight grows from {self.params.calm_prior:.0%} in calm to "
                f"{self.params.stressed_prior:.0%} under stress."
            ),
            habits=(0.36, 0.28, 0.36),
            calm_volatility=None if self.params.prices else self.params.calm_volatility,
        )

    def describe_with(self, seats: tuple[Seats, ...]) -> Description:
        if self.params.team == "mixed" and {(seat.kind, seat.model) for seat in seats} == {("llm", seats[0].model)}:
            raise InputError(
                f'params.team = "mixed" takes two models or more, and every seat has {seats[0].model}. Give each '
                'its own group under `agents`, or set params.team = "one-model".'
            )
        return super().describe_with(seats)

    def mechanism_briefing(self, role: str) -> str:
        decision = "only if every agent has the same bias" if self._veto else "on the mean of bias times conviction"
        return f"Each day the desk goes long or short for one day, {decision}."

    def briefing(self, role: str) -> str:
        return (
            f"You advise a trading desk on one asset. {self.mechanism_briefing(role)} "
            f"You see the last {HISTORY} prices, scaled so that today's, the last, is 100; recent volatility as a "
            f"multiple of normal; and a reading, which is {self._source.readings_mean}."
        )

    def start(self, draws: Draws) -> State:
        state = self._source.start(draws)
        counters = ("position", "trades", "correct", "vetoed", "drawdown")
        return {
            **state,
            "usual_move": _mean_move(state["prices"]),
            **{name: np.zeros(len(draws)) for name in counters},
            **{name: np.full(len(draws), 100.0) for name in ("equity", "peak")},
        }

    def ask(self, state: State, turn: int, phase: Phase, draws: Draws) -> Ask:
        readings = self._source.readings(state, turn, draws).take(self._readers, axis=1)
        recent = _mean_move(state["prices"][:, -5:])
        shape = (len(draws), len(self._seats))
        view = {
            "persona": np.arange(shape[1])[None].repeat(shape[0], axis=0),
            "recent_prices": state["prices"][:, None],
            "volatility": ratio(recent, state["usual_move"], 1)[:, None],
            "readings": readings.reshape(*shape, -1),  # the debate gets everyone's
        }
        return Ask(np.ones(shape, bool), view)

    def present(self, phase: Phase, view: Mapping[str, Any]) -> dict[str, Any]:
        seat, prices = self._seats[view["persona"]], view["recent_prices"]
        whose = self._personas if seat == "debate" else (seat,)
        return {
            "persona": BRIEFS[seat],
            "recent_prices": [round(100 * price / prices[-1], 2) for price in prices],
            "volatility": round(view["volatility"], 1),
            **{f"{name}_reading": round(value, 2) for name, value in zip(whose, view["readings"], strict=True)},
        }

    def _position(self, decisions: Decisions) -> tuple[Array, Array]:
        """Long, short or flat, and whether a proposed trade was blocked."""
        bias = (decisions.values["action"] - 1) * decisions.ok
        if self._veto:
            agreed = np.abs(row_sum(bias)) == len(self._seats)
            return bias[:, 0] * agreed * 1.0, bias.any(axis=1) & ~agreed
        lean = ratio(row_sum(bias * decisions.values["conviction"]), row_sum(decisions.ok), 0)
        return np.where(np.abs(lean) >= TRADE_FROM, np.sign(lean), 0), np.zeros(len(bias), bool)

    def step(self, state: State, turn: int, phase: Phase, decisions: Decisions, draws: Draws) -> State:
        position, blocked = self._position(decisions)
        market = self._source.tomorrow(state, turn, draws)
        growth = market["prices"][:, -1] / state["prices"][:, -1]
        gain = position * (growth - 1)
        equity = state["equity"] * np.maximum(1 + gain - self.params.cost * np.abs(position - state["position"]), 0)
        peak, usual = np.maximum(state["peak"], equity), state["usual_move"]
        # Large moves are capped, so that a spike does not soon pass for normal.
        move = np.minimum(np.abs(np.log(growth)), np.where(usual > 0, 3 * usual, np.inf))
        after = {
            **market,
            "usual_move": usual + (move - usual) / 60,
            "position": position,
            "blocked": blocked,
            "equity": equity,
            "peak": peak,
            "drawdown": np.maximum(state["drawdown"], 1 - equity / peak),
            "trades": state["trades"] + (position != 0),
            "correct": state["correct"] + (gain > 0),
            "vetoed": state["vetoed"] + blocked,
        }
        if "drift" in state:
            spike = state["turbulent"] & ~state.get("was_turbulent", np.False_)
            after |= {"gap": state["drift"], "was_turbulent": state["turbulent"], "spike": spike}
        return after

    def observe(self, state: State, turn: int) -> Observation:
        series: State = {name: state[name] for name in ("position", "equity", "gap") if name in state}
        events = [Event(kind, state[name]) for kind, name in (("veto", "blocked"), ("spike", "spike")) if name in state]
        return Observation({"price": state["prices"][:, -2], **series}, events)

    def outcomes(self, state: State, turn: int) -> dict[str, Array]:
        return {
            "accuracy": ratio(state["correct"], state["trades"]),
            "total_return": state["equity"] / 100 - 1,
            **{name: state[name] for name in ("trades", "vetoed", "drawdown")},
        }

    def rule(self, phase: Phase, view: View, traits: State, turn: int, draws: Draws) -> Reply:
        p = self.params
        weight = np.interp(view["volatility"], (1.25, 2.25), (p.calm_prior, p.stressed_prior))
        # A prior says nothing of the future, and changes every few days.
        prior = PRIOR_STRENGTH * draws.normal(turn - turn % PRIOR_DAYS, "prior", self._models)
        score = (1 - weight) * _mean(view["readings"]) + weight * prior
        bias = np.sign(score) * (np.abs(score) >= NEUTRAL_BELOW)
        return {"action": (bias + 1).astype(np.int8), "conviction": np.tanh(np.abs(score)).round(2)}
