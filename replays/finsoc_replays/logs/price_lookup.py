"""Prices from outside the log, as they were known when each turn began."""

import hashlib

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_replays.logs.names import name_key
from finsoc_replays.logs.parsing.price_file import Prices
from finsoc_replays.logs.parsing.times import DAY, NO_TIME

MAX_AGE_IN_GAPS = 1.5  # a price lasts for this many of the longest gap before it


class Series:
    """One asset's prices, at rising times in microseconds. `daily` marks a day's close, dated at the day's start."""

    def __init__(self, time: Array, price: Array, daily: Array) -> None:
        self.time, self.price, self._daily = time, price, daily
        gaps = np.maximum.accumulate(np.diff(time, prepend=time[0]))
        self._lasts = np.where(gaps > 0, gaps * MAX_AGE_IN_GAPS, DAY).astype(np.int64)

    def latest(self, when: Array, timed: Array) -> tuple[Array, Array]:
        """The latest bar at each time (or -1), and since when it is known: a close, to a time of day, the next day."""
        latest = np.searchsorted(self.time, when, "right") - 1
        delay = np.where(timed & self._daily[latest], DAY, 0)
        latest = np.searchsorted(self.time, np.where(when == NO_TIME, when, when - delay), "right") - 1
        return latest, self.time[latest] + delay

    def at(self, when: Array, timed: Array) -> Array:
        """The price known at each time, or NaN."""
        latest, since = self.latest(when, timed)
        return np.where((latest >= 0) & (when <= since + self._lasts[latest]), self.price[latest], np.nan)

    def age(self, index: Array, when: Array) -> Array:
        """How long before each time its bar is dated, or 0 where that bar has expired."""
        age = when - self.time[index]
        return np.where(age <= self._lasts[index] + self._daily[index] * DAY, age, 0)

    def since(self, after: int, now: Array, timed_from: int) -> tuple[Array, Array]:
        """The bars later than `after` that are known by some rising times, and the first of those that knows each."""
        index = np.arange(*np.searchsorted(self.time, [after, now[-1]], "right"))
        place = np.searchsorted(now, self.time[index])
        waits = self._daily[index] & (now[place] >= timed_from)
        place = np.maximum.accumulate(np.searchsorted(now, self.time[index] + waits * DAY))
        return index[place < len(now)], place[place < len(now)]

    def next_due(self, timed: bool) -> int:
        """From when one more price would be used, if it came as soon as any of the last few did."""
        gaps = np.diff(self.time[-10:])
        return int(self.time[-1] + (gaps.min() if len(gaps) else 1) + (DAY if timed and self._daily[-1] else 0))


class PriceLookup:
    """Finds the price that was known when a turn began. Later prices never affect that turn."""

    def __init__(self, prices: Prices | None = None, source: str = "") -> None:
        self.prices, self.source = prices or Prices({}), source
        self._series = {
            name_key(name): Series(time, self.prices.opens.get(name, price), self.prices.daily[name])
            for name, (time, price) in self.prices.series.items()
        }
        self._found: dict[str, Series | None] = {}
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

    def of(self, asset: str) -> Series | None:
        """Return an asset's series, if the file has one. The asset "" is the market."""
        if asset not in self._found:
            self._found[asset] = self._series.get(name_key(asset))
        return self._found[asset]

    def next_due(self, after: int, timed: bool) -> int | None:
        """When the next price is due, of the series that were up to date at some time."""
        return min((due for series in self._series.values() if (due := series.next_due(timed)) > after), default=None)

    def markets(self, now: Array) -> list[tuple[Series, slice]]:
        """Return each series that stands for the market, and at which of some rising times.

        The series without a name is the market. Until a second series begins, the first stands for it.
        """
        (first, *others), market = self._by_start, self.of("")
        alone = int(np.searchsorted(now, others[0].time[0])) if others and first is not market else len(now)
        return [(first, slice(0, alone)), *([(market, slice(alone, len(now)))] if market else [])]
