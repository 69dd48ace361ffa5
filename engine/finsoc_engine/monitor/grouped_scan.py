"""Running sums and the like over many histories at once, carried from block to block.

Each is exact, so a result does not depend on where the blocks were cut.
"""

from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike

from finsoc_engine.arrays import Array, State

WINDOW_STEP = 64  # a rolling window holds between this many turns and twice as many


class GroupedScan:
    """Rows in the order of group, then turn. A group is one history: an episode, or one asset of a log."""

    def __init__(self, memory: State, count: int, group: Array, turn: Array, span: range) -> None:
        self._memory, self.count, self.group, self.turn, self.span = memory, count, group, turn, span
        self.single = len(span) == 1  # no group has two rows, so there is nothing to scan
        self.whole = len(group) == count * len(span)
        self._prefix = ""

    @classmethod
    def dense(cls, memory: State, count: int, span: range) -> "GroupedScan":
        group, turn = np.arange(count).repeat(len(span)), np.arange(span.start, span.stop)
        return cls(memory, count, group, turn[None].repeat(count, axis=0).ravel(), span)

    @cached_property
    def opens(self) -> Array:
        """Whether each row is its group's first."""
        opens = np.ones(len(self.group), bool)
        opens[1:] = self.group[1:] != self.group[:-1]
        return opens

    @cached_property
    def first(self) -> Array:
        return np.flatnonzero(self.opens)

    @cached_property
    def last(self) -> Array:
        return np.flatnonzero(np.roll(self.opens, -1))

    @cached_property
    def present(self) -> Array | slice:
        return slice(None) if self.whole else self.group if self.single else self.group[self.first]

    def only(self, rows: Array, prefix: str = "") -> "GroupedScan":
        """A scan of some rows. With a prefix, what it carries is kept apart from what others carry by those names."""
        scan = GroupedScan(self._memory, self.count, self.group[rows], self.turn[rows], self.span)
        scan._prefix = self._prefix + prefix
        scan.single, scan.whole = self.single, self.whole and scan.whole
        return scan

    def over(self, group: Array, turn: Array) -> "GroupedScan":
        """A scan of other rows over the same memory, of which a group may have any number in a turn."""
        scan = GroupedScan(self._memory, self.count, group, turn, self.span)
        scan.single = scan.whole = False
        return scan

    def carried(self, name: str, dtype: DTypeLike, shape: tuple[int, ...] = (), fill: float = 0) -> Array:
        """What every group keeps under this name, grown to fit new groups and agents. Change it in place."""
        kept = self._memory.get(name := self._prefix + name)
        if kept is None or kept.shape != (self.count, *shape):
            grown = np.full((self.count, *shape), fill, dtype)
            if kept is not None:
                grown[tuple(map(slice, kept.shape))] = kept
            kept = self._memory[name] = grown
        return kept

    def total(self, name: str, values: Array) -> Array:
        """The sum of each group's whole numbers so far, this row's included."""
        carried = self.carried(name, np.int64, values.shape[1:])
        if self.single or not len(values):
            sums: Array = carried[self.present] + values
            carried[self.present] = sums
            return sums
        sums = values.astype(np.int64)
        sums[self.first] += carried[self.present]
        if len(self.first) > 1:
            sums[self.first[1:]] -= np.add.reduceat(sums, self.first)[:-1]
        np.cumsum(sums, axis=0, out=sums)
        carried[self.present] = sums[self.last]
        return sums

    def previous(self, name: str, values: Array, known: Array, fill: float = np.nan) -> Array:
        """The latest known value in each group's earlier rows."""
        carried = self.carried(name, values.dtype, values.shape[1:], fill)
        if self.single or not len(values):
            earlier: Array = carried[self.present].copy()
            whole = values.dtype.kind == "i"  # for these, arithmetic is several times faster than a choice
            carried[self.present] = earlier + known * (values - earlier) if whole else np.where(known, values, earlier)
            return earlier
        earlier, usable = np.roll(values, 1, axis=0), np.roll(known, 1, axis=0)
        earlier[self.first], usable[self.first] = carried[self.present], True
        if not usable.all():
            places = np.arange(earlier.size, dtype=np.int32).reshape(earlier.shape)
            earlier = earlier.take(np.maximum.accumulate(places * usable + (places[0] * ~usable), axis=0))
        carried[self.present] = np.where(known[self.last], values[self.last], earlier[self.last])
        return earlier

    def latest(self, name: str, values: Array, known: Array, fill: float = np.nan) -> Array:
        """The latest known value in each group's rows so far, this row's included."""
        return np.where(known, values, self.previous(name, values, known, fill))

    def held(self, name: str, values: Array, rows: Array, fill: float = np.nan) -> Array:
        """As `latest`, for several series that are known in some rows. `values` is shaped (series, those rows)."""
        carried = self.carried(name, float, (len(values),), fill)
        if self.single:
            carried[self.group[rows]] = values.T
            return carried[self.present].T.copy()
        starts = np.concatenate([self.first, rows])
        order = np.argsort(starts, kind="stable")
        table = np.concatenate([carried[self.present].T, values], axis=1).take(order, axis=1)
        held = table.repeat(np.diff(starts[order], append=len(self.group)), axis=1)
        carried[self.present] = held[:, self.last].T
        return held

    def history(self, name: str, values: Array, kept: int, fill: float) -> tuple[Array, Array]:
        """Each group's last `kept` values followed by its new ones, in one array, and where the new ones lie."""
        history = self.carried(name, np.float32, (kept,), fill)
        if self.single:
            rows = np.concatenate([history[self.present], values[:, None]], axis=1, dtype=np.float32)
            history[self.present] = rows[:, 1:]
            return rows.ravel(), np.arange(kept, rows.size, kept + 1)
        joined = np.empty(len(values) + kept * len(self.first), np.float32)
        at = np.arange(len(values)) + kept * self.opens.cumsum()
        windows = sliding_window_view(joined, kept, writeable=True)
        windows[at[self.first] - kept], joined[at] = history[self.present], values
        history[self.present] = windows[at[self.last] + 1 - kept]
        return joined, at

    def cusum(self, name: str, steps: Array, reset: Array) -> Array:
        """A running sum of whole numbers that never falls below zero, and is zero wherever `reset` holds."""
        carried = self.carried(name, np.int64)
        if self.single or not len(steps):
            sums: Array = np.maximum(carried[self.present] + steps, 0) * ~reset
            carried[self.present] = sums
            return sums
        steps = steps.astype(np.int64)
        steps[self.first] += carried[self.present]
        steps *= ~reset
        # Each fresh start lies far below all before it, so one running minimum serves every stretch.
        starts = reset | self.opens
        climb: Array = np.cumsum(steps - (starts.astype(np.int64) << 40))
        climb -= np.minimum.accumulate(climb - np.maximum(steps, 0) * starts)
        carried[self.present] = climb[self.last]
        return climb

    def recent(self, name: str, values: Array, length: int = WINDOW_STEP) -> Array:
        """Sums over the last `length` to twice as many turns. Every group must have a row in every turn."""
        shape, span = values.shape[1:], self.span
        total, marks = self.carried(name, float, shape), self.carried(f"{name} marks", float, (2, *shape))
        sums = values.reshape(self.count, len(span), *shape)
        if self.single:
            sums = np.add(total, values, out=total)[:, None]
        else:
            sums = np.concatenate([total[:, None], sums], axis=1).cumsum(axis=1)[:, 1:]
            total[:] = sums[:, -1]
        ends = sums[:, -span.start % length :: length]
        known = np.concatenate([marks, ends], axis=1) if ends.shape[1] else marks
        step = np.arange(span.start - 1, span.stop - 1) // length
        recent: Array = sums - (known[:, :1] if self.single else known.take(step - step[0], axis=1))
        if ends.shape[1]:
            marks[:] = known[:, -2:]
        return recent.reshape(values.shape)
