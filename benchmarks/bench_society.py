"""The society world: one episode at growing sizes, the main sweep, the search and the commands."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import FINSOC, Result, command, cpu_seconds, seconds
from finsoc_replays.society import published
from finsoc_replays.society.lab import Trial, open_lab, outcomes
from finsoc_replays.society.scaling import by_search, on_grids

# A direct transcription of the study's code, measured separately: CPU seconds an episode, and for the main sweep.
TRANSCRIPTION = "direct transcription, measured separately"
TRANSCRIBED, TRANSCRIBED_SWEEP = {100: 0.73, 500: 4.2, 2000: 19.9, 10_000: 96}, 53 * 60
MEASURE_CHILD = (
    "import json, resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True);"
    "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(json.dumps([used[0] + used[1], used.ru_maxrss]))"
)


def _episode(size: int) -> float:
    return cpu_seconds(lambda: outcomes(Trial({"size": size}, np.arange(1))), 3 if size < 50_000 else 1)


def _recorded(size: int, store: str) -> tuple[float, float]:
    """CPU seconds and peak gigabytes of `finsoc run`, start-up included."""
    run = [FINSOC, "run", "society", "--set", f"params.size={size}", "--store", store]
    cpu, kilobytes = json.loads(subprocess.check_output([sys.executable, "-c", MEASURE_CHILD, *run]))
    return cpu, kilobytes / 1e6


def measure() -> Iterator[Result]:
    _episode(100)  # compiles the kernels, or loads them
    for size in (100, 500, 2000, 10_000, 100_000):
        ours, theirs = 1000 * _episode(size), 1000 * TRANSCRIBED.get(size, 0) or None
        target = ("at most 100 ms", ours <= 100) if size == 2000 else ("", None)
        yield Result(f"One episode of {size:,} agents", ours, "CPU ms", TRANSCRIPTION, theirs, *target)

    with open_lab(published.SEEDS) as lab:
        ours = cpu_seconds(lambda: on_grids(lab, {}, published.GRIDS, "whole"), 1)
        what = f"The main sweep, {lab.episodes} whole episodes"
    yield Result(what, ours, "CPU s", TRANSCRIPTION, TRANSCRIBED_SWEEP, "about 20 s", ours <= 20)

    with open_lab(100) as grid, open_lab(100) as search:
        on_grids(grid, {}, published.EXTENDED_GRIDS, "graph")
        by_search(search, {}, published.EXTENDED_GRIDS, "graph")
    met = 2 * search.episodes <= grid.episodes
    yield Result("Six boundaries by search, 100 seeds", search.episodes, "episodes", "grid", grid.episodes, "half", met)

    with tempfile.TemporaryDirectory() as store:
        for size in (2000, 20_000):
            yield Result(f"`run society`, {size:,} agents", _recorded(size, store)[0], "CPU s")
            recomputed = seconds(lambda: command("history", "latest", "--member", 7, "--store", store), 1)
            yield Result(f"`history` of one member in {size:,}", recomputed, "s")
        cpu, memory = _recorded(1_000_000, store)
    yield Result("`run society`, 1,000,000 agents", cpu, "CPU s", target="about 120 s", met=cpu <= 120)
    yield Result("Its peak memory", memory, "GB", target="about 4 GB", met=memory <= 4)
    yield Result(
        "`reproduce society` on two workers", seconds(lambda: command("reproduce", "society", "--workers", 2), 1), "s"
    )
