"""The `bank-run` world: a sound bank that fails if too many depositors withdraw early."""

from collections.abc import Callable
from functools import cached_property
from typing import ClassVar

import numpy as np
from pydantic import Field, model_validator

from finsoc_engine.arrays import Array, Bools, State, as_column, ratio, row_sum
from finsoc_engine.description import Chart, Description, EventKind, Line, Measure
from finsoc_engine.draws import Draws
from finsoc_engine.user_code import is_built_in
from finsoc_engine.world import Event, Observation, View
from finsoc_engine.worlds.funding.mechanisms.bank_breakers import BankBreakerParams
from finsoc_engine.worlds.funding.outlook import FundingWorldWithOutlook
from finsoc_engine.worlds.funding.params import MAX_FUNDERS, MAX_ROUNDS, FundingParams
from finsoc_engine.worlds.funding.payouts import bearable, pay
from finsoc_engine.worlds.lazy_view import Facts
from finsoc_engine.worlds.mechanisms import MechanismContext
from finsoc_engine.worlds.mechanisms.commitments import TOLERANCE, served


class BankParams(FundingParams):
    regimes: ClassVar = {
        "stable": {"cash": 1.125, "asset_return": 1.131, "sale_price": 0.85},
        "expansion": {"cash": 1.5, "asset_return": 1.18, "sale_price": 0.85},
        "contraction": {"cash": 1.125, "asset_return": 1.08, "sale_price": 0.75},
    }
    depositors: int = Field(15, ge=1, le=MAX_FUNDERS)
    deposits: float = Field(15.0, gt=0)
    balance_spread: float = Field(0.15, ge=0, le=1)
    cash: float = Field(ge=0)
    assets: float = Field(gt=0)
    asset_return: float = Field(gt=0)
    sale_price: float = Field(gt=0, le=1)
    payout: float = Field(1.114, ge=1)
    cap: float = Field(gt=0)
    rounds: int = Field(12, ge=1, le=MAX_ROUNDS)

    @classmethod
    def size_defaults(cls, regime: dict[str, float], size: Callable[[str], float]) -> dict[str, float]:
        scale = size("deposits") / 15
        cap = size("deposits") * max(1 / 4, 2 / size("depositors"))
        return {"cash": regime["cash"] * scale, "assets": 15.075 * scale, "cap": cap}

    @model_validator(mode="after")
    def _check_solvent(self) -> "BankParams":
        if self.asset_return <= self.sale_price:
            raise ValueError("asset_return must exceed sale_price, or selling early would cost nothing")
        if self.cash + self.asset_return * self.assets < self.payout * self.deposits:
            raise ValueError("the bank is insolvent from the start: cash + asset_return·assets < payout·deposits")
        if self.deposits / self.depositors > self.cap:
            raise ValueError("an average balance, deposits/depositors, is over the cap, so it could never be paid")
        return self


class BankRunParams(BankBreakerParams, BankParams):
    """The bank's parameters, then its breakers'."""


