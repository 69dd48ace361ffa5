"""Reading a run on a thread of its own, so that no key waits for the disk."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from typing import TypeVar

from finsoc_replays.store import Reader, Run
from finsoc_tui.app.jobs import TaskThreads

POLL_SECONDS = 0.05
REST = 3  # times as long as the last reading took, so that following a run never crowds out its writer

T = TypeVar("T")


class RunReaderThread:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.writing = False
        self._thread = TaskThreads(1, "finsoc-reader")
        self._reader: Reader | None = None
        self._users = 1
        self._submit(lambda _: None)  # the reader opens while the screen is being built

    def shared(self) -> "RunReaderThread":
        """For a further screen, which spares it opening the run again. Each closes its own share."""
        self._users += 1
        return self

    def _submit(self, work: Callable[[Reader], T]) -> Future[T]:
        def with_reader() -> T:
            self._reader = self._reader or Reader([self.run])
            return work(self._reader)

        return self._thread.submit(with_reader)

    async def read(self, work: Callable[[Reader], T]) -> T:
        """Call `work` with the run's Reader on the thread, and return its result."""
        return await asyncio.wrap_future(self._submit(work))

    def read_now(self, work: Callable[[Reader], T]) -> T:
        """For callers on another thread than the screen's."""
        return self._submit(work).result()

    def _refresh(self, reader: Reader) -> bool:
        was_writing, self.writing = self.writing, self.run.has_writer()
        changed = reader.refresh()
        if changed or was_writing != self.writing:  # after the rows, so that it names every agent and asset in them
            self.run = self.run.reloaded()
        return changed or was_writing != self.writing

    async def changes(self) -> AsyncIterator[None]:
        """Once at the start, and again whenever there is more, until the writer is gone."""
        self._submit(self._refresh)  # not waited for, so that the first reading follows it at once
        changed = True
        while True:
            start = time.monotonic()
            if changed:
                yield
            if not self.writing:
                return
            await asyncio.sleep(min(max(POLL_SECONDS, REST * (time.monotonic() - start) - 0.1), 2))
            changed = await self.read(self._refresh)

    def close(self) -> None:
        """Give up one use of the thread. The last one closes the Reader."""
        self._users -= 1
        if self._users:
            return
        self._thread.submit(lambda: self._reader.close() if self._reader else None)
        self._thread.shutdown(wait=False)
