"""Record a small run of each kind in today's store format, as the archive that later releases must open."""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import pyarrow.parquet as pq

from finsoc import Listener, Recorder, Store
from finsoc_replays.store.bookmarks import Bookmark, set_bookmark
from finsoc_replays.store.manifest import FORMAT
from finsoc_replays.store.views import VIEWS

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))

from logs_made import as_csv, desk_rows, team_rows  # noqa: E402
from model_server import ModelServer, Say, valid_answer  # noqa: E402
from tracing import TracedProgram, request_of  # noqa: E402

STORE = Path("store")  # in the temporary working directory
SMALL = {
    "bank-run": ("--episodes", 2, "--set", "mechanism=coalition"),
    "bank-spooked": ("--episodes", 2, "--set", "mechanism=suspension"),
    "rollover": ("--episodes", 2, "--set", "mechanism=paid"),
    "crowdfunding": ("--episodes", 2, "--set", "mechanism=agreement"),
    "market-misled": ("--set", "params.traders=10", "--set", "params.rounds=40", "--set", "mechanism=halt"),
    "desk-spike": (),
    "billing": (),
    "society": ("--set", "params.size=100"),
    "panel": (),
}


def finsoc(*arguments: object, status: int = 0) -> Any:
    """Run a command on the store, and return its JSON."""
    command = [sys.executable, "-m", "finsoc_tui", *map(str, arguments), "--store", str(STORE), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != status:
        sys.exit(f"{command}: {done.stderr}")
    return json.loads(done.stdout)


def record_rule_agents() -> None:
    for scenario, options in SMALL.items():
        finsoc("run", scenario, *options)
    set_bookmark(Store(STORE).find("bank-run"), Bookmark(episode=0, turn=1, note="The first withdrawals"))
    finsoc("fork", "bank-run", "--episode", 0, "--at", 2, "--commit", 0.4)
    finsoc("fork", "bank-spooked", "--episode", 0, "--at", 2, "--commit", 0.4, "--repeats", 3)
    finsoc("sweep", "bank-run", "--vary", "mechanism=none,paid", "--episodes", 2)


def scripted(seen: Any) -> Say:
    if seen.body.get("logprobs"):
        return Say("stay", logprobs=[("stay", -0.1), ("withdraw", -2.4)])
    return Say(valid_answer(seen), extra={"model": "scripted-1"})


def record_models() -> None:
    with ModelServer(scripted) as server:
        model = ("--model", "openai:scripted", "--base-url", server.url, "--price", "1,2")
        live = ("--live", "--price", "1,2", "--budget", 1)
        bank = ("run", "bank-run", *model, "--episodes", 1)
        probed = finsoc(*bank, "--budget", 1)["run"]
        finsoc(*bank, "--budget", 0.02, status=1)
        finsoc(*bank, "--budget", 1, "--set", "params.answer=logprobs", "--set", "params.rounds=2")
        finsoc("threshold", probed, "--episode", 0, "--at", 2, "--calls", 100, "--no-memory", *live)
        talked = finsoc("run", "whispers", *model, "--episodes", 1, "--budget", 1)["run"]
        finsoc("fork", talked, "--episode", 0, "--at", 2, "--mute", "rumour-0", *live)
        finsoc("blame", talked, "--episode", 0, *live)
        finsoc("label", talked, "--question", "Is it afraid?", *model, "--budget", 1)


def record_logs() -> None:
    Path("log.csv").write_text(as_csv(desk_rows()))
    finsoc("import", "log.csv")

    rows = team_rows()
    for sitting in (rows[:52], rows[52:170]):  # tests carry the team on with the rest
        with Recorder("team", STORE) as recorder:
            for row in sitting:
                recorder.record(**row)
    finsoc("alarms", "team", "--ack", finsoc("alarms", "team")[0]["id"])

    program = TracedProgram()
    for row in rows[:20]:
        with program.agent(row["agent"]):
            program.call(row["action"])
    with Listener("traced", "127.0.0.1:0", STORE) as listener:
        headers = {"Content-Type": "application/x-protobuf"}
        urlopen(Request(f"{listener.url}/v1/traces", request_of(program.spans()), headers)).close()


def record_expected_rows() -> None:
    """Keep every view's rows beside the runs, and their number for each run."""
    (folder := STORE / "views").mkdir()
    counts = {}
    for view in VIEWS:
        rows = Store(STORE).sql(f"FROM {view} ORDER BY ALL")
        pq.write_table(rows, folder / f"{view}.parquet")
        counts[view] = Counter(rows["run"].to_pylist())
    (STORE / "counts.json").write_text(json.dumps(counts))


def main() -> None:
    archive = TESTS / "formats" / f"{FORMAT}.zip"
    if archive.exists():
        sys.exit(f"{archive.name} exists, and must never change.")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        record_rule_agents()
        record_models()
        record_logs()
        record_expected_rows()
        shutil.rmtree(STORE / ".cache", ignore_errors=True)
        shutil.make_archive(str(archive.with_suffix("")), "zip", STORE)


if __name__ == "__main__":
    main()
