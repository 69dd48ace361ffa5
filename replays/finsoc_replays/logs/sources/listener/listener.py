"""Storing and scoring what is posted to the listener. A request is answered once all of it would survive a kill."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from queue import Empty
from time import monotonic
from typing import NamedTuple

import pyarrow as pa

from finsoc_engine.errors import InputError
from finsoc_replays.logs.live import Alarm, LiveSetup
from finsoc_replays.logs.notifications.notifier import Notifier
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.parsing.cells import column_of
from finsoc_replays.logs.parsing.json_lines import parse_json
from finsoc_replays.logs.parsing.limits import TooManyItemsError
from finsoc_replays.logs.sources.listener.access import ListenAddress
from finsoc_replays.logs.sources.listener.decisions import posted_cells
from finsoc_replays.logs.sources.listener.server import (
    TRACES,
    Acknowledgement,
    HttpServer,
    PostedBody,
    RequestRefusedError,
)
from finsoc_replays.logs.teams import Teams
from finsoc_replays.logs.traces.inbox import SpanInbox
from finsoc_replays.logs.traces.otlp import from_json, from_protobuf
from finsoc_replays.logs.traces.spans import SpanReader
from finsoc_replays.store import Run, Store

log = logging.getLogger("finsoc")

KIND = "watch"
POLL_SECONDS = 0.05
MAX_IN_REQUEST = 100_000  # spans, or lines
MAX_SHARED_COMMIT, MAX_SHARED_BYTES = 64, 8 << 20  # requests, and their size
MAX_REFUSED_ROWS = 20  # of one request, after which its others are not tried one by one
MAX_WARNINGS = 50


class _Contents(NamedTuple):
    """A request's rows, its number of spans or decisions, how many of those cannot be read, and why."""

    cells: pa.Table | None
    items: int
    unread: int
    faults: list[str]


