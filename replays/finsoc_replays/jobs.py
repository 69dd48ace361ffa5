"""Playing a run's episodes into the store."""

import asyncio
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.loop import Batch, batch_size
from finsoc_engine.recording import record
from finsoc_engine.scenario import Scenario
from finsoc_engine.society import Society
from finsoc_replays.store import Cell, Manifest, Run, Store

BULK_FROM = 200_000  # seats over all episodes
EPISODES_AT_ONCE = 8  # where replies take time


class StoppedError(Exception):
    """The user asked a job to stop."""


def cell_of(scenario: Scenario, society: Society, values: dict[str, Any] | None = None) -> Cell:
    """Every parameter is written out, so that a later change of defaults cannot alter a stored run."""
    resolved = scenario.model_copy(update={"params": society.world.params.model_dump(mode="json")})
    version = society.world.rules_version
    return Cell(description=society.description, scenario=resolved, rules_version=version, values=values or {})


class Job:
    """A run that exists in the store from the moment the job is made, and is filled by `play`."""

    def __init__(self, scenario: Scenario, store: Store) -> None:
        self._scenario = scenario
        self._society = Society.of(scenario)
        cells = (cell_of(scenario, self._society),)
        self._writer = store.create(Manifest(name=scenario.name, episodes=scenario.episodes, cells=cells))
        self._writer.bulk = self._society.batched and scenario.episodes * self._society.world.width() > BULK_FROM
        self._stop = threading.Event()
        self.episodes_done = 0

    @property
    def run(self) -> Run:
        return self._writer.run

    def stop(self) -> None:
        """From any thread: make `play` return soon, leaving the run interrupted."""
        self._stop.set()

    def play(self) -> Run:
        try:
            with self._writer:
                asyncio.run(self._play_all())
        except StoppedError:
            pass
        return self.run

    async def _play_all(self) -> None:
        batches = self._batches()
        players = 1 if self._society.batched else EPISODES_AT_ONCE
        playing = asyncio.gather(*(self._play_some(batches) for _ in range(players)))
        while not (await asyncio.wait([playing], timeout=0.05))[0]:
            if self._stop.is_set():
                raise StoppedError("Stopped by the user.")
        playing.result()

    def _batches(self) -> Iterator[Array]:
        size, episodes = batch_size(self._society), self._scenario.episodes
        return (np.arange(first, min(first + size, episodes)) for first in range(0, episodes, size))

    async def _play_some(self, batches: Iterator[Array]) -> None:
        for episodes in batches:
            async for chunks in record(self._society, Batch.start(self._society, self._scenario.seed, episodes)):
                self._writer.write(chunks)
                await asyncio.sleep(0)  # rule agents never wait, so give Ctrl-C its chance
            self.episodes_done += len(episodes)
