"""Recorded bank runs against Mesa, and the command line's start.

Mesa keeps each probability in memory and then drops it. finsoc also runs the monitor and commits everything to disk.
"""

import sys
from collections.abc import Iterator
from subprocess import run

from benchmarks.harness import SEED, command, cpu_seconds, scratch, seconds
from benchmarks.peers.mesa_bank import survival_rate
from benchmarks.results import Result
from finsoc_replays import Catalogue, Job, Store
from finsoc_replays.verify import verify

MESA_EPISODES, EPISODES = 3000, 100_000


def measure() -> Iterator[Result]:
    scenario, store = Catalogue().get("bank-run", {"episodes": EPISODES, "seed": SEED}), Store(scratch())
    mesa = MESA_EPISODES / cpu_seconds(lambda: survival_rate(MESA_EPISODES, collect=True))
    ours = EPISODES / cpu_seconds(lambda: Job(scenario, store).play())
    what = "bank run, every decision recorded"
    yield Result(
        what, ours, "episodes per CPU s", "Mesa with its DataCollector", mesa, "30×", least=30 * mesa, headline=True
    )
    checked = EPISODES / cpu_seconds(lambda: verify(store.find("latest")), 1)
    yield Result("`verify()` of that run", checked, "episodes per CPU s", "Mesa playing it again", mesa)
    start = seconds(lambda: command("--help"), 7)
    peer = seconds(lambda: run([sys.executable, "-c", "import mesa"], check=True))
    yield Result("`finsoc --help`", start, "s", "`import mesa`", peer, "0.3 s", most=0.3)
