"""Playing a run's episodes into the store."""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from math import ceil

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.errors import InputError
from finsoc_engine.loop import Batch, batch_size
from finsoc_engine.models.activity import Activity
from finsoc_engine.models.calls import HaltError
from finsoc_engine.models.lines import line_key
from finsoc_engine.models.options import DEFAULT_CONCURRENCY
from finsoc_engine.models.switchboard import Switchboard
from finsoc_engine.models.terms import Terms
from finsoc_engine.recording import record
from finsoc_engine.scenario import Scenario
from finsoc_replays.running import live
from finsoc_replays.running.admission import Admission
from finsoc_replays.running.ledger import StoreLedger
from finsoc_replays.running.plan import Plan, cell_of, model_policies
from finsoc_replays.running.resuming import Progress, open_account, read_progress, resumed_plan, with_stored_caps
from finsoc_replays.store import Run, Store, Writer

__all__ = ["Job", "Plan", "Terms", "cell_of"]

BULK_FROM = 200_000  # seats over all episodes
QUEUE_DEPTH = 3  # seats in play for each call allowed in flight, since episodes thin out and wait on their slowest
MOST_EPISODES_AT_ONCE = 256
TICK_SECONDS = 0.05
TICKS_A_REPORT = 4
STOP_GRACE, HALT_GRACE = 2.0, 10.0  # seconds for the calls in flight to land


class StoppedError(Exception):
    """The run ends short, in good order."""


