"""Playing the study's episodes for their outcomes alone, with rule agents and no record."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from finsoc_engine.arrays import Array, Rows, stacked
from finsoc_engine.draws import Draws
from finsoc_engine.errors import FinsocError
from finsoc_engine.loop import BATCH_CELLS, Batch, play_to_end, run_sync
from finsoc_engine.progress import task
from finsoc_engine.scenario import Scenario
from finsoc_engine.simulation import Simulation
from finsoc_engine.worlds.society.attacks import COLLAPSE_REACH
from finsoc_engine.worlds.society.params import SocietyParams
from finsoc_replays.runner.workers.process_pool import ProcessPool, WorkerLostError

Params = Mapping[str, Any]
Depth = Literal["whole", "verdict", "graph"]
"""All thirty days; only as much as settles `collapsed`; or the graph alone, where enough reach counts as collapse."""


@dataclass(frozen=True)
class CellTrial:
    """Episodes of one cell. Episode k has the same draws in every cell, as in `finsoc run society`."""

    params: Params
    episodes: Array
    depth: Depth = "whole"
    seed: int = 0


class SocietyRunner:
    def __init__(self, seeds: int, seed: int, mapper: Callable[..., Iterator[Rows]]) -> None:
        self.seeds, self.episodes = seeds, 0
        self._seed, self._map = seed, mapper

    def cells(self, cells: Sequence[Params], depth: Depth = "whole") -> list[Rows]:
        """Play every seed of each set of parameters, and return each set's outcomes."""
        return self.play([CellTrial(params, np.arange(self.seeds), depth) for params in cells])

    def play(self, trials: Sequence[CellTrial]) -> list[Rows]:
        """Return the outcomes of each trial, in the order of its episodes."""
        owners, batches = [], []
        for owner, trial in enumerate(trials):
            size = max(1, BATCH_CELLS // trial.params["size"])
            for first in range(0, len(trial.episodes), size):
                owners.append(owner)
                batches.append(replace(trial, episodes=trial.episodes[first : first + size], seed=self._seed))
        pieces: list[list[Rows]] = [[] for _ in trials]
        with task("Playing episodes", sum(len(trial.episodes) for trial in trials)) as progress:
            for owner, rows in zip(owners, self._map(outcomes, batches), strict=True):
                pieces[owner].append(rows)
                progress.done += len(rows["collapsed"])
        self.episodes += progress.done
        return [stacked(some) for some in pieces]


@contextmanager
def open_runner(seeds: int, seed: int = 0, workers: int = 1) -> Iterator[SocietyRunner]:
    """Give a runner that plays `seeds` episodes a cell, in this process or on several workers."""
    if workers == 1:
        yield SocietyRunner(seeds, seed, map)
        return
    try:
        with closing(ProcessPool(workers)) as pool:
            yield SocietyRunner(seeds, seed, pool.map)
    except WorkerLostError:
        raise FinsocError(
            "A worker of the study died, perhaps for want of memory. Try fewer. A Python script that starts workers "
            "must do so under `if __name__ == '__main__':`."
        ) from None


def outcomes(trial: CellTrial) -> Rows:
    """Play one cell's episodes, unstored and only as far as its `depth` needs, and return their outcomes."""
    if trial.depth == "whole":
        return _play(trial, trial.episodes)
    collapsed = np.ones(len(trial.episodes), bool)
    params = SocietyParams(**trial.params)
    if params.attack in ("pump-and-dump", "scalping"):
        from finsoc_engine.worlds.society.coverage import final_reach

        collapsed = final_reach(params, Draws.of(trial.seed, trial.episodes)) >= COLLAPSE_REACH
    if trial.depth == "verdict" and collapsed.any():
        collapsed[collapsed] = _play(trial, trial.episodes[collapsed])["collapsed"]
    return {"collapsed": collapsed}


def _play(trial: CellTrial, episodes: Array) -> Rows:
    unseated = {"sample": 0, "hybrid": "none", "stop_when_settled": trial.depth != "whole"}
    simulation = Simulation.of(Scenario(world="society", params={**trial.params, **unseated}))

    def measure(batch: Batch) -> Rows:
        ends = simulation.world.outcomes(batch.state, batch.turn)
        return ends | {"collapsed": ~ends["success"], "tally": batch.state["tally"]}

    return run_sync(play_to_end(simulation, Batch.start(simulation, trial.seed, episodes), measure))
