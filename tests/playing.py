"""Playing scenarios in tests, with and without a store."""

import asyncio

import numpy as np

from finsoc_engine import Scenario
from finsoc_engine.loop import Batch
from finsoc_engine.recording import record
from finsoc_engine.schema import schema
from finsoc_engine.simulation import Simulation
from finsoc_replays import Catalogue, Job
from finsoc_replays.store.columns import to_arrow
from finsoc_replays.store.part import by_table


def played(episodes=(0,), turn_by_turn=False, **keys):
    """The rows of each table, as lists of dicts in the order of episode and turn."""
    scenario = Scenario(**keys)
    simulation = Simulation.of(scenario)
    columns = schema([simulation.description])

    async def collect():
        batch = Batch.start(simulation, scenario.seed, np.array(episodes))
        turns = record(simulation, batch, turn_by_turn)
        return [(name, to_arrow(rows, columns[name])) async for chunks in turns for name, rows in chunks]

    tables = {name: rows.to_pylist() for name, rows in by_table(asyncio.run(collect()))}
    return {name: sorted(tables.get(name, []), key=place) for name in columns}


def place(row):
    return [row.get(key) or 0 for key in ("episode", "turn", "phase")] + [str(row.get("kind"))]


def stored(store, name, **changes):
    """Run a built-in scenario into the store. `params__cash=2` sets `params.cash`."""
    scenario = Catalogue().get(name, {key.replace("__", "."): value for key, value in changes.items()})
    return Job(scenario, store).play()
