"""Playing forks to their end without recording them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from finsoc_engine.arrays import Array, Bools
from finsoc_engine.description import Frozen, Phase
from finsoc_engine.loop import Batch, batch_size, play_turn, run_sync
from finsoc_engine.policy import Policy, Request
from finsoc_engine.simulation import Simulation
from finsoc_engine.world import Decisions
from finsoc_engine.worlds.funding.base import FundingWorld
from finsoc_replays.forks.allocator import keep_freed_memory
from finsoc_replays.forks.snapshots import Snapshots, funding_world


def successes(simulation: Simulation, batch: Batch) -> Bools:
    """Whether each row of the batch ends in success."""
    return run_sync(_successes(simulation, batch))


async def _successes(simulation: Simulation, batch: Batch) -> Bools:
    """A row leaves the batch when it ends, or as soon as it can no longer fail."""
    world, success, running = funding_world(simulation), np.ones(len(batch), bool), np.arange(len(batch))
    ended = np.zeros(len(batch), bool)
    while len(rows := np.flatnonzero(~ended & (batch.state["locked"] < world.safe_lock(batch.state, batch.turn + 1)))):
        if len(rows) < len(batch):
            batch, running = batch.take(rows), running[rows]
        turn = await play_turn(simulation, batch)
        batch, ended = turn.batch, turn.ended
        success[running[ended]] = world.succeeded(batch.state, batch.turn)[ended]
    return success


def chances(sample: Snapshots, simulations: Sequence[Simulation], turn: int, shares: Array, forks: Array) -> Array:
    """Each episode's chance of success with each share locked from `turn`, over its number of `forks`.

    An episode that has ended by then keeps its outcome. Every share meets the same replicates. `forks` may have a
    first axis of copies of the sample, whose places then run on from one copy to the next.
    """
    keep_freed_memory()
    wins, copies = np.zeros((forks.size, len(shares))), np.arange(0, forks.size, len(sample))[:, None]
    for setup, simulation in zip(sample.setups, simulations, strict=True):
        if turn <= len(setup.starts):
            start = setup.starts[turn - 1]
            run_sync(_count_wins(simulation, start, (copies + start.episodes).ravel(), shares, forks.ravel(), wins))
    won = wins.reshape(*forks.shape, len(shares)) / np.maximum(forks, 1)[..., None]
    return np.where((sample.turns < turn)[:, None], sample.success[:, None], won)


async def _count_wins(
    simulation: Simulation, start: Batch, places: Array, shares: Array, forks: Array, wins: Array
) -> None:
    world, turn, size = funding_world(simulation), start.turn + 1, batch_size(simulation)
    # Forks that cannot fail are counted without being played. They would be the longest, too.
    safe = np.tile(
        shares * world.context.funding >= world.safe_lock(start.state, turn)[:, None], (len(places) // len(start), 1)
    )
    wins[places] += safe * forks[places, None]
    ends, step = np.cumsum(forks[places]), max(1, size // max(1, (~safe).sum(axis=1).max()))
    for first in range(0, int(ends[-1]), step):
        fork = np.arange(first, min(first + step, ends[-1]))
        row = np.searchsorted(ends, fork, side="right")
        copies, share = np.nonzero(~safe[row])
        if len(copies):
            batch = start.take(row % len(start))
            draws = batch.draws.redrawn(ends[row] - fork, turn)
            state = world.lock(batch.state, turn, shares[share], draws, copies)
            batch = replace(replace(batch, episodes=places[row], draws=draws, state={}).take(copies), state=state)
            np.add.at(wins, (batch.episodes, share), (await _successes(simulation, batch)).astype(float))


def extreme_reply(world: FundingWorld[Any], phase: Phase, best: bool = False) -> dict[str, int]:
    """Return the answer in a phase that does success most harm, or with `best` most good. A founder always launches."""
    if phase.signals:
        return {"probability": int(world.defensive(np.array(0 if best else 100)))}
    return {"action": int(phase.name == "launch" or (phase.name in world.mechanism.leaving_phases) != best)}


class Panic(Policy[Frozen]):
    """The worst case: every funder who can asks for its money at once, gives notice, and commits nothing."""

    def __init__(self, simulation: Simulation) -> None:
        self._world = funding_world(simulation)

    async def decide(self, request: Request) -> Decisions:
        values = request.blank_reply()
        for name, value in extreme_reply(self._world, request.phase).items():
            values[name][:] = value
        return Decisions(values, request.who)


def in_panic(simulation: Simulation) -> Simulation:
    return Simulation.played_by(Panic(simulation), simulation.world, simulation.description)
