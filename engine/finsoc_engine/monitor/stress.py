"""Stress from prices: recent volatility against a robust trailing baseline."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from finsoc_engine.arrays import Array
from finsoc_engine.monitor.grouped_scan import GroupedScan

HIGH_STRESS = 2.0
RECENT_MOVES = 3
BASELINE_MOVES = 48
MIN_MOVES = 8  # of history; the baseline is also renewed this often
MIN_MOVE = 0.005  # below this, no multiple of a quiet baseline counts as stress
MEDIAN_TO_SD = 1.4826
MAX_QUOTE_AGE = 86_400.0  # seconds for which a repeated price can still be the current one


def price_stress(
    scan: GroupedScan, price: Array, clock: Array | None, calm: float | None, factor: Array | None = None
) -> Array:
    """Stress per row, NaN while it is unknown. `clock` is in seconds; where it is unknown, turns are equally long.

    `factor` scales the price before each row, as a split does. It is NaN where the two cannot be compared.
    """
    known = (price > 0) & np.isfinite(price)
    before = scan.previous("price", price, known)
    if factor is not None:
        before = before * factor
    # A closed market repeats its price, which says nothing of volatility.
    fresh = known & (price != before)
    moved, turn = fresh & ~np.isnan(before), scan.turn.astype(float)
    elapsed = turn - scan.previous("priced in", turn, fresh)
    if clock is not None:
        seconds = clock - scan.previous("priced at", clock, fresh)
        timed = ~np.isnan(seconds)
        pace = scan.previous("seconds a turn", seconds / elapsed, moved & timed, 1)
        elapsed = np.where(timed, seconds, elapsed * pace)
    rows = np.flatnonzero(moved)
    size = np.abs(np.log(price[rows] / before[rows]))
    stress = np.full(len(price), np.nan)
    if len(rows):
        stress[rows] = _against_baseline(scan.only(rows), size, size / np.sqrt(np.maximum(elapsed[rows], 1)), calm)
    if clock is None:
        return stress
    # Agents may answer more often than prices come: a price holds until the next is due.
    current = elapsed < np.minimum(scan.previous("price interval", elapsed, moved), MAX_QUOTE_AGE)
    return np.where(moved | current, scan.latest("price stress", stress, moved), np.nan)


def _against_baseline(scan: GroupedScan, size: Array, scaled: Array, calm: float | None) -> Array:
    typical = np.nan if calm is None else calm / MEDIAN_TO_SD
    moves, at = with_history(scan, "moves", scaled, BASELINE_MOVES + RECENT_MOVES, typical)
    seen = scan.total("moves seen", np.ones(len(size), np.int8)) - RECENT_MOVES
    renewed = (seen % MIN_MOVES == 0) & (seen > 0)
    median = np.full(len(size), np.nan)
    if renewed.any():
        windows = sliding_window_view(moves, BASELINE_MOVES)[at[renewed] + 1 - RECENT_MOVES - BASELINE_MOVES]
        windows.sort()
        count = np.minimum(seen[renewed], BASELINE_MOVES) if calm is None else BASELINE_MOVES
        median[renewed] = windows[np.arange(len(windows)), count // 2]
    baseline = np.where(renewed, median, scan.previous("baseline", median, renewed, typical)) * MEDIAN_TO_SD
    multiple = _length(moves, at) / np.sqrt(RECENT_MOVES) / baseline
    travelled = _length(*with_history(scan, "sizes", size, RECENT_MOVES, 0))
    stress: Array = np.minimum(multiple, np.maximum(HIGH_STRESS * travelled / MIN_MOVE, 1))
    return stress


def with_history(scan: GroupedScan, name: str, values: Array, kept: int, fill: float) -> tuple[Array, Array]:
    """Each group's last `kept` values followed by its new ones, in one array, and where the new ones lie."""
    history = scan.carried(name, np.float32, (kept,), fill)
    if scan.single:
        rows = np.concatenate([history[scan.present], values[:, None]], axis=1, dtype=np.float32)
        history[scan.present] = rows[:, 1:]
        return rows.ravel(), np.arange(kept, rows.size, kept + 1)
    joined = np.empty(len(values) + kept * len(scan.first), np.float32)
    at = np.arange(len(values)) + kept * scan.opens.cumsum()
    windows = sliding_window_view(joined, kept, writeable=True)
    windows[at[scan.first] - kept], joined[at] = history[scan.present], values
    history[scan.present] = windows[at[scan.last] + 1 - kept]
    return joined, at


def _length(values: Array, at: Array) -> Array:
    length: Array = np.sqrt(sum(values.take(at - back).astype(float) ** 2 for back in range(RECENT_MOVES)))
    return length
