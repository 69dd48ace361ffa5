"""What circuit breakers share: the overseer who fires one, the rounds in which it is in force, and their settings."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from finsoc_engine.arrays import Array, Bools, State, row_sum
from finsoc_engine.description import OVERSEER, EventKind, Frozen, Measure, Phase
from finsoc_engine.draws import Draws
from finsoc_engine.errors import unknown
from finsoc_engine.monitor.stress import HIGH_STRESS
from finsoc_engine.world import Decisions, Event, Reply, View
from finsoc_engine.worlds.lazy_view import Facts
from finsoc_engine.worlds.mechanisms.base import Mechanism, MechanismContext

ROUND_TRIGGER = "round"  # the trigger that fires in a given round, whatever the signals say
MAX_ROUNDS = 100_000  # of any world
TIMING = (
    Measure(
        name="fired_in", label="round fired", meaning="The breaker's first round in force. Unknown if it had none."
    ),
    Measure(name="rounds_in_force", label="rounds in force", meaning="Rounds in which the breaker was in force."),
)


class BreakerParams(Frozen):
    """The parameters that a world's breakers share. They change nothing under another mechanism."""

    trigger: str | None = None  # for a rule overseer: a key of its view, an alarm's kind, or "round"
    trigger_level: float = HIGH_STRESS
    trigger_below: bool = False
    delay: int = Field(0, ge=0, le=MAX_ROUNDS)
    duration: int | None = Field(None, ge=1, le=MAX_ROUNDS)
    need: float = Field(0.05, ge=0, le=1)
    hardship: float = Field(0.3, ge=0, le=1)


