"""Turning played turns into rows, with the monitor's signals and alarms beside them."""

from collections.abc import AsyncIterator

import numpy as np

from finsoc_engine.arrays import Array, Rows, row_sum, take
from finsoc_engine.loop import Batch, Step, Turn, play
from finsoc_engine.monitor import ABSENT, Block, Monitor
from finsoc_engine.society import Society
from finsoc_engine.tables import Reply
from finsoc_engine.world import Event

# An episode is invalid when more than one reply in so many fails.
ONE_IN_EPISODE, ONE_IN_STEP = 10, 3

Chunks = list[tuple[str, Rows]]
"""Rows by table, to be stored together or not at all. A table may appear more than once."""


async def record(society: Society, batch: Batch) -> AsyncIterator[Chunks]:
    """Play a batch to its end, yielding the rows of each turn."""
    scribe = Scribe(society, len(batch))
    async for turn in play(society, batch):
        yield scribe.rows(turn)


class Scribe:
    """Follows one batch from its first turn."""

    def __init__(self, society: Society, episodes: int) -> None:
        self._world, self._description = society.world, society.description
        watched = [phase.role for phase in self._description.phases if phase.signals]
        self._watched_agents = self._world.roles()[watched[0]] if watched else 0
        self._monitor = Monitor(self._description)
        self._tally = {
            "replies": np.zeros(episodes, np.int64),
            "failed": np.zeros(episodes, np.int64),
            "valid": np.ones(episodes, bool),
        }

    def rows(self, turn: Turn) -> Chunks:
        batch = turn.batch
        episodes = batch.episodes.astype(np.int32)
        seen = self._world.observe(batch.state, batch.turn)
        stance = np.full((len(batch), self._watched_agents), ABSENT, np.int8)
        conviction, failed = None, np.zeros(len(batch), np.int32)
        chunks: Chunks = []
        for step in turn.steps:
            failures = self._count(step)
            values = step.decisions.values
            if step.phase.signals:
                stances = self._world.stance(step.before, batch.turn, values).astype(np.int8)
                stance = np.where(step.decisions.own, stances, stance)
                conviction = values["probability"] / 100 if "probability" in values else values.get("conviction")
                failed, values = failures, {**values, "stance": stances}
            chunks.append(("decisions", self._decisions(episodes, step, values)))
        chunks += [("events", self._events(episodes, event)) for event in seen.events]

        series = {name: values[:, None] for name, values in seen.series.items()}
        convictions = None if conviction is None else conviction[:, None]
        reading = self._monitor.read(Block(stance[:, None], convictions, failed[:, None], series))
        signals = {name: values[:, 0] for name, values in reading.signals.items()}
        chunks.append(("turns", {"episode": episodes, **seen.series, **signals}))
        alarms = dict(reading.alarms)
        chunks.append(("alarms", {"episode": episodes[alarms.pop("stream")], **alarms}))

        chunks = [(table, rows) for table, rows in chunks if len(rows["episode"])]
        for _, rows in chunks:
            rows["turn"] = np.full(len(rows["episode"]), batch.turn, np.int32)
        if turn.ended.any():
            chunks.append(("episodes", self._ending(batch, np.flatnonzero(turn.ended))))
            going_on = np.flatnonzero(~turn.ended)
            self._monitor.keep(going_on)
            self._tally = take(self._tally, going_on)
        return chunks

    def _count(self, step: Step) -> Array:
        replies = row_sum(step.asked)
        failures: Array = replies - row_sum(step.decisions.ok)
        self._tally["replies"] += replies
        self._tally["failed"] += failures
        self._tally["valid"] &= failures * ONE_IN_STEP <= replies
        return failures

    def _decisions(self, episodes: Array, step: Step, values: dict[str, Array]) -> Rows:
        cells = np.flatnonzero(step.asked)
        row, seat = _places(cells, step.asked.shape[1])
        failed = ~step.decisions.ok.take(cells)
        rows: Rows = {
            "episode": episodes.take(row),
            "phase": np.full(len(cells), self._description.phases.index(step.phase), np.int8),
            "agent": seat + self._description.first_agent(step.phase.role),
            "status": failed.astype(np.int8),
        }
        if step.decisions.forced is not None:
            rows["status"][step.decisions.forced.take(cells)] = Reply.FORCED
        for name, column in values.items():
            rows[name] = np.ma.array(column.take(cells), mask=failed) if failed.any() else column.take(cells)
        for name, text in (("reasoning", step.decisions.reasoning), ("cause", step.decisions.cause)):
            if text is not None:
                rows[name] = text.take(cells)
        return rows

    def _events(self, episodes: Array, event: Event) -> Rows:
        cells = np.flatnonzero(event.happened)
        kind = [kind.name for kind in self._description.events].index(event.kind)
        rows: Rows = {"kind": np.full(len(cells), kind, np.int8)}
        if event.happened.ndim == 2:
            row, seat = _places(cells, event.happened.shape[1])
            rows["episode"] = episodes.take(row)
            if event.member is None:
                rows["agent"] = seat + event.first_agent
        else:
            rows["episode"] = episodes.take(cells)
        for name, column in (("value", event.value), ("text", event.text), ("member", event.member)):
            if column is not None:
                rows[name] = np.broadcast_to(column, event.happened.shape).take(cells)
        return rows

    def _ending(self, batch: Batch, ended: Array) -> Rows:
        tally = take(self._tally, ended)
        tally["valid"] &= tally["failed"] * ONE_IN_EPISODE <= tally["replies"]
        outcomes = self._world.outcomes(take(batch.state, ended), batch.turn)
        turns = np.full(len(ended), batch.turn, np.int32)
        return {"episode": batch.episodes[ended].astype(np.int32), "turns": turns, **tally, **outcomes}


def _places(cells: Array, width: int) -> tuple[Array, Array]:
    cells = cells.astype(np.int32)
    row = cells // np.int32(width)
    return row, cells - row * np.int32(width)
