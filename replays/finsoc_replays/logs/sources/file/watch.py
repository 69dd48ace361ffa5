"""Following a log file into a live run."""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa

from finsoc_engine.errors import InputError
from finsoc_engine.progress import task
from finsoc_replays.logs import dedup
from finsoc_replays.logs.by_team import ByTeam
from finsoc_replays.logs.external_sort import SpillSorter
from finsoc_replays.logs.formats.otlp import OtlpFiles
from finsoc_replays.logs.formats.plain import Plain
from finsoc_replays.logs.live import MAX_UNSORTED_ROWS, Alarm, LiveLog, LiveSetup
from finsoc_replays.logs.locating import PLAIN, recognise
from finsoc_replays.logs.notifications.notifier import Notifier
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.parsing.cells import storable
from finsoc_replays.logs.parsing.folders import base_of, matches
from finsoc_replays.logs.parsing.streams import CHUNK_BYTES, is_pipe, pipe_name
from finsoc_replays.logs.parsing.tables import can_be_followed
from finsoc_replays.logs.sources.file.folder import FollowedFiles
from finsoc_replays.logs.sources.file.follow import FollowedFile
from finsoc_replays.logs.sources.file.pipe import FollowedPipe
from finsoc_replays.logs.sources.file.source import GrowingLog
from finsoc_replays.logs.sources.file.traces import WatchedSpans
from finsoc_replays.logs.sources.file.watch_lock import WatchLock
from finsoc_replays.logs.superseding import supersede
from finsoc_replays.logs.teams import TeamLog, open_team
from finsoc_replays.logs.teams.rereading import Rereading
from finsoc_replays.logs.teams.routing import close_all
from finsoc_replays.logs.traces.files import is_one_request
from finsoc_replays.store import Run, Store

log = logging.getLogger("finsoc")

POLL_SECONDS = 0.02
KIND = "watch"


def _growing_log(path: Path, options: LogOptions, spans: WatchedSpans) -> GrowingLog:
    if is_pipe(path):
        return FollowedPipe(path, options)
    format, importer, _ = recognise(matches(path), spell=options.spell)
    is_traces = isinstance(importer, OtlpFiles)
    if format != PLAIN and not is_traces:
        raise InputError(f"Only a plain log or traces can be followed. Read {format} with `finsoc import`.")
    if path.is_file() and can_be_followed(path) and not is_one_request(path):
        return FollowedFile(path, options, spans)
    return FollowedFiles(path, options, spans, only_traces=is_traces)


