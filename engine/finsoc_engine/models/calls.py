"""One question to one agent, and the attempts made to get it answered."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from finsoc_engine.description import Phase
from finsoc_engine.errors import FinsocError
from finsoc_engine.models.prices import Usage
from finsoc_engine.models.prompts import Prompt


class Address(NamedTuple):
    episode: int
    turn: int
    phase: int
    agent: int


@dataclass(frozen=True)
class Question:
    """All that an agent is told."""

    address: Address
    turn: int | None  # None where the world keeps it from this role
    phase: Phase
    view: dict[str, Any]
    prompt: Prompt
    schema: dict[str, Any]


@dataclass(frozen=True)
class Completion:
    raw: str
    stop: str | None = None
    usage: Usage | None = None


class Call(NamedTuple):
    """A row of `calls`. `raw` is None where a fault kept the reply from coming."""

    episode: int
    turn: int
    phase: int
    agent: int
    attempt: int
    model: str
    prompt: str
    raw: str | None
    stop: str | None
    error: str | None
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    cost: float | None
    latency: float
    time: datetime


class Ledger(Protocol):
    """Where calls are kept."""

    def earlier(self, address: Address) -> list[Call]:
        """The attempts that an interrupted run already holds, in order."""

    def add(self, call: Call) -> None: ...

    async def kept(self, at_once: bool) -> None:
        """Return when everything added so far would survive a crash."""


class HaltError(FinsocError):
    """Calls cannot go on for now. What is recorded stands, and the run can be resumed."""
