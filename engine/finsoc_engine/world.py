"""The interface of a world: a pure step function over a batch of episodes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from finsoc_engine.arrays import Array, Bools, Rows, State
from finsoc_engine.description import Description, Frozen, Phase, Seats
from finsoc_engine.draws import Draws
from finsoc_engine.registry import Registry
from finsoc_engine.talk.conversation import Conversation
from finsoc_engine.talk.settings import Mute

View = Mapping[str, Array]
"""What agents may see. The first two axes are (episodes, seats), or (episodes, 1) for what all see alike.

NaN hides a value from an agent.
"""

Reply = dict[str, Array]
"""A phase's fields, and `action` as an index into its actions, each shaped (episodes, seats)."""


# What every turn builds is not frozen, which would add a twentieth to a long episode's time. Change it with `replace`.
@dataclass
class Ask:
    """Who has a choice in a phase, among the seats of its role, and what they see."""

    who: Bools
    view: View


@dataclass
class Decisions:
    """The replies of one phase. Where `ok` is false nobody decided, and the values mean nothing."""

    values: Reply
    ok: Bools
    reasoning: Array | None = None
    cause: Array | None = None  # why a reply failed
    forced: Bools | None = None  # set by a fork, in place of the agent's own answer
    message: Array | None = None  # public, in a world with talk; None for silence

    @property
    def own(self) -> Bools:
        """Where an agent gave a valid answer of its own."""
        return self.ok if self.forced is None else self.ok & ~self.forced


@dataclass
class Event:
    """Where an event happened: shaped (episodes,) for whole episodes, or (episodes, agents)."""

    kind: str
    happened: Bools
    value: Array | None = None
    text: Array | None = None  # an index into the description's texts
    first_agent: int = 0
    member: Array | None = None  # who, in a crowd that holds no seats; it stands in place of the agent


@dataclass
class Observation:
    """The end of a turn: each described series, shaped (episodes,), and what happened."""

    series: dict[str, Array]
    events: list[Event] = field(default_factory=list)


P = TypeVar("P", bound=Frozen)


