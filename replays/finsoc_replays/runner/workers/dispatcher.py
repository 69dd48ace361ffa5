"""Handing batches to a crew. Only the job adopts a part, and each once, so a lost worker loses and doubles nothing."""

import asyncio
import shutil
import tempfile
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from importlib.metadata import version
from itertools import islice
from math import ceil

from finsoc_engine.errors import FinsocError
from finsoc_replays.runner.progress import Progress
from finsoc_replays.runner.workers.executors import Executor
from finsoc_replays.runner.workers.process_pool import WorkerLostError
from finsoc_replays.runner.workers.task import BatchSpec, TaskResult, WorkerTask
from finsoc_replays.store import Writer

SCRATCH = "work-"
SHORTEST_SHIFT, LONGEST_SHIFT = 3.0, 20.0  # seconds; they grow with the run's age, to keep its parts few
MAX_PIECES = 256
MAX_LOSSES = 3
POLL_SECONDS, CENSUS_SECONDS = 0.02, 1.0


class Dispatcher:
    def __init__(self, executor: Executor, writer: Writer, progress: Progress, patience: float) -> None:
        self._executor, self._writer, self._progress, self._patience = executor, writer, progress, patience
        try:
            self._scratch = (
                tempfile.mkdtemp(prefix=SCRATCH, dir=writer.run.folder.resolve()) if executor.local else None
            )
        except OSError as error:
            raise writer.unwritten(error) from None
        self._version, self._started = version("finsoc"), time.monotonic()
        self._losses: Counter[int] = Counter()
        self.size = executor.size()
        self._counted = self._manned = self._started

    async def play(self, pieces: Iterator[BatchSpec]) -> None:
        queue: deque[BatchSpec] = deque()
        working: list[tuple[WorkerTask, Callable[[], TaskResult | None]]] = []
        while True:
            queue.extend(islice(pieces, max(0, 2 * MAX_PIECES * max(self.size, 1) - len(queue))))
            if not queue and not working:
                return
            while queue and len(working) < self.size:
                task = self._task(queue)
                working.append((task, self._executor.start(task)))
            await asyncio.sleep(POLL_SECONDS)
            working = await asyncio.to_thread(self._collect, working, queue)

    def _task(self, queue: deque[BatchSpec]) -> WorkerTask:
        """Shifts shrink as the queue does, so that the workers finish together."""
        count = min(ceil(len(queue) / (1.5 * self.size)), MAX_PIECES)
        seconds = min(max(SHORTEST_SHIFT, (time.monotonic() - self._started) / 20), LONGEST_SHIFT)
        numbering = self._writer.run.manifest.numbering
        return WorkerTask(
            [queue.popleft() for _ in range(count)],
            seconds,
            numbering,
            self._writer.schema,
            self._version,
            self._scratch,
        )

    def _collect(
        self, working: list[tuple[WorkerTask, Callable[[], TaskResult | None]]], queue: deque[BatchSpec]
    ) -> list[tuple[WorkerTask, Callable[[], TaskResult | None]]]:
        still = []
        for task, poll in working:
            try:
                done = poll()
            except WorkerLostError:
                self._lost(task)
                queue.extendleft(reversed(task.pieces))
                continue
            if done is None:
                still.append((task, poll))
                continue
            self._writer.adopt(done.part, done.digest)
            for table, rows in done.digest:
                if table == "episodes":
                    self._progress.finish_stored(rows)
            queue.extendleft(reversed(task.pieces[done.pieces :]))
        self._census()
        return still

    def _lost(self, task: WorkerTask) -> None:
        episode = int(task.pieces[0].episodes[0])
        self._losses[episode] += 1
        if self._losses[episode] >= MAX_LOSSES:
            raise FinsocError(
                f"Workers died {MAX_LOSSES} times on episode {episode}, perhaps for want of memory. Resume with "
                "fewer. A Python script that starts workers must do so under `if __name__ == '__main__':`."
            )

    def _census(self) -> None:
        if (now := time.monotonic()) - self._counted > CENSUS_SECONDS:
            self.size, self._counted = self._executor.size(), now
            self._manned = now if self.size else self._manned
            if now - self._manned > self._patience:
                raise FinsocError(
                    f"The cluster has had no worker for {now - self._manned:,.0f} s. Start some, and resume."
                )

    def clean_up(self) -> None:
        for folder in self._writer.run.folder.glob(f"{SCRATCH}*"):  # those of a killed job too
            shutil.rmtree(folder, ignore_errors=True)
