"""Between the switchboard and the writer: gathers the rows of a model run into few commits."""

import asyncio

import pyarrow as pa

from finsoc_engine.errors import FinsocError
from finsoc_engine.llm.calls import Call, DecisionKey
from finsoc_engine.rows import Chunks, joined
from finsoc_replays.runner.progress import Progress
from finsoc_replays.store import Writer

GATHER_SECONDS = 0.1  # a commit costs as much as several calls do


class BufferedCallLog:
    def __init__(self, writer: Writer, progress: Progress) -> None:
        self._writer, self._earlier, self._decided = writer, progress.calls, progress.decisions
        kinds = writer.schema["calls"]
        self._types = [pa.string() if kinds[n].hasobject else pa.from_numpy_dtype(kinds[n]) for n in Call._fields]
        self._calls: list[Call] = []
        self._chunks: Chunks = []
        self._timer: asyncio.TimerHandle | None = None
        self._flushed = asyncio.Event()
        self._commit: asyncio.Future[None] | None = None
        self._failure: FinsocError | None = None

    def earlier(self, address: DecisionKey) -> list[Call]:
        return self._earlier.pop(address, [])

    def decided(self, address: DecisionKey) -> dict[str, float] | None:
        return self._decided.get(address)

    def add(self, call: Call) -> None:
        self._calls.append(call)
        self._flush_soon()

    def write(self, chunks: Chunks) -> None:
        self._chunks += chunks
        self._flush_soon()

    async def kept(self, at_once: bool) -> None:
        if self._calls and at_once:
            self.flush()
        elif self._calls:
            await self._flushed.wait()
        if self._failure:
            raise self._failure
        if self._commit:
            await asyncio.shield(self._commit)

    def _flush_soon(self) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(GATHER_SECONDS, self.flush)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        calls, chunks, flushed = self._calls, self._chunks, self._flushed
        self._calls, self._chunks, self._timer, self._flushed = [], [], None, asyncio.Event()
        try:
            if calls:
                columns = map(pa.array, zip(*calls, strict=True), self._types)
                self._writer.write([("calls", pa.table(list(columns), names=list(Call._fields)))])
            if chunks:
                self._writer.write(joined(chunks))
            if calls:
                self._commit = asyncio.wrap_future(self._writer.commit())
                self._commit.add_done_callback(lambda done: done.cancelled() or done.exception())
        except FinsocError as error:
            self._failure = error
        flushed.set()
