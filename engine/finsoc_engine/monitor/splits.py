"""Share splits in a log's prices, told from real moves by the rows up to the jump alone.

Hiding a crash is worse than a false alarm, so a jump is a split only if nothing speaks against it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.monitor.grouped_scan import GroupedScan
from finsoc_engine.monitor.signals import MIN_ANSWERS
from finsoc_engine.monitor.stress import DAY, HOUR, RECENT_MOVES
from finsoc_engine.monitor.volatility import MIN_MOVES

RATIOS = np.array([2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100])
MEDIAN_TO_SD = 1.4826
MAX_HISTORY = 24  # moves
MIN_GAP, MAX_GAP = 6 * HOUR, 8 * DAY  # shares split while their market is closed
MIN_TOLERANCE = 0.02  # around the ratio, for the night's own move
MAX_TOLERANCE = {"halving": 0.025, "forward": 0.04, "reverse": 0.1}
MAX_VOLATILITY, MAX_VOLATILITY_ALL_WEEK = 0.035, 0.02  # wilder prices do lose most of their value in a day
MIN_PRICE_AFTER = 5  # no company splits its shares to below this
MIN_SHARED_JUMP = 0.25
MIN_SELLING_SHARE = 0.75  # a fall on which this many agents sell is never hidden


@dataclass(frozen=True)
class Jump:
    """A price that moved by about a split's ratio."""

    turn: int
    asset: int  # -1 for the overall price
    before: float
    after: float
    ratio: int
    is_split: bool  # if not, it counts as a real move


def find_splits(
    scan: GroupedScan, price: Array, clock: Array, stances: Callable[[int], Array]
) -> tuple[Array, list[Jump]]:
    """Per row, the factor that turns the price before it into one of today's shares; and the jumps that were judged.

    `clock` is in seconds since 1970, and NaN where unknown. `stances` gives the valid stances in a row's turn.
    """
    known = (price > 0) & np.isfinite(price)
    before = scan.previous("unsplit price", price, known)
    fresh = known & (price != before)
    gap = clock - scan.previous("unsplit price at", clock, fresh)
    factor, rows = np.ones(len(price)), np.flatnonzero(fresh & ~np.isnan(before))
    if not len(rows):
        return factor, []
    moves, size = scan.only(rows), np.abs(np.log(price[rows] / before[rows]))
    history, at = moves.history("unsplit moves", size, MAX_HISTORY, np.nan)
    since_sunday = (clock[rows] - 3 * DAY) / (7 * DAY)
    sundays = moves.total("moves on Sundays", since_sunday - np.floor(since_sunday) < 1 / 8)

    jumps, large = [], np.flatnonzero(size > MIN_SHARED_JUMP)
    if not len(large):
        return factor, []
    turn = scan.turn - scan.span.start
    jumped, priced = np.bincount(turn[rows[large]]), np.bincount(turn[known])
    for move in large[(gap[rows[large]] >= MIN_GAP) & (gap[rows[large]] <= MAX_GAP)]:
        row = rows[move]
        ratio = int(RATIOS[np.abs(np.log(RATIOS) - size[move]).argmin()])
        if abs(size[move] - np.log(ratio)) > MAX_TOLERANCE["reverse"]:
            continue
        together = jumped[turn[row]] >= max(2, priced[turn[row]] / 3)
        earlier = history[at[move] - MAX_HISTORY : at[move]]
        sold_off = price[row] < before[row] and _mostly_sell(stances(row))
        is_split = not (together or sold_off) and _is_split(
            before[row], price[row], ratio, earlier, bool(sundays[move])
        )
        if is_split:
            factor[row] = ratio if price[row] > before[row] else 1 / ratio
        asset = int(scan.group[row]) - 1
        jumps.append(Jump(int(scan.turn[row]), asset, float(before[row]), float(price[row]), ratio, is_split))
    return factor, jumps


def _mostly_sell(stances: Array) -> bool:
    return len(stances) >= MIN_ANSWERS and bool(np.mean(stances == -1) >= MIN_SELLING_SHARE)


def _is_split(before: float, after: float, ratio: int, earlier: Array, all_week: bool) -> bool:
    """`earlier` has the sizes of the moves before the jump. `all_week` says that the price moves on Sundays too."""
    earlier = earlier[~np.isnan(earlier)]
    if len(earlier) < MIN_MOVES:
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
