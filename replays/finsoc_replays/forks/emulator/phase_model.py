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
from finsoc_replays.forks.emulator.temperament import out_of_bag, outlying_seats, temperaments
from finsoc_replays.forks.emulator.variants import FIRST_REFIT, REFITS

TREES, REFIT_TREES = 16, 3
MAX_ROWS = 6_000  # of the record, for one tree
MIN_GAIN = 2.0  # for a split, in units of the answers' noise
MAX_LEAF, NOISY_LEAF = 32, 200  # rows in a leaf, and how many more where answers are mostly noise
HIDDEN = -0.1  # stands for a value that a view does not show


class PhaseModel:
    """Fitted to `answers`, of which the first `recorded` are from the record, and the rest from probes.

    `traits` are features shaped (places, seats). In the main phase, those that the answers show are added.
    The round is a feature if `timed`. The seats `apart`, and outlying ones, share no answers with other seats.
    """

    def __init__(
        self,
        world: FundingWorld[Any],
        phase: Phase,
        answers: Answers,
        recorded: int,
        traits: Sequence[Array],
        *,
        timed: bool,
        apart: Sequence[int] = (),
    ) -> None:
        self.answers, self.traits, self._timed = answers, list(traits), timed
        self.coverage = Coverage(world, phase, answers.view, answers.turn)
        self.scores = y = answers.scores(phase)
        random, half = np.random.default_rng(0), min(0.6, MAX_ROWS / len(y))

        def features() -> Array:
            own = [trait[answers.place, answers.seat] for trait in self.traits]
            return self._features(answers.view, answers.turn, own, y.shape)

        if phase.signals:
            self.traits += temperaments(features(), y, answers.place, answers.seat, traits[0].shape, half, random)
        x = features()
        errors = y - out_of_bag(x, y, half, 3, random)
        if phase.signals:
            apart = [*apart, *outlying_seats(errors, answers.place, answers.seat, traits[0].shape)]
        if apart:
            seats = np.indices(traits[0].shape)[1]
            self.traits.append(np.where(np.isin(seats, apart), seats, -1))
            x = features()
        squares = errors**2
        noise = float(squares @ squares / (squares.sum() + 1e-12))  # three variances, or more if surprises are rare
        kept = np.where(np.arange(len(y)) < recorded, MAX_ROWS / max(recorded, 1), 1)
        chosen = random.random((TREES + REFITS * REFIT_TREES, len(y))) < kept
        # Fits to random halves vary about as much as the fit to all the answers is uncertain.
        chosen[TREES:] &= np.repeat(random.random((REFITS, len(y))) < 0.5, REFIT_TREES, axis=0)
        chosen[:TREES] &= random.random((TREES, len(y))) < 0.8
        chosen[~chosen.any(axis=1)] = True
        shared = 1 + sum(not name.startswith("your") for name in answers.view)
        max_leaf = int(
            MAX_LEAF + NOISY_LEAF * (1 if phase.signals else 3) * min(squares.mean() / (y.var() + 1e-12), 1) ** 2
        )
        separating = len(x) - 1 if apart else -1
        self._forest = trees.grow(x, y, chosen, MIN_GAIN * noise, 1, shared=shared, max_leaf=max_leaf, apart=separating)

    def _features(self, view: View, turn: Array | int, traits: list[Array], shape: tuple[int, ...]) -> Array:
        names = sorted(self.answers.view, key=lambda name: name.startswith("your"))
        columns = [turn * self._timed, *(np.nan_to_num(view[name], nan=HIDDEN) for name in names), *traits]
        x = np.empty((len(columns), *shape), np.float32)
        for row, values in enumerate(columns):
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
