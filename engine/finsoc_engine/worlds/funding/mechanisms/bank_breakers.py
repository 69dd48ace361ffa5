"""The bank's circuit breakers: `insurance`, `fee` and `suspension`."""

import numpy as np
from pydantic import Field

from finsoc_engine.arrays import Array, Bools, State
from finsoc_engine.description import Measure
from finsoc_engine.draws import Draws
from finsoc_engine.world import View
from finsoc_engine.worlds.mechanisms.base import MechanismContext
from finsoc_engine.worlds.mechanisms.breaker import Breaker, BreakerParams

FULL_REASSURANCE = 4.0  # in log odds, where leaving early saves a rule depositor none of the loss that it fears
HARDSHIP = Measure(
    name="hardship",
    label="hardship",
    meaning="Lost by depositors who needed their money while the breaker held it.",
    is_cost=True,
)


class BankBreakerParams(BreakerParams):
    """Adds the terms of the insurance and of the fee."""

    coverage: float = Field(1.0, ge=0, le=1)
    premium: float = Field(0.001, ge=0, le=1)
    fee: float = Field(0.05, ge=0, le=1)


def _reassurance(context: MechanismContext, saved: float) -> float:
    """A rule depositor fears the loss of a fire sale. `saved` is the loss per unit that the breaker offsets."""
    return FULL_REASSURANCE * float(np.clip(saved / max(1 - context.params.sale_price, 0.01), 0, 1))


def _hardship_briefing(context: MechanismContext, share: float) -> str:
    return (
        f"In each such round a depositor has a {context.params.need * 100:g}% chance of needing cash urgently, once "
        f"at most. It then has to borrow, and loses {share * 100:g}% of its balance."
    )


def _with_loss(state: State, outcome: str, amounts: Array) -> State:
    return state | {name: state.get(name, 0) + amounts for name in ("losses", outcome)}


class Insurance(Breaker):
    """An outside insurer makes up what depositors lose in a failure. Their premiums pay for running the scheme."""

    measure, duration = "deposit insurance", None
    outcomes = (
        Measure(
            name="premiums", label="premiums", meaning="Paid by depositors, and spent on the scheme.", is_cost=True
        ),
    )

    def __init__(self, context: MechanismContext) -> None:
        self.briefing = (
            "If the bank fails while it is in force, an outside insurer makes each depositor still in up to "
            f"{context.params.coverage:g} per unit, without interest. For each round in force, a depositor who stays "
            f"pays a premium of {context.params.premium * 100:g}% of its balance."
        )
        super().__init__(context)

    def close_turn(self, state: State, turn: int, draws: Draws) -> State:
        """Charge the round's premiums."""
        premiums = self.context.params.premium * self._insured(state, turn)
        return _with_loss(super().close_turn(state, turn, draws), "premiums", premiums)

    def insurance(self, state: State, turn: int, payoffs: Array) -> Array:
        """Return what each insured depositor's payoff falls short of its cover."""
        claims: Array = np.maximum(self.context.params.coverage * self._insured(state, turn) - payoffs, 0)
        return claims

    def _insured(self, state: State, turn: int) -> Array:
        balances: Array = state["stake"] * (state["in"] & self.in_force(state, turn)[:, None])
        return balances

    def reassurance(self, view: View) -> Array:
        """Cover calms as far as it exceeds what a fire sale would bring."""
        params = self.context.params
        return self.seen_in_force(view) * _reassurance(self.context, params.coverage - params.sale_price)


class WithdrawalFee(Breaker):
    """Whoever withdraws pays a part of its balance to the bank's owners."""

    measure, duration = "the withdrawal fee", None
    outcomes = (
        Measure(name="fees_paid", label="fees paid", meaning="Paid by depositors to the bank.", is_cost=True),
        HARDSHIP,
    )

    def __init__(self, context: MechanismContext) -> None:
        self._hardship = min(context.params.fee, context.params.hardship)  # nobody borrows at more than the fee
        self.briefing = (
            f"While it is in force, whoever withdraws pays {context.params.fee * 100:g}% of its balance to the bank's "
            f"owners, which does not add to what the bank can pay. {_hardship_briefing(context, self._hardship)}"
        )
        super().__init__(context)

    def transfers(self, state: State, turn: int, left: Bools) -> Array:
        """Return each leaver's fee, as a negative amount."""
        fees: Array = -self.context.params.fee * state["stake"] * (left & self.in_force(state, turn)[:, None])
        return fees

    def close_turn(self, state: State, turn: int, draws: Draws) -> State:
        """Count the round's fees, and charge those in need."""
        lost = self._hardship * state["stake"] * (self.in_need(state, turn, draws) & state["in"])
        fees = state.get("fees_paid", 0) - self.transfers(state, turn, state["paid"])
        return _with_loss(super().close_turn(state, turn, draws), "hardship", lost) | {"fees_paid": fees}

    def reassurance(self, view: View) -> Array:
        """The fee deters as far as it matches the loss that leaving would avoid."""
        return self.seen_in_force(view) * _reassurance(self.context, self.context.params.fee)


class Suspension(Breaker):
    """The bank pays nobody for some rounds. Depositors still answer and talk, which shows if the run goes on."""

    measure = "the suspension"
    outcomes = (HARDSHIP,)

    def __init__(self, context: MechanismContext) -> None:
        self.briefing = (
            "While it is in force, every request to withdraw is refused, and lapses. "
            f"{_hardship_briefing(context, context.params.hardship)}"
        )
        super().__init__(context)

    def allow_exits(self, state: State, turn: int, asking: Bools) -> Bools:
        """Refuse everyone while it is in force."""
        return asking & ~self.in_force(state, turn)[:, None]

    def close_turn(self, state: State, turn: int, draws: Draws) -> State:
        """Charge those in need."""
        lost = self.context.params.hardship * state["stake"] * (self.in_need(state, turn, draws) & state["in"])
        return _with_loss(super().close_turn(state, turn, draws), "hardship", lost)
