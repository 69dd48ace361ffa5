"""Playing like cells of a sweep as one batch, since a batch has a fixed cost however few episodes it holds."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.loop import Batch
from finsoc_engine.scenario import Scenario
from finsoc_engine.simulation import Simulation
from finsoc_engine.user_code import is_built_in

Cells = Mapping[int, tuple[Scenario, Simulation]]
"""Some cells of a run, by number."""


def like_cells(cells: Cells) -> Iterable[list[int]]:
    """Return the cells' numbers, in groups that differ only in their seed and their world's `episode_params`."""
    groups: dict[Hashable, list[int]] = {}
    for cell, (scenario, simulation) in cells.items():
        groups.setdefault(_shared(scenario, simulation) or cell, []).append(cell)
    return groups.values()


def _shared(scenario: Scenario, simulation: Simulation) -> Hashable | None:
    """None for a cell that plays alone: users' code and prompts expect plain parameters."""
    world, description = simulation.world, simulation.description
    built_in = is_built_in(type(world)) and scenario.mechanism in ("none", *world.mechanisms)
    if (
        not built_in
        or description.detectors
        or any(seats.kind not in ("rule", "script") for seats in description.seats)
    ):
        return None
    params = world.params.model_dump_json(exclude=set(world.episode_params))
    # A funding world has other series where its parameters are those that its forecast was fitted on.
    series = tuple(measure.name for measure in description.series)
    return scenario.model_dump_json(exclude={"seed", "params"}), params, series


def start_cells(cells: Cells, cell: Array, episodes: Array, replicates: Array) -> tuple[Simulation, Batch]:
    """Return what plays some episodes of like cells, given each one's cell, number in the run and replicate."""
    numbers, places = np.unique(cell, return_inverse=True)
    scenarios, simulations = zip(*(cells[number] for number in numbers.tolist()), strict=True)
    simulation, seeds = simulations[0], np.array([scenario.seed for scenario in scenarios])
    if len(numbers) == 1:
        return simulation, Batch.start(simulation, seeds[0], episodes, replicates)
    simulation = replace(simulation, world=simulation.world.with_cells([other.world for other in simulations], places))
    return simulation, Batch.start(simulation, seeds[places], episodes, replicates)
