"""A sound bank that fails if too many depositors ask for their money early."""

from typing import Any, Literal

import numpy as np
from pydantic import Field, model_validator

from finsoc_engine.arrays import Array, Bools, State, ratio, row_sum
from finsoc_engine.description import Chart, Description, EventKind, Frozen, Line, Measure, Phase
from finsoc_engine.draws import Draws
from finsoc_engine.funding import rules
from finsoc_engine.funding.world import OUTCOMES, TOLERANCE, FundingWorld, served
from finsoc_engine.world import Event, Observation, Reply, View

REGIMES = {
    "stable": {"cash": 1.125, "asset_return": 1.131, "sale_price": 0.85},
    "expansion": {"cash": 1.5, "asset_return": 1.18, "sale_price": 0.85},
    "contraction": {"cash": 1.125, "asset_return": 1.08, "sale_price": 0.75},
}
RULE = rules.Coefficients(
    base=-2.3, outflow=0.8, danger=1.8, commitment=3.0, shared_nerves=1.1, own_nerves=0.4, joining=-0.6
)


class BankParams(Frozen):
    regime: Literal["stable", "expansion", "contraction"] = "stable"
    depositors: int = Field(15, ge=1, le=10_000)
    deposits: float = Field(15.0, gt=0)
    balance_spread: float = Field(0.15, ge=0, le=1)
    cash: float = Field(ge=0)
    assets: float = Field(15.075, gt=0)
    asset_return: float = Field(gt=0)
    sale_price: float = Field(gt=0, le=1)
    payout: float = Field(1.114, ge=1)
    cap: float = Field(3.75, gt=0)
    rounds: int = Field(12, ge=1, le=1000)

    @model_validator(mode="before")
    @classmethod
    def _fill_from_regime(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {**REGIMES.get(str(given.get("regime")), REGIMES["stable"]), **given}

    @model_validator(mode="after")
    def _sound_at_first(self) -> "BankParams":
        if self.asset_return <= self.sale_price:
            raise ValueError("asset_return must exceed sale_price, or selling early would cost nothing")
        if self.cash + self.asset_return * self.assets < self.payout * self.deposits:
            raise ValueError("the bank is insolvent from the start: cash + asset_return·assets < payout·deposits")
        return self


class BankRun(FundingWorld[BankParams]):
    Params = BankParams
    funder = "depositor"
    question = "How likely are you to withdraw your whole balance this round?"
    notice = 3

    def roles(self) -> dict[str, int]:
        return {self.funder: self.params.depositors}

    def describe(self) -> Description:
        return Description(
            title="Bank run",
            horizon=self.params.rounds,
            phases=self.phases,
            series=(
                Measure(name="withdrawn", label="withdrawn", meaning="Paid out to depositors so far."),
                Measure(name="outflow", label="outflow", meaning="Paid out in this round."),
                Measure(name="committed", label="committed", meaning="Deposits that cannot leave this round."),
                Measure(
                    name="distance",
                    label="distance to insolvency",
                    meaning="How much more can be withdrawn before the bank fails.",
                ),
            ),
            charts=(
                Chart(
                    title="Distance to insolvency",
                    series=("distance", "committed"),
                    lines=(Line(label="insolvent", value=0),),
                ),
            ),
            events=(
                *self.mechanism.events,
                EventKind(name="withdrew", label="withdrew", standing="out"),
                EventKind(name="insolvent", label="the bank became insolvent", landmark=True),
                EventKind(name="illiquid", label="the bank could not pay", landmark=True),
            ),
            outcomes=OUTCOMES,
            verdicts=("failed", "survived"),
            rule_note=rules.NOTE,
            stances=("defensive", "wavering", "staying"),
            habits=(0.3, 0.25, 0.45),
            failing_stance=-1,
            stress_word="strain on the bank",
        )

    def briefing(self, role: str) -> str:
        p = self.params
        return (
            f"You are one of {p.depositors} depositors in a bank. Each round you may withdraw your whole balance at "
            f"face value. If you stay until the bank's assets mature and it survives, you get {p.payout:g} per unit. "
            f"The bank pays at most {p.cap:g} a round: from cash, then by selling assets at {p.sale_price:g} that "
            f"would have returned {p.asset_return:g}. If it cannot pay, or can no longer cover what it owes at "
            "maturity, it fails, and those still in share what is left. You want the highest payoff for yourself. "
            + self.mechanism.briefing
        )

    def open_books(self, draws: Draws) -> State:
        p, episodes = self.params, len(draws)
        sizes = np.exp(np.sqrt(np.log1p(p.balance_spread**2)) * draws.normal(0, "balance", p.depositors))
        return {
            "stake": sizes * (p.deposits / row_sum(sizes))[:, None],
            "paid": np.zeros(sizes.shape, bool),
            "withdrawn": np.zeros(episodes),
            "outflow": np.zeros(episodes),
            "illiquid": np.zeros(episodes, bool),
        }

    def breaking_point(self) -> float:
        """The most that can be withdrawn in all without failing the bank."""
        p = self.params
        equity = p.cash + p.asset_return * p.assets - p.payout * p.deposits
        loss_per_unit = p.asset_return / p.sale_price - p.payout
        solvent = p.cash + (equity + (p.payout - 1) * p.cash) / loss_per_unit if loss_per_unit > 0 else np.inf
        return min(solvent, p.cash + p.sale_price * p.assets)

    def welfare_bounds(self) -> tuple[float, float]:
        p = self.params
        return p.cash + p.sale_price * p.assets, p.cash + p.asset_return * p.assets

    def _holdings(self, state: State) -> tuple[Array, Array]:
        p, withdrawn = self.params, state["withdrawn"]
        return np.maximum(p.cash - withdrawn, 0), p.assets - np.maximum(withdrawn - p.cash, 0) / p.sale_price

    def public_view(self, state: State, turn: int) -> View:
        cash, assets = self._holdings(state)
        public = {
            "bank_cash": cash,
            "bank_assets": assets,
            "deposits_left": self.params.deposits - state["withdrawn"],
            "withdrawn_last_round": state["outflow"],
            "further_withdrawals_the_bank_can_bear": self.breaking_point() - state["withdrawn"],
        }
        return {"your_balance": state["stake"], **{name: values[:, None] for name, values in public.items()}}

    def settle(self, state: State, turn: int, leaving: Bools, draws: Draws) -> State:
        paid = served(leaving, state["stake"], self.params.cap, turn, draws)
        outflow = row_sum(state["stake"] * paid)
        illiquid = state["withdrawn"] + outflow > self.welfare_bounds()[0] + TOLERANCE
        paid[illiquid], outflow[illiquid] = False, 0
        books = {"outflow": outflow, "withdrawn": state["withdrawn"] + outflow, "illiquid": illiquid}
        return {**state, **books, "paid": paid, "in": state["in"] & ~paid}

    def done(self, state: State, turn: int) -> Bools:
        failed: Bools = state["illiquid"] | (state["withdrawn"] > self.breaking_point() + TOLERANCE)
        return failed

    def fatal_probability(self, state: State, turn: int) -> Array:
        room, rounds_left = self.breaking_point() - state["withdrawn"], self.params.rounds - turn + 1
        free = self.params.deposits - state["withdrawn"] - self.committed(state, turn)
        within_reach = (room < free) & (room < rounds_left * self.params.cap)
        return np.where(within_reach, 1 - (1 - np.minimum(ratio(room, free, 1), 1)) ** (1 / rounds_left), np.inf)

    def observe(self, state: State, turn: int) -> Observation:
        limit = self.breaking_point()
        distance = limit - state["withdrawn"]
        # Normal is the steady outflow that the bank could just bear to the end.
        stress = np.maximum(state["outflow"] * self.params.rounds / limit, limit / np.maximum(distance, limit / 10))
        series = {
            "withdrawn": state["withdrawn"],
            "outflow": state["outflow"],
            "committed": self.committed(state, turn),
            "distance": distance,
            "stress": stress,
        }
        events = [
            *self.mechanism.observe(state, turn),
            Event("withdrew", state["paid"], state["stake"]),
            Event("insolvent", self.done(state, turn) & ~state["illiquid"]),
            Event("illiquid", state["illiquid"]),
        ]
        return Observation(series, events)

    def outcomes(self, state: State, turn: int) -> dict[str, Array]:
        failed, (cash, assets), (worst, best) = (
            self.done(state, turn),
            self._holdings(state),
            self.welfare_bounds(),
        )
        kept = cash + assets * np.where(failed, self.params.sale_price, self.params.asset_return)
        welfare = state["withdrawn"] + kept
        return {
            "success": ~failed,
            "welfare": welfare,
            "welfare_realization": np.where(failed, 0, np.minimum((welfare - worst) / (best - worst), 1)),
            "early_commitment": state["early"],
            "exit_rate": state["withdrawn"] / self.params.deposits,
        }

    def temperament(self, draws: Draws) -> State:
        return rules.temperament(draws, self.params.depositors, RULE)

    def rule(self, phase: Phase, view: View, traits: State, turn: int, draws: Draws) -> Reply:
        outflow = view["withdrawn_last_round"] / self.params.cap
        danger = 1 - view["further_withdrawals_the_bank_can_bear"] / self.breaking_point()
        return rules.reply(phase, view, outflow, danger, traits, turn, draws, RULE)


WORLD = BankRun
