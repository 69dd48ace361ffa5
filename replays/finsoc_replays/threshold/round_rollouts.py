"""The chances of success from one round: with the agents, in a panic, and with an emulator's variants."""

from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

import numpy as np

from finsoc_engine.arrays import Array, Bools
from finsoc_engine.simulation import Simulation
from finsoc_replays.forks.emulator import Emulator
from finsoc_replays.forks.emulator.variants import BEST, ESTIMATE, FIRST_REFIT, VARIANTS, WORST
from finsoc_replays.forks.rollout import chances, in_panic
from finsoc_replays.forks.snapshots import Snapshots

PANIC_FORKS = 200
VARIANT_FORKS, MIN_VARIANT_FORKS = 200, 30
Z = 2.0  # standard errors in half a 95% interval


class EmulatorError(NamedTuple):
    """How far the true chance of success may be from an emulator's, by share."""

    drop: Array  # if agents give the worst answers at the views that no answer covers
    rise: Array  # if they give the best
    margin: Array  # half a 95% interval, for the noise in the answers that there are


@dataclass(frozen=True)
class RoundChances:
    """Chances of success, with the shares as their last axis."""

    turn: int
    against_panic: Array
    each: Array  # by episode
    trials: Array  # the forks behind those
    error: EmulatorError | None = None
    alike: bool = False  # the episodes are known to differ in little but their luck


@dataclass(frozen=True)
class RolloutRunner:
    sample: Snapshots
    subjects: Bools  # the episodes that are asked about
    shares: Array
    wanted_forks: int
    simulations: list[Simulation]  # by set-up
    emulated: bool = False  # whether to play the variants of the emulator in their seats too
    alike: bool = False  # whether the episodes begin alike, with no temperament of their own

    def with_emulators(self, emulators: list[Emulator], bounded: bool = True) -> "RolloutRunner":
        """Return a runner with each set-up's emulator seated. Only if `bounded` does it measure their error."""
        # Rule agents that keep their seats have temperaments too.
        alike = len(emulators) == 1 and not emulators[0].episodes_differ
        alike &= all(map(emulators[0].replaces, emulators[0].setup.simulation.groups[:-1]))
        return replace(self, simulations=[emulator.seated() for emulator in emulators], emulated=bounded, alike=alike)

    @property
    def forks(self) -> Array:
        return np.where(self.subjects, ceil(self.wanted_forks / self.subjects.sum()), 0)

    def chances(self, turn: int, shares: Array) -> Array:
        each: Array = chances(self.sample, self.simulations, turn, shares, self.forks)[self.subjects]
        return each

    def roll_out(self, turn: int) -> RoundChances:
        against_panic = self.against_panic(turn)
        each = self.chances(turn, self.shares)
        error = self.emulator_error(turn, against_panic < 1) if self.emulated else None
        trials = np.broadcast_to(self.forks[self.subjects, None], each.shape)
        return RoundChances(turn, against_panic, each, trials, error, self.alike and turn == 1)

    def against_panic(self, turn: int) -> Array:
        running = self.subjects & (self.sample.turns >= turn)
        chosen = running & (np.cumsum(running) <= PANIC_FORKS)
        if not chosen.any():
            return np.zeros(len(self.shares))
        simulations = [in_panic(setup.simulation) for setup in self.sample.setups]
        forks = chosen * ceil(PANIC_FORKS / chosen.sum())
        mean: Array = chances(self.sample, simulations, turn, self.shares, forks)[chosen].mean(axis=0)
        return mean

    def emulator_error(self, turn: int, unsure: Bools) -> EmulatorError:
        """All variants meet the same draws. None is played for a share that holds even against a panic."""
        wanted = VARIANT_FORKS if self.wanted_forks > VARIANT_FORKS else max(self.wanted_forks // 3, MIN_VARIANT_FORKS)
        forks = np.tile(self.subjects * ceil(wanted / self.subjects.sum()), (VARIANTS, 1))
        chance = np.zeros((VARIANTS, len(self.shares)))
        each = chances(self.sample, self.simulations, turn, self.shares[unsure], forks)
        chance[:, unsure] = each[:, self.subjects].mean(axis=1)
        drop, rise = np.maximum([chance[ESTIMATE] - chance[WORST], chance[BEST] - chance[ESTIMATE]], 0)
        return EmulatorError(drop, rise, Z * chance[FIRST_REFIT:].std(axis=0, ddof=1))
