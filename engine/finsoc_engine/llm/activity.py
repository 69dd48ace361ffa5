"""A snapshot of a live run's model calls, for progress displays. It is not part of the record."""

from dataclasses import dataclass, field
from typing import Literal

from finsoc_engine.llm.budget import dollars
from finsoc_engine.llm.call_types import Call


@dataclass
class PendingCall:
    """An agent whose answer is outstanding. `phase` and `agent` are numbers in the run's description."""

    episode: int
    turn: int
    phase: int
    agent: int
    model: str
    attempt: int = 0
    state: Literal["queued", "in flight", "waiting"] = "queued"
    since: float = 0.0  # Unix time
    until: float | None = None  # when a wait ends
    why: str = ""  # what was wrong with the last attempt


@dataclass
class ModelActivity:
    """`cost` covers the calls whose cost is known, and `unpriced` counts the others."""

    model: str
    calls: int = 0
    reused: int = 0  # attempts that were paid for elsewhere, and count in nothing else here
    errors: int = 0
    unreadable: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float = 0.0
    unpriced: int = 0
    in_flight: int = 0
    limit: int = 0
    state: Literal["working", "waiting", "paused", "stopped"] = "working"
    why: str = ""

    def add(self, call: Call) -> None:
        """Count a finished call, with its tokens and any error."""
        if call.reused_from:
            self.reused += 1
            return
        self.calls += 1
        self.errors += call.raw is None
        self.unreadable += call.raw is not None and call.error is not None
        self.input_tokens += call.input_tokens or 0
        self.cached_tokens += call.cached_tokens or 0
        self.output_tokens += call.output_tokens or 0
        self.reasoning_tokens += call.reasoning_tokens or 0
        self.cost += call.cost or 0.0
        self.unpriced += call.cost is None


def cost_text(cost: float, unpriced: int) -> str:
    """Format a known cost in dollars, with the number of calls whose cost is unknown."""
    if not unpriced:
        return dollars(cost)
    return f"{dollars(cost)} + {unpriced:,} unknown" if cost else "unknown"


@dataclass
class Activity:
    episodes_done: int = 0
    episodes: int = 0
    budget: float | None = None
    token_cap: int | None = None
    models: list[ModelActivity] = field(default_factory=list)
    pending: list[PendingCall] = field(default_factory=list)  # those in flight first; a long queue is cut short

    def _total(self, name: str) -> int:
        return sum(getattr(model, name) for model in self.models)

    def usage_text(self) -> str:
        """Return the counts of calls and tokens, for a status bar."""
        total = self._total

        def of_which(kind: str) -> str:
            """Many servers do not report these, so a total of 0 may be no count at all."""
            return f" ({count:,} {kind})" if (count := total(f"{kind}_tokens")) else ""

        reused = f" and {total('reused'):,} reused" if total("reused") else ""
        parts = [
            f"{total('calls'):,} calls{reused}, {total('in_flight')} in flight",
            f"{total('input_tokens'):,} tokens in{of_which('cached')}",
            f"{total('output_tokens'):,} out{of_which('reasoning')}",
        ]
        return " · ".join(parts)

    def spend_text(self) -> str:
        """Return the cost so far and the budget, for a status bar."""
        cost = cost_text(self._total("cost"), self._total("unpriced"))
        return f"cost {cost}" if self.budget is None else f"cost {cost} of {dollars(self.budget)}"

    def troubles(self) -> list[str]:
        """Return a sentence for each model that is waiting, paused or stopped."""
        return [f"{model.model} is {model.state}: {model.why}" for model in self.models if model.state != "working"]
