"""Running finsoc in other processes, to follow it or to kill it."""

import subprocess
import sys
import time
from contextlib import contextmanager

import psutil


@contextmanager
def started(*arguments, module="finsoc_tui", **options):
    command = [sys.executable, *(["-m", module] if module else []), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def workers():
    """This process's living workers."""
    return [child for child in psutil.Process().children() if "process_pool" in " ".join(child.cmdline())]


def eventually(condition, seconds=120):
    """The first true value of `condition()`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return value
