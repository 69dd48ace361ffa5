"""Like cells play as one batch, and each must give the rows that it gives alone."""

import asyncio

import numpy as np
import pyarrow as pa
import pytest

from finsoc_engine.cells import like_cells, start_cells
from finsoc_engine.recording import record
from finsoc_engine.scenario import Scenario
from finsoc_engine.schema import schema
from finsoc_engine.simulation import Simulation, build_world
from finsoc_engine.worlds.funding.bank_run import BankRun
from finsoc_replays.store.columns import to_arrow
from finsoc_replays.store.part import by_table


def cells_of(*scenarios):
    return {cell: (scenario, Simulation.of(scenario)) for cell, scenario in enumerate(scenarios)}


def played(cells, batches):
    async def chunks():
        for episodes in batches:
            async for some in record(*start_cells(cells, episodes % len(cells), episodes, episodes // len(cells))):
                pieces.extend((table, to_arrow(rows, columns[table])) for table, rows in some)

    pieces, columns = [], schema([cells[0][1].description])
    asyncio.run(chunks())
    tables = {name: rows.select(sorted(rows.column_names)) for name, rows in by_table(pieces)}
    return {name: rows.sort_by([(key, "ascending") for key in rows.column_names]) for name, rows in tables.items()}


@pytest.mark.parametrize(
    ("world", "mechanism", "params"),
    [
        *(("bank-run", mechanism, {"rounds": 5}) for mechanism in ("paid", "insurance", "fee", "suspension")),
        ("rollover", "paid", {"cash": 0.6}),
        ("crowdfunding", "paid", {"goal": 9}),
        (
            "market",
            "none",
            {"rounds": 6, "commentary": "adversarial", "portfolio_spread": 1, "cash": 300, "credulity": 0.5},
        ),
        ("billing", "none", {"rounds": 6, "coupling": 0.5}),
        ("desk", "average", {"days": 6, "spike_at": 3}),
    ],
)
def test_cells_that_differ_in_every_episode_param_play_together_as_they_do_alone(world, mechanism, params):
    first = Scenario(world=world, mechanism=mechanism, params=params)
    built = build_world(first)
    others = {name: 1.01 * getattr(built.params, name) for name in built.episode_params - {"regime"}}
    cells = cells_of(first, first.model_copy(update={"params": params | others, "seed": 9}))
    assert list(like_cells(cells)) == [[0, 1]]
    together, alone = played(cells, [np.arange(8)]), played(cells, [np.arange(0, 8, 2), np.arange(1, 8, 2)])
    assert together.keys() == alone.keys()
    assert [name for name in alone if not pa.Table.equals(together[name], alone[name])] == []


class OwnBank(BankRun):
    pass


def test_cells_stay_apart_where_the_size_the_forecast_or_the_code_differs():
    def bank(world="bank-run", **params):
        return Scenario(world=world, params=params)

    alike, fitted, larger = [bank(cash=1.2), bank(cash=1.3)], bank(), bank(cash=1.2, depositors=16)
    cells = cells_of(*alike, fitted, larger, bank(OwnBank, cash=1.2), bank(OwnBank, cash=1.3))
    assert list(like_cells(cells)) == [[0, 1], [2], [3], [4], [5]]
