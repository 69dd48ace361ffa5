"""Recorded bank runs against Mesa, and the commands that read a store."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from subprocess import run

from benchmarks.harness import Result, command, cpu_seconds, seconds
from benchmarks.mesa_bank import survival_rate
from finsoc_replays import Catalogue, Job, Store
from finsoc_replays.verify import verify

MESA_EPISODES, EPISODES = 3000, 100_000


def measure() -> Iterator[Result]:
    yield from _against_mesa()
    start = seconds(lambda: command("--help"), 7)
    peer = seconds(lambda: run([sys.executable, "-c", "import mesa"], check=True))
    yield Result("`finsoc --help`", start, "s", "`import mesa`", peer, "0.3 s", start <= 0.3)
    with tempfile.TemporaryDirectory() as folder:
        for episodes in (20, 10_000, 100_000):
            yield from _one_run(Path(folder), episodes)
        yield from _many_runs(Path(folder))


def _against_mesa() -> Iterator[Result]:
    scenario, store = Catalogue().get("bank-run", {"episodes": EPISODES, "seed": 2027}), Store()
    mesa = MESA_EPISODES / cpu_seconds(lambda: survival_rate(MESA_EPISODES, collect=True))
    ours = EPISODES / cpu_seconds(lambda: Job(scenario, store).play())
    what = "bank run, every decision recorded"
    yield Result(what, ours, "episodes per CPU s", "Mesa with its DataCollector", mesa, "30×", ours >= 30 * mesa)
    checked = EPISODES / cpu_seconds(lambda: verify(store.find("latest")), 1)
    yield Result("`verify()` of that run", checked, "episodes per CPU s", "Mesa playing it again", mesa)


def _one_run(folder: Path, episodes: int) -> Iterator[Result]:
    finsoc = partial(command, "--store", folder / str(episodes))
    for arguments in (
        ("run", "bank-run", "--episodes", episodes),
        ("sql", "SELECT turn, avg(probability) FROM decisions GROUP BY turn"),
        ("verify", "latest"),
        ("export", "latest", "-o", folder / "out.parquet"),
        ("report", "latest", "-o", folder / "out.html"),
    ):
        yield Result(f"`finsoc {arguments[0]}`, {episodes:,} episodes", seconds(partial(finsoc, *arguments), 1), "s")


def _many_runs(folder: Path) -> Iterator[Result]:
    original = Store(folder / "20").find("latest").folder
    for count in (100, 1000):
        store = folder / f"many-{count}"
        for copy in range(count):
            shutil.copytree(original, store / f"run-{copy}")
        for arguments in (("runs",), ("sql", "SELECT avg(welfare) FROM episodes")):
            taken = seconds(partial(command, "--store", store, *arguments), 1)
            yield Result(f"`finsoc {arguments[0]}`, {count:,} runs", taken, "s")
