"""What the price had done before each answer, and what it did next."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.monitor.momentum import HORIZONS, momentum
from finsoc_engine.monitor.splits import MIN_SHARED_JUMP
from finsoc_replays.correlated.audit.stances import StanceMatrix

LONGEST = HORIZONS[-1]


@dataclass(frozen=True)
class PriceMoves:
    """Per cell."""

    momentum: Array  # (cells, features): of the asset's own price and the market's, so far as they are known
    rules: "TrendRules | None"  # on its own price, or else the market's
    priced: Array  # one of the two is known
    next_return: Array  # to the asset's next price; NaN if there is none
    splits: int  # moves that were left out


def price_moves(answers: StanceMatrix) -> PriceMoves:
    """Return each cell's momentum and next return. A move across a share split is neither."""
    order, cells = answers.by_series, len(answers.step)
    features, priced = [np.empty((cells, 0), np.float32)], answers.price > 0
    next_return, splits, rules = np.full(cells, np.nan), 0, None
    turn = answers.turns["turn"]
    if priced.any():
        series = answers.series[order]
        before, after, splits = _log_returns(answers.price[order], series, turn[answers.step[order]], answers.splits)
        next_return[order] = np.expm1(after)
        returns, place = _spaced(before, series)
        place[order] = place.copy()
        features.append(momentum(returns).take(place, axis=0))
        rules = TrendRules(returns, place, answers.series)
    market = answers.market[answers.step]
    if ((market > 0) & (market != answers.price)).any():
        episode = answers.turns["episode"]
        returns, place = _spaced(_log_returns(answers.market, episode, turn, answers.splits)[0], episode)
        features.append(momentum(returns).take(place[answers.step], axis=0))
        rules = rules or TrendRules(returns, place[answers.step], episode[answers.step])
    return PriceMoves(np.concatenate(features, axis=1), rules, priced | (market > 0), next_return, splits)


def _log_returns(
    price: Array, series: Array, turn: Array, known: Sequence[tuple[int, int]]
) -> tuple[Array, Array, int]:
    """For rows in order of series and time: the move into each (0 if unknown), the move out (NaN), and the splits."""
    rows = np.flatnonzero(price > 0)
    move, kept = np.diff(np.log(price[rows])), np.diff(series[rows]) == 0
    large = np.flatnonzero(kept & (np.abs(move) > MIN_SHARED_JUMP))
    keys, ends = np.sort([(asset + 1 << 32) + at for asset, at in known]), rows[np.stack([large, large + 1])]
    # The overall price may stand for an asset's.
    passed = sum(keys.searchsorted(turn[ends] + own, "right") for own in (0, series[ends].astype(np.int64) << 32))
    splits = large[np.diff(passed, axis=0)[0] > 0]
    kept[splits] = False
    before, after = np.zeros(len(price)), np.full(len(price), np.nan)
    before[rows[1:][kept]] = after[rows[:-1][kept]] = move[kept]
    return before, after, len(splits)


def _spaced(returns: Array, series: Array) -> tuple[Array, Array]:
    """The series end to end, each after rows of no move, and each row's place. Very many short ones get less room."""
    number = np.cumsum(np.diff(series, prepend=series[0]) != 0)
    room = min(LONGEST, max(len(series), 500_000) // (int(number[-1]) + 1))
    place = np.arange(len(series)) + room * number + LONGEST + 1
    spaced = np.zeros(place[-1] + 1)
    spaced[place] = returns
    return spaced, place


class TrendRules:
    """Exact rules on a price: its sign against the price some rows ago, and against its average over as many."""

    count = 2 * LONGEST

    def __init__(self, returns: Array, place: Array, series: Array) -> None:
        self._level, self._place = returns.cumsum(), place
        self._total, starts = self._level.cumsum(), np.full(series.max() + 1, len(returns))
        np.minimum.at(starts, series, place)
        self._age = place - starts[series]

    def is_known(self, rule: Array, cells: Array) -> Array:
        """Return where the record goes back far enough for these rules."""
        known: Array = self._age[cells] > rule % LONGEST
        return known

    def sides(self, rule: Array, cells: Array) -> Array:
        """Return the side that these rules, numbered below `count`, take in these cells. The two broadcast."""
        at, (is_average, back) = self._place[cells], np.divmod(rule, LONGEST)
        start = at - back - 1
        past = np.where(is_average, (self._total[at] - self._total[start]) / (back + 1), self._level[start])
        sides: Array = np.sign((self._level[at] - past).round(7)).astype(np.float32)
        return sides * self.is_known(rule, cells)
