"""The emulator of one phase: a forest that finds similar views, and draws one of the answers given at them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.description import Phase
from finsoc_engine.policy import Request
from finsoc_engine.world import View
from finsoc_engine.worlds.funding.base import FundingWorld
from finsoc_replays.forks.emulator import trees
from finsoc_replays.forks.emulator.answers import Answers
from finsoc_replays.forks.emulator.coverage import Coverage
from finsoc_replays.forks.emulator.temperament import out_of_bag, temperaments
from finsoc_replays.forks.emulator.variants import FIRST_REFIT, REFITS

TREES, REFIT_TREES = 16, 3
MAX_ROWS = 6_000  # of the record, for one tree
MIN_GAIN = 6.0  # for splitting a small node, in variances of an answer's noise
HIDDEN = -0.1  # stands for a value that a view does not show


class PhaseModel:
    """Fitted to `answers`, of which the first `recorded` are from the record, and the rest from probes.

    `traits` are features shaped (places, seats). With `find_traits`, those that the answers show are added.
    """

    def __init__(
        self,
        world: FundingWorld[Any],
        phase: Phase,
        answers: Answers,
        recorded: int,
        traits: Sequence[Array],
        find_traits: bool,
    ) -> None:
        self.answers, self.traits, self._timed = answers, list(traits), world.tells_time(phase.role)
        self.coverage = Coverage(world, phase.role, answers.view, answers.turn)
        self.scores = y = answers.scores(phase)
        random, half = np.random.default_rng(0), min(0.6, MAX_ROWS / len(y))

        def features() -> Array:
            own = [trait[answers.place, answers.seat] for trait in self.traits]
            return self._features(answers.view, answers.turn, own, y.shape)

        if find_traits:
            self.traits += temperaments(features(), y, answers.place, answers.seat, traits[0].shape, half, random)
        x = features()
        noise = float(np.mean((y - out_of_bag(x, y, half, 3, random)) ** 2))
        kept = np.where(np.arange(len(y)) < recorded, MAX_ROWS / max(recorded, 1), 1)
        chosen = random.random((TREES + REFITS * REFIT_TREES, len(y))) < kept
        # Fits to random halves vary about as much as the fit to all the answers is uncertain.
        chosen[TREES:] &= np.repeat(random.random((REFITS, len(y))) < 0.5, REFIT_TREES, axis=0)
        chosen[~chosen.any(axis=1)] = True
        self._forest = trees.grow(x, y, chosen, MIN_GAIN * noise, 1)

    def _features(self, view: View, turn: Array | int, traits: list[Array], shape: tuple[int, ...]) -> Array:
        columns = [np.nan_to_num(view[name], nan=HIDDEN) for name in self.answers.view]
        x = np.empty((len(columns) + len(traits) + 1, *shape), np.float32)
        for row, values in enumerate([*columns, *traits, turn * self._timed]):
            x[row] = values
        return x.reshape(len(x), -1)

    def draw(self, request: Request, places: Array, variants: Array, purpose: str = "emulator") -> Array:
        """Return the index of an answer for each seat that is asked, in the order of `np.flatnonzero(request.who)`.

        `places` and `variants` are by episode. Each draw takes another tree, so the answers follow the whole forest.
        """
        seats, cells = request.who.shape[1], np.flatnonzero(request.who)
        x = self._features(request.view, request.turn, [trait[places] for trait in self.traits], request.who.shape)
        refit = variants - FIRST_REFIT
        first, count = np.where(refit < 0, 0, TREES + refit * REFIT_TREES), np.where(refit < 0, TREES, REFIT_TREES)
        luck = request.draws.uniform(request.turn, f"{purpose} {request.phase.name}", seats).take(cells)
        row = cells // seats
        tree = first.take(row) + (luck * 2**32).astype(np.int64) % count.take(row)
        forest = self._forest
        leaf = trees.leaves(forest, x, cells, tree)
        start = forest.start.take(leaf)
        drawn: Array = forest.rows.take(start + (luck * (forest.stop.take(leaf) - start)).astype(np.int32))
        return drawn
