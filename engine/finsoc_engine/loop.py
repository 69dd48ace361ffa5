"""The asyncio loop that plays a batch of episodes, turn by turn."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from finsoc_engine.arrays import Array, Bools, Rows, State, row_sum, stacked, take
from finsoc_engine.cancellation import check_cancelled, thread_map
from finsoc_engine.description import OVERSEER, Phase
from finsoc_engine.draws import Draws
from finsoc_engine.memory import updated_memory
from finsoc_engine.monitor import ABSENT
from finsoc_engine.oversight import conviction_of
from finsoc_engine.policy import Request
from finsoc_engine.simulation import PolicyGroup, Simulation
from finsoc_engine.talk.hearsay import after_reading
from finsoc_engine.world import Ask, Decisions, World

BATCH_CELLS = 240_000  # enough to hide each call's fixed cost, and few enough to stay in the processor's cache

T = TypeVar("T")


@dataclass
class Batch:
    """Episodes that have all played the same number of turns."""

    episodes: Array  # their numbers in the run
    draws: Draws
    state: State
    traits: State
    turn: int = 0
    talk: State = field(default_factory=dict)  # what was `said` in the last turn, and the rule agents' hearsay
    memory: Array | None = None
    readings: State = field(default_factory=dict)  # the monitor's, for an overseer

    @classmethod
    def start(
        cls, simulation: Simulation, seed: int | Array, episodes: Array, drawn_as: Array | None = None
    ) -> "Batch":
        """`drawn_as` lets episodes with different numbers share their draws, as a sweep's cells do."""
        draws = Draws.of(seed, episodes if drawn_as is None else drawn_as)
        return cls(episodes, draws, simulation.world.start(draws), simulation.world.temperament(draws))

    @classmethod
    def together(cls, batches: Sequence["Batch"]) -> "Batch":
        """Join batches of one world at one turn. None of them may have been redrawn."""
        keys = np.concatenate([batch.draws.past for batch in batches])
        draws = Draws(np.concatenate([batch.draws.episodes for batch in batches]), keys, keys)
        state, traits = stacked([batch.state for batch in batches]), stacked([batch.traits for batch in batches])
        talk, readings = stacked([batch.talk for batch in batches]), stacked([batch.readings for batch in batches])
        episodes = np.concatenate([batch.episodes for batch in batches])
        memories = [batch.memory for batch in batches if batch.memory is not None]
        memory = np.concatenate(memories) if memories else None
        return cls(episodes, draws, state, traits, batches[0].turn, talk, memory, readings)

    def __len__(self) -> int:
        return len(self.episodes)

    def take(self, rows: Array) -> "Batch":
        """Some of the episodes; a row named several times is forked."""
        state, traits = take(self.state, rows), take(self.traits, rows)
        memory = None if self.memory is None else self.memory[rows]
        talk, readings = take(self.talk, rows), take(self.readings, rows)
        return Batch(self.episodes[rows], self.draws.take(rows), state, traits, self.turn, talk, memory, readings)


@dataclass
class Step:
    """One played phase: the state before it, who was asked, and their decisions."""

    phase: Phase
    before: State
    asked: Bools
    decisions: Decisions


@dataclass
class Turn:
    """One played turn: the batch after it, its phases, which episodes it ended, and the world of those rows."""

    batch: Batch
    steps: list[Step]
    ended: Bools
    world: World[Any]


