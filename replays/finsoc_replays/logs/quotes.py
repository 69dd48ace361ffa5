"""Prices from outside the log, as they stood at each turn."""

import hashlib

import numpy as np

from finsoc_engine.arrays import Array, Rows, grouped
from finsoc_replays.files.prices import Prices
from finsoc_replays.logs.names import name_key


class Quotes:
    def __init__(self, prices: Prices | None = None, source: str = "") -> None:
        self.prices, self.source = prices or Prices({}), source
        self._series = {name_key(name): series for name, series in self.prices.series.items()}
        # After its last price, a series lasts no longer than its longest gap.
        self._ends = {name: time[-1] + np.diff(time).max(initial=0) for name, (time, _) in self._series.items()}

    def __bool__(self) -> bool:
        return bool(self._series)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for name, (time, price) in sorted(self._series.items()):
            digest.update(name.encode() + time.tobytes() + price.tobytes())
        return digest.hexdigest()

    def fill(self, rows: Rows, turns: Rows, ended: Array, assets: list[str]) -> None:
        """Give turns the market's price and rows their asset's. A lone series stands for the market."""
        market = next(iter(self._series)) if len(self._series) == 1 else ""
        if market in self._series:
            turns["price"] = self._at(market, ended)
        time = ended[rows["turn"] - turns["turn"][0]]
        for lane, group in grouped(rows["asset"] + 1).items():
            if lane and (name := name_key(assets[lane - 1])) in self._series:
                rows["price"][group] = self._at(name, time[group])

    def _at(self, name: str, when: Array) -> Array:
        time, price = self._series[name]
        latest = np.searchsorted(time, when, "right") - 1
        return np.where((latest >= 0) & (when <= self._ends[name]), price[latest], np.nan)
