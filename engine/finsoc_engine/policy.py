"""The interface of a policy: what turns the views of some seats into decisions."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from finsoc_engine.arrays import Array, Bools, State
from finsoc_engine.description import Frozen, Phase
from finsoc_engine.draws import Draws
from finsoc_engine.talk.conversation import Inbox, Message
from finsoc_engine.world import Decisions, Reply, View, World


@dataclass
class Request:
    """One phase of one turn. Arrays cover every seat of the phase's role; `who` marks those to answer for."""

    world: World[Any]
    phase: Phase
    turn: int
    episodes: Array
    first_agent: int
    who: Bools
    view: View
    traits: State
    draws: Draws
    told: Sequence[tuple[int, range, str]] = ()  # (turn, agents, text) that a fork adds to their prompts
    prompts: Mapping[int, str] = field(default_factory=dict)  # by a fork: the prompts that some agents get instead
    shown_episodes: Array | None = None  # the numbers that agents are given, where those differ
    inbox: Inbox | None = None  # in a world with talk or rumours
    memory: Array | None = None  # read it with `memory_of`
    prompt_cache: dict[Any, Any] = field(default_factory=dict)  # shared by its copies, so that memory finds it

    @cached_property
    def reply_keys(self) -> Array:
        """For each episode, the key that stands for its seed, episode, replicate and turn in a reply's address."""
        return reply_keys(self.draws, self.turn)

    def view_of(self, row: int, seat: int) -> dict[str, Any]:
        """Return what one agent of one episode may see, as plain Python values."""
        seen = {name: item[row, seat if item.shape[1] > 1 else 0].tolist() for name, item in self.view.items()}
        shown = {name: item for name, item in seen.items() if not (isinstance(item, float) and math.isnan(item))}
        return self.world.present(self.phase, shown)

    def messages_of(self, row: int, seat: int) -> tuple[Message, ...]:
        """Return the messages and rumours that one agent of one episode reads in this turn."""
        return self.inbox.messages(row, self.first_agent + seat) if self.inbox else ()

    def memory_of(self, row: int, seat: int) -> tuple["PastStep", ...]:
        """Return the steps that one agent of one episode remembers, the oldest first."""
        return () if self.memory is None else self.memory[row, self.first_agent + seat] or ()

    def blank_reply(self) -> Reply:
        """Return zeroed arrays of the right types for a policy to fill."""
        return {name: np.zeros(self.who.shape, dtype) for name, dtype in reply_types(self.phase).items()}


@dataclass
class StoredViewRequest(Request):
    """A request outside any episode, such as a probe. Each row has a view that is ready to show."""

    views: Sequence[dict[str, Any]] = ()

    def view_of(self, row: int, seat: int) -> dict[str, Any]:
        return self.views[row]


@dataclass(frozen=True, eq=False)
class PastStep:
    """An earlier phase in which one agent decided, and its episode's row in that batch."""

    request: Request
    decisions: Decisions
    row: int


def reply_keys(draws: Draws, turn: int) -> Array:
    """Return each episode's key for the replies of one turn, which are random draws like any other."""
    return draws.keys(turn, "reply")


def reply_types(phase: Phase) -> dict[str, np.dtype[Any]]:
    """Return the smallest numpy type for each value of a phase's reply."""
    types: dict[str, np.dtype[Any]] = {"action": np.dtype(np.int8)} if phase.actions else {}
    for item in phase.fields:
        whole = np.int8 if item.low >= -128 and item.high <= 127 else np.int64
        types[item.name] = np.dtype({"integer": whole, "number": np.float64, "flag": np.bool_}[item.kind])
    return types


O = TypeVar("O", bound=Frozen)  # noqa: E741


class Policy(ABC, Generic[O]):
    """Decides for a group of seats. `Options` are the keys of that group in a scenario."""

    Options: ClassVar[type[Any]] = Frozen
    batched: ClassVar[bool] = True  # false where a reply takes time, so that episodes play side by side

    def __init__(self, options: O, world: World[Any], role: str) -> None:
        self.options = options

    @property
    def model(self) -> str | None:
        """The language model behind the seats, if there is one."""
        return None

    @property
    def memory(self) -> int:
        """How many of an agent's own last turns `Request.memory_of` gives."""
        return 0

    @abstractmethod
    async def decide(self, request: Request) -> Decisions:
        """Return the replies of the seats that `request.who` marks. Start from `request.blank_reply()`."""