def batch_size(simulation: Simulation) -> int:
    """Return how many episodes to play at once."""
    return max(1, BATCH_CELLS // max(1, simulation.world.width())) if simulation.batched else 1


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, on a thread of its own: a notebook's has a loop already. Ctrl-C ends it within a turn."""
    return asyncio.run(work) if _is_idle_worker() else thread_map(asyncio.run, [work])[0]


def _is_idle_worker() -> bool:
    """Whether this thread has no loop and gets no Ctrl-C, so that it needs no other."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return threading.current_thread() is not threading.main_thread()
    return False


async def play(simulation: Simulation, batch: Batch) -> AsyncIterator[Turn]:
    """Play to the end. Episodes leave the batch after the turn that ends them."""
    while len(batch):
        turn = await play_turn(simulation, batch)
        yield turn
        batch = turn.batch
        if np.count_nonzero(turn.ended):
            batch = batch.take(running := np.flatnonzero(~turn.ended))
            if (world := turn.world.for_rows(running)) is not turn.world:
                simulation = replace(simulation, world=world)


async def play_to_end(
    simulation: Simulation,
    batch: Batch,
    measure: Callable[[Batch], Rows],
    on_turn: Callable[[Turn], None] | None = None,
) -> Rows:
    """Play without recording, and return what `measure` gives for each row of the batch after its last turn."""
    running, finished, measured = np.arange(len(batch)), [], []
    async for turn in play(simulation, batch):
        if on_turn:
            on_turn(turn)
        if turn.ended.any():
            measured.append(take(measure(turn.batch), np.flatnonzero(turn.ended)))
            finished.append(running[turn.ended])
            running = running[~turn.ended]
    return take(stacked(measured), np.argsort(np.concatenate(finished), kind="stable"))


async def play_turn(simulation: Simulation, batch: Batch) -> Turn:
    """Play the next turn of every episode in the batch."""
    check_cancelled()
    world, description, turn = simulation.world, simulation.description, batch.turn + 1
    state = world.open_turn(batch.state, turn, batch.draws)
    steps = []
    conversation, inbox = world.conversation, None
    talk, traits, memory = batch.talk, batch.traits, batch.memory
    if conversation:
        inbox = conversation.deliver(talk.get("said", conversation.silence(len(batch))), turn, batch.draws)
        hearsay = after_reading(talk, inbox)
        talk, traits = hearsay | {"said": conversation.silence(len(batch))}, traits | hearsay
    for phase in description.phases:
        ask = ask_in(simulation, batch, state, phase)
        first, groups = simulation.seats_of_role[phase.role]
        request = Request(
            world,
            phase,
            turn,
            batch.episodes,
            first,
            ask.who,
            ask.view,
            traits,
            batch.draws,
            inbox=inbox,
            memory=memory,
        )
        decisions = await decide(groups, request)
        if conversation:
            sent = conversation.sent(phase, decisions.message, decisions.ok & ask.who, decisions.values.get("action"))
            decisions = replace(decisions, message=sent)
            if sent is not None:
                talk["said"][:, conversation.columns(phase)] = sent
        if simulation.remembers:
            memory = updated_memory(memory, description, request, decisions)
        steps.append(Step(phase, state, ask.who, decisions))
        state = world.step(state, turn, phase, decisions, batch.draws)
    state = world.close_turn(state, turn, batch.draws)
    ended = np.ones(len(batch), bool) if turn == description.horizon else world.done(state, turn)
    played = Turn(
        Batch(batch.episodes, batch.draws, state, batch.traits, turn, talk, memory, batch.readings), steps, ended, world
    )
    if not simulation.oversight or ended.all():
        return played
    return replace(played, batch=replace(played.batch, readings=_readings_after(simulation, played)))


def ask_in(simulation: Simulation, batch: Batch, state: State, phase: Phase) -> Ask:
    """Return who decides in a phase of the batch's next turn, given the state before that phase, and what they see."""
    ask = simulation.world.ask(state, batch.turn + 1, phase, batch.draws)
    oversight = simulation.oversight
    if phase.role != OVERSEER or not oversight:
        return ask
    return replace(ask, view={**ask.view, **oversight.view(batch.readings or oversight.start(len(batch)))})


def outlook_after(simulation: Simulation, turn: Turn, series: Rows) -> Rows:
    """Return the series that look ahead from a played turn, given those that were observed at its end."""
    batch, answers = turn.batch, next((step.decisions for step in turn.steps if step.phase.signals), None)
    seats = simulation.description.seats
    return turn.world.outlook(batch.state, batch.turn, series, answers, seats, batch.draws) if answers else {}


def _readings_after(simulation: Simulation, turn: Turn) -> State:
    assert simulation.oversight
    step, batch = next(step for step in turn.steps if step.phase.signals), turn.batch
    series, values = simulation.world.observe(batch.state, batch.turn).series, step.decisions.values
    unknown = {measure.name: np.full(len(batch), np.nan) for measure in simulation.description.series}
    series = unknown | series | outlook_after(simulation, turn, series)
    stance = np.where(step.decisions.own, simulation.world.stance(step.before, batch.turn, values), ABSENT)
    failed = row_sum(step.asked & ~step.decisions.ok)
    readings = batch.readings or simulation.oversight.start(len(batch))
    return simulation.oversight.after(readings, stance.astype(np.int8), conviction_of(values), failed, series)


async def decide(groups: list[PolicyGroup], request: Request) -> Decisions:
    """Ask each group's policy for its seats, concurrently, and return their merged decisions."""
    if not np.count_nonzero(request.who):
        return Decisions(request.blank_reply(), request.who)
    if len(groups) == 1:
        return await groups[0].policy.decide(request)
    tasks = [asyncio.ensure_future(group.policy.decide(_only(group.seats, request))) for group in groups]
    try:
        answers = await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
    return _merged(request, [(group.seats, answer) for group, answer in zip(groups, answers, strict=True)])


def _only(seats: slice, request: Request) -> Request:
    who = np.zeros_like(request.who)
    who[:, seats] = request.who[:, seats]
    return replace(request, who=who)


def _merged(request: Request, answers: list[tuple[slice, Decisions]]) -> Decisions:
    values, ok = request.blank_reply(), np.zeros_like(request.who)
    texts: dict[str, Array] = {}
    for seats, answer in answers:
        ok[:, seats] = answer.ok[:, seats]
        for name, merged in values.items():
            merged[:, seats] = answer.values[name][:, seats]
        for name, text in (("reasoning", answer.reasoning), ("cause", answer.cause), ("message", answer.message)):
            if text is not None:
                texts.setdefault(name, np.full(ok.shape, None))[:, seats] = text[:, seats]
    return Decisions(values, ok, **texts)
