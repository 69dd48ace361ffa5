"""A part that is being written, with the feed through which readers follow it."""

import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from finsoc_engine.schema import Columns
from finsoc_replays.store import feed
from finsoc_replays.store.columns import episodes_below
from finsoc_replays.store.part import Part
from finsoc_replays.store.run_folder import FEED


class LivePart:
    """`first` and `end` bound its decisions among all that its writer has stored. It appears with `rows` in it."""

    def __init__(self, path: Path, schema: dict[str, Columns], bulk: bool, first: int, rows: feed.Commit) -> None:
        self.path, self.first, self.end = path, first, first
        self.opened, self.bytes, self.full = time.monotonic(), 0, False
        # The feed comes first and goes last: while it exists, readers keep away from the part.
        self._feed = path.with_suffix(FEED).open("wb")
        if rows:
            self._add_to_feed(rows, None)
        self._part = Part(path, schema, bulk, rows)

    def commit(self, commit: feed.Commit, corrections: pa.Table | None, fed_episodes: int | None) -> None:
        """Store the rows, and the corrections for this part. The feed may get only the first episodes."""
        tables = dict(commit)
        end = self.end + len(tables.get("decisions", ()))
        if corrections is not None:
            # DuckDB gives rows their ids only when they are committed, so new rows are corrected here.
            if len(fresh := _within(corrections, self.end, end)):
                tables["decisions"] = feed.corrected(tables["decisions"], fresh)
            if len(stored := _within(corrections, self.first, self.end)):
                tables[feed.CORRECTIONS] = stored
        if not (commit := list(tables.items())):
            return
        self._part.commit(commit)
        self._add_to_feed(commit, fed_episodes)

    def _add_to_feed(self, commit: feed.Commit, fed_episodes: int | None) -> None:
        self.end += len(dict(commit).get("decisions", ()))
        self.bytes += sum(rows.get_total_buffer_size() for _, rows in commit)
        if fed_episodes is not None:
            commit = [(table, episodes_below(rows, fed_episodes)) for table, rows in commit]
        self._feed.write(feed.encode([(table, rows) for table, rows in commit if len(rows) and table != feed.JOURNAL]))
        self._feed.flush()

    def close(self) -> None:
        """Close the part, and delete its feed."""
        self._part.close()
        self._feed.close()
        with suppress(PermissionError):  # Windows keeps a file that a reader has open
            Path(self._feed.name).unlink()


def _within(corrections: pa.Table, start: int, stop: int) -> pa.Table:
    """The last correction of each row in a range, with rows counted from the range's start."""
    row, from_end = np.unique(corrections["row"].to_numpy()[::-1], return_index=True)
    inside = (row >= start) & (row < stop)
    last = corrections.take(len(corrections) - 1 - from_end[inside])
    return last.set_column(last.column_names.index("row"), "row", pa.array(row[inside] - start))
