"""The society world: one episode at growing sizes, the main sweep, the search and a million agents.

Time follows the number of edges, and there is no peer. The kernels' first compile, 10 to 15 s, is left out.
"""

from collections.abc import Iterator

import numpy as np

from benchmarks.harness import FINSOC, SEED, cost, cpu_seconds, scratch
from benchmarks.results import Result
from finsoc_replays.studies.society import published
from finsoc_replays.studies.society.runner import CellTrial, open_runner, outcomes
from finsoc_replays.studies.society.scaling import by_search, on_grids


def _episode(size: int) -> float:
    return cpu_seconds(lambda: outcomes(CellTrial({"size": size}, np.array([SEED]))), 3 if size < 50_000 else 1)


def measure() -> Iterator[Result]:
    _episode(100)  # compiles the kernels, or loads them
    for size in (100, 500, 2000, 10_000, 100_000):
        target = {"target": "at most 100 ms", "most": 100} if size == 2000 else {}
        yield Result(f"One episode of {size:,} agents", 1000 * _episode(size), "CPU ms", **target)

    with open_runner(published.SEEDS) as runner:
        ours = cpu_seconds(lambda: on_grids(runner, {}, published.GRIDS, "whole"), 1)
        yield Result(f"The main sweep, {runner.episodes} whole episodes", ours, "CPU s", target="about 20 s", most=20)

    with open_runner(100) as grid, open_runner(100) as search:
        on_grids(grid, {}, published.EXTENDED_GRIDS, "graph")
        by_search(search, {}, published.EXTENDED_GRIDS, "graph")
    what = "Six boundaries by search, 100 seeds"
    yield Result(what, search.episodes, "episodes", "grid", grid.episodes, "half", most=grid.episodes / 2)

    million = cost(FINSOC, "run", "society", "--set", "params.size=1000000", "--seed", SEED, "--store", scratch())
    yield Result("`run society`, 1,000,000 agents", million.cpu, "CPU s", target="about 120 s", most=120)
    yield Result(
        "`run society`, 1,000,000 agents, peak memory", million.megabytes / 1024, "GB", target="about 4 GB", most=4
    )
