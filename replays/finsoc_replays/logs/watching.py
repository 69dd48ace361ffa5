"""Following a log file into a live run."""

import json
import logging
import threading
from codecs import getincrementaldecoder
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from finsoc_engine.arrays import Array
from finsoc_engine.errors import InputError
from finsoc_replays.files.cells import column_of, storable
from finsoc_replays.files.json_lines import JsonLines
from finsoc_replays.files.tables import TextTable
from finsoc_replays.logs import origin
from finsoc_replays.logs.importing import PLAIN, recognise
from finsoc_replays.logs.live import Alarm, LiveLog
from finsoc_replays.logs.options import FIELD_NAMES, LogOptions
from finsoc_replays.logs.superseding import supersede
from finsoc_replays.logs.tail import Tail
from finsoc_replays.store import Run, Store

log = logging.getLogger("finsoc")

POLL_SECONDS = 0.02
KIND = "watch"


class LogWatch:
    """Its run exists from the moment it is made, with the start of the file read and checked."""

    def __init__(self, path: Path, store: Store, options: LogOptions) -> None:
        self._path, self._store, self._fields = path, store, options.fields()
        if (format := recognise(path)[0]) != PLAIN or path.suffix.lower() == ".parquet":
            kind = "Parquet" if format == PLAIN else format
            raise InputError(f"Only a plain CSV or JSON Lines log can be followed. Read {kind} with `finsoc import`.")
        self._tail = Tail(path)
        self._header = b""
        self._begin()
        self._seen: list[Array] = []  # a hash of every row
        self._earlier = np.empty(0, np.int64)  # those from before the file last began again
        self._whole = True  # whether the run holds only what the file does
        self._replaced = False
        self._live = LiveLog(store, storable(path.stem), KIND, str(path), options)
        try:
            self._first = self._step() or []
        except BaseException:
            self._close()
            raise

    @property
    def run(self) -> Run:
        return self._live.run

    def follow(self, stop: threading.Event) -> Iterator[Alarm]:
        """Alarms as they start and rise, from the file's first line until `stop` is set."""
        try:
            yield from self._first
            while not stop.is_set():
                if (alarms := self._step()) is None:
                    self._replace_earlier()
                    stop.wait(POLL_SECONDS)
                yield from self._live.wait() if alarms is None else alarms
            yield from self._step() or ()
        except BaseException as error:
            self._close(str(error) if isinstance(error, Exception) else "")
            raise
        yield from self._close()

    def _begin(self) -> None:
        self._text = TextTable(self._fields, str(self._path))
        self._decoder = getincrementaldecoder("utf-8")("replace")  # one bad byte must not end a watch

    def _step(self) -> list[Alarm] | None:
        """None if nothing is new."""
        data = self._tail.read()
        if data is None:
            log.warning("%s was replaced or cut short. Reading it from the top; no row is counted twice.", self._path)
            self._header = self._text.header or self._header
            self._begin()
            self._earlier = np.unique(np.concatenate([self._earlier, *self._seen]))
            self._seen, self._whole = [], False
            self._live.start_over()
            return []
        if not data:
            return None
        rows = self._rows(self._decoder.decode(data).encode())
        if rows is None:
            return []
        # Noted before the rows are stored, so that it holds however the process ends.
        self._live.ledger.writer.update(details={"contents": [self._tail.content()] * self._whole})
        return self._live.add(self._live.read(self._unseen(rows)))

    def _rows(self, data: bytes) -> pa.Table | None:
        before = self._text.unfinished
        with suppress(ValueError, RecursionError):  # a whole object needs no line end
            if data.endswith(b"}") and not self._text.header:
                json.loads((before + data).rpartition(b"\n")[2])
                data += b"\n"
        try:
            rows = self._text.feed(data)
        except InputError:
            if self._text.layout or not self._header:
                raise
            # A writer that does not know of the rotation writes no new header.
            self._text = TextTable(self._fields, str(self._path))
            rows = self._text.feed(self._header + before + data)
        layout = self._text.layout
        if isinstance(layout, JsonLines) and (layout.columns.keys() & {"agent", "action"} or layout.rows > 3):
            layout.require_fields()
        return rows

    def _unseen(self, rows: pa.Table) -> pa.Table:
        join: Any = pc.binary_join_element_wise
        whole = join(*(column_of(rows, name) for name in FIELD_NAMES), "\0", null_handling="replace")
        hashes = np.fromiter(map(hash, whole.to_pylist()), np.int64, len(rows))
        # Without times, an equal row may be a new decision, unless the file begins with it.
        if len(self._earlier) and ("time" in rows.column_names or not self._seen):
            nearest = self._earlier.take(np.searchsorted(self._earlier, hashes), mode="clip")
            rows = rows.filter(pa.array(nearest != hashes))
        self._seen.append(hashes)
        if len(self._seen) > 1000:
            self._seen = [np.concatenate(self._seen)]
        return rows

    def _replace_earlier(self) -> None:
        """Once the file is read, this run takes the place of earlier watches that held no more than it."""
        if self._replaced or not (self._whole and self._live.ledger.scored):
            return
        self._replaced = True
        if earlier := origin.outdated(self._store, KIND, [self._path], [self._tail.content()]):
            self._live.ledger.writer.commit().result()
            supersede(self._store, earlier, self.run)

    def _close(self, reason: str = "") -> list[Alarm]:
        self._tail.close()
        return self._live.close(reason)
