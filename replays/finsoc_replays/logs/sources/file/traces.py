"""The spans in a watch's OTLP files, of which each is read once, as the cells of decisions."""

import logging
from collections.abc import Iterable, Iterator
from functools import cache, partial

import pyarrow as pa

from finsoc_engine.errors import InputError
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.traces.files import Request
from finsoc_replays.logs.traces.inbox import SpanInbox
from finsoc_replays.logs.traces.otlp import OtlpSpan
from finsoc_replays.logs.traces.spans import SpanReader

log = logging.getLogger("finsoc")

BATCH_SPANS = 2000


class WatchedSpans:
    """Shared by all files of one watch, since a span's parents may be in any."""

    def __init__(self, options: LogOptions, where: str) -> None:
        self._inbox = SpanInbox(SpanReader(options, where))
        self._warn_once = cache(partial(log.warning, "%s"))
        self._latest = 0  # the end of a span, in nanoseconds

    def cells(self, requests: Iterable[Request], name: str) -> Iterator[pa.Table]:
        """Yield the decisions that the next requests of the file `name` complete."""
        spans: list[OtlpSpan] = []
        try:
            for request in requests:
                if request is None:
                    self._warn_once(f"Leaving out a request of {name} that is cut off.")
                spans += request or ()
                if len(spans) >= BATCH_SPANS:
                    yield from self._add(spans)
                    spans = []
        except InputError:  # the requests before it are kept
            yield from self._add(spans)
            raise
        yield from self._add(spans)

    def _add(self, spans: list[OtlpSpan]) -> Iterator[pa.Table]:
        self._latest = max([self._latest, *(span.end for span in spans if span.is_valid())])
        cells, _, warnings = self._inbox.add(spans)
        for warning in warnings:
            self._warn_once(warning)
        yield from self._without_ids(cells)
        yield from self.overdue()

    def overdue(self, age: float | None = None) -> Iterator[pa.Table]:
        """Yield the decisions that have waited too long for a span. Given the files' `age`, by the spans' own times."""
        cells = self._inbox.overdue() if age is None else self._inbox.overdue_at(self._latest / 1e9 + age)
        yield from self._without_ids(cells)

    def _without_ids(self, cells: pa.Table | None) -> list[pa.Table]:
        self._inbox.mark_stored()
        return [cells.drop_columns("id")] if cells else []

    def close(self) -> None:
        """Forget the spans that still wait."""
        self._inbox.close()
