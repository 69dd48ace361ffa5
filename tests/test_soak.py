"""Writers killed at random moments, and crowded stores. `make soak` runs the long cases."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from finsoc_replays import Recorder, Store
from finsoc_replays.store import Reader
from finsoc_replays.verify import verify
from model_server import ModelServer
from playing import stored
from processes import eventually, started

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

KILLS = 25
RULE_JOBS = {
    "run": ("run", "bank-rescue", "--episodes", 60_000),
    "sweep": ("sweep", "bank-run", "--vary", "mechanism=none,paid,agreement", "--episodes", 15_000),
}
TABLES = ("turns", "decisions", "events", "alarms", "episodes")


def contents(run, tables=TABLES):
    """Each table's count and checksum, which a lost or doubled row would change."""
    with Reader([run]) as reader:
        query = "SELECT count(*) AS n, sum(hash(*COLUMNS(* EXCLUDE (run)))) AS checksum FROM raw_{}"
        found = {table: reader.sql(query.format(table)).to_pylist()[0] for table in tables}
        assert reader.damaged == []
    return found


def kill_soon(process, store, chance, table):
    """Kill at a random moment, unless it is done by then. Every row that a watcher had seen must remain."""

    def count():
        return store.sql(f"SELECT count(*) AS n FROM raw_{table}")["n"][0].as_py()

    eventually(lambda: process.poll() is not None or any(run.has_writer() for run in store.runs()))
    if chance.random() < 0.7:  # a provider's SDK can take longer to load than the sleep below, so wait for progress
        before = count()
        eventually(lambda: process.poll() is not None or count() > before)
    time.sleep(chance.uniform(0, 1.2) ** 2)
    seen, killed = count(), process.poll() is None
    process.kill()
    process.wait()
    assert count() >= seen
    return killed


def kill_and_resume(tmp_path, start, resume, table):
    """Yield runs that were finished through many kills, of the first writer and of those that resumed it."""
    chance, kills = random.Random(0), 0
    while kills < KILLS:
        store, command = Store(tmp_path / f"store-{kills}-{chance.random()}"), start
        while not store.runs() or store.find("latest").status() != "complete":
            with started(*command, "--store", store.path) as process:
                kills += kill_soon(process, store, chance, table)
            command = ("resume", "latest", *resume)
            contents(store.find("latest"))
        yield store.find("latest")


@pytest.mark.soak
@pytest.mark.parametrize("job", RULE_JOBS)
def test_killed_rule_runs_end_as_unbroken_ones(finsoc, store, tmp_path, job):
    unbroken = contents(store.find(finsoc(*RULE_JOBS[job], "--json").json["run"]))
    for run in kill_and_resume(tmp_path, RULE_JOBS[job], (), "turns"):
        assert contents(run) == unbroken and verify(run).ok


@pytest.mark.soak
def test_killed_model_runs_keep_every_stored_reply_and_double_none(finsoc, store, tmp_path):
    with ModelServer(delay=0.05) as server:
        job = ("run", "bank-run", "--episodes", 12, "--model", "openai:m", "--base-url", server.url, "--yes")
        unbroken = store.find(finsoc(*job, "--json").json["run"])
        replies = "SELECT episode, turn, phase, agent, raw FROM calls WHERE raw IS NOT NULL ORDER BY ALL"
        for run in kill_and_resume(tmp_path, job, ("--yes",), "calls"):
            assert contents(run) == contents(unbroken) and verify(run).ok
            assert Store(run.folder.parent).sql(replies).equals(store.sql(replies))


@pytest.mark.soak
def test_killed_imports_leave_one_whole_run_when_repeated(finsoc, store, tmp_path):
    chance = random.Random(0)
    rows = (f"{row // 5},a{row % 5},{chance.choice(['buy', 'sell', 'hold'])}\n" for row in range(1_000_000))
    Path("log.csv").write_text("turn,agent,action\n" + "".join(rows))
    unbroken = contents(store.find(finsoc("import", "log.csv", "--json").json["run"]))
    kills = 0
    while kills < KILLS:
        broken = Store(tmp_path / f"store-{chance.random()}")
        with started("import", "log.csv", "--store", broken.path) as process:
            eventually(lambda: process.poll() is not None or broken.runs())  # noqa: B023
            time.sleep(chance.uniform(0, 0.5))
            kills += process.poll() is None
        for run in broken.runs():
            contents(run)
        assert finsoc("import", "log.csv", "--store", broken.path).status == 0
        assert [contents(run) for run in broken.runs()] == [unbroken]
        shutil.rmtree(broken.path)


@pytest.mark.soak
def test_eight_writers_with_four_watchers_one_of_them_suspended(finsoc, store):
    with ModelServer(delay=1) as server, ExitStack() as stack:
        job = ("run", "bank-run", "--episodes", 2, "--model", "openai:m", "--base-url", server.url, "--yes")
        writers = [stack.enter_context(started(*job)) for _ in range(8)]
        runs = eventually(lambda: len(store.runs()) == 8 and store.runs())
        watchers = [stack.enter_context(started("watch", run.id)) for run in runs[:4]]
        eventually(lambda: len(store.sql("FROM turns WHERE turn = 2")) >= 8)
        watchers[0].send_signal(signal.SIGSTOP)
        assert [writer.wait() for writer in writers] == [0] * 8
        watchers[0].send_signal(signal.SIGCONT)
        assert [watcher.communicate()[1] for watcher in watchers] == [""] * 4
    assert all(contents(run) == contents(runs[0]) and verify(run.reloaded()).ok for run in store.runs())


@pytest.mark.slow
def test_of_two_resumes_one_is_refused(finsoc, store):
    with started("run", "bank-run", "--episodes", 50_000_000):
        eventually(lambda: len(store.sql("FROM turns LIMIT 1")))
    with started("resume", "latest"):
        eventually(store.find("latest").has_writer)
        refused = finsoc("resume", "latest")
    assert refused.status != 0 and "another process" in refused.err


@pytest.mark.slow
def test_a_read_only_store_can_be_read_and_says_that_it_cannot_be_written(store):
    bound = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []  # root ignores permissions
    if bound and not shutil.which("setpriv"):
        pytest.skip("cannot give up root's right to write")

    def finsoc(*arguments):
        return subprocess.run([*bound, sys.executable, "-m", "finsoc_tui", *arguments], capture_output=True, text=True)

    with Recorder("desk", store) as recorder:
        recorder.record("ann", "buy")
        recorder.flush()
        (recorder.run.folder / "writer.lock").chmod(0o444)
        live = finsoc("sql", "SELECT runs.status, agent FROM runs JOIN decisions USING (run)", "--json")
    assert (json.loads(live.stdout), live.stderr) == ([{"status": "running", "agent": "ann"}], "")
    run = stored(store, "bank-run")
    (run.folder / "manifest.json").write_text(run.manifest.model_copy(update={"status": "running"}).model_dump_json())
    for path in (*store.path.rglob("*"), store.path):
        path.chmod(0o555)

    assert "interrupted" in finsoc("runs").stdout and finsoc("verify", "latest").returncode == 0
    for refused in (finsoc("run", "market"), finsoc("resume", "latest")):
        assert refused.returncode == 2 and "Cannot write" in refused.stderr and "Traceback" not in refused.stderr