class Job:
    """A run that exists in the store from the moment the job is made, and is filled by `play`."""

    def __init__(self, what: Scenario | Plan, store: Store, terms: Terms | None = None) -> None:
        plan = what if isinstance(what, Plan) else Plan([what])
        plan = replace(plan, terms=terms) if terms else plan
        if plan.needs_consent:
            raise InputError("This run may cost money. Cap it with --budget or --token-cap, or confirm it with --yes.")
        self.plan = plan = replace(plan, terms=with_stored_caps(plan.terms, plan.resumes)) if plan.resumes else plan
        plan.check()
        self._board = Switchboard(plan.seats, plan.lines, plan.terms)
        for society in plan.societies:
            for policy in model_policies(society):
                policy.switchboard = self._board
        self._writer = Writer(plan.resumes.reloaded()) if plan.resumes else store.create(plan.manifest())
        seats = plan.scenarios[0].episodes * sum(society.world.width() for society in plan.societies)
        self._writer.bulk = seats > BULK_FROM and all(society.batched for society in plan.societies)
        self._stop = threading.Event()
        self._halts: list[str] = []
        self.episodes_done = 0
        self.activity: Activity | None = None  # of a run with models, renewed several times a second
        try:
            self._progress = self._pick_up()
        except BaseException as error:
            self._writer.close("interrupted", str(error))
            raise

    @classmethod
    def resume(cls, run: Run, terms: Terms | None = None) -> "Job":
        return cls(resumed_plan(run, terms), Store(run.folder.parent))

    @property
    def run(self) -> Run:
        return self._writer.run

    def stop(self) -> None:
        """From any thread: make `play` return soon, leaving the run interrupted."""
        self._stop.set()

    def play(self) -> Run:
        """A spent cap, an outage or a refused key leaves the run interrupted, with the reason in its manifest."""
        try:
            with self._writer, ThreadPoolExecutor(1) as thread:  # a notebook's own thread has a loop already
                playing = thread.submit(lambda: asyncio.run(self._play_all()))
                try:
                    playing.result()
                finally:
                    self.stop()
        except StoppedError:
            pass
        return self.run

    def _pick_up(self) -> Progress:
        plan, board = self.plan, self._board
        progress = read_progress(plan, self._writer, board) if plan.resumes else Progress(np.zeros(plan.episodes, bool))
        self.episodes_done = int(progress.finished.sum())
        if plan.seats:
            open_account(plan, self._writer, board.purse)
        return progress

    async def _play_all(self) -> None:
        plan = self.plan
        self._ledger = self._board.ledger = StoreLedger(self._writer, self._progress.calls)
        self._admission = Admission(plan, self._board, self._progress.finished) if plan.terms.capped else None
        quick = [cell for cell, society in enumerate(plan.societies) if society.batched and not self._gated]
        queues = [self._play_in_turn(quick)]
        for cell in sorted(set(range(len(plan.societies))) - set(quick)):
            batches = self._batches(cell, 1)
            queues += [self._play_some(cell, batches) for _ in range(self._episodes_at_once(cell))]
        tasks = [asyncio.create_task(queue) for queue in queues]
        everything, ticks = asyncio.gather(*tasks), 0
        try:
            while not (await asyncio.wait([everything], timeout=TICK_SECONDS))[0]:
                if self._stop.is_set():
                    raise StoppedError("Stopped by the user.")
                if plan.seats and ticks % TICKS_A_REPORT == 0:
                    self._report()
                ticks += 1
            everything.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(everything, *tasks, return_exceptions=True)
            await self._board.close(STOP_GRACE if self._stop.is_set() else HALT_GRACE)
            self._ledger.flush()
            live.withdraw(self.run.folder)
        if self._halts:
            raise StoppedError(f"{'. '.join(self._halts)}, then: finsoc resume {self.run.id}")

    @property
    def _gated(self) -> bool:
        """Under a cap, cells without models keep step with the others."""
        return bool(self.plan.seats) and self.plan.terms.capped

    def _report(self) -> None:
        self.activity = replace(self._board.activity(), episodes_done=self.episodes_done, episodes=self.plan.episodes)
        live.publish(self.run.folder, self.activity)

    def _episodes_at_once(self, cell: int) -> int:
        society = self.plan.societies[cell]
        limits = [self._board.concurrency[line_key(policy.options)] for policy in model_policies(society)]
        seats = sum(group.seats.stop - group.seats.start for group in society.groups if not group.policy.batched)
        wanted = QUEUE_DEPTH * max(limits, default=DEFAULT_CONCURRENCY) / max(seats, 1)
        return min(ceil(wanted), MOST_EPISODES_AT_ONCE, self.plan.scenarios[0].episodes) if seats else 1

    def _batches(self, cell: int, size: int) -> Iterator[Array]:
        cells = len(self.plan.scenarios)
        for first in range(cell, self.plan.episodes, size * cells):
            episodes = np.arange(first, min(first + size * cells, self.plan.episodes), cells)
            if len(episodes := episodes[~self._progress.finished[episodes]]):
                yield episodes

    async def _play_in_turn(self, cells: list[int]) -> None:
        """Cells that never wait take turns, a batch each."""
        queues = {cell: self._batches(cell, batch_size(self.plan.societies[cell])) for cell in cells}
        while queues:
            for cell, batches in list(queues.items()):
                if (episodes := next(batches, None)) is None:
                    del queues[cell]
                else:
                    await self._play_batch(cell, episodes)

    async def _play_some(self, cell: int, batches: Iterator[Array]) -> None:
        """A halt ends only the cells that meet it."""
        admission = self._admission if self._gated else None
        try:
            for episodes in batches:
                episode, finished = int(episodes[0]), False
                if admission:
                    await admission.admit(episode)
                try:
                    await self._play_batch(cell, episodes)
                    finished = True
                finally:
                    self._board.answered.pop(episode, None)
                    if admission:
                        admission.leave(episode, finished)
        except HaltError as error:
            if not any(str(error).split("(")[0] == said.split("(")[0] for said in self._halts):
                self._halts.append(str(error))

    async def _play_batch(self, cell: int, episodes: Array) -> None:
        plan, society = self.plan, self.plan.societies[cell]
        write = self._writer.write if society.batched else self._ledger.write
        if plan.stage:
            society, batch = plan.stage(society, episodes)
        else:
            batch = Batch.start(society, plan.scenarios[cell].seed, episodes, episodes // len(plan.scenarios))
        turn, stored = batch.turn, self._progress.stored_turns(episodes).max()
        async for chunks in record(society, batch):
            turn += 1
            write(chunks if turn > stored else self._progress.new_rows(chunks, turn))
            await asyncio.sleep(0)  # rule agents never wait, so give a stop its chance
        self.episodes_done += len(episodes)
