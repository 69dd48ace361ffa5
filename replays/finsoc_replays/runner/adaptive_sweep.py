"""A sweep that plays only the episodes which bear on where its success rate crosses one half."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from finsoc_engine.arrays import Array, Bools
from finsoc_replays.runner.plan import Plan
from finsoc_replays.runner.progress import INVALID, Progress
from finsoc_replays.stats.boundary import Evidence, next_plays


@dataclass(frozen=True)
class SweepAxis:
    """The cells that differ in one numeric key alone, in its rising order."""

    others: dict[str, Any]
    cells: list[int]
    evidence: Evidence

    def add(self, place: int, seeds: Array, outcomes: Array) -> None:
        """Record some seeds' outcomes at the grid's value number `place`."""
        self.evidence.add(place, seeds, np.where(outcomes == INVALID, np.nan, outcomes))


def sweep_axes(cells: Sequence[dict[str, Any]], key: str, seeds: int) -> list[SweepAxis]:
    """Group a sweep's cells, given as their values, into axes along `key`."""
    groups: dict[str, tuple[dict[str, Any], list[int]]] = {}
    for place, values in enumerate(cells):
        others = {name: value for name, value in values.items() if name != key}
        groups.setdefault(repr(others), (others, []))[1].append(place)
    ordered = [(others, sorted(places, key=lambda place: cells[place][key])) for others, places in groups.values()]
    return [
        SweepAxis(others, places, Evidence([cells[place][key] for place in places], seeds))
        for others, places in ordered
    ]


def search_rounds(plan: Plan, progress: Progress) -> Iterator[Bools]:
    """Yield a mask of the episodes to play in each round. A resumed search repeats its rounds, to the same end."""
    axes = sweep_axes(plan.values, plan.boundary or "", plan.scenarios[0].episodes)
    while plays := [(axis, place, seeds) for axis in axes for place, seeds in next_plays(axis.evidence)]:
        wanted = np.zeros(plan.episodes, bool)
        for axis, place, seeds in plays:
            wanted[plan.numbering.episode(axis.cells[place], seeds)] = True
        yield wanted
        for axis, place, seeds in plays:
            axis.add(place, seeds, progress.outcomes[plan.numbering.episode(axis.cells[place], seeds)])
