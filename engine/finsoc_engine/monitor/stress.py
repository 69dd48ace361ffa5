"""Stress from prices: recent moves as a multiple of normal, from move to move, by the hour and by the day."""

from functools import reduce

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.monitor.grouped_scan import GroupedScan
from finsoc_engine.monitor.quotes import UNIT, Quotes
from finsoc_engine.monitor.volatility import MEAN_TO_SD, MIN_MOVES, volatilities

HIGH_STRESS = 2.0
RECENT_MOVES = 3  # these show a shock at once
MOVES_NEEDED = MIN_MOVES + RECENT_MOVES
LASTING_MOVES = MOVES_NEEDED - 1  # and these bridge the quiet days of a crisis
MAX_EASING = 1.6  # a long crisis counts at its mean volatility, but at most at this multiple of those moves
MAX_DAY = 3  # times the median of those moves: the most that a day counts for, where prices come more often
MIN_MOVE = 0.005  # below this, no multiple of a quiet baseline counts as stress
HOUR, DAY = 3600, 86_400
CLOSED_DISCOUNT = 0.3  # a gap k times as long as the one before counts as k ** 0.7 times: markets are closed in most
WEEKEND = 2  # days of a gap between daily prices that do not count
WELL_UNDER = 5 / 6  # of an hour or a day: prices that come this often are shorter bars
MIN_NIGHT, NIGHT_IN_BARS = 4 * HOUR, 8  # a gap longer than both ends a session
OPENING_EXCESS, OPENING_SECONDS = 2.0, 1800  # volatility starts a session at 3 times its level, and decays


def price_stress(quotes: Quotes, calm: float | None = None) -> Array:
    """Stress at each of the quotes, NaN while it is unknown. `calm` is a world's declared volatility."""
    scan, clock = quotes.scan, quotes.clock
    # A closed market repeats its price, which says nothing of volatility.
    fresh, move = quotes.moves
    moved, turn = ~np.isnan(move), scan.turn.astype(float)
    elapsed = np.maximum(turn - scan.previous("priced in", turn, fresh), 1)
    if clock is not None:
        seconds = clock - scan.previous("priced at", clock, fresh)
        timed = ~np.isnan(seconds)
        pace = scan.previous("seconds a turn", seconds / elapsed, moved & timed, 1)
        elapsed = np.where(timed, seconds, elapsed * pace)
    rows, stress = np.flatnonzero(moved), np.full(len(move), np.nan)
    if len(rows) and clock is None:
        stress[rows] = _multiple(scan.only(rows), np.abs(move[rows]), elapsed[rows], calm)
    elif len(rows) and clock is not None:
        stress[rows] = _highest_multiple(scan.only(rows), move[rows], np.maximum(elapsed[rows], 1), clock[rows])
    if clock is None:
        return stress
    # Agents may answer more often than prices come: a price holds from when it was seen until the next is due.
    age = elapsed - scan.previous("price delay", np.zeros(len(move)) + np.nan_to_num(quotes.delay), fresh)
    current = age < np.minimum(scan.previous("price interval", elapsed, moved), DAY)
    return np.where(moved | current, scan.latest("price stress", stress, moved), np.nan)


def _highest_multiple(scan: GroupedScan, move: Array, took: Array, clock: Array) -> Array:
    """Per move, the highest stress at the horizons that apply. Each horizon has a baseline of its own."""
    pace, timed = np.fmin(took, scan.previous("took", took, took > 0)), ~np.isnan(clock)
    stress, within_day = np.full(len(move), np.nan), pace < DAY * WELL_UNDER
    if len(rows := np.flatnonzero(within_day)):
        reopens = np.flatnonzero((took > MIN_NIGHT) & (took > NIGHT_IN_BARS * pace))
        since = clock - scan.held("opened at", clock[None, reopens], reopens)[0]
        length, early = _open_time(took, pace), np.flatnonzero(since > 0)
        length[early] *= (1 + OPENING_EXCESS * np.exp(-since[early] / OPENING_SECONDS)) ** 2
        stress[rows] = _multiple(scan.only(rows), np.abs(move[rows]), length[rows])
    for period, applies in (HOUR, timed & (pace < HOUR * WELL_UNDER)), (DAY, timed | ~within_day):
        if len(rows := np.flatnonzero(applies)):
            # Such prices show when a short crash is over, which would otherwise count for all of the last days.
            capped = within_day[rows] & (period == DAY)
            found = _by_period(scan.only(rows, f"{period} s "), move[rows], took[rows], clock[rows], period, capped)
            stress[rows] = np.fmax(stress[rows], found)
    return stress


