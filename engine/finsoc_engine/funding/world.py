"""The round that every funding world plays: mechanism, reported probabilities, settlement."""

from abc import abstractmethod
from typing import ClassVar, TypeVar

import numpy as np

from finsoc_engine.arrays import Array, Bools, State, row_sum
from finsoc_engine.description import Field, Frozen, Measure, Phase
from finsoc_engine.draws import Draws
from finsoc_engine.funding.mechanisms import MECHANISMS
from finsoc_engine.world import Ask, Decisions, Reply, View, World

EARLY_ROUNDS = 3
TOLERANCE = 1e-9  # sums of balances are not exact

OUTCOMES = (
    Measure(name="welfare", label="welfare", meaning="The sum of all payoffs, the central player's included."),
    Measure(
        name="welfare_realization",
        label="welfare realization",
        unit="share",
        meaning="Welfare between the worst possible (0) and the best (1).",
    ),
    Measure(
        name="early_commitment",
        label="early commitment",
        unit="share",
        meaning="The highest committed share of funding in rounds 1 to 3.",
    ),
    Measure(name="exit_rate", label="exit rate", unit="share", meaning="Money taken out, over initial funding."),
)

P = TypeVar("P", bound=Frozen)


class FundingWorld(World[P]):
    """State holds, per funder, `stake`, `in` (it has not left) and `free_from` (the round it may leave)."""

    mechanisms = tuple(MECHANISMS)
    funder: ClassVar[str]
    question: ClassVar[str]
    notice: ClassVar[int] = 1

    def __init__(self, params: P, mechanism: str = "none") -> None:
        super().__init__(params)
        self.mechanism = MECHANISMS[mechanism](self.funder, self.notice)
        chance = Field(name="probability", meaning="the chance, in percent", high=100)
        decide = Phase(name="decide", role=self.funder, question=self.question, fields=(chance,), signals=True)
        self.phases = (*self.mechanism.phases, decide)

    @abstractmethod
    def open_books(self, draws: Draws) -> State:
        """The world's own state, with each funder's `stake`."""

    @abstractmethod
    def public_view(self, state: State, turn: int) -> View: ...

    @abstractmethod
    def settle(self, state: State, turn: int, leaving: Bools, draws: Draws) -> State: ...

    @abstractmethod
    def fatal_probability(self, state: State, turn: int) -> Array:
        """The probability that, kept up by all uncommitted funders, more likely than not fails the world."""

    def start(self, draws: Draws) -> State:
        state = self.open_books(draws)
        shape = state["stake"].shape
        shared = {
            "in": np.ones(shape, bool),
            "free_from": np.zeros(shape, np.int16),
            "early": np.zeros(shape[0]),
        }
        return self.mechanism.start({**state, **shared})

    def ask(self, state: State, turn: int, phase: Phase, draws: Draws) -> Ask:
        view = self.public_view(state, turn) | self.mechanism.disclosures(state, turn)
        if phase.signals:
            return Ask(state["in"] & (state["free_from"] <= turn), view)
        return self.mechanism.ask(state, turn, phase, view)

    def step(self, state: State, turn: int, phase: Phase, decisions: Decisions, draws: Draws) -> State:
        if not phase.signals:
            return self.mechanism.step(state, turn, phase, decisions)
        if turn <= EARLY_ROUNDS:
            share = self.committed(state, turn) / row_sum(state["stake"])
            state = {**state, "early": np.maximum(state["early"], share)}
        chance = draws.integers(turn, "exit", state["stake"].shape[1], 0, 99)
        return self.settle(state, turn, decisions.ok & (chance < decisions.values["probability"]), draws)

    def committed(self, state: State, turn: int) -> Array:
        return row_sum(state["stake"] * (state["free_from"] > turn))

    def stance(self, state: State, turn: int, values: Reply) -> Array:
        fatal = 100 * self.fatal_probability(state, turn)[:, None]
        reported = values["probability"]
        stance: Array = (reported < np.minimum(fatal / 2, 50)).astype(np.int8) - (reported >= fatal)
        return stance


def served(asking: Bools, amounts: Array, cap: float, turn: int, draws: Draws) -> Bools:
    """Who is paid: whole requests, in random order, while they fit under the cap."""
    asked = amounts * asking
    crowded = np.flatnonzero(row_sum(asked) > cap + TOLERANCE)
    order = np.argsort(draws.take(crowded).bits(turn, "queue", asking.shape[1]), axis=1)
    queue = (crowded[:, None], order)
    paid = asking.copy()
    paid[queue] &= np.cumsum(asked[queue], axis=1) <= cap + TOLERANCE
    return paid
