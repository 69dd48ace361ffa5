"""Recording a Python program's decisions as it makes them."""

import atexit
import logging
import threading
from collections import deque
from collections.abc import Callable
from datetime import date
from pathlib import Path
from time import time_ns
from typing import Any

from finsoc_engine.errors import FinsocError
from finsoc_replays.files.cells import storable
from finsoc_replays.files.times import moment
from finsoc_replays.logs.importer import table_of
from finsoc_replays.logs.live import Alarm, LiveLog
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.store import Run, Store

log = logging.getLogger("finsoc")

POLL_SECONDS = 0.05
MOST_QUEUED = 1_000_000
MOST_KEPT_ALARMS = 10_000
BATCH = 20_000
_FIELDS = ("time", "agent", "action", "confidence", "turn", "asset", "price", "stress", "model", "reasoning", "error")


class Recorder:
    """Logs decisions into a live run, and scores them on a thread of its own.

    No fault in recording is raised to the caller: it is logged to the `finsoc` logger and kept in `error`, and
    `dropped` counts the decisions that it cost. `how` takes the fields of `LogOptions`.
    """

    def __init__(
        self,
        name: str = "recording",
        store: Store | str | Path | None = None,
        on_alarm: Callable[[Alarm], object] | None = None,
        **how: Any,
    ) -> None:
        options = LogOptions(**how)
        self.error: str | None = None
        self.dropped = 0
        self._on_alarm = on_alarm
        self._queue: deque[tuple[Any, ...] | threading.Event] = deque()
        self._alarms: deque[Alarm] = deque(maxlen=MOST_KEPT_ALARMS)
        self._wake = threading.Event()
        self._open, self._clock = False, 0
        self._live: LiveLog | None = None
        self._thread = threading.Thread(target=self._work, name="finsoc-recorder", daemon=True)
        try:
            place = store if isinstance(store, Store) else Store(store)
            self._live = LiveLog(place, storable(name), "record", f"Recorder {name!r}", options)
            self._open = True
            self._thread.start()
            atexit.register(self.close)
        except Exception as error:
            self._open = False
            self._fault(error)

    @property
    def run(self) -> Run | None:
        """None if the run could not be made."""
        return self._live.run if self._live else None

    @property
    def standing(self) -> list[Alarm]:
        """The alarms that have not ended, as of the last scored turn."""
        return list(self._live.standing.values()) if self._live else []

    def record(
        self,
        agent: str,
        action: object,
        confidence: float | str | None = None,
        *,
        turn: int | str | None = None,
        time: date | float | str | None = None,
        asset: str | None = None,
        price: float | None = None,
        stress: float | None = None,
        model: str | None = None,
        reasoning: str | None = None,
        error: object = None,
    ) -> None:
        """Queue one decision, with the fields of a plain log. Give `error` for a call that failed."""
        if self._open and len(self._queue) < MOST_QUEUED:
            self._queue.append(
                (time_ns(), time, agent, action, confidence, turn, asset, price, stress, model, reasoning, error)
            )
        else:
            self.dropped += 1

    def flush(self) -> list[Alarm]:
        """Wait until all that is queued is stored and its finished turns scored. Gives the alarms since last time."""
        if threading.current_thread() is not self._thread:
            done = threading.Event()
            self._queue.append(done)
            self._wake.set()
            while self._thread.is_alive() and not done.wait(POLL_SECONDS):
                pass
        alarms = []
        while self._alarms:
            alarms.append(self._alarms.popleft())
        return alarms

    def close(self) -> list[Alarm]:
        """Score the last turn and end the run. Called for you when the program exits."""
        self._open = False
        self._wake.set()
        atexit.unregister(self.close)
        if self._thread.is_alive() and threading.current_thread() is not self._thread:
            self._thread.join()
        return self.flush()

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _work(self) -> None:
        assert self._live
        reason = ""
        try:
            while self._open or self._queue:
                if not self._queue:
                    self._raise(self._live.wait())
                    self._wake.wait(POLL_SECONDS)
                    self._wake.clear()
                self._take(self._live)
        except Exception as error:  # the store has failed
            self._open, reason = False, self._fault(error)
            self.dropped += sum(isinstance(item, tuple) for item in list(self._queue))
            self._queue.clear()
        try:
            self._raise(self._live.close(reason))
        except Exception as error:
            self._fault(error)

    def _take(self, live: LiveLog) -> None:
        rows: list[dict[str, Any]] = []
        flushed = None
        while self._queue and len(rows) < BATCH and not flushed:
            item = self._queue.popleft()
            if isinstance(item, threading.Event):
                flushed = item
                continue
            now, time, *rest = item
            self._clock = max(self._clock + 1, now // 1000)  # a coarse clock would merge turns
            when = f"{moment(self._clock)}Z" if time is None else time
            rows.append({name: value for name, value in zip(_FIELDS, (when, *rest), strict=True) if value is not None})
        if rows:
            self._add(live, rows)
        if flushed:
            live.ledger.writer.commit().result()
            flushed.set()

    def _add(self, live: LiveLog, rows: list[dict[str, Any]]) -> None:
        """Halve a batch that cannot be read, until only the decision at fault is lost."""
        try:
            entries = live.read(table_of(rows))
        except Exception as error:
            if len(rows) == 1:
                self.dropped += 1
                self._fault(error)
            else:
                self._add(live, rows[: len(rows) // 2])
                self._add(live, rows[len(rows) // 2 :])
        else:
            self.dropped += len(rows) - len(entries)
            self._raise(live.add(entries))

    def _raise(self, alarms: list[Alarm]) -> None:
        for alarm in alarms:
            self._alarms.append(alarm)
            try:
                if self._on_alarm:
                    self._on_alarm(alarm)
            except Exception as error:
                self._fault(error, "The alarm callback failed")

    def _fault(self, error: Exception, what: str = "Recording failed") -> str:
        message = f"{what}: {error if isinstance(error, FinsocError) else repr(error)}"
        if message != self.error:
            log.warning("%s", message)
        self.error = message
        return message
