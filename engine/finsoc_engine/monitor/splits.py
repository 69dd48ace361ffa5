"""Share splits in a log's prices, told from real moves by the rows up to the jump alone.

Hiding a crash is worse than a false alarm, so a jump is a split only if nothing speaks against it.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.monitor.quotes import Jump, Quotes
from finsoc_engine.monitor.signals import MIN_ANSWERS
from finsoc_engine.monitor.stress import DAY, HOUR, RECENT_MOVES
from finsoc_engine.monitor.volatility import MIN_MOVES

RATIOS = np.array([1.5, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100])
MEDIAN_TO_SD = 1.4826
MAX_HISTORY = 24  # moves
MIN_GAP, MAX_GAP = 6 * HOUR, 8 * DAY  # shares split while their market is closed
MIN_TOLERANCE = 0.02  # around the ratio, for the night's own move
MAX_TOLERANCE = {"halving": 0.025, "forward": 0.04, "reverse": 0.1}
MAX_VOLATILITY, MAX_VOLATILITY_ALL_WEEK = 0.035, 0.02  # wilder prices do lose most of their value in a day
MIN_PRICE_AFTER = 5  # no company splits its shares to below this
MIN_SHARED_JUMP = 0.25
MIN_SELLING_SHARE = 0.75  # a fall on which this many agents sell is never hidden
MIN_RESTATED = 0.75  # of a split's log ratio: positions that move by less speak against it
ROUNDING = 0.005  # of a position, which a split may leave with a fraction of a share


def find_splits(
    quotes: Quotes, stances: Callable[[int, int], Array], resized: Callable[[int, int, float], Array]
) -> tuple[Quotes, list[Jump]]:
    """Return the quotes with a `factor` for each split and change of source, and the jumps in the log's own time.

    `stances` gives the valid stances of a turn and a group. `resized` gives the factors by which their positions may
    have changed since a time, shaped (positions, factors).
    """
    scan, price, clock = quotes.scan, quotes.price, quotes.clock
    assert clock is not None
    known, source = (price > 0) & np.isfinite(price), np.zeros(len(price)) + quotes.source
    factor = np.where(source == scan.previous("price source", source, known), 1, np.nan)
    before = scan.previous("unsplit price", price, known) * factor
    fresh = known & (price != before)
    gap = clock - scan.previous("unsplit price at", clock, fresh)
    last_quoted = scan.previous("unsplit price quoted at", clock, known)
    quotes, rows = replace(quotes, factor=factor), np.flatnonzero(fresh & ~np.isnan(before))
    if not len(rows):
        return quotes, []
    moves, size = scan.only(rows), np.abs(np.log(price[rows] / before[rows]))
    history, at = moves.history("unsplit moves", size, MAX_HISTORY, np.nan)
    since_sunday = (clock[rows] - 3 * DAY) / (7 * DAY)
    sundays = moves.total("moves on Sundays", since_sunday - np.floor(since_sunday) < 1 / 8)

    jumps, large = [], np.flatnonzero(size > MIN_SHARED_JUMP)
    if not len(large):
        return quotes, []
    moment = np.unique(scan.turn + 1j * np.nan_to_num(clock), return_inverse=True)[1]  # a turn may bring many bars
    jumped, priced = np.bincount(moment[rows[large]]), np.bincount(moment[known])
    in_log = np.broadcast_to(~np.isnan(quotes.delay), len(price))
    for move in large[~((gap[rows[large]] < MIN_GAP) | (gap[rows[large]] > MAX_GAP))]:
        row = rows[move]
        ratio = float(RATIOS[np.abs(np.log(RATIOS) - size[move]).argmin()])
        if abs(size[move] - np.log(ratio)) > MAX_TOLERANCE["reverse"]:
            continue
        together = jumped[moment[row]] >= max(2, priced[moment[row]] / 3)
        earlier = history[at[move] - MAX_HISTORY : at[move]]
        turn, group = int(scan.turn[row]), int(scan.group[row])
        units = ratio if price[row] < before[row] else 1 / ratio
        # A day's close shows a split only after the day's positions have been stated in the new units.
        since = float(max(clock[row] // DAY * DAY, last_quoted[row] + 1))
        is_possible = not (together or np.isnan(gap[row]))
        is_split = is_possible and _is_split(before[row], price[row], ratio, earlier, bool(sundays[move]))
        if is_possible and in_log[row]:
            is_near = abs(size[move] - np.log(ratio)) <= MAX_TOLERANCE["forward" if units > 1 else "reverse"]
            is_split = _by_agents(is_split, is_near, units, stances(turn, group), resized(turn, group, since))
        if is_split:
            factor[row] = 1 / units
        if in_log[row] and (is_split or ratio >= 2):
            jumps.append(Jump(turn, group - 1, float(before[row]), float(price[row]), ratio, is_split, since))
    return quotes, jumps


def _by_agents(by_price: bool, is_near: bool, units: float, stances: Array, factors: Array) -> bool:
    """Whether a jump is a split, given what the price says, the agents' stances and how their positions changed."""
    sell, buy = (len(stances) >= MIN_ANSWERS and np.mean(stances == side) >= MIN_SELLING_SHARE for side in (-1, 1))
    if sell and units > 1:
        return False
    if not len(factors := factors[factors[:, 0] > 0]):
        return by_price
    if is_near and not buy and len(factors) >= 2 and (np.abs(factors / units - 1) <= ROUNDING).any(axis=1).all():
        return True
    followed = (np.log(np.where(factors > 0, factors, 1)) / np.log(units) >= MIN_RESTATED).any(axis=1)
    return by_price and bool(followed.mean() >= 0.5)


def _is_split(before: float, after: float, ratio: float, earlier: Array, all_week: bool) -> bool:
    """`earlier` has the sizes of the moves before the jump. `all_week` says that the price moves on Sundays too."""
    earlier = earlier[~np.isnan(earlier)]
    if len(earlier) < MIN_MOVES or ratio < 2:  # shares often fall by a third
        return False
    volatility = float(np.median(earlier)) * MEDIAN_TO_SD
    if earlier[-RECENT_MOVES:].max() > max(5 * volatility, 0.03):  # a crash is already under way
        return False
    forward, rest = after < before, abs(abs(np.log(after / before)) - np.log(ratio))
    # A market goes on moving through a split. A ratio that is exact to the cent is a simulation's shock.
    if rest <= min(0.0051 / min(before, after), 0.001) or rest < 1e-6:
        return False
    if all_week and (ratio == 2 or volatility > MAX_VOLATILITY_ALL_WEEK):  # as crypto and simulations do
        return False
    if forward and (volatility > MAX_VOLATILITY or after < MIN_PRICE_AFTER):
        return False
    kind = "halving" if ratio == 2 else "forward" if forward else "reverse"
    return bool(rest <= np.clip(3 * volatility, MIN_TOLERANCE, MAX_TOLERANCE[kind]))
