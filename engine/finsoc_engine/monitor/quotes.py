"""All the prices behind a frame's rows: their own, and a price file's bars from before and between the turns."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from finsoc_engine.arrays import Array, Rows
from finsoc_engine.monitor.grouped_scan import GroupedScan

UNIT = 2.0**40  # returns are summed as whole numbers of this fraction, which is exact
MARKET = -2
"""The `asset` of a bar of the overall price. As in decisions, -1 stands for rows that name no asset."""


@dataclass(frozen=True)
class Jump:
    """A price that moved by about a split's ratio."""

    turn: int
    asset: int  # -1 for the overall price
    before: float
    after: float
    ratio: float
    is_split: bool  # if not, it counts as a real move
    since: float  # in seconds: positions that were stated before then are in the units from before a split

    @property
    def units(self) -> float:
        """What one unit from before the jump has become."""
        return (self.ratio if self.after < self.before else 1 / self.ratio) if self.is_split else 1


@dataclass(frozen=True)
class Quotes:
    """Prices in the order of group, then time. Compute over `scan`, and index the result with `at`."""

    scan: GroupedScan
    price: Array  # NaN in a row that only reads what the bars before it gave
    clock: Array | None = None  # in seconds since 1970; where it is unknown, turns are equally long
    factor: Array | float = 1.0  # scales the price before each row, as a split does. NaN: they cannot be compared
    at: Array | slice = field(default_factory=lambda: slice(None))  # the frame's own rows
    delay: Array | float = 0.0  # seconds from a bar to the turn that first saw it. NaN before its first turn
    source: Array | float = 0.0  # prices are compared only while this stays the same

    @cached_property
    def moves(self) -> tuple[Array, Array]:
        """Which quotes have a new price, and its log return: NaN for a repeated or a first price."""
        known = (self.price > 0) & np.isfinite(self.price)
        before = self.scan.previous("price", self.price, known) * self.factor
        fresh = known & (self.price != before)
        return fresh, np.log(np.where(fresh, self.price, np.nan) / before)

    @cached_property
    def returns(self) -> Array:
        """Per row of the frame, the log return since its group's row before, without splits. NaN until it has a price.

        Read it in every frame or in none.
        """
        fresh, move = self.moves
        steps = np.rint(np.where(np.isnan(move + self.delay), 0, move) * UNIT).astype(np.int64)
        level, is_own = self.scan.total("price level", steps), np.zeros(len(move), bool)
        is_own[self.at] = True
        change = (level - self.scan.previous("price level read", level, is_own, 0)) / UNIT
        return np.where(self.scan.total("prices seen", fresh) > 0, change, np.nan)[self.at]

    def earlier_returns(self, count: int) -> tuple[Array, Array]:
        """Return the groups whose bars from before their first turn came with this frame, and the last `count` log
        returns of those bars, shaped (groups, count): oldest first, and 0 where there are fewer."""
        move = self.moves[1]
        rows = np.flatnonzero(np.isnan(self.delay) & ~np.isnan(move))
        groups, which, sizes = np.unique(self.scan.group[rows], return_inverse=True, return_counts=True)
        place, returns = count + np.arange(len(rows)) - sizes.cumsum()[which], np.zeros((len(groups), count))
        returns[which[place >= 0], place[place >= 0]] = move[rows[place >= 0]]
        return groups, returns


def seconds(time: Array) -> Array:
    """Return times as a clock: seconds since 1970, and NaN for none."""
    clock: Array = (time - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    return clock


def with_bars(scan: GroupedScan, price: Array, clock: Array, bars: Rows, group: Array) -> Quotes:
    """Return a frame's prices, each turn's after the bars that became known by then. `group` is each bar's."""
    if not len(group):
        return Quotes(scan, price, clock)
    group, turn = np.concatenate([group, scan.group]), np.concatenate([bars["turn"], scan.turn])
    order, own = np.argsort(group * scan.span.stop + turn, kind="stable"), np.zeros(len(price))

    def merged(name: str, values: Array) -> Array:
        return np.concatenate([bars[name], values]).take(order)

    at = np.flatnonzero(order >= len(bars["turn"]))
    rows = scan.over(group.take(order), turn.take(order))
    return Quotes(
        rows, merged("price", price), merged("clock", clock), 1.0, at, merged("delay", own), merged("source", own)
    )
