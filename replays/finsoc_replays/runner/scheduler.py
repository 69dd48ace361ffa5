"""Decide the order of play: cells take turns, episodes with models run concurrently, and others in batches."""

import asyncio
from collections.abc import Awaitable, Iterable, Iterator
from itertools import zip_longest
from math import ceil
from typing import Any

import numpy as np

from finsoc_engine.agents.llm import ConnectedPolicy, ModelPolicy
from finsoc_engine.arrays import Array, Bools
from finsoc_engine.cells import like_cells
from finsoc_engine.llm.call_types import RunHaltedError
from finsoc_engine.llm.model_client import ModelClient
from finsoc_engine.llm.seat_options import DEFAULT_CONCURRENCY
from finsoc_engine.loop import BATCH_CELLS, batch_size
from finsoc_engine.policy import Policy
from finsoc_engine.recording import record
from finsoc_engine.simulation import PolicyGroup
from finsoc_replays.runner.adaptive_sweep import search_rounds
from finsoc_replays.runner.budget_admission import BudgetAdmission
from finsoc_replays.runner.call_log import BufferedCallLog
from finsoc_replays.runner.episode_history import LAG_KEY, MIN_LAG, EpisodeHistory, can_learn
from finsoc_replays.runner.plan import Plan, model_policies
from finsoc_replays.runner.precision import precision_rounds
from finsoc_replays.runner.progress import Progress, unstored
from finsoc_replays.runner.workers.dispatcher import Dispatcher
from finsoc_replays.runner.workers.task import BatchSpec, CellSpec
from finsoc_replays.store import Reader, Run, Writer

QUEUE_DEPTH = 3  # seats in play for each call allowed in flight, since episodes thin out and wait on their slowest
MAX_EPISODES_AT_ONCE = 256
BATCHES_PER_WORKER = 8
MIN_CELLS_A_BATCH = 4  # a cell that fills more of a batch is quicker alone, with plain numbers as its parameters
WAIT_SECONDS = 0.01  # between looks at whether the episodes that a forecast needs have finished


async def raise_worst(work: Iterable[Awaitable[None]]) -> None:
    """Let all the work end, so that no paid reply is dropped. Then raise a fault if there was one, or else a halt."""
    errors = [error for error in await asyncio.gather(*work, return_exceptions=True) if error]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, RunHaltedError))


