"""A price file's bars between two turns of a log, through which the agents kept the first turn's positions."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, ratio
from finsoc_engine.monitor.block import Frame
from finsoc_engine.monitor.grouped_scan import GroupedScan
from finsoc_engine.monitor.holdings import Holdings
from finsoc_engine.monitor.quotes import Quotes
from finsoc_engine.monitor.stress import DAY, WELL_UNDER


@dataclass(frozen=True)
class Interim:
    """What came after the turn before and ahead of a turn's own price. Stress is the highest, or NaN."""

    days: Array  # per turn: how many days had bars but no turn
    stress: Array  # per row of the holdings' scan: of its asset or of the market
    portfolio_stress: Array  # per turn: of the market, or the mean of what was held


def last_turn(scan: GroupedScan, name: str, values: Array) -> Array:
    """Return the values of each group's row before, and 0 for its first."""
    return scan.previous(f"last {name}", values, np.ones(values.shape, bool), 0)


def interim_of(frame: Frame, held: Holdings, of_market: Array | None, of_assets: Array | None) -> Interim:
    """Return the interim before each turn, given the stress at all of the market's quotes and at all of the assets'."""
    first, turns = frame.team.span.start, len(frame.failed)
    days, market, own = np.zeros(turns, np.int64), np.full(turns, np.nan), np.full(len(held.place), np.nan)
    mean, weight = market.copy(), last_turn(held.scan, "weight", held.weight)
    if frame.market_quotes and of_market is not None:
        _, turn, _, stress = _bars(frame.market_quotes, of_market, days)
        np.fmax.at(market, turn - first, stress)
    if frame.own_quotes and of_assets is not None:
        group, turn, day, stress = _bars(frame.own_quotes, of_assets, days)
        rows, keys = (held.scan.group << 32) + held.scan.turn, (group << 32) + turn
        row = np.minimum(rows.searchsorted(keys), len(rows) - 1)
        known = (rows[row] == keys) & ~np.isnan(stress)
        row, stress = row[known], stress[known]
        np.fmax.at(own, row, stress)
        # Assets have their worst days apart, so the mean is taken day by day.
        dates, date = np.unique((held.place[row] << 32) + day[known] + (1 << 31), return_inverse=True)
        means = ratio(np.bincount(date, weight[row] * stress), np.bincount(date, weight[row]))
        np.fmax.at(mean, dates >> 32, means.round(9))
    stated = frame.pooled(~np.isnan(frame.own["stress"])) > 0 if "stress" in frame.own else np.zeros(turns, bool)
    stated |= ~np.isnan(frame.series.get("stress", np.nan))
    own = np.where(stated.take(held.place), np.nan, np.fmax(own, market.take(held.place)))
    return Interim(days, own, np.where(stated, np.nan, np.fmax(market, mean)))


def _bars(quotes: Quotes, stress: Array, days: Array) -> tuple[Array, Array, Array, Array]:
    """Return the group, turn, day and stress of the bars between turns, and raise `days` to those that they fill."""
    scan, is_bar = quotes.scan, np.ones(len(stress), bool)
    is_bar[quotes.at] = False
    key = (scan.group.astype(np.int64) << 32) + scan.turn
    rows = np.flatnonzero((is_bar & ~np.isnan(quotes.delay))[:-1] & is_bar[1:] & (key[1:] == key[:-1]))
    if quotes.clock is None or not len(rows):
        return rows[:0], rows[:0], rows[:0], stress[:0]
    day, following = ((quotes.clock[at] // DAY).astype(np.int64) for at in (rows, rows + 1))
    # Bars within a day may be the rest of the last turn's own day.
    opens = np.diff(key[rows], prepend=-1) != 0
    is_rest = opens & (quotes.clock[rows + 1] - quotes.clock[rows] < DAY * WELL_UNDER)
    starts = np.flatnonzero(opens)
    filled = np.add.reduceat((following > day).astype(np.int64) - is_rest, starts)
    np.maximum.at(days, scan.turn[rows[starts]] - scan.span.start, filled)
    return key[rows] >> 32, scan.turn[rows], day, stress[rows]
