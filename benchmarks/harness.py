"""The run's seed, and timing."""

import gc
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import mkdtemp
from typing import NamedTuple

SEED = secrets.randbelow(1_000_000)
SMALL = False  # whether to leave out the large inputs
ENOUGH_SECONDS = 1.5  # after which a piece of work is not timed again
FINSOC = os.environ.get("FINSOC_COMMAND") or str(Path(sys.executable).with_name("finsoc"))
# Without pandas, which would slow DuckDB's start.
PLAIN_PYTHON = str(Path(FINSOC).with_name("python"))
# The peak memory that the system reports for a child includes its parent's, so a small process starts it.
MEASURE = (
    "import resource, subprocess, sys, time; start = time.perf_counter();"
    "status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL);"
    "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
    "print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss); sys.exit(status)"
)


class Cost(NamedTuple):
    wall: float
    cpu: float | None = None
    megabytes: float | None = None


def scratch() -> Path:
    """An empty folder, which lasts until the benchmarks end."""
    return Path(mkdtemp())


def seconds(work: Callable[[], object], repeats: int = 3, clock: Callable[[], float] = time.perf_counter) -> float:
    """The median of several runs, or of fewer if they are long."""
    times = []
    while len(times) < repeats and sum(times) < ENOUGH_SECONDS:
        gc.collect()
        gc.freeze()  # or each side would pay to walk what earlier benchmarks left
        start = clock()
        work()
        times.append(clock() - start)
    return median(times)


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """Counts every thread of this process."""
    return seconds(work, repeats, time.process_time)


def _output(line: list[object]) -> str:
    done = subprocess.run(list(map(str, line)), capture_output=True, text=True)
    if done.returncode:
        raise ChildProcessError(done.stderr.strip()[-500:])
    return done.stdout


def command(*arguments: object) -> str:
    """Run `finsoc` as a user would, and give what it printed."""
    return _output([FINSOC, *arguments])


def cost(*line: object) -> Cost:
    """Of a process, from its start."""
    wall, cpu, peak = map(float, _output([sys.executable, "-c", MEASURE, *line]).split())
    return Cost(wall, cpu, peak / (1 << (20 if sys.platform == "darwin" else 10)))
