"""Timing, and the rows that every benchmark reports."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

FINSOC = os.environ.get("FINSOC_COMMAND") or str(Path(sys.executable).with_name("finsoc"))
# The peak memory that the system reports for a child includes its parent's, so a small process starts it.
MEASURE = (
    "import resource, subprocess, sys, time; start = time.perf_counter();"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
    "print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss)"
)


@dataclass(frozen=True)
class Result:
    """`ours` and `theirs` are in the same unit. `target` is in words, and `met` is judged from this run."""

    what: str
    ours: float
    unit: str
    peer: str = ""
    theirs: float | None = None
    target: str = ""
    met: bool | None = None

    def row(self) -> str:
        peer = f"{self.peer}: {_figure(self.theirs)}" if self.theirs else ""
        ratio = f"{_figure(self.ours / self.theirs)}×" if self.theirs else ""
        verdict = {True: ": met", False: ": **missed**", None: ""}[self.met]
        return f"| {self.what} | {_figure(self.ours)} {self.unit} | {peer} | {ratio} | {self.target}{verdict} |"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def seconds(work: Callable[[], object], repeats: int = 3, clock: Callable[[], float] = time.perf_counter) -> float:
    """The median of several runs."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return median(times)


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """Counts every thread of this process."""
    return seconds(work, repeats, time.process_time)


def command(*arguments: object) -> str:
    """Run `finsoc` as a user would, and give what it printed."""
    return subprocess.run([FINSOC, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def cost(*line: object) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes of a process."""
    printed = subprocess.check_output([sys.executable, "-c", MEASURE, *map(str, line)])
    wall, cpu, peak = map(float, printed.split())
    return wall, cpu, peak / (1 << (20 if sys.platform == "darwin" else 10))