class Scheduler:
    """Plays a plan's unfinished episodes into the writer. `halts` holds the errors that stopped cells early."""

    def __init__(
        self,
        plan: Plan,
        writer: Writer,
        client: ModelClient,
        call_log: BufferedCallLog,
        progress: Progress,
        dispatcher: Dispatcher | None,
    ) -> None:
        self.plan, self._writer, self.client, self.progress = plan, writer, client, progress
        self.call_log, self._dispatcher = call_log, dispatcher
        self.simulations = [simulation.with_policies(self._connected) for simulation in plan.simulations]
        self._cells = dict(enumerate(zip(plan.scenarios, self.simulations, strict=True)))
        self._admission: BudgetAdmission | None = None
        self._wanted: Bools | None = None
        self.halts: list[RunHaltedError] = []
        self._halted_cells: set[int] = set()
        self._history = self._open_history()

    def _connected(self, group: PolicyGroup) -> Policy[Any]:
        """Model seats are answered through the client."""
        policy = group.policy
        return (
            ConnectedPolicy(policy, self.plan.explanation_key, self.client)
            if isinstance(policy, ModelPolicy)
            else policy
        )

    def _open_history(self) -> EpisodeHistory:
        """A fork changes the rules, and a boundary search skips episodes, so neither learns from earlier ones."""
        plan, writer = self.plan, self._writer
        cells = [cell for cell, simulation in enumerate(plan.simulations) if can_learn(simulation.description)]
        if cells and not (plan.resumes or plan.episode_factory or plan.boundary or plan.search):
            lag = max(MIN_LAG, *map(self._episodes_at_once, cells))
            writer.update(details=writer.run.manifest.details | {LAG_KEY: lag})
        history = EpisodeHistory(writer.run.manifest)
        if cells and plan.resumes:
            with Reader([writer.run]) as reader:
                history.load(reader)
        return history

    async def play(self) -> None:
        """Play the plan's unfinished episodes. If a cap or a model stops it early, `halts` says why."""
        if self.plan.search:
            try:
                await self.plan.search.play(self)
            except RunHaltedError as error:
                self.halts.append(error)
            return
        for wanted in self._rounds():
            await self.play_episodes(wanted)
            if self.halts:
                return
            if self.plan.precision:
                await self.commit()

    def _rounds(self) -> Iterable[Bools | None]:
        if self.plan.precision:
            return precision_rounds(self.plan, lambda: self.run)
        return search_rounds(self.plan, self.progress) if self.plan.boundary else [None]

    @property
    def run(self) -> Run:
        """The run that is being written."""
        return self._writer.run

    async def commit(self) -> None:
        """Return when all that has been played can be read from the store."""
        self.call_log.write_pending()
        await asyncio.wrap_future(self._writer.commit())

    async def play_episodes(self, wanted: Bools | None) -> None:
        """Play the unfinished episodes that a mask marks, or all of them."""
        self._wanted, plan = wanted, self.plan
        if plan.seats and plan.terms.capped and not (plan.boundary or plan.search):
            self._admission = BudgetAdmission(plan, self.client, self.progress.finished, wanted)
        # Under a cap, cells without models keep step with the others.
        cells = range(len(self.simulations))
        batched = [cell for cell in cells if self.simulations[cell].batched and not self._admission]
        queues = [self._run_batched(batched)]
        for cell in sorted(set(cells) - set(batched)):
            batches = self._batches([cell], 1)
            at_once = min(self._episodes_at_once(cell), self.plan.scenarios[0].episodes)
            queues += [self._run_llm(cell, batches) for _ in range(at_once)]
        tasks = [asyncio.create_task(queue) for queue in queues]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _episodes_at_once(self, cell: int) -> int:
        simulation = self.plan.simulations[cell]
        limits = [self.client.concurrency[policy.options.deployment_key] for policy in model_policies(simulation)]
        seats = sum(group.seats.stop - group.seats.start for group in simulation.groups if not group.policy.batched)
        wanted = QUEUE_DEPTH * max(limits, default=DEFAULT_CONCURRENCY) / max(seats, 1)
        return min(ceil(wanted), MAX_EPISODES_AT_ONCE) if seats else 1

    def _batches(self, alike: list[int], size: int) -> Iterator[Array]:
        """Yield the unfinished episodes of like cells in rising order, about `size` at a time."""
        count, step = self.plan.scenarios[0].episodes, max(size // len(alike), 1)
        for first in range(0, count, step):
            replicates = np.arange(first, min(first + step, count))
            episodes = self.plan.numbering.episode(np.array(alike), replicates[:, None]).ravel()
            episodes = episodes if self._wanted is None else episodes[self._wanted[episodes]]
            if len(episodes := episodes[~self.progress.finished[episodes]]):
                yield episodes

    def _round_robin(self, cells: list[int], largest: int) -> Iterator[Array]:
        plan, queues = self.plan, list[Iterator[Array]]()
        alike = (
            [[cell] for cell in cells]
            if plan.episode_factory
            else like_cells({cell: self._cells[cell] for cell in cells})
        )
        for group in alike:
            size = min(batch_size(self.simulations[group[0]]), largest)
            together = size if plan.scenarios[0].episodes * MIN_CELLS_A_BATCH <= size else 1
            queues += [self._batches(group[first : first + together], size) for first in range(0, len(group), together)]
        return (episodes for batches in zip_longest(*queues) for episodes in batches if episodes is not None)

    async def _run_batched(self, cells: list[int]) -> None:
        plan = self.plan
        if self._dispatcher is None:
            for episodes in self._round_robin(cells, BATCH_CELLS):
                await self._play_batch(episodes)
            return
        due = plan.episodes - self.progress.done if self._wanted is None else int(self._wanted.sum())
        largest = max(1, due // (BATCHES_PER_WORKER * max(self._dispatcher.size, 1)))
        specs = {cell: CellSpec.of(plan.scenarios[cell], plan.simulations[cell]) for cell in cells}
        await self._dispatcher.play(
            BatchSpec(
                {cell: specs[cell] for cell in plan.numbering.by_cell(some)}, some, self.progress.stored_turns(some)
            )
            for some in self._round_robin(cells, largest)
        )

    async def _run_llm(self, cell: int, batches: Iterator[Array]) -> None:
        """A halt ends only the cells that meet it."""
        try:
            for episodes in batches:
                episode = int(episodes[0])
                while not self._history.is_ready(episode):
                    if cell in self._halted_cells:
                        return
                    await asyncio.sleep(WAIT_SECONDS)
                if self._admission:
                    await self._admission.acquire(episode)
                try:
                    await self._play_batch(episodes)
                finally:
                    self.client.answered.pop(episode, None)
                    if self._admission:
                        self._admission.release(episode)
        except RunHaltedError as error:
            self.halts.append(error)
            self._halted_cells.add(cell)

    async def _play_batch(self, episodes: Array) -> None:
        slow = not self.simulations[self.plan.numbering.cell(int(episodes[0]))].batched
        write = self.call_log.write if slow else self._writer.write
        simulation, batch = self.plan.start(self._cells, episodes)
        stored = self.progress.stored_turns(episodes)
        async for chunks in record(simulation, batch, slow, self._history.forecaster(int(episodes[0]))):
            self._history.add(chunks)
            write(unstored(chunks, episodes, stored))
            for rows in (rows for table, rows in chunks if table == "episodes"):
                self.progress.finish(rows["episode"], rows["valid"], rows.get("success"))
            await asyncio.sleep(0)  # rule agents never wait, so give a stop its chance
