"""Gives a log's turns their prices from a price file, and the monitor every bar of it once, as it becomes known."""

import numpy as np

from finsoc_engine.arrays import Array, Rows, grouped, stacked, take
from finsoc_engine.monitor import MARKET
from finsoc_replays.logs.parsing.times import NO_TIME
from finsoc_replays.logs.price_lookup import PriceLookup, Series

MAX_MISMATCH = 0.1  # between a file's last price and the log's own, as a log ratio, if one is to continue the other
SECOND = 1e6
_NO_BARS: Rows = {name: np.empty(0, int) for name in ("turn", "asset", "clock", "price", "delay", "source")}


class PriceFeed:
    """Follows one log from its first turn. Its memory is a few numbers per asset."""

    def __init__(self) -> None:
        self._start = self._now = NO_TIME  # of the log's first turn, and of its latest
        self._only_asset: int | None = None  # of the first turn
        self._first_turn: dict[int, int] = {}  # in which each asset was mentioned
        self._fed: dict[tuple[int, int], int] = {}  # by asset and source, the time of the last bar that was given
        self._continued_from: dict[int, float] = {}  # the turn from which an asset's own prices continue the file's

    def fill(self, lookup: PriceLookup, rows: Rows, turns: Rows, assets: list[str], timed_from: int) -> Rows:
        """Set the `price` of the next turns and of their rows, and return their bars for `LogMonitor.read`.

        Turns that begin before `timed_from` have only a date.
        """
        begun, first = turns["time"].view(np.int64), int(turns["turn"][0])
        timed, now = begun >= timed_from, np.maximum(np.maximum.accumulate(begun), self._now)
        if self._start == NO_TIME:
            self._start = int(now[np.argmax(now != NO_TIME)])
        self._now = int(now[-1])
        turns["price"], rows["from_bars"] = np.full(len(now), np.nan), np.zeros(len(rows["turn"]))
        markets, bars = lookup.markets(now), [_NO_BARS]

        def feed(asset: int, source: int, series: Series, part: slice) -> None:
            if part.start < part.stop:
                bars.append(self._new_bars((asset, source), series, now[part], timed_from, first + part.start))

        for source, (series, part) in enumerate(markets, 1):
            turns["price"][part] = series.at(begun[part], timed[part])
            feed(MARKET, source, series, part)
        if first == 1 and len(mentioned := np.unique(rows["asset"][rows["turn"] == 1])) == 1:
            self._only_asset = int(mentioned[0])
        for lane, group in grouped(rows["asset"] + 1).items():
            asset, turn, own = lane - 1, rows["turn"][group], rows["price"][group]
            self._first_turn.setdefault(asset, int(turn[0]))
            listed, place = lookup.of(assets[asset]) if lane else None, turn - first
            # A file that names no asset may hold the history of a log's only asset.
            if not (known := listed or (lookup.of("") if asset == self._only_asset else None)):
                continue
            when = begun[place], timed[place]
            filed = known.at(*when)
            kept = np.isnan(filed) | self._continues(asset, turn, own, filed, known, when)
            if listed:
                rows["price"][group], rows["from_bars"][group] = np.where(kept, own, filed), ~kept
            elif self._continued_from.get(asset) != 1:
                continue
            elif first == 1:
                feed(asset, 1, known, slice(0, 1))
            for part in (part for series, part in markets if series is known):
                shown = kept & (own > 0) & (place >= part.start) & (place < part.stop)
                turns["price"][place[shown]] = own[shown]
        for asset, since in self._first_turn.items():
            if asset >= 0 and (listed := lookup.of(assets[asset])):
                feed(asset, 1, listed, slice(max(since - first, 0), len(now)))
        found = stacked(bars)
        return take(found, np.argsort(found["turn"], kind="stable"))

    def _continues(
        self, asset: int, turn: Array, own: Array, filed: Array, series: Series, when: tuple[Array, Array]
    ) -> Array:
        """Which rows keep their own price, since it continues a file that has had no bar since the log began."""
        if asset not in self._continued_from and len(priced := np.flatnonzero(own > 0)):
            fits = abs(np.log(own[priced[0]] / filed[priced[0]])) < MAX_MISMATCH
            self._continued_from[asset] = turn[priced[0]] if fits else np.inf
        continues: Array = turn >= self._continued_from.get(asset, np.inf)
        return continues & (series.latest(*when)[1] < self._start) if continues.any() else continues

    def _new_bars(self, key: tuple[int, int], series: Series, now: Array, timed_from: int, first: int) -> Rows:
        """The bars that were not given yet and are known by some turns, which are numbered from `first`."""
        index, place = series.since(self._fed.get(key, NO_TIME), now, timed_from)
        if not len(index):
            return _NO_BARS
        time, delay = series.time[index], series.age(index, now[place]) / SECOND
        if key not in self._fed:
            delay[: np.searchsorted(place, place[0], "right") - 1] = np.nan
        self._fed[key] = int(time[-1])
        bars = {"turn": first + place, "clock": time / SECOND, "price": series.price[index], "delay": delay}
        return bars | {"asset": np.full(len(index), key[0]), "source": np.full(len(index), key[1])}
