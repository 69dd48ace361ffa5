"""`check_world`: the checks that every world and mechanism must pass, built in or not."""

from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from finsoc_engine.arrays import take
from finsoc_engine.errors import FinsocError
from finsoc_engine.loop import Batch, Turn, outlook_after, play_turn, run_sync
from finsoc_engine.scenario import Scenario
from finsoc_engine.simulation import Simulation
from finsoc_engine.user_code import reporting_errors
from finsoc_engine.validation import validated
from finsoc_engine.world import World
from finsoc_engine.worlds.mechanisms import Mechanism
from finsoc_replays.progress_line import progress_line
from finsoc_replays.runner.job import Job
from finsoc_replays.store import Store
from finsoc_replays.verify import verify


@progress_line()
def check_world(world: str | type[World[Any]], mechanism: str | type[Mechanism] | None = None) -> None:
    """Raise FinsocError unless a world is pure, ends, plays alike in any batch, and verifies from its record.

    Give the world and its mechanism by name or as classes. By default it is checked with its first mechanism.
    """
    keys = {"world": world, "episodes": 2} | ({"mechanism": mechanism} if mechanism else {})
    scenario = validated(Scenario, keys, "check_world")
    simulation = Simulation.of(scenario)
    _require(simulation.description.horizon is not None, "its description has no horizon")
    with reporting_errors(f"Checking {scenario.world}"):
        run_sync(_check_steps(simulation))
    with TemporaryDirectory() as folder:
        verdict = verify(Job(scenario, Store(folder)).play())
    _require(verdict.ok and verdict.episodes == 2, f"its record does not verify: {verdict.differences}")


async def _check_steps(simulation: Simulation) -> None:
    world, described = simulation.world, {series.name for series in simulation.description.series}
    together, alone = Batch.start(simulation, 0, np.array([0, 1, 2])), Batch.start(simulation, 0, np.array([1]))
    ended = False
    while not ended:
        before = {name: values.copy() for name, values in together.state.items()}
        first, second = await play_turn(simulation, together), await play_turn(simulation, alone)
        for name, values in together.state.items():
            _require(len(values) == len(together), f"state {name!r} does not have the episode as its first axis")
            _require(values.tobytes() == before[name].tobytes(), f"a turn changed state {name!r} in place")

        row, ended = int(np.flatnonzero(together.episodes == 1)[0]), bool(second.ended[0])
        turn = first.batch.turn
        seen, seen_alone = (world.observe(played.batch.state, turn).series for played in (first, second))
        seen, seen_alone = (
            seen | outlook_after(simulation, first, seen),
            seen_alone | outlook_after(simulation, second, seen_alone),
        )
        _require(described <= seen.keys(), f"it does not observe {sorted(described - seen.keys())}")
        _check_names(simulation, first)
        for name, values in seen.items():
            same = np.allclose(values[row], seen_alone[name][0], rtol=1e-9, atol=1e-9, equal_nan=True)
            _require(same, f"{name!r} in turn {turn} depends on the batch")
        _require(first.ended[row] == ended, "when an episode ends depends on the batch")
        together, alone = first.batch.take(np.flatnonzero(~first.ended)), second.batch


def _check_names(simulation: Simulation, turn: Turn) -> None:
    world, description, state, number = simulation.world, simulation.description, turn.batch.state, turn.batch.turn
    happened = {event.kind for event in world.observe(state, number).events}
    undescribed = happened - {kind.name for kind in description.events}
    _require(not undescribed, f"it does not describe the events {sorted(undescribed)}")
    for step in turn.steps:
        if step.phase.signals:
            stances = world.stance(step.before, number, step.decisions.values)[step.decisions.ok]
            _require(np.isin(stances, (-1, 0, 1)).all(), f"`stance` must give -1, 0 or +1 in {step.phase.name!r}")
    if turn.ended.any():
        given = set(world.outcomes(take(state, np.flatnonzero(turn.ended)), number))
        described = {outcome.name for outcome in description.outcomes} | (
            {"success"} if description.verdicts else set()
        )
        _require(described <= given, f"its outcomes lack {sorted(described - given)}")
        _require(given <= {*described, "success"}, f"it does not describe the outcomes {sorted(given - described)}")


def _require(holds: bool | np.bool_, otherwise: str) -> None:
    if not holds:
        raise FinsocError(f"The world does not conform: {otherwise}.")
