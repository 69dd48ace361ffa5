"""Sweeps from the command line: two workers against one, and the boundary search against its grid.

The workers' start is included. One process already writes on a second thread, so on two cores a second worker has
little left to take.
"""

import json
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import SEED, command, scratch, seconds
from benchmarks.inputs import compile_kernels
from benchmarks.results import Result

MECHANISMS = ("bank-run", "--vary", "mechanism=none,paid,agreement,coalition")
SOCIETY = ("society", "--set", "params.size=2000", "--vary", "params.harmful_share=0:0.06:0.005")


def measure() -> Iterator[Result]:
    compile_kernels()
    sweep = partial(command, "--store", scratch(), "sweep", "--seed", SEED)
    for name, grid, cells, episodes in (("bank runs", MECHANISMS, 4, 50_000), ("societies", SOCIETY, 13, 20)):
        one, two = (
            cells * episodes / seconds(partial(sweep, *grid, "--episodes", episodes, "--workers", workers), 1)
            for workers in (1, 2)
        )
        what = f"`sweep --workers 2`, {cells * episodes:,} {name}"
        yield Result(what, two, "episodes/s", "one worker", one, "1.7×", least=1.7 * one)
    searched = json.loads(sweep(*SOCIETY, "--episodes", 40, "--boundary", "params.harmful_share", "--json"))
    played = searched["boundaries"][0]["boundary"]["episodes"]
    yield Result("`sweep --boundary`", played, "episodes", "the whole grid", 13 * 40, "half", most=13 * 20)
