"""Telling a portfolio's cash from its other assets, and from currencies that the log trades."""

import re

import numpy as np

from finsoc_engine.arrays import Array, Bools, Rows
from finsoc_replays.logs.actions import CallOutcome
from finsoc_replays.logs.names import name_key

_DOLLARS = "usd|usdc|usdt"
_CURRENCIES = "eur|gbp|jpy|chf|cad|aud|nzd|cny|cnh|rmb|hkd|sgd|inr|krw|twd|sek|nok|dkk|pln|czk|brl|mxn|zar|[€£¥]"
_CODE = rf"(?:{_DOLLARS}|{_CURRENCIES}|\$)"
_CASH = re.compile(rf"{_DOLLARS}|(?:{_CODE}[\W_]*)?cash(?:[\W_]*{_CODE}\W?)?")


class CashFinder:
    """Follows one log. A currency is cash in a log with other assets, until it has a price or a stated trade."""

    def __init__(self) -> None:
        self._other_from = np.inf  # the first turn with an asset that is no currency
        self._traded_from: dict[int, float] = {}  # by currency

    def find(self, rows: Rows, price: Array, assets: list[str]) -> Bools:
        """Return which rows of the next whole turns are cash, given each one's `price` and the assets' names."""
        asset, turn = rows["asset"], rows["turn"].astype(float)
        names = {number: name_key(assets[number]) for number in np.unique(asset).tolist() if number >= 0}
        cash = np.isin(asset, [number for number, name in names.items() if _CASH.fullmatch(name)])
        currencies = [number for number, name in names.items() if re.fullmatch(_CURRENCIES, name)]
        is_other = (asset >= 0) & ~cash & ~np.isin(asset, currencies)
        self._other_from = turn.min(initial=self._other_from, where=is_other)
        for number in currencies:
            own = np.flatnonzero(asset == number)
            traded = np.isin(rows["outcome"][own], (CallOutcome.BUY, CallOutcome.SELL)) | (np.abs(price[own] - 1) > 0)
            since = turn[own].min(initial=self._traded_from.get(number, np.inf), where=traded)
            self._traded_from[number] = since
            cash[own] = (turn[own] >= self._other_from) & (turn[own] < since)
        return cash