def _open_time(took: Array, pace: Array | float) -> Array:
    """The time that a move is taken to have had, given the usual time between prices."""
    length: Array = took * (pace / took) ** CLOSED_DISCOUNT
    return length


def _by_period(scan: GroupedScan, move: Array, took: Array, clock: Array, period: int, capped: Array) -> Array:
    """Stress where the moves of one hour or day count as one move, as long as the gap before the first of them."""
    number, steps = np.floor(clock / period), np.rint(move * UNIT).astype(np.int64)
    opens, level = np.flatnonzero(number != scan.previous("period", number, took > 0)), scan.total("level", steps)
    gap = took[opens] / period
    length = np.maximum(gap - WEEKEND, 1) if period == DAY else _open_time(np.maximum(gap, 1), 1)
    start, length = scan.held("period start", np.array([level[opens] - steps[opens], length]), opens)
    return _multiple(scan, np.abs(level - start) / UNIT, length, opens=opens, capped=capped[opens])


def _multiple(
    scan: GroupedScan,
    size: Array,
    length: Array,
    calm: float | None = None,
    opens: Array | None = None,
    capped: Array | None = None,
) -> Array:
    """Stress from each move's size and length in time. Given `opens`, a move in any other row replaces the last."""
    scaled, square, always = size / np.sqrt(length), size**2, np.ones(len(size), bool)
    last = scan.previous("last move", scaled, always, (calm or 0) / MEAN_TO_SD)
    last_square = scan.previous("last square", square, always, 0)
    if opens is None:
        earlier = _earlier(scan, last, last_square, calm)
    else:
        finished = [opens] * 5
        if len(opens):
            finished = _earlier(scan.only(opens), last[opens], last_square[opens], calm, capped)
        earlier = list(scan.held("earlier moves", np.array(finished), opens))
    normal, crisis, squares, total, travelled = earlier
    lasting = (total + scaled) * (MEAN_TO_SD / LASTING_MOVES)
    lasting = np.minimum(np.maximum(crisis, lasting), lasting * MAX_EASING)
    recent = np.maximum(np.sqrt((squares + scaled**2) / RECENT_MOVES), lasting)
    stress: Array = np.minimum(recent / normal, np.maximum(np.sqrt(travelled + square) * (HIGH_STRESS / MIN_MOVE), 1))
    return stress


def _earlier(
    scan: GroupedScan, scaled: Array, square: Array, calm: float | None, capped: Array | None = None
) -> list[Array]:
    """Add a finished move to each history. Gives both `volatilities`, and the sums that the next move completes.

    In the `capped` rows, a few large moves add little to the sum of the lasting ones.
    """

    def latest_first(name: str, values: Array, fill: float) -> list[Array]:
        joined, at = scan.history(name, values, LASTING_MOVES - 1, fill)
        at -= LASTING_MOVES - 1
        return [joined[place:].take(at) for place in reversed(range(LASTING_MOVES))]

    moves, squares = latest_first("moves", scaled, (calm or 0) / MEAN_TO_SD), latest_first("squares", square, 0)
    seen = scan.total("moves seen", np.ones(len(scaled), np.int8)) - RECENT_MOVES
    lasting = moves[:-1]
    if capped is not None and capped.any():
        lasting = list(np.minimum(lasting, np.where(capped, MAX_DAY * np.median(lasting, axis=0), np.inf)))
    sums = ([move**2 for move in moves[: RECENT_MOVES - 1]], lasting, squares[:-1])
    mean = reduce(np.add, moves[-MIN_MOVES:]) / MIN_MOVES
    return [*volatilities(scan, mean, seen, calm), *(reduce(np.add, terms) for terms in sums)]
