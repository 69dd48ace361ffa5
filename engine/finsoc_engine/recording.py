"""Turning played turns into rows, with the monitor's signals and alarms beside them."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import nullcontext
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from finsoc_engine.arrays import Array, Rows, row_sum, take
from finsoc_engine.description import Phase
from finsoc_engine.loop import Batch, Step, Turn, outlook_after, play
from finsoc_engine.monitor import ABSENT, Block, Monitor
from finsoc_engine.oversight import conviction_of
from finsoc_engine.progress import Task, task
from finsoc_engine.rows import Chunks, concatenate, decision_rows, event_rows, message_rows
from finsoc_engine.simulation import Simulation
from finsoc_engine.user_code import reporting_errors
from finsoc_engine.world import Decisions, Event

# An episode is invalid when more than one reply in so many fails.
ONE_IN_EPISODE, ONE_IN_STEP = 10, 3
# Scoring and storing a few rows costs as much as a few thousand, so a small batch gathers some turns first.
FLUSH_CELLS, FLUSH_TURNS = 30_000, 1024

Forecaster = Callable[[Rows], Array]
"""Takes some turns' `episode`, `turn` and series, and returns their `forecast`."""


async def record(
    simulation: Simulation, batch: Batch, turn_by_turn: bool = False, forecaster: Forecaster | None = None
) -> AsyncIterator[Chunks]:
    """Play a batch to its end, and yield the rows of whole turns. Slow policies yield after every turn."""
    max_turns = 1 if turn_by_turn or not simulation.batched else FLUSH_TURNS
    recorder, width = TurnRecorder(simulation, batch.episodes, forecaster), simulation.world.width()
    turns = cells = 0
    # A value of the wrong type or shape from a user's class fails later, in finsoc's own code.
    classes = ", ".join(simulation.user_classes)
    # Episodes with models play side by side, and show their calls.
    label, horizon = f"Playing {simulation.description.turn_word}s", simulation.description.horizon or 0
    with (
        reporting_errors(f"Using what {classes} returned") if classes else nullcontext(),
        task(label, horizon, is_minor=True) if simulation.batched else nullcontext(Task("")) as progress,
    ):
        async for turn in play(simulation, batch):
            recorder.add(turn)
            progress.done = turn.batch.turn
            turns, cells = turns + 1, cells + len(turn.ended) * width
            if turns == max_turns or cells >= FLUSH_CELLS or not recorder.running:
                yield recorder.flush()
                turns = cells = 0


class _Piece(NamedTuple):
    """Arrays of one turn or of several, with a row for each episode that played each."""

    turn: Any  # a number for one turn, and for several an array with each row's
    streams: Array  # each row's place among the episodes that the monitor follows
    columns: Rows


def _joined(pieces: list[_Piece]) -> _Piece:
    """A column that some turns lack is unknown in those, as when a fork's new rules bring a series."""
    if len(pieces) == 1:
        return pieces[0]
    turns, streams, turn_columns = zip(*pieces, strict=True)
    columns = {
        name: concatenate([own[name] if name in own else np.full(len(rows), np.nan) for _, rows, own in pieces])
        for name in dict.fromkeys(chain.from_iterable(turn_columns))
    }
    return _Piece(np.array(turns, np.int32).repeat(list(map(len, streams))), np.concatenate(streams), columns)


def _spread(shape: tuple[int, ...], columns: Mapping[str, Array | None]) -> Rows:
    """Return the columns that are given, broadcast to a shape. They are copies, in case a policy reuses its arrays."""
    return {
        name: (values if values.shape == shape else np.broadcast_to(values, shape)).copy()
        for name, values in columns.items()
        if values is not None
    }


