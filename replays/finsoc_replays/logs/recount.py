"""Turn columns that count afresh each day or session, so that equal numbers are not one turn."""

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_replays.files.times import NO_TIME

MOST_FOLLOWED = 20_000


def in_time(time: Array, step: Array) -> Array:
    """The order of rows by time, then turn number. Without times it is the file's."""
    return np.arange(len(time)) if time[0] == NO_TIME else np.lexsort((step, time))


class Recount:
    """Follows one agent on one asset, to see whether it comes back to its first turn after others."""

    def __init__(self) -> None:
        self.found = False
        self.forget()

    def forget(self) -> None:
        self._pair: int | None = None
        self._time, self._step = np.empty(0, np.int64), np.empty(0)

    def learn(self, pairs: Array, time: Array, step: Array) -> None:
        if not len(pairs) or len(self._step) >= MOST_FOLLOWED:
            return
        if self._pair is None:
            seen, counts = np.unique(pairs[:MOST_FOLLOWED], return_counts=True)
            self._pair = int(seen[counts.argmax()])
        if not (own := pairs == self._pair).any():
            return
        self._time, self._step = np.append(self._time, time[own]), np.append(self._step, step[own])
        steps = self._step[in_time(self._time, self._step)]
        moves, at_first = np.diff(steps), steps[1:] == steps[0]
        # Without times, rows in no order come back too, but they also step down to other turns.
        orderly = self._time[0] != NO_TIME or at_first[moves < 0].all()
        self.found |= bool(orderly and at_first[moves != 0].any())
