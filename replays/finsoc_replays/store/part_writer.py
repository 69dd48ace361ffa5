"""The parts that a run's writer has open: which one gets a commit, and when each is closed."""

import time
from contextlib import suppress
from pathlib import Path

import duckdb

from finsoc_engine.schema import Columns
from finsoc_replays.store import feed
from finsoc_replays.store.last_parts import LastParts
from finsoc_replays.store.live_part import LivePart
from finsoc_replays.store.merging import PartMerger
from finsoc_replays.store.run_folder import RunFolder, part_numbers

PART_SECONDS = 3.0
PART_BYTES = 8_000_000  # a part smaller than this stays open, since its feed is cheap to read


class PartWriter:
    """Stores commits in a run's parts. Given `fed_episodes`, only those below it reach the feed. For one thread."""

    def __init__(self, run: RunFolder, schema: dict[str, Columns], fed_episodes: int | None) -> None:
        self._run, self._schema, self._fed_episodes = run, schema, fed_episodes
        self._open: list[LivePart] = []
        self._last_number = 0
        self._merger = PartMerger(run, schema)
        self._started = time.monotonic()
        self.decisions = 0  # that are committed, or were carried on from

    def store(self, commit: feed.Commit, final: float) -> None:
        """Commit rows, and close the full parts that hold only the first `final` decisions."""
        tables = dict(commit)
        corrections = tables.pop(feed.CORRECTIONS, None)
        if not self._open or self._open[-1].full:
            self._begin(self.next_path(), [])
        *earlier, part = self._open
        for other in earlier:
            other.commit([], corrections, self._fed_episodes)
        try:
            part.commit(list(tables.items()), corrections, self._fed_episodes)
        finally:
            self.decisions = part.end

        # Parts grow with the run's age, so that a night's run has hundreds and not thousands.
        lifetime = max(PART_SECONDS, (time.monotonic() - self._started) / 20)
        is_due = feed.JOURNAL in tables or time.monotonic() - part.opened > lifetime  # a team's restart reads a part
        part.full = part.bytes > PART_BYTES and is_due
        self._close([part for part in self._open if part.full and part.end <= final])
        if feed.JOURNAL in tables:  # not in a team's last commit, which closes parts that a restart corrects
            self._merger.start([part.path for part in self._open])

    def replace(self, inherited: LastParts, pending: int) -> None:
        """Move a stopped run's last `pending` decisions to a new part, since a closed part cannot be corrected."""
        replaced, rows = inherited.replaced(pending)
        if replaced:
            self._begin(self._run.part_path(part_numbers(replaced[0])[0], part_numbers(self.next_path())[1]), rows)
            self._open[-1].full = self._open[-1].bytes > PART_BYTES  # or every restart could copy it again, ever larger
            self._run.remove_replaced_parts()

    def end_part(self) -> None:
        """Send later rows to a new part."""
        for part in self._open:
            part.full = True

    def next_path(self) -> Path:
        """Return the path of a new part."""
        self._last_number = max([self._last_number, *(part_numbers(part)[1] for part in self._run.parts())]) + 1
        return self._run.part_path(self._last_number, self._last_number)

    def close(self) -> None:
        """Close every part, and wait for a merge that is under way."""
        self._close(list(self._open))
        self._merger.wait()

    def close_after_failure(self) -> None:
        """Close every part that can be closed, and raise nothing."""
        for part in self._open:
            with suppress(OSError, duckdb.Error):
                part.close()
        self._merger.wait()

    def _begin(self, path: Path, rows: feed.Commit) -> None:
        first = self.decisions - len(dict(rows).get("decisions", ()))
        self._open.append(LivePart(path, self._schema, self._fed_episodes is not None, first, rows))

    def _close(self, parts: list[LivePart]) -> None:
        for part in parts:
            self._open.remove(part)
            part.close()
