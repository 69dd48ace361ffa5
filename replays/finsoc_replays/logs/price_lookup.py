"""Prices from outside the log, as they were known when each turn began."""

import hashlib

import numpy as np

from finsoc_engine.arrays import Array, Rows, grouped
from finsoc_replays.logs.names import name_key
from finsoc_replays.logs.parsing.price_file import Prices
from finsoc_replays.logs.parsing.times import DAY, NO_TIME

MAX_AGE_IN_GAPS = 1.5  # a price lasts for this many of the longest gap before it


class _Series:
    def __init__(self, time: Array, price: Array, daily: Array) -> None:
        self.time, self.price, self._daily = time, price, daily
        gaps = np.maximum.accumulate(np.diff(time, prepend=time[0]))
        self._ends = time + np.where(gaps > 0, gaps * MAX_AGE_IN_GAPS, DAY).astype(np.int64)

    def at(self, when: Array, timed: Array) -> Array:
        """The price known at each time, or NaN. To a time of day, a day's close is known once that day is over."""
        latest = np.searchsorted(self.time, when, "right") - 1
        delay = np.where(timed & self._daily[latest], DAY, 0)
        latest = np.searchsorted(self.time, np.where(when == NO_TIME, when, when - delay), "right") - 1
        return np.where((latest >= 0) & (when <= self._ends[latest] + delay), self.price[latest], np.nan)

    def next_due(self, timed: bool) -> int:
        """From when one more price would be used, if it came as soon as any of the last few did."""
        gaps = np.diff(self.time[-10:])
        return int(self.time[-1] + (gaps.min() if len(gaps) else 1) + (DAY if timed and self._daily[-1] else 0))


class PriceLookup:
    """Finds the price that was known when a turn began. Later prices never affect that turn."""

    def __init__(self, prices: Prices | None = None, source: str = "") -> None:
        self.prices, self.source = prices or Prices({}), source
        self._series = {
            name_key(name): _Series(time, self.prices.opens.get(name, price), self.prices.daily[name])
            for name, (time, price) in self.prices.series.items()
        }
        self._by_start = sorted(self._series.values(), key=lambda series: series.time[0])

    def __bool__(self) -> bool:
        return bool(self._series)

    def digest(self) -> str:
        """Return a hash of the prices."""
        digest = hashlib.sha256()
        for name, series in sorted(self._series.items()):
            digest.update(name.encode() + series.time.tobytes() + series.price.tobytes())
        for name in sorted(self.prices.daily):
            digest.update(self.prices.daily[name].tobytes())
        return digest.hexdigest()

    def fill(self, rows: Rows, turns: Rows, assets: list[str], timed_from: int) -> None:
        """Give turns the market's price and rows their asset's. Turns before `timed_from` have only a date."""
        begun = turns["time"].view(np.int64)
        timed = begun >= timed_from
        self._fill_market(turns, begun, timed)
        place = rows["turn"] - turns["turn"][0]
        for lane, group in grouped(rows["asset"] + 1).items():
            if lane and (series := self._series.get(name_key(assets[lane - 1]))):
                own = place[group]
                # Until its series begins, an asset keeps the log's own prices.
                started = begun[own] >= series.time[0]
                rows["price"][group[started]] = series.at(begun[own], timed[own])[started]

    def next_due(self, after: int, timed: bool) -> int | None:
        """When the next price is due, of the series that were up to date at some time."""
        return min((due for series in self._series.values() if (due := series.next_due(timed)) > after), default=None)

    def _fill_market(self, turns: Rows, begun: Array, timed: Array) -> None:
        """The series without a name is the market. Until a second series begins, the first stands for it."""
        first, *others = self._by_start
        alone = begun < others[0].time[0] if others else np.ones(len(begun), bool)
        market = self._series.get("")
        later = market.at(begun, timed) if market else np.nan
        turns["price"] = np.where(alone, first.at(begun, timed), later)
        turns["price_source"] = (~alone & (first is not market)).astype(float)