class Breaker(Mechanism):
    """A mechanism that an overseer puts in force. Subclass it, and ask `in_force` in the methods that you override.

    One with no `duration` is in force throughout and has no overseer, unless the scenario sets `params.trigger`.
    """

    worlds: ClassVar[tuple[str, ...]] = ("bank-run",)
    measure = "the breaker"  # what is put in force, as prompts and events name it
    duration: int | None = 3  # rounds in force, unless `params.duration` says otherwise

    def __init__(self, context: MechanismContext) -> None:
        super().__init__(context)
        params: BreakerParams = context.params
        self.overseen = bool(self.duration or params.trigger)
        self._trigger = params.trigger or "stress"
        self.duration = params.duration or self.duration
        self._fact = self.measure.removeprefix("the ").replace(" ", "_")
        self.outcomes = (*self.outcomes, *TIMING)
        self._began, self._ended = f"{self._fact}_began", f"{self._fact}_ended"
        self.events = (
            *self.events,
            EventKind(name=self._began, label=f"{self.measure} began", landmark=self.overseen),
            EventKind(name=self._ended, label=f"{self.measure} ended", landmark=True),
        )
        when = f"{self.measure.capitalize()} is in force in every round."
        if self.overseen:
            question = f"Do you intervene now, and order {self.measure}?"
            oversee = Phase(name="oversee", role=OVERSEER, question=question, actions=("wait", "intervene"))
            self.phases = (oversee, *self.phases)
            self.events += (EventKind(name="intervened", label="the overseer intervened", landmark=params.delay > 0),)
            side = "" if self._trigger == ROUND_TRIGGER else " or less" if params.trigger_below else " or more"
            self.rule_note = f" A rule overseer intervenes when {self._trigger} is {params.trigger_level:g}{side}."
            begins = f"{_rounds(params.delay)} later, with no warning" if params.delay else "at once"
            lasts = f"{_rounds(self.duration)}. It can then be ordered again" if self.duration else "to the end"
            when = f"Before any round an overseer may order {self.measure}. It begins {begins}, and lasts {lasts}."
        # Without a briefing of the subclass's own, models cannot play.
        if self.briefing is not Mechanism.briefing:
            self.briefing = " ".join([*([Mechanism.briefing] if context.central else []), when, self.briefing])

    def start(self, shape: tuple[int, ...]) -> State:
        """Return the first round in force of the last order, and the first after it."""
        return dict.fromkeys(("in_force_from", "in_force_until"), np.zeros(shape[0], np.int32))

    def in_force(self, state: State, turn: int) -> Bools:
        """Return the episodes in which it is in force in this round."""
        ordered: Bools = (state["in_force_from"] <= turn) & (turn < state["in_force_until"])
        return ordered | (not self.overseen)

    def who(self, state: State, turn: int, phase: Phase) -> Bools:
        """Ask the overseer while no order stands, if a new one would take effect before the end."""
        if phase.role != OVERSEER:
            return super().who(state, turn, phase)
        in_time = turn + self.context.params.delay <= self.context.rounds
        asked: Bools = ((turn >= state["in_force_until"]) & in_time)[:, None]
        return asked

    def step(self, state: State, turn: int, phase: Phase, acts: Bools, decisions: Decisions) -> State:
        """Return the state with the overseer's orders entered."""
        if phase.role != OVERSEER:
            return state
        first = turn + self.context.params.delay
        window = {"in_force_from": first, "in_force_until": first + (self.duration or MAX_ROUNDS)}
        return state | {name: np.where(acts[:, 0], edge, state[name]) for name, edge in window.items()}

    def close_turn(self, state: State, turn: int, draws: Draws) -> State:
        """Return the state with this round counted. A fork to another breaker keeps the count."""
        now, last = self.in_force(state, turn), state.get("last_in_force", np.zeros(len(draws), bool))
        return state | {
            "fired_in": np.fmin(state.get("fired_in", np.nan), np.where(now, turn, np.nan)),
            "rounds_in_force": state.get("rounds_in_force", 0.0) + now,
            "last_in_force": now,
            "switched": now != last,
        }

    def in_need(self, state: State, turn: int, draws: Draws) -> Bools:
        """Return who needs cash urgently while it is in force. One who has had a `hardship` has no second."""
        needs = draws.uniform(turn, "need", self.context.funders) < self.context.params.need
        in_need: Bools = needs & self.in_force(state, turn)[:, None] & (state.get("hardship", 0) == 0)
        return in_need

    def observe(self, state: State, turn: int) -> list[Event]:
        """Return where it was ordered, began or ended with this round."""
        now, ordered = state["last_in_force"], state["in_force_from"] == turn + self.context.params.delay
        events = [Event(self._began, state["switched"] & now), Event(self._ended, state["switched"] & ~now)]
        return [Event("intervened", ordered), *events] if self.overseen else events

    def measure_outcomes(self, state: State, turn: int) -> dict[str, Array]:
        """Return each outcome that is a key of the state, summed over the funders."""
        kept = {outcome.name: state[outcome.name] for outcome in self.outcomes if outcome.name in state}
        return {name: row_sum(values) if values.ndim > 1 else values for name, values in kept.items()}

    def funder_facts(self, state: State, turn: int, phase: Phase) -> Facts:
        """Tell everyone whether it is in force. An order that is still to take effect is not shown."""
        return self.central_facts(state, turn)

    def central_facts(self, state: State, turn: int) -> Facts:
        """Return the same facts as a funder's."""
        return {f"{self._fact}_in_force": lambda: self.in_force(state, turn)}

    def seen_in_force(self, view: View) -> Bools:
        """Return whether an agent's view says that it is in force."""
        return view[f"{self._fact}_in_force"]

    def overseer_rule(self, phase: Phase, view: View, turn: int) -> Reply:
        """Intervene where the trigger has reached its level. An unknown signal never has."""
        params: BreakerParams = self.context.params
        trigger, level = self._trigger, params.trigger_level
        if trigger == ROUND_TRIGGER:
            return {"action": np.full(view["stress"].shape, turn == level, np.int8)}
        signals = {name.removesuffix("_alarm"): name for name, values in view.items() if values.ndim == 2}
        if trigger not in signals:
            raise unknown("trigger", trigger, [*signals, ROUND_TRIGGER], "params.trigger")
        values = view[signals[trigger]]
        return {"action": (values <= level if params.trigger_below else values >= level).astype(np.int8)}


def _rounds(count: int) -> str:
    return "1 round" if count == 1 else f"{count} rounds"
