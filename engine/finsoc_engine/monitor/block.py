"""The monitor's input: a block of turns, and the frame of rows that is cut from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.monitor.grouped_scan import GroupedScan
from finsoc_engine.monitor.holdings import Holdings
from finsoc_engine.monitor.quotes import Quotes

ABSENT = 2
"""The stance of an agent who gave no valid answer of its own."""


@dataclass(frozen=True)
class Block:
    """Consecutive turns of some episodes."""

    stance: Array  # (streams, turns, agents) of int8: -1, 0, +1 or ABSENT
    conviction: Array | None  # the same shape, 0 to 1; NaN where missing
    failed: Array  # (streams, turns): how many replies failed
    series: Mapping[str, Array]  # each (streams, turns). `price`, `fundamental`, `gap` and `stress` are read by name.


@dataclass(frozen=True)
class Packing:
    """Whose answers a grid holds, when its columns are not agents. In the order of pair, then turn."""

    agents: int
    place: Array  # in the flattened grid
    pair: Array  # group times agents, plus agent
    turn: Array


@dataclass(frozen=True)
class Frame:
    """A block as the detectors see it. A cell holds the answers about one asset in one turn.

    In a world each turn of a team is one cell. In a log it has as many as there were assets, perhaps none.
    """

    team: GroupedScan
    failed: Array  # per row of `team`, as are `series` and `answers`
    series: Mapping[str, Array]
    scan: GroupedScan
    stance: Array  # (cells, agents)
    conviction: Array | None
    place: Array | None = None  # each cell's row of `team`, unless the two are the same
    answers: Array | None = None
    own: Mapping[str, Array] = field(default_factory=dict)  # per cell: its asset's `price` and `stress`
    opening: Array | None = None  # per cell: the agents are only investing their cash
    packing: Packing | None = None
    abstained: Array | int = 0  # per row of `team`: agents who replied, but took no stance
    market_quotes: Quotes | None = None  # the overall price, at the rows of `team`
    own_quotes: Quotes | None = None  # each asset's price, at the cells
    holdings: Holdings | None = None  # in a log with positions or weights

    def pooled(self, values: Array) -> Array:
        """Per turn of a team, the sum over its cells."""
        return values if self.place is None else np.bincount(self.place, values, len(self.failed))

    def per_cell(self, values: Array) -> Array:
        return values if self.place is None else values.take(self.place)
