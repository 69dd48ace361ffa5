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
MIN_MOVE = 0.005  # below this, no multiple of a quiet baseline counts as stress
HOUR, DAY = 3600, 86_400
CLOSED_DISCOUNT = 0.3  # a gap k times as long as the one before counts as k ** 0.7 times: markets are closed in most
WEEKEND = 2  # days of a gap between daily prices that do not count
MIN_NIGHT = 4 * HOUR
OPENING_EXCESS, OPENING_SECONDS = 2.0, 1800  # volatility starts a session at 3 times its level, and decays


def price_stress(quotes: Quotes, calm: float | None = None) -> Array:
    """Stress in each of the frame's own rows, NaN while it is unknown. `calm` is a world's declared volatility."""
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
        return stress[quotes.at]
    # Agents may answer more often than prices come: a price holds from when it was seen until the next is due.
    age = elapsed - scan.previous("price delay", np.zeros(len(move)) + np.nan_to_num(quotes.delay), fresh)
    current = age < np.minimum(scan.previous("price interval", elapsed, moved), DAY)
    return np.where(moved | current, scan.latest("price stress", stress, moved), np.nan)[quotes.at]


def _highest_multiple(scan: GroupedScan, move: Array, took: Array, clock: Array) -> Array:
    """Per move, the highest stress at the horizons that apply. Each horizon has a baseline of its own."""
    pace, timed = np.fmin(took, scan.previous("took", took, took > 0)), ~np.isnan(clock)
    stress, within_day = np.full(len(move), np.nan), pace < DAY * 5 / 6
    if len(rows := np.flatnonzero(within_day)):
        opened = scan.latest("opened at", clock, (took > MIN_NIGHT) & (took > 8 * pace))
        opening = 1 + np.nan_to_num(OPENING_EXCESS * np.exp(-np.abs(clock - opened) / OPENING_SECONDS))
        length = _open_time(took, pace) * np.where(clock == opened, 1, opening**2)
        stress[rows] = _multiple(scan.only(rows), np.abs(move[rows]), length[rows])
    if len(rows := np.flatnonzero(timed & (pace < HOUR * 5 / 6))):
        hours = _open_time(np.maximum(took[rows] / HOUR, 1), 1)
        stress[rows] = np.fmax(
            stress[rows], _by_period(scan.only(rows, "hour "), move[rows], hours, clock[rows] // HOUR)
        )
    if len(rows := np.flatnonzero(timed | ~within_day)):
        days = np.maximum(took[rows] / DAY - WEEKEND, 1)
        stress[rows] = np.fmax(stress[rows], _by_period(scan.only(rows, "day "), move[rows], days, clock[rows] // DAY))
    return stress


def _open_time(took: Array, pace: Array | float) -> Array:
    """The time that a move is taken to have had, given the usual time between prices."""
    length: Array = took * (pace / took) ** CLOSED_DISCOUNT
    return length


def _by_period(scan: GroupedScan, move: Array, length: Array, period: Array) -> Array:
    """Stress where the moves of one period count as one move, as long as the first of them."""
    opens = period != scan.previous("period", period, length > 0)
    steps = np.rint(move * UNIT).astype(np.int64)
    level = scan.total("level", steps)
    size = np.abs(level - scan.latest("level at open", level - steps, opens, 0)) / UNIT
    return _multiple(scan, size, scan.latest("length", length, opens), opens=opens)


def _multiple(
    scan: GroupedScan, size: Array, length: Array, calm: float | None = None, opens: Array | None = None
) -> Array:
    """Stress from each move's size and length in time. Where `opens` is false, a move replaces the one before."""
    scaled = size / np.sqrt(length)
    now = np.stack([scaled, size], axis=1)
    last = scan.previous("last move", now, np.ones((len(now), 1), bool))
    if opens is None:
        earlier = _earlier(scan, last, calm)
    else:
        earlier = np.full((len(now), 5), np.nan)
        if len(rows := np.flatnonzero(opens)):
            earlier[rows] = _earlier(scan.only(rows), last[rows], calm)
        earlier = scan.latest("earlier moves", earlier, opens[:, None])
    normal, crisis, squares, total, travelled = earlier.T
    lasting = (total + scaled) * (MEAN_TO_SD / LASTING_MOVES)
    lasting = np.clip(crisis, lasting, lasting * MAX_EASING)
    recent = np.maximum(np.sqrt((squares + scaled**2) / RECENT_MOVES), lasting)
    stress: Array = np.minimum(recent / normal, np.maximum(HIGH_STRESS * np.sqrt(travelled + size**2) / MIN_MOVE, 1))
    return stress


def _earlier(scan: GroupedScan, last: Array, calm: float | None) -> Array:
    """Add a finished move to each history. Gives normal volatility, and the sums that the next move completes."""
    last = np.nan_to_num(last)
    scaled, at = scan.history("moves", last[:, 0], LASTING_MOVES, (calm or 0) / MEAN_TO_SD)
    sizes, places = scan.history("sizes", last[:, 1] ** 2, LASTING_MOVES, 0)
    back = [scaled.take(at - turns) for turns in range(LASTING_MOVES)]
    seen = scan.total("moves seen", np.ones(len(last), np.int8)) - RECENT_MOVES
    normal, crisis = volatilities(scan, reduce(np.add, back[-MIN_MOVES:]) / MIN_MOVES, seen, calm).T
    travelled = sum(sizes.take(places - turns) for turns in range(LASTING_MOVES - 1))
    squares = sum(one**2 for one in back[: RECENT_MOVES - 1])
    return np.stack([normal, crisis, squares, sum(back[:-1]), travelled], axis=1)