class BankRun(FundingWorldWithOutlook[BankRunParams]):
    Params = BankRunParams
    name = "bank-run"
    mechanisms = (*FundingWorldWithOutlook.mechanisms, "insurance", "fee", "suspension")
    balances = ("cash", "assets")
    question = "How likely are you to withdraw your whole balance this round?"
    choice_question = "What do you do this round?"
    options = ("stay", "withdraw")

    def __init__(self, params: BankRunParams, mechanism: str = "none") -> None:
        super().__init__(params, mechanism)
        self.episode_params = frozenset({"regime", "balance_spread", "cash", "assets", "asset_return", "payout", "cap"})
        if mechanism not in ("insurance", "fee"):  # these read it from their context
            self.episode_params |= {"sale_price"}

    def mechanism_context(self) -> MechanismContext:
        p = self.params
        return MechanismContext("depositor", "bank", p.depositors, p.deposits, p.rounds, notice=3)

    def describe_own(self) -> Description:
        meaning = "How much more can be withdrawn before the bank fails."
        insolvent = Line(label="insolvent", value=0)
        return Description(
            title="Bank run",
            series=(Measure(name="distance", label="distance to insolvency", meaning=meaning),),
            charts=(Chart(title="Distance to insolvency", series=("distance", "committed"), lines=(insolvent,)),),
            events=(
                EventKind(name="withdrew", label="withdrew", standing="out"),
                EventKind(name="insolvent", label="the bank became insolvent", landmark=True),
                EventKind(name="illiquid", label="the bank could not pay", landmark=True),
            ),
            verdicts=("failed", "survived"),
            stress_word="strain on the bank",
        )

    def briefing_own(self, role: str) -> str:
        p = self.params
        you = f"You are one of {p.depositors} depositors in a bank."
        if role == "bank":
            you = f"You run a bank with {p.depositors} depositors, and keep what is left after {p.rounds} rounds."
        return (
            f"{you} Each round a depositor may withdraw its whole balance at face value. One who stays until the "
            f"bank's assets mature gets {p.payout:g} per unit, if the bank survives. The bank pays at most {p.cap:g} "
            f"a round: from cash, then by selling assets at {p.sale_price:g} that would have returned "
            f"{p.asset_return:g}. If it cannot pay, or can no longer cover what it owes at maturity, it fails, and "
            "the depositors still in share what is left. You want the highest payoff for yourself."
        )

    def start_own(self, draws: Draws) -> State:
        p = self.params
        deviation = self.per_cell(lambda world: np.sqrt(np.log1p(world.params.balance_spread**2)))
        sizes = np.exp(as_column(deviation) * draws.normal(0, "balance", p.depositors))
        return {
            "stake": sizes * (p.deposits / row_sum(sizes))[:, None],
            "paid": np.zeros(sizes.shape, bool),
            "cash": np.full(len(draws), p.cash),
            "assets": np.full(len(draws), p.assets),
            "illiquid": np.zeros(len(draws), bool),
        }

    @cached_property
    def _opening(self) -> State:
        p = self.params
        books = {"cash": p.cash, "assets": p.assets, "present": p.deposits, "promised": 0.0}
        return {name: np.array(value) for name, value in books.items()}

    @cached_property
    def _limit(self) -> Array:
        """The breaking point, as something to divide by."""
        limit: Array = np.maximum(self._distance(self._opening), TOLERANCE)
        return limit

    def breaking_point(self) -> float:
        """The most that can be withdrawn in all without failing the bank."""
        return float(self._distance(self._opening))

    def welfare_bounds(self) -> tuple[float, float]:
        p = self.params
        return p.cash + p.sale_price * p.assets, p.cash + p.asset_return * p.assets

    def best_central_payoff(self) -> float:
        """Equity is linear while cash lasts and linear after, so its best lies at the end of either stretch."""
        most = min(self.params.deposits, self.welfare_bounds()[0])
        withdrawn = np.array([min(self.params.cash, most), most])
        return float(self._equity(self._paid(self._opening, withdrawn)).max())

    def _paid(self, state: State, amount: Array) -> State:
        cash, assets = pay(state["cash"], state["assets"], amount, self.params.sale_price)
        return {"cash": cash, "assets": assets, "present": state["present"] - amount}

    def _equity(self, state: State) -> Array:
        """What the bank would keep at maturity, before payment for commitments."""
        p = self.params
        equity: Array = state["cash"] + p.asset_return * state["assets"] - p.payout * state["present"]
        return equity

    def _distance(self, state: State) -> Array:
        p, slack = self.params, self._equity(state) - state["promised"]
        return bearable(state["cash"], state["assets"], slack, p.payout, p.asset_return, p.sale_price)

    def tells_time(self, role: str) -> bool:
        return role != "depositor"

    def facts(self, state: State, turn: int, role: str) -> Facts:
        facts: Facts = {
            "bank_cash": lambda: state["cash"],
            "bank_assets": lambda: state["assets"],
            "deposits_left": lambda: state["present"],
            "withdrawn_last_round": lambda: state["outflow"],
            "further_withdrawals_the_bank_can_bear": lambda: self._distance(state),
        }
        return facts if role == "bank" else {"your_balance": lambda: state["stake"], **facts}

    def pressure(self, view: View) -> tuple[Array, Array]:
        danger = 1 - view["further_withdrawals_the_bank_can_bear"] / as_column(self._limit)
        return view["withdrawn_last_round"] / as_column(self.params.cap), danger

    def settle(self, state: State, turn: int, ok: Bools, defensive: Bools, draws: Draws) -> State:
        paid, outflow = served(defensive, state["stake"], self.params.cap, turn, draws)
        illiquid = outflow > state["cash"] + self.params.sale_price * state["assets"] + TOLERANCE
        if illiquid.any():
            paid, outflow = paid & ~illiquid[:, None], outflow * ~illiquid
        books = {**self._paid(state, outflow), "outflow": outflow, "illiquid": illiquid}
        return {**state, **books, "paid": paid, "in": state["in"] ^ paid}

    def left(self, state: State, turn: int) -> Bools:
        return state["paid"]

    def done(self, state: State, turn: int) -> Bools:
        failed: Bools = state["illiquid"] | (self._equity(state) < state["promised"] - TOLERANCE)
        return failed

    def payoffs(self, state: State, turn: int) -> tuple[Array, Array]:
        survived, anyone_in = self.succeeded(state, turn), state["present"] > TOLERANCE
        left = state["cash"] + self.params.sale_price * state["assets"]
        per_unit = np.where(survived, self.params.payout, ratio(left, state["present"] * anyone_in, 0))
        depositors = state["stake"] * (1 + state["in"] * (per_unit - 1)[:, None])
        return depositors, np.where(survived, self._equity(state), left * ~anyone_in)

    def fatal_probability(self, state: State, turn: int, rounds: int) -> Array:
        room, free = self._distance(state), state["present"] - state["committed"]
        within_reach = (room < free) & (room < rounds * self.params.cap)
        return np.where(within_reach, 1 - (1 - np.clip(ratio(room, free, 1), 0, 1)) ** (1 / rounds), np.inf)

    def safe_lock(self, state: State, turn: int) -> Array:
        """What is left unlocked must be bearable. A user's rules, or more debts to come, may fail the bank anyway."""
        if "owed" in state or not (is_built_in(type(self)) and is_built_in(type(self.mechanism))):
            return super().safe_lock(state, turn)
        room = self._distance(state) - 1000 * TOLERANCE * max(self.params.deposits, 1)
        most_paid = (self.params.rounds - turn + 1) * self.params.cap
        return np.where(room < 0, np.inf, np.where(most_paid < room, 0, state["present"] - room))

    def observe_own(self, state: State, turn: int) -> Observation:
        limit, distance = self._limit, self._distance(state)
        # Normal is the steady outflow that the bank could just bear to the end.
        stress = np.maximum(state["outflow"] * self.params.rounds / limit, limit / np.maximum(distance, limit / 10))
        events = [
            Event("withdrew", state["paid"], state["stake"]),
            Event("insolvent", self.done(state, turn) & ~state["illiquid"]),
            Event("illiquid", state["illiquid"]),
        ]
        return Observation({"distance": distance, "stress": stress}, events)
