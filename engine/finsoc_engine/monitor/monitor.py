"""The one monitor. It never looks ahead, and gives the same result however the blocks are cut."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, Rows, take
from finsoc_engine.description import Description
from finsoc_engine.monitor import convergence, intervals, limits, stress
from finsoc_engine.monitor.block import Block
from finsoc_engine.monitor.signals import opinion


@dataclass(frozen=True)
class Reading:
    signals: dict[str, Array]  # each of SIGNALS, shaped (streams, turns)
    alarms: Rows  # rows of the `alarms` table, with `stream` in place of `episode`


class Monitor:
    def __init__(self, description: Description, streams: int, agents: int) -> None:
        self._description = description
        self._next_turn = 1
        self._stress = stress.start(streams, description.calm_volatility)
        self._convergence = convergence.start(streams, agents)
        self._intervals = [intervals.start(streams) for _ in range(1 + len(description.limits))]

    def read(self, block: Block) -> Reading:
        """Take the next turns of every stream."""
        seen, strain = opinion(block), self._strain(block)
        found, self._convergence = convergence.find(self._convergence, block, seen, strain, self._description)
        findings = [found, *(limits.find(limit, block) for limit in self._description.limits)]
        changes = []
        for place, finding in enumerate(findings):
            rows, self._intervals[place] = intervals.changes(self._intervals[place], finding, self._next_turn)
            changes.append(rows)
        self._next_turn += block.failed.shape[1]
        signals = {
            "answers": seen.answers,
            "stances": (seen.counts > 0).sum(axis=0),
            "diversity": seen.diversity,
            "spread": seen.spread,
            "stress": strain,
        }
        return Reading(signals, {name: np.concatenate([rows[name] for rows in changes]) for name in changes[0]})

    def keep(self, streams: Array) -> None:
        """Go on with these streams only."""
        self._stress, self._convergence = take(self._stress, streams), take(self._convergence, streams)
        self._intervals = [take(carried, streams) for carried in self._intervals]

    def _strain(self, block: Block) -> Array:
        if "stress" in block.series:
            return block.series["stress"]
        if "price" not in block.series:
            return np.full(block.failed.shape, np.nan)
        strain, self._stress = stress.price_stress(self._stress, block.series["price"])
        return strain
