"""Enforce a run's caps on dollars and tokens. A call is sent only if its highest possible cost still fits."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from finsoc_engine.llm.call_types import RunHaltedError
from finsoc_engine.llm.terms import Terms


class Spend(NamedTuple):
    dollars: float = 0.0
    tokens: float = 0.0

    def plus(self, other: "Spend", times: float = 1) -> "Spend":
        """Return this plus `times` the other."""
        return Spend(self.dollars + other.dollars * times, self.tokens + other.tokens * times)

    def at_least(self, other: "Spend") -> "Spend":
        """Return the larger dollars and the larger tokens of the two."""
        return Spend(max(self.dollars, other.dollars), max(self.tokens, other.tokens))


class BudgetExceededError(RunHaltedError):
    """The budget or the token cap allows no more."""


def dollars(amount: float | None) -> str:
    """Format an amount of US dollars. None gives "unknown"."""
    if amount is None:
        return "unknown"
    if amount >= 1 or amount == round(amount, 2):
        return f"${amount:,.2f}"
    return f"${amount:.4f}" if amount >= 1e-4 else "<$0.0001"


class Budget:
    """What a run has spent and reserved. A call with an unknown bill, such as a time-out, counts at its maximum.

    `on_reserve` is called before each call is sent, with the most that the run may then have spent.
    """

    def __init__(self, terms: Terms, on_reserve: Callable[[Spend], None]) -> None:
        self._terms, self._on_reserve = terms, on_reserve
        self.spent = self.reserved = Spend()
        self._reservations = 0
        self._exhausted: BudgetExceededError | None = None
        self._committed = asyncio.Event()
        self._queue = asyncio.Lock()

    def overspend_error(self, more: Spend, what: str) -> BudgetExceededError | None:
        """Return the error to raise if spending `more` would pass a cap, or None. `what` names the expense."""
        terms, total = self._terms, self.spent.plus(more)
        if terms.budget is not None and total.dollars > terms.budget:
            return BudgetExceededError(
                f"The budget of {dollars(terms.budget)} cannot cover {what}, which may bring the total to "
                f"{dollars(total.dollars)}. Choose a larger --budget"
            )
        if terms.token_cap is not None and total.tokens > terms.token_cap:
            return BudgetExceededError(
                f"The cap of {terms.token_cap:,} tokens cannot cover {what}, which may bring the total to "
                f"{total.tokens:,.0f}. Choose a larger --token-cap"
            )
        return None

    def used(self) -> str:
        """Return what is spent of each cap, as text."""
        terms = self._terms
        amounts = [dollars(self.spent.dollars)] if terms.budget is not None else []
        return " and ".join(amounts + ([f"{self.spent.tokens:,.0f} tokens"] if terms.token_cap is not None else []))

    async def reserve(self, max_spend: Spend) -> None:
        """Wait until a call fits beside those in flight, and reserve it. Raises BudgetExceededError if it cannot."""
        async with self._queue:
            while error := self._exhausted or self.overspend_error(self.reserved.plus(max_spend), "another call"):
                if not self._reservations:
                    self._exhausted = error
                    raise error
                self._committed.clear()
                await self._committed.wait()
            self._on_reserve(self.spent.plus(self.reserved).plus(max_spend))
            self._reservations += 1
            self.reserved = self.reserved.plus(max_spend)

    def commit(self, max_spend: Spend, actual: Spend) -> None:
        """Replace a reservation with what the call really cost."""
        self._reservations -= 1
        self.reserved = self.reserved.plus(max_spend, -1) if self._reservations else Spend()
        self.spent = self.spent.plus(actual)
        self._committed.set()
