"""Which views lie near ones that the agents have answered. Elsewhere an emulator can only guess."""

from typing import Any

import numpy as np

from finsoc_engine.arrays import Array, Bools
from finsoc_engine.description import Phase
from finsoc_engine.world import View
from finsoc_engine.worlds.funding.base import FundingWorld

MIN_ANSWERS = 3
# Cells by locked share, other commitment, outflow, danger and round. Neighbours count, except in the locked share.
_SHAPE = (22, 6, 4, 11, 8)


class Coverage:
    """Built from the views and turns of the answers in one phase."""

    def __init__(self, world: FundingWorld[Any], phase: Phase, view: View, turn: Array) -> None:
        self._world, self._timed = world, world.tells_time(phase.role)
        counts = np.bincount(self.cells(view, turn).ravel(), minlength=int(np.prod(_SHAPE))).reshape(_SHAPE)
        if not phase.signals:  # other choices matter less, so any answer under about the same lock will do
            counts[:] = counts.sum(axis=(1, 2, 3, 4), keepdims=True)
        for own in (np.moveaxis(counts, axis, 0) for axis in range(1, 5)) if phase.signals else [counts[1:]]:
            before = own.copy()
            own[1:] += before[:-1]
            own[:-1] += before[1:]
        self._covered = counts.ravel() >= MIN_ANSWERS

    def cells(self, view: View, turn: Array | int) -> Array:
        """Return the number of each view's cell."""
        cues, context = self._world.cues(view), self._world.context
        locked = np.nan_to_num(view["locked_share"])
        steps = context.funders if context.funders <= 20 else 15
        scaled = (
            (locked > 0) + locked * steps,
            (cues.commitment - locked) * 5 + 0.5,
            cues.outflow * 3 + 0.5,
            cues.danger * 5 + 5,
            np.asarray(self._timed * (turn - 1) * min(_SHAPE[-1] / context.rounds, 1)),
        )
        cells: Array = np.zeros((), np.int32)
        for values, size in zip(scaled, _SHAPE, strict=True):
            cells = cells * size + np.clip(values + 1e-6, 0, size - 1).astype(np.int32)
        return cells

    def covers(self, view: View, turn: int) -> Bools:
        """Return whether each view has enough answers in and around its cell."""
        return self._covered.take(self.cells(view, turn))
