"""The market's circuit breaker, `halt`."""

from typing import ClassVar

import numpy as np

from finsoc_engine.arrays import Bools, State
from finsoc_engine.description import Measure
from finsoc_engine.draws import Draws
from finsoc_engine.worlds.mechanisms.base import MechanismContext
from finsoc_engine.worlds.mechanisms.breaker import Breaker


class TradingHalt(Breaker):
    """Nobody trades for some rounds, so the price stands still, however far it is from the fundamental."""

    worlds: ClassVar[tuple[str, ...]] = ("market",)
    measure, duration = "the trading halt", 5
    outcomes = (
        Measure(
            name="hardship", label="hardship", meaning="Lost by traders who needed to sell during a halt.", is_cost=True
        ),
    )

    def __init__(self, context: MechanismContext) -> None:
        self.briefing = (
            "While it is in force nobody is asked for an order, and the price stands still. In each such round a "
            f"trader has a {context.params.need * 100:g}% chance of needing cash urgently, once at most. It then has "
            f"to borrow against its shares, and pays {context.params.hardship * 100:g}% of their value from its cash."
        )
        super().__init__(context)

    def allow_trading(self, state: State, turn: int) -> Bools:
        """Close the market while it is in force."""
        return ~self.in_force(state, turn)

    def close_turn(self, state: State, turn: int, draws: Draws) -> State:
        """Charge those in need, noise traders too, as far as their cash goes."""
        cost = self.context.params.hardship * state["shares"] * state["levels"][:, -1:]
        lost = np.minimum(cost, state["cash"]) * self.in_need(state, turn, draws)
        books = {"cash": state["cash"] - lost, "hardship": state.get("hardship", 0) + lost}
        return super().close_turn(state, turn, draws) | books