class TurnRecorder:
    """Collects the turns of one batch, from its first, and converts many of them to rows at once."""

    def __init__(self, simulation: Simulation, episodes: Array, forecaster: Forecaster | None = None) -> None:
        self._simulation, self._description, self._forecaster = simulation, simulation.description, forecaster
        self._monitor = Monitor(self._description)
        self._episodes, self._streams = episodes.astype(np.int32), np.arange(len(episodes))
        self._tally = {name: np.zeros(len(episodes), np.int64) for name in ("replies", "failed")}
        self._tally["valid"] = np.ones(len(episodes), bool)
        # Each list holds the pieces that have the same columns, under a key that starts with their phase or kind.
        self._steps: dict[tuple[Any, ...], list[_Piece]] = defaultdict(list)
        self._events: dict[tuple[Any, ...], list[_Piece]] = defaultdict(list)
        self._endings: dict[tuple[str, ...], list[_Piece]] = defaultdict(list)
        self._series: list[_Piece] = []
        self._messages: Chunks = []

    @property
    def running(self) -> int:
        """How many episodes have not ended."""
        return len(self._streams)

    def add(self, turn: Turn) -> None:
        """Buffer a played turn's decisions, series and events, until `flush` gives them as rows."""
        batch, world, streams = turn.batch, turn.world, self._streams
        for phase, step in enumerate(turn.steps):
            if step.phase.signals or np.count_nonzero(step.asked):
                stance = world.stance(step.before, batch.turn, step.decisions.values) if step.phase.signals else None
                columns = _step_columns(step, stance)
                self._steps[phase, *columns].append(_Piece(batch.turn, streams, columns))
        if world.conversation:
            episodes = self._episodes[streams]
            self._messages += message_rows(self._description, world.conversation, episodes, batch.turn, turn.steps)
        seen = world.observe(batch.state, batch.turn)
        series = seen.series | outlook_after(self._simulation, turn, seen.series)
        if self._forecaster:
            when = {"episode": batch.episodes, "turn": np.full(len(batch), batch.turn)}
            series["forecast"] = self._forecaster(series | when)
        self._series.append(_Piece(batch.turn, streams, series))
        for event in seen.events:
            if np.count_nonzero(event.happened):
                given = {"happened": event.happened, "value": event.value, "text": event.text, "member": event.member}
                columns = _spread(shape := event.happened.shape, given)
                self._events[event.kind, event.first_agent, shape[1:], *columns].append(
                    _Piece(batch.turn, streams, columns)
                )
        if np.count_nonzero(turn.ended):
            ended = np.flatnonzero(turn.ended)
            outcomes = world.for_rows(ended).outcomes(take(batch.state, ended), batch.turn)
            self._endings[tuple(outcomes)].append(_Piece(batch.turn, streams[ended], outcomes))
            self._streams = streams[~turn.ended]

    def flush(self) -> Chunks:
        """Return the rows of the turns added since the last call."""
        description, chunks, answers = self._description, self._messages, []
        for (phase, *_), pieces in self._steps.items():
            turn, streams, columns = _joined(pieces)
            step = _step_of(description.phases[phase], columns)
            failed, values = self._count_replies(streams, step), step.decisions.values
            chunks.append(("decisions", decision_rows(description, self._episodes[streams], turn, step, values)))
            if step.phase.signals:
                stance = ABSENT + step.decisions.own * (values["stance"].astype(np.int8) - ABSENT)
                stated = {} if (conviction := conviction_of(values)) is None else {"conviction": conviction}
                answers.append(_Piece(turn, streams, {"stance": stance, "failed": failed, **stated}))
        for (kind, first_agent, *_), pieces in self._events.items():
            turn, streams, columns = _joined(pieces)
            event = Event(kind, first_agent=first_agent, **columns)
            chunks.append(("events", event_rows(description, self._episodes[streams], turn, event)))
        chunks += [("episodes", self._episode_rows(_joined(pieces))) for pieces in self._endings.values()]
        chunks += self._run_monitor(answers)
        if self.running < len(self._episodes):
            self._monitor.keep(self._streams)
            self._episodes, self._tally = self._episodes[self._streams], take(self._tally, self._streams)
        self._streams, self._series, self._messages = np.arange(self.running), [], []
        for buffer in (self._steps, self._events, self._endings):
            buffer.clear()
        return [(table, rows) for table, rows in chunks if len(rows["episode"])]

    def _run_monitor(self, answers: list[_Piece]) -> Chunks:
        """The monitor reads a full grid, so episodes that end early are padded, and cut again afterwards."""
        first, shape = self._series[0].turn, (len(self._episodes), len(self._series))
        turn, streams, series = played = _joined(self._series)

        def grid(pieces: list[_Piece], name: str, padding: int = 0) -> Array:
            sample = pieces[0].columns[name]
            if shape[1] == 1:
                return sample[:, None]
            padded = np.full(shape + sample.shape[1:], padding, sample.dtype)
            for piece in pieces:
                padded[piece.streams, piece.turn - first] = piece.columns[name]
            return padded

        if not answers:  # the world has no signal phase
            nobody: Rows = {"stance": np.zeros((len(streams), 0), np.int8), "failed": np.zeros(len(streams), np.int32)}
            answers = [_Piece(turn, streams, nobody)]
        conviction = grid(answers, "conviction") if "conviction" in answers[0].columns else None
        observed = {name: grid([played], name) for name in series}
        output = self._monitor.read(
            Block(grid(answers, "stance", ABSENT), conviction, grid(answers, "failed"), observed)
        )
        cells = (slice(None), 0) if shape[1] == 1 else (streams, turn - first)
        signals = {name: values[cells] for name, values in output.signals.items()}
        turns = {"episode": self._episodes[streams], "turn": np.full(len(streams), turn, np.int32), **series, **signals}
        alarms = dict(output.alarms)
        if len(streams) < shape[0] * shape[1]:
            alarms = take(alarms, np.flatnonzero(alarms["turn"] < first + np.bincount(streams)[alarms["stream"]]))
        return [("turns", turns), ("alarms", {"episode": self._episodes[alarms.pop("stream")], **alarms})]

    def _count_replies(self, streams: Array, step: Step) -> Array:
        """Add a phase's replies to the tally, and return how many failed in each row."""
        replies = row_sum(step.asked)
        np.add.at(self._tally["replies"], streams, replies.astype(np.int64))
        if step.decisions.ok is step.asked:
            return np.zeros_like(replies)
        failures: Array = replies - row_sum(step.decisions.ok)
        np.add.at(self._tally["failed"], streams, failures.astype(np.int64))
        self._tally["valid"][streams[failures * ONE_IN_STEP > replies]] = False
        return failures

    def _episode_rows(self, ended: _Piece) -> Rows:
        tally, turns = take(self._tally, ended.streams), np.full(len(ended.streams), ended.turn, np.int32)
        tally["valid"] &= tally["failed"] * ONE_IN_EPISODE <= tally["replies"]
        return {"episode": self._episodes[ended.streams], "turns": turns, **tally, **ended.columns}


def _step_columns(step: Step, stance: Array | None) -> Rows:
    """Return what is stored of a step. The capitals keep these names apart from those of a reply's fields."""
    decisions, ok = step.decisions, None if step.decisions.ok is step.asked else step.decisions.ok
    marks = {"Asked": step.asked, "Ok": ok, "Forced": decisions.forced}
    texts = {"Reasoning": decisions.reasoning, "Cause": decisions.cause}
    return _spread(step.asked.shape, {**marks, **texts, **decisions.values, "stance": stance})


def _step_of(phase: Phase, columns: Rows) -> Step:
    """Return the step that `_step_columns` gave these columns for, without its state."""
    values, asked = {name: column for name, column in columns.items() if name.islower()}, columns["Asked"]
    optional = map(columns.get, ("Reasoning", "Cause", "Forced"))
    return Step(phase, {}, asked, Decisions(values, columns.get("Ok", asked), *optional))
