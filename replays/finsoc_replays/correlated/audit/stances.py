"""A run's stances, laid out for comparing its agents."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from finsoc_engine.arrays import Array, Rows, row_sum
from finsoc_engine.monitor import ABSENT
from finsoc_engine.monitor.packing import stable_order
from finsoc_replays.correlated.audit.blocks import block_edges, block_products
from finsoc_replays.correlated.audit.holdings import HoldingsRecord


@dataclass(frozen=True)
class StanceMatrix:
    """A cell is one asset in one turn. Turns are numbered from 0 across the episodes, in `turns` and `step`."""

    agents: list[str]
    team_size: int
    assets: tuple[str, ...]
    turns: Rows  # `episode`, `turn`, `time`
    step: Array  # per cell, rising
    asset: Array  # per cell; -1 for none
    stress: Array  # per cell
    stance: Array  # (cells, agents)
    sure: Array  # (cells, agents): a conviction came with the stance
    order: Array | None  # (cells, agents): rises with the time of the answer; None where all answer at once
    price: Array  # per cell: its asset's
    market: Array  # per turn
    missing: Array  # per cell: some agent's reply failed
    warned: Array  # per cell: an alarm stood that makes `veto` block
    left_out: list[str]
    holdings: HoldingsRecord | None = None
    splits: tuple[tuple[int, int], ...] = ()  # the asset, or -1 for the overall price, and the turn

    @cached_property
    def present(self) -> Array:
        """Where there is a stance."""
        present: Array = self.stance != ABSENT
        return present

    @cached_property
    def sells(self) -> Array:
        """How many agents sell in each cell."""
        return row_sum(self.stance == -1)

    @cached_property
    def buys(self) -> Array:
        """How many agents buy in each cell."""
        return row_sum(self.stance == 1)

    @cached_property
    def series(self) -> Array:
        """A number for each cell's history: its asset in a log, and its episode in a world."""
        series: Array = self.asset + 1 if self.assets else self.turns["episode"][self.step]
        return series

    @cached_property
    def by_series(self) -> Array:
        """The cells in order of history, then of turn."""
        return stable_order(self.series)

    @cached_property
    def previous(self) -> Array:
        """The cell before each in its history, or -1."""
        order, previous = self.by_series, np.full(len(self.step), -1)
        previous[order[1:]] = np.where(np.diff(self.series[order]) == 0, order[:-1], -1)
        return previous

    @cached_property
    def shared_turns(self) -> int:
        """In how many turns two agents answered on one asset."""
        return int(np.count_nonzero(np.bincount(self.step[row_sum(self.present) > 1])))

    @cached_property
    def edges(self) -> Array:
        """The bounds of the blocks of turns, in cells."""
        return block_edges(self.step)

    @cached_property
    def block_overlap(self) -> Array:
        """How many cells each two agents share, shaped (blocks, agents, agents)."""
        return block_products(self.present, self.present, self.edges) * ~np.eye(len(self.agents), dtype=bool)

    @cached_property
    def overlap(self) -> Array:
        """How many cells each two agents share in all."""
        overlap: Array = self.block_overlap.sum(axis=0, dtype=float)
        return overlap
