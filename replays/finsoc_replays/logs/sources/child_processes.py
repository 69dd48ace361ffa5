"""A recording across processes: children send their decisions to the parent, and no process ends with one open."""

import atexit
import logging
import multiprocessing
import os
import secrets
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from multiprocessing import util
from multiprocessing.connection import Client, Connection, Listener
from typing import Any

from finsoc_replays.logs.live import Alarm
from finsoc_replays.logs.parsing.cells import cell_text
from finsoc_replays.logs.sources.decision_queue import Decision
from finsoc_replays.logs.sources.recording_reports import RecordingReports
from finsoc_replays.logs.sources.team_recordings import Status, TeamRecordings
from finsoc_replays.logs.teams import TeamLog
from finsoc_replays.logs.veto import Outlook

log = logging.getLogger("finsoc")

Address = tuple[Any, bytes] | None
"""Where the parent listens on this machine, and the key that only its children know. None if it does not listen."""

_BROKEN = (OSError, EOFError, multiprocessing.AuthenticationError)
# A forked child keeps its parent's too: freeing one would close the parent's database.
_OPEN: dict["SharedRecording", int] = {}


class SharedRecording(TeamRecordings):
    """A recording in the process that made it. It listens only once that process has children."""

    def __init__(self, name: str, start: Callable[[str, bool], TeamLog], reports: RecordingReports) -> None:
        super().__init__(name, start, reports)
        self._listener: Listener | None = None
        self._address: Address = None
        self._is_serving, self._starting = False, threading.Lock()
        atexit.register(self._close_at_exit)
        self._finalizer = util.Finalize(None, self.close, exitpriority=-1)  # a forked child runs no `atexit`
        _OPEN[self] = os.getpid()
        _close_when_terminated()

    def listen(self) -> Address:
        """Open the local socket for child processes if it is not open, and return its address and key."""
        with self._starting:
            if self._listener is None and self.is_open:
                # On Linux a socket needs no file, which a kill would leave behind.
                place = f"\0finsoc-{secrets.token_hex(16)}" if sys.platform == "linux" else None
                try:
                    self._listener = Listener(place, backlog=128, authkey=(key := secrets.token_bytes(32)))
                    self._address = self._listener.address, key
                except OSError as error:
                    self.reports.log_error(error, "Child processes cannot record")
        return self._address

    def serve(self) -> None:
        """Start answering. This is apart from `listen`, since no thread should start just before a fork."""
        with self._starting:
            if self._listener and not self._is_serving:
                self._is_serving = True
                threading.Thread(target=self._accept, args=(self._listener,), daemon=True).start()

    def _accept(self, listener: Listener) -> None:
        with listener:
            while self.is_open:
                with suppress(*_BROKEN):
                    threading.Thread(target=self._answer, args=(listener.accept(),), daemon=True).start()

    def _answer(self, connection: "Connection[Any, Any]") -> None:
        with suppress(*_BROKEN), connection:
            while True:
                method, *arguments = connection.recv()
                connection.send(getattr(self, method)(*arguments))

    def leave_to_parent(self) -> Address:
        """In a forked child, whose copy of the socket would keep callers waiting after the parent has gone."""
        if self._listener:
            self._listener.close()
        return self._address

    def _close_at_exit(self) -> None:
        if _OPEN.get(self) == os.getpid():
            if self._listener:  # children may still be recording, and DuckDB stops working before they are waited for
                util._exit_function()  # type: ignore[attr-defined]
            self.close()

    def close(self) -> list[Alarm]:
        """End the recording and stop listening. Returns the alarms that were not given yet."""
        alarms = super().close()
        atexit.unregister(self._close_at_exit)
        self._finalizer.cancel()
        if _OPEN.pop(self, None) and self._address:
            with suppress(*_BROKEN):
                Client(self._address[0]).close()  # wakes the thread that accepts
        return alarms


class ParentLink:
    """A recording in a child process. Each call waits for the parent, so nothing is lost if the child is killed."""

    def __init__(self, address: Address) -> None:
        self._address, self._lock = address, threading.Lock()
        self._connection: Connection[Any, Any] | None = None
        self._lost, self._given, self._error = 0, 0, ""

    def put(self, decision: Decision, team: object) -> None:
        """Send a decision to the parent. If that fails, count it as dropped."""
        try:
            self._call("put", tuple(map(cell_text, decision)), cell_text(team))
        except Exception as error:
            self._lose(1, error)

    def put_turn(self, decisions: list[Decision], judge: bool, team: object) -> Outlook:
        """Send one turn's decisions to the parent, and return its answer."""
        try:
            plain = [tuple(map(_plain, decision)) for decision in decisions]
            outlook: Outlook = self._call("put_turn", plain, judge, cell_text(team))
        except Exception as error:
            self._lose(len(decisions), error)
            return Outlook(blind=self._error)
        return outlook

    def _lose(self, decisions: int, error: Exception) -> None:
        self._lost += decisions
        if (message := f"Recording failed: {error}") != self._error:
            self._error = message
            log.warning("%s", message)

    def flush(self) -> list[Alarm]:
        """Wait until the parent has stored its queue, and return the alarms that are new to this process."""
        alarms: list[Alarm] = []
        with suppress(ConnectionError):
            self._call("wait")
            alarms, self._given = self._call("alarms_since", self._given)
        return alarms

    close = flush

    def status(self) -> Status:
        """Return the parent's status, with this process's own error and losses."""
        try:
            status: Status = self._call("status")
        except ConnectionError as error:
            status = Status(f"Recording failed: {error}", blind=str(error))
        return replace(status, error=self._error or status.error, dropped=status.dropped + self._lost)

    def listen(self) -> Address:
        """Return the parent's address, which this process's children use too."""
        return self._address

    leave_to_parent = listen

    def serve(self) -> None:
        """The parent does."""

    def _call(self, *request: Any) -> Any:
        with self._lock:
            # Taken out for the call, so that an interrupted one cannot leave its answer for the next.
            connection, self._connection = self._connection, None
            with suppress(*_BROKEN):
                if self._address:
                    connection = connection or Client(self._address[0], authkey=self._address[1])
                    connection.send(request)
                    answer, self._connection = connection.recv(), connection
                    return answer
        raise ConnectionError("the recorder in the parent process is closed.")


def _plain(value: object) -> object:
    return value if type(value) is float else cell_text(value)


@cache
def link_to(address: Address) -> ParentLink:
    """Return this process's connection to the parent's recording at that address."""
    return ParentLink(address)


def _close_when_terminated() -> None:
    """A pool ends its workers with SIGTERM. A handler of the program's own is left in place."""
    is_child = multiprocessing.current_process().name != "MainProcess"
    if is_child and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        with suppress(ValueError):  # only the main thread may set a handler
            signal.signal(signal.SIGTERM, _close_and_end)


def _close_and_end(number: int, _: object) -> None:
    def close_all() -> None:
        try:
            for recording in [recording for recording, process in list(_OPEN.items()) if process == os.getpid()]:
                recording.close()
        finally:
            os.kill(os.getpid(), number)

    signal.signal(number, signal.SIG_DFL)
    # On a thread of its own, since the interrupted code may hold a lock that closing needs.
    threading.Thread(target=close_all, daemon=True).start()
