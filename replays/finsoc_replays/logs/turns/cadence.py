"""Where turns start in rows that are sorted by time, and the agents' cadence, which that depends on."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, Bools, Rows
from finsoc_engine.monitor.packing import stable_order
from finsoc_replays.logs.parsing.limits import MAX_AGENTS
from finsoc_replays.logs.parsing.times import HOUR, SECOND

NEVER = np.iinfo(np.int64).max
MAX_RETRIES = 3
LIMITS = ("silence", "pause", "soon", "team", "turn_rows")
SHORTEST_DAY = 23 * HOUR


@dataclass(frozen=True)
class Cadence:
    """Lengths of time are in microseconds. The defaults are for rows in which nobody answers twice."""

    interval: float | None = None  # the median time between an agent's answers on one asset
    silence: int = NEVER  # a gap this long ends a turn
    pause: int = SECOND  # a gap this long ends a turn if an agent soon answers again
    soon: int = 0  # an answer within this time of the last may be a retry, or a row that was sent again
    team: int = 0  # agents
    turn_rows: int = 0  # in a usual turn; 0 in a log of orders

    @classmethod
    def of(cls, rows: Rows) -> "Cadence":
        """Estimate how often an agent answers again about one asset, from rows that are sorted by time."""
        time, pairs = rows["time"][~rows["failed"]], rows["pair"][~rows["failed"]]
        if _are_dates(time, pairs):
            return cls(24 * HOUR, SHORTEST_DAY)
        earlier, later = repeats(time, pairs)
        if not len(later):
            return cls()
        intervals = time[later] - time[earlier]
        interval, team = float(np.median(intervals)), len(np.unique(pairs % MAX_AGENTS))
        silence, soon = max(SECOND, int(0.75 * interval)), int(interval / 4)
        resent = later[intervals < interval / 100]
        time, pairs = np.delete(time, resent), np.delete(pairs, resent)
        starts, gaps = np.array(starts_by_repeats(time, pairs, silence, SECOND)), np.diff(time)
        between, within = gaps[starts[1:] - 1], np.delete(gaps, starts[1:] - 1)
        usual_gap = np.median(within[within > 0]) if within.any() else 0
        if np.median(between) < (5 if len(between) > 4 else 10) * usual_gap:
            # In a loop that never rests, pauses are slow replies: they only break up turns that would be full.
            sizes, unbroken = (np.diff(cuts, append=len(time)) for cuts in (starts, starts_by_repeats(time, pairs)))
            if not np.ptp(unbroken[:-1]) or (sizes**2).sum() < 0.95 * (unbroken**2).sum():
                return cls(interval, NEVER, NEVER, soon, team)
        short_break, turn_rows = np.quantile(between, 0.25), len(time) // len(starts)
        # An agent that is often absent, or that orders other assets each time, may go many turns without a repeat.
        if len(time) < 0.65 * len(starts) * len(np.unique(pairs)):
            silence = max(SECOND, min(silence, int(0.75 * np.quantile(gaps[gaps >= short_break / 4], 0.25))))
            turn_rows = 0 if pairs.max() >= 2 * MAX_AGENTS else max(turn_rows, team)
        # A pause under a second may be no more than a hiccup of the machine.
        pause = max(SECOND, int(min(8 * usual_gap, np.sqrt(usual_gap * short_break))))
        return cls(interval, silence, pause, soon, team, turn_rows)


def _are_dates(time: Array, pairs: Array) -> bool:
    """Whether the times are whole days, and agents often answer on the same one."""
    gaps = np.diff(time)
    together = (gaps == 0) & (np.diff(pairs % MAX_AGENTS) != 0)
    return bool(((gaps == 0) | (gaps >= SHORTEST_DAY)).all() and 4 * together.sum() > np.count_nonzero(gaps) > 0)


def silences(rows: Rows) -> Array:
    """The gap that ends a turn at each row. It grows at once when the agents slow down."""
    time, before = rows["time"], np.maximum(np.arange(len(rows["time"])) - 1, 0)
    cycle = time.take(before) - time.take(np.maximum(before - rows["turn_rows"], 0))
    return np.asarray(np.maximum(rows["silence"], cycle // 3))


def repeats(time: Array, pairs: Array) -> tuple[Array, Array]:
    """The place of each answer that its agent later repeats for the same asset, and the place of that repeat."""
    order = stable_order(pairs)
    again = (np.diff(pairs.take(order)) == 0) & (np.diff(time.take(order)) > 0)
    return order[:-1][again], order[1:][again]


def retries(rows: Rows) -> tuple[Array, bool]:
    """The places of the rows that retry a failed call or were sent again, which start no turn.

    Also tells whether the last rows might yet turn out to start one. `rows` has a column for each of LIMITS.
    """
    time = rows["time"]
    earlier, later = repeats(time, rows["pair"])
    soon = time[later] - time[earlier] < rows["soon"][later]
    earlier, later, place = earlier[soon], later[soon], np.arange(soon.sum())
    if not len(later):
        return later, False
    # A loop that only spins faster, as when its calls fail, must still make turns.
    tries = place - np.maximum.accumulate(place * (earlier != np.roll(later, 1)))
    resent = _is_resent(rows, earlier, later) & ~rows["failed"][earlier]
    kept = (tries < MAX_RETRIES) & (resent | rows["failed"][earlier])
    return later[kept], bool((kept & resent & (later == len(time) - 1)).any())


def _is_resent(rows: Rows, earlier: Array, later: Array) -> Bools:
    """Whether each quick repeat is a row sent again, and not part of a turn that came early."""
    time, agent = rows["time"], rows["pair"] % MAX_AGENTS
    quick = np.zeros(len(time), bool)
    quick[later] = True
    # Over half of the team repeating one after the other is a turn.
    run = (~quick).cumsum()
    agents_in_run = np.bincount(np.unique(run[later] * MAX_AGENTS + agent[later]) // MAX_AGENTS)
    few = 2 * agents_in_run[run[later]] <= rows["team"][later]
    # So is a repeat after a pause, if it comes with new answers or if its agent has been answering alone.
    burst = (np.diff(time, prepend=time[0]) >= rows["pause"]).cumsum()
    only_repeats = np.bincount(burst, ~quick)[burst[later]] == 0
    other = np.maximum.accumulate(np.arange(len(time)) * (np.diff(agent, prepend=-1) != 0))[later] - 1
    in_company = (other >= 0) & (time[later] - time[other] < rows["soon"][later])
    return np.asarray(few & ((burst[earlier] == burst[later]) | only_repeats & in_company))


def starts_by_repeats(
    time: Array, pairs: Array, silence: Array | int = NEVER, pause: Array | int = NEVER, settled: int = 0
) -> list[int]:
    """Where turns start: after a silence, or at the last pause before an agent answers again.

    `silence` and `pause` are those of a `Cadence`, for all rows or for each. The first `settled` rows are one turn.
    """
    size = len(time)
    gaps = np.diff(time, prepend=time[0])
    earlier, later = repeats(time, pairs)
    silent = np.flatnonzero(gaps >= silence)
    since = np.zeros(size, np.int64)
    since[later], since[silent] = earlier, silent - 1
    # For a turn that starts at each row: the first row that cannot be in it.
    beyond = np.full(size, size)
    beyond[earlier[later >= settled]] = later[later >= settled]
    beyond[silent[silent >= settled] - 1] = silent[silent >= settled]
    stops, sinces = np.minimum.accumulate(beyond[::-1])[::-1].copy().data, since.data
    pauses = np.where(gaps >= pause, gaps, 0).data
    # An agent who missed a turn may open the next, so go back to the last long pause. Mostly that is right here.
    is_here = (3 * gaps >= time - time.take(since)).data
    starts, stop = [0], 0
    while (stop := stops[stop]) < size:
        if not is_here[stop]:
            long = max(pauses[max(sinces[stop] + 1, settled) : stop + 1]) / 2
            while pauses[stop] < long:
                stop -= 1
        starts.append(stop)
    return starts


def starts_by_window(time: Array, pairs: Array, window: int, settled: int) -> tuple[list[int], int]:
    """Where turns start, and how many turns at the end may yet lose rows to the next.

    Agents who begin to answer again just before the window ends, after a pause, are early for the next turn.
    """
    slack, size = window // 5, len(time)
    earlier, later = repeats(time, pairs)
    since = np.full(size, -1)
    since[later] = earlier
    paused = (np.diff(time, prepend=time[0]) > slack).data
    ends, nearly, soon = (np.searchsorted(time, time + span).data for span in (window, window - slack, 2 * slack))
    starts, undecided = [0], size
    while (early := nearly[start := starts[-1]]) < size:
        stop = max(ends[start], settled)
        if settled <= early < stop and paused[early]:
            if since[early : soon[early]].max(initial=-1) >= start:
                stop = early
            elif soon[early] == size:
                undecided = min(undecided, start)
        if stop == size:
            break
        starts.append(stop)
    return starts, sum(start >= undecided for start in starts[-2:])