class LogListener:
    """Listens from its creation, which carries on the team's run, and stores what is posted while `follow` runs."""

    def __init__(
        self, address: str, name: str, store: Store, options: LogOptions, notifier: Notifier, fresh: bool = False
    ) -> None:
        self._fields, self._warned = options.fields(), set[str]()
        self._commits: list[Future[None]] = []
        self._alarms: list[Alarm] = []
        self._spans = 0
        with ExitStack() as undo:
            checked = ListenAddress.parse(address)
            self._inbox = SpanInbox(SpanReader(options, "a reply"), store, name)
            undo.callback(self._inbox.close)
            self._server = HttpServer(checked, self._metrics, self._warn)
            undo.callback(self._server.close)
            self._teams = Teams(LiveSetup(store, name, KIND, name, options, notifier), fresh)
            undo.pop_all()
        if fresh:
            self._inbox.clear()
        self.url = self._server.url
        self._server.start()

    @property
    def run(self) -> Run:
        """The run of the listener's own team."""
        return self._teams.own.run

    def follow(self, stop: threading.Event) -> Iterator[Alarm]:
        """Store what is posted, and yield alarms, until `stop` is set. Raises FinsocError if the store fails."""
        reason, posted = "", list[PostedBody]()
        try:
            for cells in self._inbox.unstored():
                self._store(cells, [])
            checked = 0.0
            while not stop.is_set():
                if monotonic() - checked >= POLL_SECONDS:
                    self._store(self._inbox.overdue(), [])
                    self._alarms += self._teams.wait()
                    checked = monotonic()
                posted = [] if self._commits or self._alarms else self._next_requests()
                answers = self._take(posted)
                yield from self._new_alarms()
                self._wait_for_commits()
                for request, answer in zip(posted, answers, strict=True):
                    request.answer(answer)
                if not posted:
                    self._inbox.flush()
        except BaseException as error:
            reason = str(error) if isinstance(error, Exception) else "Stopped by the user."
            raise
        finally:
            with ExitStack() as closing:
                closing.callback(self._inbox.close)
                closing.callback(lambda: self._alarms.extend(self._teams.close(reason)))
                closing.callback(self._server.close)
                for request in posted:
                    request.answer(RequestRefusedError(503, "The listener cannot store it."))
        yield from self._new_alarms()

    def _new_alarms(self) -> list[Alarm]:
        alarms, self._alarms = self._alarms, []
        return alarms

    def _next_requests(self) -> list[PostedBody]:
        posted: list[PostedBody] = []
        with suppress(Empty):
            while len(posted) < MAX_SHARED_COMMIT and sum(len(request.body) for request in posted) < MAX_SHARED_BYTES:
                posted.append(self._server.posted.get(not posted, POLL_SECONDS))
        return posted

    def _wait_for_commits(self) -> None:
        if self._commits:
            while self._commits:
                self._commits.pop().result()
            self._inbox.mark_stored()

    def _take(self, posted: list[PostedBody]) -> list[Acknowledgement | RequestRefusedError]:
        """Store the requests' rows together, since scoring and a commit cost much the same for few rows as for many."""
        contents = [self._contents(request) for request in posted]
        tables = [content.cells for content in contents if isinstance(content, _Contents) and content.cells]
        is_stored = False
        if len(tables) > 1 and len({column_of(table, "time").type for table in tables}) == 1:
            is_stored = not self._store(pa.concat_tables(tables, promote_options="default"), [])
        answers: list[Acknowledgement | RequestRefusedError] = []
        for content in contents:
            if isinstance(content, RequestRefusedError):
                answers.append(content)
                continue
            cells, items, unread, faults = content
            # Otherwise each is tried again alone, to learn whose rows were left out. The others' ids are known by now.
            rejected = min(items, unread + (0 if is_stored else self._store(cells, faults)))
            answers.append(Acknowledgement(items - rejected, rejected, " ".join(dict.fromkeys(faults))))
        return answers

    def _contents(self, request: PostedBody) -> _Contents | RequestRefusedError:
        try:
            return self._spans_in(request) if request.route == TRACES else self._decisions_in(request.body)
        except InputError as error:
            return RequestRefusedError(413 if isinstance(error, TooManyItemsError) else 400, str(error))

    def _spans_in(self, request: PostedBody) -> _Contents:
        if request.is_protobuf:
            spans = from_protobuf(request.body, "The body", MAX_IN_REQUEST)
        else:
            spans = from_json(parse_json(request.body.decode(errors="replace"), "The body"), "The body", MAX_IN_REQUEST)
        cells, invalid, faults = self._inbox.add(spans)
        self._spans += len(spans) - invalid
        for fault in faults:
            self._warn(fault)
        return _Contents(cells, len(spans), invalid, faults)

    def _decisions_in(self, body: bytes) -> _Contents:
        cells, faults = posted_cells(body, self._fields, self._inbox.arrival, MAX_IN_REQUEST)
        return _Contents(cells, len(cells) + len(faults), len(faults), faults[:3])

    def _store(self, cells: pa.Table | None, faults: list[str]) -> int:
        """How many rows are left out. A batch that cannot be read is halved, to save the rest."""
        if not cells:
            return 0
        before = self._skipped()
        try:
            receipt = self._teams.add(cells)
        except InputError as error:
            if len(cells) == 1 or len(faults) >= MAX_REFUSED_ROWS:
                faults.append(str(error))
                return len(cells)
            return self._store(cells[: len(cells) // 2], faults) + self._store(cells[len(cells) // 2 :], faults)
        self._alarms += receipt.alarms
        self._commits += receipt.committed
        if receipt.unusable:
            faults += [f"Left out: {reason}." for _, reason, _ in sorted(self._skipped() - before)]
        return receipt.unusable

    def _skipped(self) -> set[tuple[str, str, int]]:
        return {
            (team, skipped.reason, skipped.rows)
            for team, live in self._teams.logs.items()
            for skipped in live.run_writer.normalizer.skipped.values()
        }

    def _warn(self, message: str) -> None:
        if message not in self._warned and len(self._warned) < MAX_WARNINGS:
            self._warned.add(message)
            log.warning("%s", message)

    def _metrics(self) -> bytes:
        from finsoc_replays.logs.metrics import metrics_page  # slow to import

        return metrics_page(self._teams.logs, self._server.statuses, self._spans, len(self._inbox))
