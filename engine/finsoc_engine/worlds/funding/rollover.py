"""The `rollover` world: a solvent borrower that defaults if its creditors do not roll their claims over."""

from functools import cached_property

import numpy as np

from finsoc_engine.arrays import Array, Bools, State, as_column, ratio, row_sum
from finsoc_engine.description import Chart, Description, EventKind, Line, Measure
from finsoc_engine.draws import Draws
from finsoc_engine.world import Event, Observation, View
from finsoc_engine.worlds.funding.borrower import Borrower, RolloverParams
from finsoc_engine.worlds.funding.outlook import FundingWorldWithOutlook
from finsoc_engine.worlds.funding.payouts import bearable, pay
from finsoc_engine.worlds.lazy_view import Facts
from finsoc_engine.worlds.mechanisms import MechanismContext
from finsoc_engine.worlds.mechanisms.commitments import TOLERANCE, is_free, put, served


class Rollover(FundingWorldWithOutlook[RolloverParams]):
    """Stakes, `present` and `committed` are at face. `outflow` and `withdrawn` are as paid."""

    Params = RolloverParams
    name = "rollover"
    balances = ("cash",)
    episode_params = frozenset({"regime", "cash", "interest", "claim_growth", "sale_price", "cap"})
    question = "Your claim is due. How likely are you to redeem it now, rather than roll it over?"
    choice_question = "Your claim is due. What do you do with it? To extend it is to roll it over."
    options = ("extend", "redeem")

    @cached_property
    def borrower(self) -> Borrower:
        return Borrower(self.params)

    def mechanism_context(self) -> MechanismContext:
        p = self.params
        return MechanismContext("creditor", "borrower", p.creditors, p.debt, len(p.maturing), notice=1)

    def describe_own(self) -> Description:
        meaning = "How much more could be redeemed at once before the borrower defaults."
        default = Line(label="default", value=0)
        return Description(
            title="Debt rollover",
            series=(Measure(name="distance", label="distance to default", meaning=meaning),),
            charts=(Chart(title="Distance to default", series=("distance", "committed"), lines=(default,)),),
            events=(
                EventKind(name="redeemed", label="redeemed", standing="out"),
                EventKind(name="default", label="the borrower defaulted", landmark=True, is_failure=True),
            ),
            verdicts=("defaulted", "repaid"),
            stress_word="strain on the borrower",
        )

    def briefing_own(self, role: str) -> str:
        p, rounds = self.params, self.context.rounds
        you = f"You are one of a borrower's {p.creditors} creditors."
        if role == "borrower":
            you = f"You are a borrower with {p.creditors} creditors, and keep what is left once all are paid."
        tranches = ", ".join(f"{face:g} in round {turn}" for turn, face in enumerate(p.maturing, 1) if face)
        return (
            f"{you} Each claim starts at {self.borrower.face:g} and grows {100 * p.claim_growth:g}% a round. In seat "
            f"order, they first fall due in rounds {', '.join(map(str, self.borrower.due))}. A due creditor redeems, "
            f"or rolls over and is due again next round. All that remain are paid after round {rounds}. The "
            f"borrower's assets mature as {tranches}, and fetch {p.sale_price:g} a unit if sold earlier. It redeems "
            f"at most {p.cap:g} a round. If it cannot pay, or its cash and assets no longer cover the remaining "
            f"claims as they will stand in round {rounds}, it defaults, and the creditors still in share what a sale "
            "brings. You want the highest payoff for yourself."
        )

    def start_own(self, draws: Draws) -> State:
        shape = len(draws), self.params.creditors
        return {
            "stake": np.full(shape, self.borrower.face),
            "redeemed_in": np.zeros(shape, np.int16),
            "cash": np.full(len(draws), self.params.cash),
            "assets": np.full(len(draws), float(self.borrower.unmatured(0))),
            "illiquid": np.zeros(len(draws), bool),
        }

    def open_turn(self, state: State, turn: int, draws: Draws) -> State:
        cash, assets = self.borrower.opened(state["cash"], state["assets"], turn)
        return {**super().open_turn(state, turn, draws), "cash": cash, "assets": assets}

    def deciders(self, state: State, turn: int) -> Bools:
        due: Bools = is_free(state, turn) & (self.borrower.due <= turn)
        return due

    def urgency(self, turn: int) -> Array:
        urgency: Array = self.context.rounds - np.maximum(self.borrower.due, turn)
        return urgency

    def welfare_bounds(self) -> tuple[float, float]:
        p, borrower = self.params, self.borrower
        worst = p.cash * (1 + p.interest) + p.sale_price * borrower.unmatured(0)
        return worst, p.debt * borrower.growth(borrower.rounds) + borrower.best_profit

    def best_central_payoff(self) -> float:
        return self.borrower.best_profit

    def _slack(self, state: State) -> Array:
        slack: Array = self.borrower.slack(state["cash"], state["assets"], state["present"]) - state["promised"]
        return slack

    def _distance(self, state: State, turn: int) -> Array:
        owed = self.borrower.growth(self.context.rounds - turn)
        return bearable(state["cash"], state["assets"], self._slack(state), owed, 1, self.params.sale_price)

    def facts(self, state: State, turn: int, role: str) -> Facts:
        growth = self.borrower.growth(turn)
        facts: Facts = {
            "borrower_cash": lambda: state["cash"],
            "borrower_assets": lambda: state["assets"],
            "claims_outstanding": lambda: state["present"] * growth,
            "redeemed_last_round": lambda: state["outflow"],
            "redemptions_the_borrower_can_bear_now": lambda: self._distance(state, turn),
        }
        if role == "creditor":
            facts["your_claim"] = lambda: state["stake"] * as_column(growth)
            facts["you_are_first_due_in_round"] = lambda: np.broadcast_to(self.borrower.due, state["in"].shape)
        return facts

    def pressure(self, view: View) -> tuple[Array, Array]:
        cap = as_column(self.params.cap)
        danger = np.maximum(1 - view["redemptions_the_borrower_can_bear_now"] / cap, 0)
        return view["redeemed_last_round"] / cap, danger

    def settle(self, state: State, turn: int, ok: Bools, defensive: Bools, draws: Draws) -> State:
        growth = self.borrower.growth(turn)
        paid, face = served(defensive, state["stake"], self.params.cap / growth, turn, draws)
        illiquid = pay(state["cash"], state["assets"], face * growth, self.params.sale_price)[1] < -TOLERANCE
        if illiquid.any():
            paid, face = paid & ~illiquid[:, None], face * ~illiquid
        cash, assets = pay(state["cash"], state["assets"], face * growth, self.params.sale_price)
        books = {"cash": cash, "assets": assets, "outflow": face * growth, "present": state["present"] - face}
        gone = {"in": state["in"] ^ paid, "redeemed_in": put(state["redeemed_in"], paid, turn)}
        return {**state, **books, **gone, "illiquid": illiquid}

    def left(self, state: State, turn: int) -> Bools:
        left: Bools = state["redeemed_in"] == turn
        return left

    def done(self, state: State, turn: int) -> Bools:
        failed: Bools = state["illiquid"] | (self._slack(state) < -TOLERANCE)
        return failed

    def payoffs(self, state: State, turn: int) -> tuple[Array, Array]:
        repaid, anyone_in = self.succeeded(state, turn), state["present"] > TOLERANCE
        left = state["cash"] + self.params.sale_price * state["assets"]
        per_unit = np.where(repaid, self.borrower.growth(turn), ratio(left, state["present"] * anyone_in, 0))
        redeemed = as_column(1 + self.params.claim_growth) ** state["redeemed_in"]
        creditors = state["stake"] * np.where(state["in"], per_unit[:, None], redeemed)
        return creditors, np.where(repaid, self._slack(state) + state["promised"], left * ~anyone_in)

    def fatal_probability(self, state: State, turn: int, rounds: int) -> Array:
        """The lowest, over the coming rounds, at which the expected redemptions pass what could be borne by then."""
        borrower, free = self.borrower, is_free(state, turn)
        room, fatal = self._distance(state, turn), np.full(len(free), np.inf)
        due, chances = row_sum(free & (borrower.due < turn)), np.zeros(len(free))
        for later in range(turn, min(turn + rounds, borrower.rounds)):
            due = due + row_sum(free[:, borrower.due == later])
            chances += due
            matured = np.maximum(state["assets"] - borrower.unmatured(later), 0)
            claims = np.floor((room + matured) / (borrower.face * borrower.growth(later)))
            share = np.clip(ratio(claims + 0.5, due, 1), 0, 1)
            fatal = np.minimum(fatal, np.where(share < 1, 1 - (1 - share) ** ratio(due, chances, 1), np.inf))
        return fatal

    def observe_own(self, state: State, turn: int) -> Observation:
        distance, cap = self._distance(state, turn), self.params.cap
        # Normal is an outflow that spreads the debt over all rounds, with room for one round's cap.
        steady = self.params.debt / self.context.rounds
        stress = np.maximum(state["outflow"] / steady, cap / np.maximum(distance, cap / 10))
        events = [
            Event("redeemed", self.left(state, turn), state["stake"] * as_column(self.borrower.growth(turn))),
            Event("default", self.done(state, turn)),
        ]
        return Observation({"distance": distance, "stress": stress}, events)
