"""The chances of success from one round: with the agents, in a panic, and with a surrogate's bootstrap refits."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from finsoc_engine.arrays import Array, Bools
from finsoc_engine.simulation import Simulation
from finsoc_replays.forks.rollout import chances, in_panic
from finsoc_replays.forks.snapshots import Snapshots

PANIC_FORKS = 200
REFIT_FORK_SHARE = 0.1  # of the forks for one round and share


@dataclass(frozen=True)
class RoundChances:
    """Chances of success, with the shares as their last axis."""

    turn: int
    against_panic: Array
    each: Array | None = None  # by episode; None where no surrogate could be fitted
    trials: Array | None = None  # the forks behind those
    refitted: Array | None = None  # by refit


@dataclass(frozen=True)
class Refits:
    counts: Array  # (refits, episodes): how often each episode was drawn
    simulations: list[Simulation]  # by set-up. Place p of the sample is p + r × its size in refit r


@dataclass(frozen=True)
class RolloutRunner:
    sample: Snapshots
    subjects: Bools  # the episodes that are asked about
    shares: Array
    wanted_forks: int
    simulations: list[Simulation] | None  # by set-up
    refits: Refits | None = None

    @property
    def forks(self) -> Array:
        return np.where(self.subjects, ceil(self.wanted_forks / self.subjects.sum()), 0)

    def chances(self, turn: int, shares: Array) -> Array:
        assert self.simulations
        each: Array = chances(self.sample, self.simulations, turn, shares, self.forks)[self.subjects]
        return each

    def roll_out(self, turn: int) -> RoundChances:
        against_panic = self.against_panic(turn)
        if self.simulations is None:
            return RoundChances(turn, against_panic)
        each = self.chances(turn, self.shares)
        refitted = self._refitted(self.refits, turn, each, against_panic < 1) if self.refits else None
        return RoundChances(
            turn, against_panic, each, np.broadcast_to(self.forks[self.subjects, None], each.shape), refitted
        )

    def against_panic(self, turn: int) -> Array:
        running = self.subjects & (self.sample.turns >= turn)
        chosen = running & (np.cumsum(running) <= PANIC_FORKS)
        if not chosen.any():
            return np.zeros(len(self.shares))
        simulations = [in_panic(setup.simulation) for setup in self.sample.setups]
        forks = chosen * ceil(PANIC_FORKS / chosen.sum())
        mean: Array = chances(self.sample, simulations, turn, self.shares, forks)[chosen].mean(axis=0)
        return mean

    def _refitted(self, refits: Refits, turn: int, each: Array, unsure: Bools) -> Array:
        """No refit is played for a share that holds even against a panic."""
        weights = refits.counts if self.subjects.all() else np.broadcast_to(self.subjects * 1, refits.counts.shape)
        drawn = weights > 0
        forks = drawn * np.ceil(self.wanted_forks * REFIT_FORK_SHARE / drawn.sum(axis=1, keepdims=True)).astype(int)
        again = np.tile(each, (len(weights), 1, 1))
        again[..., unsure] = chances(self.sample, refits.simulations, turn, self.shares[unsure], forks)[
            :, self.subjects
        ]
        chance: Array = np.einsum("re,res->rs", weights[:, self.subjects], again) / weights.sum(axis=1, keepdims=True)
        return chance