class World(ABC, Generic[P]):
    """The rules of a simulation. Methods return new arrays and never change the ones they are given.

    Every turn calls `open_turn`, then `ask` and `step` for each phase, then `close_turn`. An episode
    leaves its batch after the turn in which `done` holds, or at the description's horizon.
    """

    Params: ClassVar[type[Any]] = Frozen  # its fields are the scenario's `params`
    mechanisms: ClassVar[tuple[str, ...]] = ("none",)  # the names of its variants, the default first
    mechanism_registry: ClassVar[Registry[Any] | None] = None  # set where it also takes users' mechanisms
    rules_version: int = 1  # raise it when equal decisions would give another episode
    balances: ClassVar[tuple[str, ...]] = ()  # state that a fork tops up or draws down when its opening value changes
    conversation: Conversation | None = None  # in a scenario with talk or rumours
    # The parameters of a built-in world that its methods also take as arrays, shaped (episodes,). Cells of a sweep
    # that differ only in these play as one batch. What depends on them must be a `cached_property`, if it is kept.
    episode_params: frozenset[str] = frozenset()
    _cells: tuple[Sequence[Self], Array] | None = None

    def __init__(self, params: P, mechanism: str = "none") -> None:
        self.params = params

    @classmethod
    def mechanism_names(cls) -> list[str]:
        """Return the names that a scenario's `mechanism` may have, those of installed packages included."""
        registry = cls.mechanism_registry
        installed = [name for name in registry.names() if name not in registry.built_in] if registry else []
        return [*cls.mechanisms, *installed]

    def with_cells(self, cells: Sequence[Self], cell: Array) -> Self:
        """Return a copy for a batch that mixes cells, given each episode's index into their worlds."""
        world = copy(self)
        for name in [name for name in vars(self) if isinstance(getattr(type(self), name, None), cached_property)]:
            delattr(world, name)
        values = {name: [getattr(other.params, name) for other in cells] for name in self.episode_params}
        varied = {name: np.array(column)[cell] for name, column in values.items() if len(set(column)) > 1}
        world.params, world._cells = self.params.model_copy(update=varied), (cells, cell)
        return world

    def for_rows(self, rows: Array) -> Self:
        """Return the world for some rows of its batch: this one, unless the batch mixes cells."""
        return self.with_cells(self._cells[0], self._cells[1][rows]) if self._cells else self

    def per_cell(self, value_of: Callable[[Self], Any]) -> Any:
        """Return `value_of(self)`. If the batch mixes cells, return its cell's for each episode, along a last axis."""
        if not self._cells:
            return value_of(self)
        return np.array([value_of(world) for world in self._cells[0]])[self._cells[1]].T

    def with_conversation(self, conversation: Conversation) -> Self:
        """Return a copy of this world in which agents read and send messages."""
        world = copy(self)
        world.conversation = conversation
        return world

    def with_mutes(self, mutes: Sequence[Mute]) -> Self:
        """Return this world with these agents and rumours muted too."""
        if not (mutes and self.conversation):
            return self
        return self.with_conversation(replace(self.conversation, mutes=(*self.conversation.mutes, *mutes)))

    def with_reassurance(self) -> Self:
        """Return this world with a last phase named "reassure" for its central player, if it has one."""
        return self

    @abstractmethod
    def describe(self) -> Description:
        """Return the phases, series, events and outcomes. The seats are left out: the scenario fills them."""

    def describe_with(self, seats: tuple[Seats, ...]) -> Description:
        """Return the description with these seats."""
        return self.describe().model_copy(update={"seats": seats})

    @abstractmethod
    def roles(self) -> dict[str, int]:
        """Return the number of seats of each role, the main role first."""

    def width(self) -> int:
        """Return roughly how many array cells one episode needs, which sets the size of a batch."""
        return sum(self.roles().values())

    @abstractmethod
    def start(self, draws: Draws) -> State:
        """Return the opening state of `len(draws)` episodes: arrays whose first axis is the episode."""

    def inherit(self, state: State, turn: int) -> State:
        """In a fork: return a state from another mechanism, converted for this one before `turn`."""
        return state

    def open_turn(self, state: State, turn: int, draws: Draws) -> State:
        """Return the state after what happens in a turn before its first phase."""
        return state

    @abstractmethod
    def ask(self, state: State, turn: int, phase: Phase, draws: Draws) -> Ask:
        """Return which seats of the phase's role decide now, and what they see."""

    @abstractmethod
    def step(self, state: State, turn: int, phase: Phase, decisions: Decisions, draws: Draws) -> State:
        """Return the state after a phase's decisions. Ignore those whose `ok` is false."""

    def close_turn(self, state: State, turn: int, draws: Draws) -> State:
        """Return the state after what happens in a turn after its last phase."""
        return state

    def done(self, state: State, turn: int) -> Bools:
        """Return which episodes end early with this turn."""
        return np.zeros(len(next(iter(state.values()))), dtype=bool)

    @abstractmethod
    def observe(self, state: State, turn: int) -> Observation:
        """Return the series and events at the end of a turn."""

    def outlook(
        self, state: State, turn: int, series: Rows, answers: Decisions, seats: tuple[Seats, ...], draws: Draws
    ) -> Rows:
        """Return the series that `describe_with` adds for these seats, given those observed and the signal phase."""
        return {}

    @abstractmethod
    def outcomes(self, state: State, turn: int) -> dict[str, Array]:
        """Return each described outcome of ended episodes, and `success` if the description has verdicts."""

    def stance(self, state: State, turn: int, values: Reply) -> Array:
        """Return -1, 0 or +1 for each reply of the signal phase, given the state in which it was asked.

        By default the phase's three actions stand for those stances, in that order.
        """
        return values["action"] - 1

    def temperament(self, draws: Draws) -> State:
        """Return the traits that rule agents keep for a whole episode. Only `rule` reads them."""
        return {}

    @abstractmethod
    def rule(self, phase: Phase, view: View, traits: State, turn: int, draws: Draws) -> Reply:
        """Return a rule agent's answer for every seat, from the view that a model would get.

        With talk or rumours, `traits["worry"]` says what each seat has read: about 1 after a rumour, and 0 for nothing.
        """

    @abstractmethod
    def briefing(self, role: str) -> str:
        """Return the rules as a model in this role is told them: the same text in every turn."""

    def mechanism_briefing(self, role: str) -> str:
        """Return the sentences of the briefing that depend on the mechanism."""
        return ""

    def briefing_values(self, role: str) -> dict[str, Any]:
        """Return what fills the placeholders of a user's own briefing, by name."""
        texts = {"briefing": self.briefing(role), "mechanism": self.mechanism_briefing(role), "role": role}
        return self.params.model_dump(mode="json") | texts

    def amend_briefing(self, briefing: str, view: Mapping[str, Any]) -> str:
        """Return the briefing that goes with one agent's view. Only a fork's change should alter it."""
        return briefing

    def tells_time(self, role: str) -> bool:
        """Whether agents in this role may know the turn and the horizon."""
        return True

    def present(self, phase: Phase, view: Mapping[str, Any]) -> dict[str, Any]:
        """Return one agent's view as a model should read it, with any codes turned into words."""
        return dict(view)
