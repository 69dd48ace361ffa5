"""Buffer a run's model calls and turns, and write them to the store in few commits."""

import asyncio

import pyarrow as pa

from finsoc_engine.errors import FinsocError
from finsoc_engine.llm.call_types import Call
from finsoc_engine.rows import Chunks, merge_chunks
from finsoc_replays.store import Writer

BUFFER_SECONDS = 0.1  # a commit costs as much as several calls do


class BufferedCallLog:
    """The `CallLog` of a job."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        kinds = writer.schema["calls"]
        self._types = [
            pa.string() if kinds[name].hasobject else pa.from_numpy_dtype(kinds[name]) for name in Call._fields
        ]
        self._calls: list[Call] = []
        self._chunks: Chunks = []
        self._timer: asyncio.TimerHandle | None = None
        self._written = asyncio.Event()
        self._commit: asyncio.Future[None] | None = None
        self._failure: FinsocError | None = None

    def add(self, call: Call) -> None:
        self._calls.append(call)
        self._write_soon()

    def write(self, chunks: Chunks) -> None:
        self._chunks += chunks
        self._write_soon()

    async def flush(self, at_once: bool) -> None:
        if self._calls and at_once:
            self.write_pending()
        elif self._calls:
            await self._written.wait()
        if self._failure:
            raise self._failure
        if self._commit:
            await asyncio.shield(self._commit)

    def _write_soon(self) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(BUFFER_SECONDS, self.write_pending)

    def write_pending(self) -> None:
        if self._timer:
            self._timer.cancel()
        calls, chunks, written = self._calls, self._chunks, self._written
        self._calls, self._chunks, self._timer, self._written = [], [], None, asyncio.Event()
        try:
            if calls:
                columns = map(pa.array, zip(*calls, strict=True), self._types)
                self._writer.write([("calls", pa.table(list(columns), names=list(Call._fields)))])
            if chunks:
                self._writer.write(merge_chunks(chunks))
            if calls:
                self._commit = asyncio.wrap_future(self._writer.commit())
                self._commit.add_done_callback(lambda done: done.cancelled() or done.exception())
        except FinsocError as error:
            self._failure = error
        written.set()
