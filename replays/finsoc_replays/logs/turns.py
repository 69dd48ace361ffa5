"""Which turn each entry belongs to. Entries come in batches, and a number once given stands."""

from typing import Protocol

import numpy as np

from finsoc_engine.arrays import Array, Bools
from finsoc_engine.monitor.layout import stable_order
from finsoc_replays.files.limits import MOST_AGENTS, MOST_ROWS_IN_TURN, past_limit
from finsoc_replays.files.times import NO_TIME, SECOND, spoken

LEARNT_FROM_ROWS = 50_000
RECENT_LABELS = 8
MOST_RETRIES = 3
NEVER = np.iinfo(np.int64).max


def pair(agent: Array, asset: Array) -> Array:
    """One number for an agent and an asset."""
    return np.asarray((asset + 1) * MOST_AGENTS + agent)


def by_first_time(time: Array, step: Array) -> Array:
    """The order of rows with equal steps together, by their first time. Without times, by their first row."""
    values = np.unique(step)
    key, first = np.searchsorted(values, step), np.full(len(values), NEVER)
    np.minimum.at(first, key, np.arange(len(time)) if time[0] == NO_TIME else time)
    return stable_order(np.argsort(np.argsort(first, kind="stable")).take(key))


class Turns(Protocol):
    count: int
    pause: int  # a silence this long, in microseconds, ends a turn

    def number(self, order: Array, pairs: Array, failed: Bools) -> Array:
        """The turns of the next entries, given in order of their time or label."""

    def explained(self) -> str: ...


class ByLabel:
    def __init__(self, rule: str) -> None:
        self.count, self.pause = 0, NEVER
        self._rule = rule
        self._recent: dict[float, int] = {}

    def number(self, order: Array, pairs: Array, failed: Bools) -> Array:
        starts = np.flatnonzero(np.diff(order, prepend=np.nan) != 0)
        labels = order[starts]
        new = ~np.isin(labels, list(self._recent))
        turns = self.count + new.cumsum(dtype=np.int32)
        turns[~new] = [self._recent[label] for label in labels[~new].tolist()]
        self.count += int(new.sum())
        self._recent |= zip(labels[new][-RECENT_LABELS:].tolist(), turns[new][-RECENT_LABELS:].tolist(), strict=True)
        self._recent = dict(list(self._recent.items())[-RECENT_LABELS:])
        return np.repeat(turns, np.diff(starts, append=len(order)))

    def latest(self) -> float:
        return next(reversed(self._recent), np.nan)

    def forget(self, through: int) -> None:
        """Let the labels of turns up to this one start new turns."""
        self._recent = {label: turn for label, turn in self._recent.items() if turn > through}

    def explained(self) -> str:
        return self._rule


class ByChange:
    """For a turn column that counts afresh. Entries come in order of time."""

    def __init__(self, so_far: ByLabel | None = None) -> None:
        self.count, self.pause = so_far.count if so_far else 0, NEVER
        self._label = so_far.latest() if so_far else np.nan

    def number(self, order: Array, pairs: Array, failed: Bools) -> Array:
        turns: Array = self.count + (np.diff(order, prepend=self._label) != 0).cumsum(dtype=np.int32)
        self.count, self._label = int(turns[-1]), order[-1]
        return turns

    def explained(self) -> str:
        return "the turn column, which starts again from its first value: a turn ends whenever the value changes"


