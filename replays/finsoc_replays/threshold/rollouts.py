"""Playing forks to their end without recording them."""

import asyncio
from typing import Any, cast

import numpy as np

from finsoc_engine.arrays import Bools
from finsoc_engine.funding.world import FundingWorld
from finsoc_engine.loop import Batch, play_turn
from finsoc_engine.society import Society


def funding_world(society: Society) -> FundingWorld[Any]:
    return cast(FundingWorld[Any], society.world)


def successes(society: Society, batch: Batch) -> Bools:
    """Whether each row of the batch ends in success."""
    return asyncio.run(_successes(society, batch))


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
