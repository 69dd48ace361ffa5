"""A recorder in a program with child processes, or with a full disk."""

import subprocess
import sys

import pytest

PROGRAM = """
import multiprocessing, os, sys
from finsoc_replays import Recorder

def answer(recorder, agent):
    for turn in range(20):
        recorder.record(agent, "buy", turn=turn)

def inherited(agent):
    answer(recorder, agent)

def own(agent):
    answer(Recorder(agent), agent)

if __name__ == "__main__":
    fork, spawn = map(multiprocessing.get_context, ("fork", "spawn"))
"""
WAYS = {
    "made before a pool": """
    recorder = Recorder()
    with fork.Pool(2) as pool:
        pool.map(inherited, "abc")
    assert (recorder.close(), recorder.dropped) == ([], 0)
    """,
    "sent to a pool": """
    with Recorder() as recorder, spawn.Pool(1) as pool:
        pool.starmap(answer, [(recorder, agent) for agent in "abc"])
    """,
    "in children that outlive the program's last line": """
    recorder = Recorder()
    for agent in "abc":
        fork.Process(target=inherited, args=agent).start()
    """,
    "in a bare fork that exits in full": """
    recorder = Recorder()
    answer(recorder, "a")
    recorder.flush()
    if not os.fork():
        with recorder:
            answer(recorder, "b")
        sys.exit()
    os.wait()
    answer(recorder, "c")
    """,
    "made by a child that never closes it": """
    children = [fork.Process(target=own, args=agent) for agent in "abc"]
    for child in children:
        child.start()
    """,
    "made by a worker that its pool ends": """
    with fork.Pool(2) as pool:
        pool.map(own, "abc")
    """,
}


def run(code, tmp_path):
    (tmp_path / "program.py").write_text(code)
    return subprocess.run([sys.executable, "program.py"], capture_output=True, text=True, timeout=120, check=True)


@pytest.mark.parametrize("way", WAYS)
def test_every_decision_of_a_child_process_is_stored(way, store, tmp_path):
    assert "failed" not in run(PROGRAM + WAYS[way], tmp_path).stderr
    counts = store.sql("SELECT count(*) AS n, count(DISTINCT turn) AS turns FROM decisions GROUP BY agent")
    assert counts.to_pylist() == [{"n": 20, "turns": 20}] * 3
    assert {run.status() for run in store.runs()} == {"complete"}


def test_on_a_full_disk_each_decision_is_stored_or_counted_as_dropped(store, tmp_path):
    code = """
import os, resource
from finsoc_replays import Recorder
resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))
with Recorder() as recorder:
    for number in range(1500):
        recorder.record(f"a{number % 5}", "buy", turn=number // 5, reasoning=os.urandom(1000).hex())
        if number % 70 == 0:
            recorder.flush()
print(recorder.dropped)
"""
    dropped, kept = int(run(code, tmp_path).stdout), len(store.sql("FROM decisions"))
    assert (kept + dropped, 0 < kept < 1500) == (1500, True)