class ByTime:
    """Turns from a window of time or, without one, from the agents' cadence."""

    def __init__(self, window: int | None, where: str) -> None:
        self.count, self.pause = 0, window or NEVER
        self._window, self._where = window, where
        self._cadence: float | None = None
        self._history = np.empty((2, 0), np.int64)
        self._learnt_from = 0
        self._restart()

    def _restart(self) -> None:
        self._open = self._previous = np.empty((3, 0), np.int64)  # the last two turns, as `number` takes them

    def number(self, order: Array, pairs: Array, failed: Bools) -> Array:
        fresh = np.stack([order, pairs, failed])
        late = self._late(fresh)
        self._previous = np.concatenate([self._previous, fresh[:, :late]], axis=1)
        self._learn(fresh[:2, late:].compress(~failed[late:], axis=1))
        settled, before = self._open.shape[1], self.count
        rows = np.concatenate([self._open, fresh[:, late:]], axis=1)
        time = np.maximum.accumulate(rows[0])
        if self._window:
            starts = _by_window(time, rows[1], self._window, settled)
        else:
            starts = _by_repeats(time, self._but_retried(time, *rows[1:]), self.pause, settled)
        first = before + (not settled)
        self.count = first + len(starts) - 1
        if len(starts) > 1:
            self._previous = rows[:, starts[-2] : starts[-1]]
        self._open = rows[:, starts[-1] :]
        if self._open.shape[1] > MOST_ROWS_IN_TURN:
            raise past_limit(self._where, MOST_ROWS_IN_TURN, "rows in one turn")
        turns = np.repeat(np.arange(first, self.count + 1), np.diff(starts, append=len(time)))
        return np.concatenate([np.full(late, before - 1), turns[settled:]]).astype(np.int32)

    def _but_retried(self, time: Array, pairs: Array, failed: Array) -> Array:
        """A failed call that is soon made again gets a pair of its own, so that the retry starts no turn."""
        if self._cadence is None or not failed.any():
            return pairs
        earlier, later = _repeats(time, pairs)
        soon = (failed[earlier] > 0) & (time[later] - time[earlier] < self._cadence / 4)
        earlier, later, place = earlier[soon], later[soon], np.arange(soon.sum())
        # A loop that only spins faster while its calls fail must still make turns, or no outage would show.
        tries = place - np.maximum.accumulate(place * (earlier != np.roll(later, 1)))
        retried = earlier[tries < MOST_RETRIES]
        pairs = pairs.copy()
        pairs[retried] = -1 - np.arange(len(retried))
        return pairs

    def _late(self, fresh: Array) -> int:
        """How many entries belong to the turn before the open one. Any other step back in time is a new start."""
        if not self._open.size:
            return 0
        opened = self._open[0].min()
        if not self._previous.size:
            if opened - fresh[0, 0] >= self.pause:
                self._restart()
            return 0
        late = int(np.searchsorted(fresh[0], (self._previous[0].max() + opened + 1) // 2))
        too_old = self._previous[0].min() - fresh[0, 0] >= self.pause
        if late and (too_old or np.isin(fresh[1, :late], self._previous[1]).any()):
            self._restart()
            return 0
        return late

    def _learn(self, fresh: Array) -> None:
        if self._window or not fresh.size or self._history.shape[1] >= LEARNT_FROM_ROWS:
            return
        self._history = np.concatenate([self._history, fresh], axis=1)[:, :LEARNT_FROM_ROWS]
        if self._history.shape[1] < self._learnt_from * 1.1:
            return
        self._learnt_from = self._history.shape[1]
        time, pairs = self._history[:, np.argsort(self._history[0], kind="stable")]
        earlier, later = _repeats(time, pairs)
        if not len(later):
            return
        self._cadence = float(np.median(time[later] - time[earlier]))
        pause = max(SECOND, int(0.75 * self._cadence))
        starts, gaps = np.array(_by_repeats(time, pairs, pause, 0)), np.diff(time)
        between, within = gaps[starts[1:] - 1], np.delete(gaps, starts[1:] - 1)
        bursts = not within.any() or np.median(between) >= 5 * np.median(within[within > 0])
        if not bursts:  # pauses that only break up full turns are slow replies in a loop that never rests
            unbroken = _by_repeats(time, pairs, NEVER, 0)
            bursts = _fullness(starts, len(time)) >= 0.95 * _fullness(np.array(unbroken), len(time))
        # In a log of orders, an agent may go many turns without repeating an asset.
        if pairs.max() >= 2 * MOST_AGENTS and len(time) < 0.5 * len(starts) * len(np.unique(pairs)):
            long = gaps[gaps >= np.quantile(between, 0.25) / 4]
            pause = max(SECOND, min(pause, int(0.75 * np.quantile(long, 0.25))))
        self.pause = pause if bursts else NEVER

    def explained(self) -> str:
        if self._window:
            return f"answers within {spoken(self._window)} of a turn's first"
        if self._cadence is None:
            return "the agents' cadence: nobody has answered twice"
        rule = f"the agents' cadence (about {spoken(self._cadence)}): a turn ends"
        if self.pause == NEVER:
            return f"{rule} when an agent answers again"
        return f"{rule} at the last long pause before an agent answers again, or after {spoken(self.pause)} of silence"


def _fullness(starts: Array, size: int) -> int:
    return int((np.diff(starts, append=size) ** 2).sum())


def _repeats(time: Array, pairs: Array) -> tuple[Array, Array]:
    """Each answer that its agent later repeats for the same asset, and the place of that repeat."""
    order = stable_order(pairs)
    again = (np.diff(pairs.take(order)) == 0) & (np.diff(time.take(order)) > 0)
    return order[:-1][again], order[1:][again]


def _by_repeats(time: Array, pairs: Array, pause: int, settled: int) -> list[int]:
    """Where turns start. None starts among the first `settled` entries. A pause of NEVER ignores all pauses."""
    size = len(time)
    gaps = np.diff(time, prepend=time[0])
    earlier, later = _repeats(time, pairs)
    silent = np.flatnonzero(gaps >= pause)
    since = np.zeros(size, np.int64)
    since[later], since[silent] = earlier, silent - 1
    # For a turn that starts at each entry: the first entry that cannot be in it.
    beyond = np.full(size, size)
    beyond[earlier[later >= settled]] = later[later >= settled]
    beyond[silent[silent >= settled] - 1] = silent[silent >= settled]
    stops, sinces, pauses = np.minimum.accumulate(beyond[::-1])[::-1].copy().data, since.data, gaps.data
    # An agent who missed a turn may open the next, so go back to the last long pause. Mostly that is right here.
    is_here = ((3 * gaps >= time - time.take(since)) | (pause == NEVER)).data
    starts, stop = [0], 0
    while (stop := stops[stop]) < size:
        if not is_here[stop]:
            long = max(pauses[max(sinces[stop] + 1, settled) : stop + 1]) / 2
            # A pause under a second may be no more than a hiccup of the machine.
            while pauses[stop] < long and 2 * long >= SECOND:
                stop -= 1
        starts.append(stop)
    return starts


def _by_window(time: Array, pairs: Array, window: int, settled: int) -> list[int]:
    """Agents who begin to answer again just before the window ends, after a pause, are early for the next turn."""
    slack, size = window // 5, len(time)
    earlier, later = _repeats(time, pairs)
    since = np.full(size, -1)
    since[later] = earlier
    paused = (np.diff(time, prepend=time[0]) > slack).data
    ends, nearly, soon = (np.searchsorted(time, time + span).data for span in (window, window - slack, 2 * slack))
    starts = [0]
    while (early := nearly[start := starts[-1]]) < size:
        stop = max(ends[start], settled)
        if settled <= early < stop and paused[early] and since[early : soon[early]].max(initial=-1) >= start:
            stop = early
        if stop == size:
            break
        starts.append(stop)
    return starts
