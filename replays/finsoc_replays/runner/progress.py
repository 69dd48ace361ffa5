"""How far each episode of a run has got."""

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array, take
from finsoc_engine.rows import Chunks, turn_of

INVALID = -1


class Progress:
    def __init__(self, episodes: int) -> None:
        self.finished = np.zeros(episodes, bool)
        self.outcomes = np.zeros(episodes, np.int8)  # 1 for a success, or INVALID
        self.done = 0
        self.begun: Array = np.zeros(0, np.int64)  # unfinished episodes with stored turns, in order
        self.last_turns: Array = np.zeros(0, np.int64)

    def finish(self, episodes: Array, valid: Array, success: Array | None) -> None:
        """Mark episodes as finished, with their outcomes."""
        self.finished[episodes] = True
        self.outcomes[episodes] = np.where(valid, 0 if success is None else success, INVALID)
        self.done += len(episodes)

    def finish_stored(self, rows: pa.Table) -> None:
        """Mark as finished the episodes in these rows of the `episodes` table."""
        success = rows["success"].to_numpy().astype(bool) if "success" in rows.column_names else None
        self.finish(rows["episode"].to_numpy(), rows["valid"].to_numpy(), success)

    def stored_turns(self, episodes: Array) -> Array:
        """Return how many turns of each episode were stored before a resume."""
        if not len(self.begun):
            return np.zeros(len(episodes), np.int32)
        places = np.minimum(np.searchsorted(self.begun, episodes), len(self.begun) - 1)
        return np.where(self.begun[places] == episodes, self.last_turns[places], 0)


def unstored(chunks: Chunks, episodes: Array, stored_turns: Array) -> Chunks:
    """Return the rows that are not stored yet, since a resumed episode is played again from its start."""
    if not stored_turns.any():
        return chunks
    fresh = [
        (table, take(rows, np.flatnonzero(turn_of(rows) > stored_turns[np.searchsorted(episodes, rows["episode"])])))
        for table, rows in chunks
    ]
    return [(table, rows) for table, rows in fresh if len(rows["episode"])]
