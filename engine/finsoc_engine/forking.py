"""A world whose rules change on the way: the same state and draws pass from one world to the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from finsoc_engine.arrays import Array, Bools, State
from finsoc_engine.description import Description, Phase, Seats, merged
from finsoc_engine.draws import Draws
from finsoc_engine.errors import InputError
from finsoc_engine.funding.world import FundingWorld
from finsoc_engine.world import Ask, Decisions, Observation, Reply, View, World


@dataclass(frozen=True)
class Era:
    """A world, from a turn on."""

    first_turn: int
    world: World[Any]
    mechanism: str
    commit: float | None = None  # the share of funding locked as it begins


class Forked(World[Any]):
    """Describes all its eras at once; a phase that the turn's own world lacks asks nobody."""

    def __init__(self, eras: Sequence[Era]) -> None:
        self._eras, self._last = list(eras), eras[-1].world
        super().__init__(self._last.params)
        vars(self)["rules_version"] = self._last.rules_version
        descriptions = [era.world.describe() for era in eras]
        self._phases = [{phase.name: phase for phase in one.phases} for one in descriptions]
        lists = list(dict.fromkeys(one.texts for one in descriptions))
        self._texts = tuple(text for texts in lists for text in texts)
        self._first_texts = [sum(map(len, lists[: lists.index(one.texts)])) for one in descriptions]

    def check(self, draws: Draws) -> None:
        """Refuse a change that cannot take effect where it is made."""
        word = self._last.describe().turn_word
        for before, era in zip(self._eras, self._eras[1:], strict=False):
            world, turn = era.world, era.first_turn
            if era.commit is not None and not isinstance(world, FundingWorld):
                raise InputError("This world has no commitments. --commit is for bank-run, rollover and crowdfunding.")
            if world.roles() != before.world.roles():
                raise InputError("A fork keeps its agents, so it cannot change their number. Start a new run instead.")
            if (world.describe().horizon or turn) < turn:
                raise InputError(f"With this change the episode would end before {word} {turn}, where it is forked.")
            if turn > 1 and world.params != before.world.params and not _open_alike(before.world, world, draws):
                changed = ", ".join(name for name, value in world.params if value != getattr(before.world.params, name))
                raise InputError(
                    f"A change of {changed} alters how the episode begins, so it can be made only at {word} 1."
                )

    def _place(self, turn: int) -> int:
        return sum(era.first_turn <= turn for era in self._eras) - 1

    def _at(self, turn: int) -> World[Any]:
        return self._eras[self._place(turn)].world

    def describe(self) -> Description:
        return self.seated(())

    def seated(self, seats: tuple[Seats, ...]) -> Description:
        each = [era.world.seated(seats) for era in self._eras]
        together = {
            "phases": merged([one.phases for one in each]),
            "series": merged([one.series for one in each]),
            "events": merged([one.events for one in each]),
            "outcomes": merged([one.outcomes for one in each]),
            "texts": self._texts,
        }
        return each[-1].model_copy(update=together)

    def roles(self) -> dict[str, int]:
        return self._last.roles()

    def width(self) -> int:
        return self._last.width()

    def start(self, draws: Draws) -> State:
        return self._at(1).start(draws)

    def open_turn(self, state: State, turn: int, draws: Draws) -> State:
        beginning = [(one, era) for one, era in zip(self._eras, self._eras[1:], strict=False) if era.first_turn == turn]
        for before, era in beginning:
            if turn > 1 and era.world is not before.world:
                state = _handed_over(state, before, era, draws)
            if era.commit is not None and isinstance(era.world, FundingWorld):
                state = era.world.lock(state, turn, np.full(len(draws), era.commit), draws)
        return self._at(turn).open_turn(state, turn, draws)

    def ask(self, state: State, turn: int, phase: Phase, draws: Draws) -> Ask:
        if own := self._phases[self._place(turn)].get(phase.name):
            return self._at(turn).ask(state, turn, own, draws)
        return Ask(np.zeros((len(draws), self.roles()[phase.role]), bool), {})

    def step(self, state: State, turn: int, phase: Phase, decisions: Decisions, draws: Draws) -> State:
        own = self._phases[self._place(turn)].get(phase.name)
        return self._at(turn).step(state, turn, own, decisions, draws) if own else state

    def close_turn(self, state: State, turn: int, draws: Draws) -> State:
        return self._at(turn).close_turn(state, turn, draws)

    def done(self, state: State, turn: int) -> Bools:
        return self._at(turn).done(state, turn)

    def observe(self, state: State, turn: int) -> Observation:
        seen, first = self._at(turn).observe(state, turn), self._first_texts[self._place(turn)]
        events = [one if one.text is None else replace(one, text=one.text + np.int32(first)) for one in seen.events]
        return replace(seen, events=events)

    def outcomes(self, state: State, turn: int) -> dict[str, Array]:
        return self._at(turn).outcomes(state, turn)

    def stance(self, state: State, turn: int, values: Reply) -> Array:
        return self._at(turn).stance(state, turn, values)

    def temperament(self, draws: Draws) -> State:
        return self._at(1).temperament(draws)

    def rule(self, phase: Phase, view: View, traits: State, turn: int, draws: Draws) -> Reply:
        return self._at(turn).rule(self._phases[self._place(turn)][phase.name], view, traits, turn, draws)

    def briefing(self, role: str) -> str:
        return self._last.briefing(role)

    def tells_time(self, role: str) -> bool:
        return self._last.tells_time(role)

    def present(self, phase: Phase, view: Mapping[str, Any]) -> dict[str, Any]:
        return self._last.present(phase, view)


def _open_alike(before: World[Any], after: World[Any], draws: Draws) -> bool:
    one, other = ({**world.start(draws), **world.temperament(draws)} for world in (before, after))
    shared = one.keys() & other.keys() - set(after.balances)
    return all(np.array_equal(one[key], other[key], equal_nan=one[key].dtype.kind == "f") for key in shared)


def _handed_over(state: State, before: Era, era: Era, draws: Draws) -> State:
    opening = era.world.start(draws)
    state = opening | state
    for key in era.world.balances:
        state[key] = np.maximum(state[key] + (opening[key] - before.world.start(draws)[key]), 0)
    return state if era.mechanism == before.mechanism else era.world.inherit(state, era.first_turn)
