"""Merging the closed parts of a team's run, since every part adds to the time of every query."""

import logging
import threading
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from finsoc_engine.schema import Columns
from finsoc_replays.store.files import why_unwritten
from finsoc_replays.store.part import Part
from finsoc_replays.store.run_folder import MERGING, RunFolder, part_bytes, part_numbers

log = logging.getLogger("finsoc")

MIN_PARTS = 4
MAX_BYTES = 100_000_000  # of the parts in one merge
MAX_WAIT_SECONDS = 5.0  # at a stop. Repeated prompts take little space, and long to copy


def parts_to_merge(parts: list[Path]) -> list[Path]:
    """Return the first neighbours that are worth merging, if any.

    None may be over half of the result, so a row is rewritten only a few times however long the run lasts.
    """
    sizes = list(map(part_bytes, parts))
    for first in range(len(parts)):
        count = sum(total <= MAX_BYTES for total in accumulate(sizes[first:]))
        group = slice(first, first + count)
        if count >= MIN_PARTS and 2 * max(sizes[group]) <= sum(sizes[group]):
            return parts[group]
    return []


class PartMerger:
    """Merges parts on a thread of its own, one group at a time. Only for the run's writer."""

    def __init__(self, run: RunFolder, schema: dict[str, Columns]) -> None:
        self._run, self._schema = run, schema
        self._thread: threading.Thread | None = None
        self._copying: Part | None = None
        self._copying_lock, self._is_cancelled = threading.Lock(), False
        self._failed_until = 0  # the parts up to this number are left alone

    def start(self, open_parts: list[Path]) -> None:
        """Begin a merge of parts other than these, if one is due and none is under way."""
        if self._thread and self._thread.is_alive():
            return
        closed = [part for part in self._run.parts() if part not in open_parts]
        if parts := parts_to_merge([part for part in closed if part_numbers(part)[0] > self._failed_until]):
            thread = threading.Thread(target=self._merge, args=[parts], name="finsoc-merger", daemon=True)
            with suppress(RuntimeError):  # Python is exiting
                thread.start()
                self._thread = thread

    def wait(self) -> None:
        """Block until the merge under way has ended. One that takes long is cancelled, and left to the next writer."""
        if not self._thread:
            return
        self._thread.join(MAX_WAIT_SECONDS)
        while self._thread.is_alive():  # an interrupt between two statements is lost
            with self._copying_lock:
                self._is_cancelled = True
                if self._copying:
                    self._copying.interrupt()
            self._thread.join(0.02)

    def _copy(self, parts: list[Path], draft: Path) -> None:
        self._copying = merged = Part(draft, self._schema, bulk=True)
        try:
            merged.copy_from(parts)
        finally:
            with self._copying_lock:
                self._copying = None
            merged.close()

    def _merge(self, parts: list[Path]) -> None:
        first, last = part_numbers(parts[0])[0], part_numbers(parts[-1])[-1]
        path = self._run.part_path(first, last)
        draft = path.with_suffix(MERGING)
        try:
            self._copy(parts, draft)
            draft.replace(path)  # from here on, its name hides the parts that it holds
            self._run.remove_replaced_parts()
        except Exception as error:  # whatever it is, the parts are still whole
            self._failed_until = last
            for file in self._run.folder.glob(f"{draft.name}*"):
                file.unlink()
            if not self._is_cancelled:
                log.warning(
                    "Cannot merge the parts of %s, so it is slower to read: %s.", self._run.id, why_unwritten(error)
                )