class LogWatch:
    """Follows a log file, folder, glob or pipe. Creating one checks the start of the log and opens its `run`.

    Rows go to the team that they name, or else to the team `name`, whose runs are carried on unless `fresh` is set.
    Without either, they go to a new run that replaces earlier watches of the log. The `lock` is acquired before a
    team's run is opened, and is the caller's to close.
    """

    def __init__(
        self,
        path: Path,
        store: Store,
        options: LogOptions,
        notifier: Notifier | None = None,
        name: str | None = None,
        fresh: bool = False,
        lock: WatchLock | None = None,
    ) -> None:
        self._path, self._store, self._spans = path, store, WatchedSpans(options, str(path))
        if lock and name:  # before the log is opened, since it may be rotated during the wait
            lock.acquire(wait=not fresh)
        self._file = _growing_log(path, options, self._spans)
        own = storable(name or Plain().run_name(Path(pipe_name(path)) if is_pipe(path) else base_of([path]), []))
        setup = LiveSetup(store, own, KIND, pipe_name(path), options, notifier or Notifier())

        def start(team: str) -> LiveLog:
            if team == own and not name:
                return LiveLog(setup)
            if lock:
                lock.acquire(wait=not fresh)
            live = open_team(setup.for_team(team), fresh)
            self._rereadings[live] = Rereading(live)
            return live

        self._logs = ByTeam(own, setup.where, start)
        self._rereadings: dict[LiveLog, Rereading] = {}  # of the teams, whose stored rows may come again
        self._has_superseded = fresh
        self._unread = 0  # rows, if the watch was stopped while catching up
        try:
            if name and isinstance(team := self._logs.of(), TeamLog) and team.position:
                rows, position = team.position
                if self._file.go_on_from(position):
                    self._rereadings[team] = Rereading(team, rows)
            entries = self._normalized(self._rows_at_start())
            first = list(islice(entries, 1))
            self._backlog = chain(first, entries)
            self._shown = first[0][0] if first else self._logs.of()
        except BaseException:
            self._close()
            raise

    @property
    def run(self) -> Run:
        """The run of the first row's team."""
        return self._shown.run

    @property
    def _rows(self) -> int:
        return sum(live.rows for live in self._logs.values())

    def follow(self, stop: threading.Event) -> Iterator[Alarm]:
        """Yield the events of alarms, from the log's first new row until `stop` is set or a pipe ends."""
        try:
            yield from self._catch_up(self._backlog, stop, hurry=True)
            stopping = False
            while not (stopping or self._unread):
                stopping = stop.is_set() or self._file.has_ended
                rows = self._rows
                cells = chain(self._file.new_rows(), self._spans.overdue())
                yield from self._catch_up(
                    self._normalized(chain(cells, self._file.last_rows()) if stopping else cells), stop
                )
                if self._rows == rows and not self._unread:
                    self._idle(stop)
                if not self._unread:
                    yield from (alarm for live in self._logs.values() for alarm in live.wait())
        except BaseException as error:
            self._close(str(error) if isinstance(error, Exception) else "Stopped before the log was read to its end.")
            raise
        reason = ""
        if self._unread:
            stored = f"{self._rows:,} rows are stored, and about {self._unread:,} are unread"
            reason = f"Stopped while catching up with {self._path}: {stored}. Watch or import it again to read them."
            log.warning("%s", reason)
        yield from self._close(reason)

    def _rows_at_start(self) -> Iterator[pa.Table]:
        yield from self._file.new_rows()
        yield from self._spans.overdue(self._file.age())

    def _normalized(self, batches: Iterable[pa.Table]) -> Iterator[tuple[LiveLog, pa.Table]]:
        for cells in filter(len, batches):
            if self._file.may_repeat_skipped:
                self._file.may_repeat_skipped = False
                self._rereadings = {live: Rereading(live) for live in self._rereadings if isinstance(live, TeamLog)}
            for live, rows in self._logs.split(cells):
                entries = live.read(rows, self._file.whole)
                yield live, self._rereadings[live].new_rows(entries) if live in self._rereadings else entries

    def _catch_up(
        self, batches: Iterator[tuple[LiveLog, pa.Table]], stop: threading.Event, hurry: bool = False
    ) -> Iterator[Alarm]:
        """Read all that there is before any of it is scored, since it may be in any order."""
        fault, unread = None, 0
        with ExitStack() as stack, task("Catching up with the log, rows") as progress:
            sorters: dict[LiveLog, SpillSorter] = defaultdict(lambda: stack.enter_context(SpillSorter()))
            try:
                for live, entries in batches:
                    sorters[live].add(entries)
                    read = self._rows + sum(sorter.rows for sorter in sorters.values())
                    progress.done += len(entries)
                    if stop.is_set() and (unread := self._rows_left(read)):
                        break
            except InputError as error:  # the rows before it are kept
                fault = error
            end = self._rows + sum(sorter.rows for sorter in sorters.values())
            for live, sorter in sorters.items():
                if sorter.rows:
                    yield from self._add(live, sorter, stop, hurry, is_cut_short=unread > 0)
            self._unread = unread + end - self._rows
        if fault:
            raise fault
        if sorters and not self._unread and isinstance(team := self._shown, TeamLog):
            if len(self._logs) > 1:
                team.position = None
            elif position := self._file.position():
                team.position = [team.rows, position]

    def _add(
        self, live: LiveLog, sorter: SpillSorter, stop: threading.Event, hurry: bool, is_cut_short: bool
    ) -> Iterator[Alarm]:
        if not isinstance(live, TeamLog):
            # Noted before the rows are stored, so that it holds however the process ends.
            live.run_writer.note(contents=self._file.contents())
        if is_cut_short:  # there is no time to sort
            yield from live.add(next(sorter.batches()))
            return
        end = live.rows + sorter.rows
        for alarms in live.add_many(sorter, self._file.age(), hurry):
            if alarms:
                live.run_writer.writer.commit().result()  # or a restart would raise them again
            yield from alarms
            if stop.is_set() and end - live.rows > MAX_UNSORTED_ROWS:
                break

    def _rows_left(self, read: int) -> int:
        """About how many rows of the file are unread, if that is more than a stop can wait for."""
        offset, unread = self._file.progress()
        return unread * read // max(offset, 1) + 1 if unread > CHUNK_BYTES else 0

    def _idle(self, stop: threading.Event) -> None:
        self._supersede_earlier()
        if self._file.is_missing():
            for live in self._logs.values():
                live.notices.go_blind("the file is gone")
        stop.wait(POLL_SECONDS)

    def _supersede_earlier(self) -> None:
        """Once the file is read, a run without a team takes the place of earlier watches that held no more than it."""
        if self._has_superseded or isinstance(live := self._shown, TeamLog) or not live.run_writer.scored:
            return
        if not (contents := self._file.contents()):
            return
        self._has_superseded = True
        if earlier := dedup.outdated_runs(self._store, KIND, [self._path], contents):
            live.run_writer.writer.commit().result()
            supersede(self._store, earlier, self.run)

    def _close(self, reason: str = "") -> list[Alarm]:
        self._file.close()
        self._spans.close()
        return close_all(self._logs.values(), reason)
