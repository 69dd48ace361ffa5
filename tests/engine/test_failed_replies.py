"""A failed reply is not a decision."""

import numpy as np
import pytest

from finsoc_engine import Scenario
from finsoc_engine.loop import Batch
from finsoc_engine.policy import Policy
from finsoc_engine.recording import record
from finsoc_engine.schema import DecisionStatus
from finsoc_engine.simulation import Simulation
from finsoc_engine.world import Decisions


class Failing(Policy):
    """Reports 0, but for the first seats of some rounds, where it fails with a value that must not count."""

    def __init__(self, failures):
        self.failures = failures

    async def decide(self, request):
        failed = request.who & (np.arange(request.who.shape[1]) < self.failures.get(request.turn, 0))
        return Decisions({"probability": failed * np.int8(100)}, request.who & ~failed)


async def tables(failures):
    ruled = Simulation.of(Scenario(world="bank-run"))
    simulation = Simulation.played_by(Failing(failures), ruled.world, ruled.description)
    found = {}
    async for turn in record(simulation, Batch.start(simulation, 0, np.arange(1)), turn_by_turn=True):
        for table, rows in turn:
            found.setdefault(table, []).append(rows)
    return found


@pytest.mark.parametrize(
    ("failures", "valid"),
    [
        ({1: 5}, True),
        ({1: 6}, False),
        (dict.fromkeys(range(1, 10), 2), True),
        ({**dict.fromkeys(range(1, 10), 2), 10: 1}, False),
    ],
)
async def test_too_many_failures_make_an_episode_invalid(failures, valid):
    (ending,) = (await tables(failures))["episodes"]
    assert (ending["valid"][0], ending["replies"][0], ending["failed"][0]) == (valid, 180, sum(failures.values()))


async def test_a_failed_reply_changes_nothing_and_counts_in_no_signal():
    found = await tables({1: 4})
    decisions, turn = found["decisions"][0], found["turns"][0]
    assert decisions["status"].tolist() == [DecisionStatus.FAILED] * 4 + [DecisionStatus.OK] * 11
    assert decisions["probability"].tolist() == [None] * 4 + [0] * 11
    assert (turn["answers"][0], turn["spread"][0], turn["withdrawn"][0]) == (11, 0, 0)
