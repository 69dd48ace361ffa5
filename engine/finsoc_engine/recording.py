"""Turning played turns into rows, with the monitor's signals and alarms beside them."""

from collections.abc import AsyncIterator

import numpy as np

from finsoc_engine.arrays import Array, Bools, Rows, row_sum, take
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
        asked, decisions = _Marked(step.asked), step.decisions
        failed = np.zeros(asked.count, bool) if decisions.ok is step.asked else ~asked.pick(decisions.ok)
        rows: Rows = {
            "episode": asked.episodes(episodes),
            "phase": np.full(asked.count, self._description.phases.index(step.phase), np.int8),
            "agent": asked.seats(self._description.first_agent(step.phase.role)),
            "status": failed.view(np.int8),
        }
        if decisions.forced is not None:
            rows["status"] = np.where(asked.pick(decisions.forced), np.int8(Reply.FORCED), rows["status"])
        for name, column in values.items():
            rows[name] = np.ma.array(asked.pick(column), mask=failed) if failed.any() else asked.pick(column)
        for name, text in (("reasoning", decisions.reasoning), ("cause", decisions.cause)):
            if text is not None:
                rows[name] = asked.pick(text)
        return rows

    def _events(self, episodes: Array, event: Event) -> Rows:
        happened = _Marked(event.happened)
        kind = [kind.name for kind in self._description.events].index(event.kind)
        rows: Rows = {"kind": np.full(happened.count, kind, np.int8), "episode": happened.episodes(episodes)}
        if event.happened.ndim == 2 and event.member is None:
            rows["agent"] = happened.seats(event.first_agent)
        for name, column in (("value", event.value), ("text", event.text), ("member", event.member)):
            if column is not None:
                rows[name] = happened.pick(column)
        return rows

    def _ending(self, batch: Batch, ended: Array) -> Rows:
        tally = take(self._tally, ended)
        tally["valid"] &= tally["failed"] * ONE_IN_EPISODE <= tally["replies"]
        outcomes = self._world.outcomes(take(batch.state, ended), batch.turn)
        turns = np.full(len(ended), batch.turn, np.int32)
        return {"episode": batch.episodes[ended].astype(np.int32), "turns": turns, **tally, **outcomes}


class _Marked:
    """The true cells of a mask, shaped (episodes,) or (episodes, seats), as rows in the order of episode and seat."""

    def __init__(self, mask: Bools) -> None:
        self._shape, self._width = mask.shape, mask[0].size
        self._cells = None if mask.all() else np.flatnonzero(mask)
        self.count = mask.size if self._cells is None else len(self._cells)

    def pick(self, values: Array) -> Array:
        every = values if values.shape == self._shape else np.broadcast_to(values, self._shape)
        return every.flatten() if self._cells is None else every.take(self._cells)

    def episodes(self, numbers: Array) -> Array:
        return numbers.repeat(self._width) if self._cells is None else numbers.take(self._cells // self._width)

    def seats(self, first: int) -> Array:
        if self._cells is None:
            return np.tile(np.arange(first, first + self._width, dtype=np.int32), self._shape[0])
        cells, width = self._cells.astype(np.int32), np.int32(self._width)
        return cells - (cells // width * width - np.int32(first))  # several times faster than a remainder
