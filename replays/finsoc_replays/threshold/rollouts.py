"""Playing forks to their end without recording them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from finsoc_engine.arrays import Array, Bools
from finsoc_engine.description import Frozen
from finsoc_engine.funding.rules import LEAVING
from finsoc_engine.loop import Batch, batch_size, finish, play_turn
from finsoc_engine.policy import Policy, Request
from finsoc_engine.society import Society
from finsoc_engine.world import Decisions
from finsoc_replays.threshold.sample import Sample, funding_world

WARM_BYTES = 30_000_000  # once glibc has freed a block this large, it stops handing each batch's memory back


def successes(society: Society, batch: Batch) -> Bools:
    """Whether each row of the batch ends in success."""
    return finish(_successes(society, batch))


async def _successes(society: Society, batch: Batch) -> Bools:
    world, rows, won = funding_world(society), np.arange(len(batch)), np.zeros(len(batch), bool)
    while len(rows):
        turn = await play_turn(society, batch)
        batch = turn.batch
        if turn.ended.any():
            won[rows] = world.succeeded(batch.state, batch.turn)
            going_on = np.flatnonzero(~turn.ended)
            batch, rows = batch.take(going_on), rows[going_on]
    return won


def chances(sample: Sample, societies: Sequence[Society], turn: int, shares: Array, forks: Array) -> Array:
    """Each episode's chance of success with each share locked from `turn`, over its number of `forks`.

    An episode that has ended by then keeps its outcome. Every share meets the same replicates. `forks` may have a
    first axis of copies of the sample, whose places then run on from one copy to the next.
    """
    np.empty(WARM_BYTES, np.uint8)
    wins, copies = np.zeros((forks.size, len(shares))), np.arange(0, forks.size, len(sample))[:, None]
    for track, society in zip(sample.tracks, societies, strict=True):
        if turn <= len(track.starts):
            start = track.starts[turn - 1]
            finish(_count_wins(society, start, (copies + start.episodes).ravel(), shares, forks.ravel(), wins))
    won = wins.reshape(*forks.shape, len(shares)) / np.maximum(forks, 1)[..., None]
    return np.where((sample.turns < turn)[:, None], sample.success[:, None], won)


async def _count_wins(society: Society, start: Batch, places: Array, shares: Array, forks: Array, wins: Array) -> None:
    world, turn, size = funding_world(society), start.turn + 1, batch_size(society)
    ends = np.cumsum(forks[places])
    total = int(ends[-1]) * len(shares)
    for first in range(0, total, size):
        fork, share = np.divmod(np.arange(first, min(first + size, total)), len(shares))
        row = np.searchsorted(ends, fork, side="right")
        batch = start.take(row % len(start))
        draws = batch.draws.redrawn(ends[row] - fork, turn)
        state = world.lock(batch.state, turn, shares[share], draws)
        batch = replace(batch, episodes=places[row], draws=draws, state=state)
        np.add.at(wins, (batch.episodes, share), await _successes(society, batch))


class Panic(Policy[Frozen]):
    """The worst case: every funder who can asks for its money at once, gives notice, and commits nothing."""

    def __init__(self, society: Society) -> None:
        self._world = funding_world(society)

    async def decide(self, request: Request) -> Decisions:
        values = request.blank_reply()
        if request.phase.signals:
            values["probability"][:] = self._world.defensive(np.array(100))
        else:
            values["action"][:] = request.phase.name in (*LEAVING, "launch")
        return Decisions(values, request.who)


def in_panic(society: Society) -> Society:
    return Society.played_by(Panic(society), society.world, society.description)
