"""How good the `cascade` alarm is on unfamiliar depositors, against an alarm that knows their true odds.

`python -m benchmarks.cascade_alarm` prints each kind's figures.
"""

import asyncio
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from benchmarks.unfamiliar_depositors import HELD_OUT, TUNED_ON, Kind, depositors
from finsoc_engine import Scenario
from finsoc_engine.arrays import Array, stacked
from finsoc_engine.description import Frozen
from finsoc_engine.loop import Batch, play
from finsoc_engine.recording import record
from finsoc_engine.simulation import Simulation
from finsoc_replays.forks.rollout import successes
from finsoc_replays.runner.episode_history import LAG_KEY, MIN_LAG, STAGES, EpisodeHistory
from finsoc_replays.store import Cell, Manifest

RIGHT = 0.8  # the share of warned banks that should fail
ROLLOUTS = 40  # from each round, for its true odds


@dataclass(frozen=True)
class Warnings:
    """By episode. A warning counts only if it comes before the round that ends the episode."""

    failed: Array
    warned: Array
    worst_odds: Array  # the highest true chance of failure in any such round

    @classmethod
    def together(cls, several: list["Warnings"]) -> "Warnings":
        return cls(**stacked([vars(one) for one in several]))

    @property
    def precision(self) -> float:
        return self.failed[self.warned].mean() if self.warned.any() else np.nan

    @property
    def caught(self) -> float:
        return self.warned[self.failed].mean()

    @property
    def by_true_odds(self) -> "Warnings":
        """The warnings of an alarm that is raised when the true chance reaches 80%."""
        return replace(self, warned=self.worst_odds >= RIGHT)


def warnings_of(kind: Kind, episodes: int, runs: int, rollouts: int = ROLLOUTS) -> Warnings:
    """Play some runs, scored as those of a Python function are, but many episodes at a time."""
    seated = Simulation.of(Scenario(world="bank-run", agents=[{"kind": "python", "function": "any"}]))
    policy = depositors(kind)(Frozen(), seated.world, "depositor")
    simulation = Simulation.played_by(policy, seated.world, seated.description)
    return Warnings.together(
        [asyncio.run(_run(simulation, seed, episodes, rollouts)) for seed in range(100, 100 + runs)]
    )


async def _run(simulation: Simulation, seed: int, episodes: int, rollouts: int) -> Warnings:
    cells = (Cell(description=simulation.description),)
    history = EpisodeHistory(Manifest(name="", episodes=episodes, cells=cells, details={LAG_KEY: MIN_LAG}))
    failed, warned, odds = np.zeros(episodes, bool), np.zeros(episodes, bool), np.zeros(episodes)
    for first, last in pairwise(
        [0, *(stage + MIN_LAG for stage in STAGES[1:] if stage + MIN_LAG < episodes), episodes]
    ):
        batch = Batch.start(simulation, seed, np.arange(first, last))
        async for chunks in record(simulation, batch, forecaster=history.forecaster(first)):
            history.add(chunks)
            for table, rows in chunks:
                if table == "episodes":
                    failed[rows["episode"]] = ~rows["success"]
                elif table == "alarms":  # these agents get none in the round that ends an episode
                    warned[rows["episode"][(rows["kind"] == "cascade") & (rows["level"] > 0)]] = True
    async for turn in play(simulation, Batch.start(simulation, seed, np.arange(episodes))):
        if rollouts and len(running := np.flatnonzero(~turn.ended)):
            forks, replicates = turn.batch.take(running.repeat(rollouts)), np.tile(np.arange(rollouts), len(running))
            forks = replace(forks, draws=forks.draws.redrawn(replicates + 1, forks.turn + 1))
            chance = 1 - successes(simulation, forks).reshape(-1, rollouts).mean(axis=1)
            np.maximum.at(odds, turn.batch.episodes[running], chance)
    return Warnings(failed, warned, odds)


def _print(name: str, found: Warnings) -> None:
    best = found.by_true_odds
    print(
        f"{name:22} {found.failed.mean():4.0%} fail; {found.warned.sum():4} warned, {found.precision:4.0%} rightly "
        f"({best.precision:4.0%} by the true odds); {found.caught:4.0%} of failures ({best.caught:4.0%})"
    )


if __name__ == "__main__":
    for title, kinds in (("tuned on", TUNED_ON), ("held out", HELD_OUT)):
        each = {name: warnings_of(kind, 100, 4) for name, kind in kinds.items()}
        for name, found in (*each.items(), (f"ALL {title}", Warnings.together(list(each.values())))):
            _print(name, found)
