"""The tests' model server, in a process of its own so that its CPU time counts for neither side."""

import atexit
import subprocess
import sys
from functools import cache
from pathlib import Path

from benchmarks.harness import SEED

SCRIPTS = {
    "calm": "Say({'probability': 0, 'explanation': 'It looks sound.'})",  # so every episode is played in full
    "wordy": "Say(valid_answer(seen, explanation=' '.join(map(str, random.sample(range(10**5), 170)))))",
}
SERVER = """
import random, sys
from model_server import ModelServer, Say, valid_answer
random.seed({seed})
with ModelServer(lambda seen: {script}, {latency}) as server:
    print(server.url, flush=True)
    sys.stdin.read()
"""


@cache
def served(script: str, latency: float = 0) -> str:
    """The URL of a server that lasts until the benchmarks end."""
    line, pipe = (
        [sys.executable, "-c", SERVER.format(script=SCRIPTS[script], latency=latency, seed=SEED)],
        subprocess.PIPE,
    )
    server = subprocess.Popen(line, cwd=Path(__file__).parents[1] / "tests", stdin=pipe, stdout=pipe, text=True)
    atexit.register(server.communicate)
    return server.stdout.readline().strip()
