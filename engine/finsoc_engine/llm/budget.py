"""The hard cap. A call sets out only when the most that it could cost still fits, beside those in flight."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from finsoc_engine.llm.calls import RunHaltedError
from finsoc_engine.llm.terms import Terms


class Spend(NamedTuple):
    dollars: float = 0.0
    tokens: float = 0.0

    def plus(self, other: "Spend", times: float = 1) -> "Spend":
        return Spend(self.dollars + other.dollars * times, self.tokens + other.tokens * times)

    def at_least(self, other: "Spend") -> "Spend":
        return Spend(max(self.dollars, other.dollars), max(self.tokens, other.tokens))


class BudgetExceededError(RunHaltedError):
    """The budget or the token cap allows no more."""


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if amount >= 1 or amount == round(amount, 2):
        return f"${amount:,.2f}"
    return f"${amount:.4f}" if amount >= 1e-4 else "<$0.0001"


class Budget:
    """`spent` counts a call whose bill is unknown, such as one that timed out, at the most it could have cost."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self.spent = self.held = Spend()
        self.on_reserve: Callable[[Spend], None] = lambda most: None
        self._holders = 0
        self._spent_out: BudgetExceededError | None = None
        self._settled = asyncio.Event()
        self._queue = asyncio.Lock()

    def refusal(self, more: Spend, what: str) -> BudgetExceededError | None:
        terms, total = self._terms, self.spent.plus(more)
        if terms.budget is not None and total.dollars > terms.budget:
            return BudgetExceededError(
                f"The budget of {dollars(terms.budget)} cannot cover {what}. Choose a larger --budget"
            )
        if terms.token_cap is not None and total.tokens > terms.token_cap:
            return BudgetExceededError(
                f"The cap of {terms.token_cap:,} tokens cannot cover {what}. Choose a larger --token-cap"
            )
        return None

    def used(self) -> str:
        terms = self._terms
        amounts = [dollars(self.spent.dollars)] if terms.budget is not None else []
        return " and ".join(amounts + ([f"{self.spent.tokens:,.0f} tokens"] if terms.token_cap is not None else []))

    async def hold(self, most: Spend) -> None:
        async with self._queue:
            while refusal := self._spent_out or self.refusal(self.held.plus(most), "another call"):
                if not self._holders:
                    self._spent_out = refusal
                    raise refusal
                self._settled.clear()
                await self._settled.wait()
            self.on_reserve(self.spent.plus(self.held).plus(most))
            self._holders += 1
            self.held = self.held.plus(most)

    def settle(self, most: Spend, actual: Spend) -> None:
        self._holders -= 1
        self.held = self.held.plus(most, -1) if self._holders else Spend()
        self.spent = self.spent.plus(actual)
        self._settled.set()
