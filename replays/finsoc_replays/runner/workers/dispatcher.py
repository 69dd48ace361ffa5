"""Hand batches to an executor, and add the parts that come back to the run. A dead worker's are played again."""

import asyncio
import shutil
import tempfile
import time
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future
from importlib.metadata import version
from itertools import islice
from math import ceil

from finsoc_engine.errors import FinsocError
from finsoc_replays.runner.progress import Progress
from finsoc_replays.runner.workers.executors import Executor
from finsoc_replays.runner.workers.process_pool import ProcessPool, WorkerLostError
from finsoc_replays.runner.workers.task import BatchSpec, TaskResult, WorkerTask, run_task
from finsoc_replays.store import Writer

SCRATCH = "work-"
MIN_TASK_SECONDS, MAX_TASK_SECONDS = 3.0, 20.0  # tasks grow with the run's age, to keep its parts few
MAX_BATCHES = 256  # in one task
MAX_LOSSES = 3
POLL_SECONDS, RECOUNT_SECONDS = 0.02, 1.0


class Dispatcher:
    """Only this adds a part to the run, and each once, so a dead worker neither loses nor doubles an episode."""

    def __init__(self, executor: Executor, writer: Writer, progress: Progress, patience: float) -> None:
        self._executor, self._writer, self._progress, self._patience = executor, writer, progress, patience
        try:
            local = isinstance(executor, ProcessPool)
            self._scratch = tempfile.mkdtemp(prefix=SCRATCH, dir=writer.run.folder.resolve()) if local else None
        except OSError as error:
            raise writer.unwritten(error) from None
        self._version, self._started = version("finsoc"), time.monotonic()
        self._losses: Counter[int] = Counter()
        self.size = executor.size()
        self._counted_at = self._had_workers_at = self._started

    async def play(self, batches: Iterator[BatchSpec]) -> None:
        """Have the workers play these batches, and add their parts to the run."""
        queue: deque[BatchSpec] = deque()
        running: dict[Future[TaskResult], WorkerTask] = {}
        while True:
            queue.extend(islice(batches, max(0, 2 * MAX_BATCHES * max(self.size, 1) - len(queue))))
            if not queue and not running:
                return
            while queue and len(running) < self.size:
                task = self._task(queue)
                running[self._executor.submit(run_task, task)] = task
            await asyncio.sleep(POLL_SECONDS)
            await asyncio.to_thread(self._collect, running, queue)

    def _task(self, queue: deque[BatchSpec]) -> WorkerTask:
        """Tasks shrink as the queue does, so that the workers finish together."""
        count = min(ceil(len(queue) / (1.5 * self.size)), MAX_BATCHES)
        seconds = min(max(MIN_TASK_SECONDS, (time.monotonic() - self._started) / 20), MAX_TASK_SECONDS)
        batches, numbering = [queue.popleft() for _ in range(count)], self._writer.run.manifest.numbering
        return WorkerTask(batches, seconds, numbering, self._writer.schema, self._version, self._scratch)

    def _collect(self, running: dict[Future[TaskResult], WorkerTask], queue: deque[BatchSpec]) -> None:
        """Store the results of finished tasks, and queue again what they did not play."""
        for future in [future for future in running if future.done()]:
            task = running.pop(future)
            try:
                done = self._executor.result(future)
            except WorkerLostError:
                self._lost(task)
                queue.extendleft(reversed(task.batches))
                continue
            self._writer.adopt(done.part, done.summary_rows)
            for table, rows in done.summary_rows:
                if table == "episodes":
                    self._progress.finish_stored(rows)
            queue.extendleft(reversed(task.batches[done.played :]))
        self._count_workers()

    def _lost(self, task: WorkerTask) -> None:
        episode = int(task.batches[0].episodes[0])
        self._losses[episode] += 1
        if self._losses[episode] >= MAX_LOSSES:
            raise FinsocError(
                f"Workers died {MAX_LOSSES} times on episode {episode}, perhaps for want of memory. Resume with fewer."
            )

    def _count_workers(self) -> None:
        if (now := time.monotonic()) - self._counted_at > RECOUNT_SECONDS:
            self.size, self._counted_at = self._executor.size(), now
            self._had_workers_at = now if self.size else self._had_workers_at
            if now - self._had_workers_at > self._patience:
                raise FinsocError(
                    f"The cluster has had no worker for {now - self._had_workers_at:,.0f} s. Start some, and resume."
                )

    def clean_up(self) -> None:
        """Delete the workers' scratch folders."""
        for folder in self._writer.run.folder.glob(f"{SCRATCH}*"):  # those of a killed job too
            shutil.rmtree(folder, ignore_errors=True)
