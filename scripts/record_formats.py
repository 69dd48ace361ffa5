"""Record a small run of each kind in today's store format, as the archive that later releases must open."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from finsoc_replays import Recorder, Store
from finsoc_replays.store.manifest import FORMAT
from finsoc_replays.store.views import VIEWS

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))

from model_server import ModelServer  # noqa: E402

SMALL = {
    "bank-run": ("--episodes", 2, "--set", "mechanism=coalition"),
    "rollover": ("--episodes", 2, "--set", "mechanism=paid"),
    "crowdfunding": ("--episodes", 2, "--set", "mechanism=agreement"),
    "market-misled": ("--set", "params.traders=10", "--set", "params.rounds=40"),
    "desk-spike": (),
    "billing": (),
    "society": ("--set", "params.size=100"),
    "panel": (),
}


def record(store: Store, folder: Path) -> None:
    def finsoc(*arguments: object, status: int = 0) -> None:
        command = [sys.executable, "-m", "finsoc_tui", *map(str, arguments), "--store", str(store.path), "--json"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode != status:
            sys.exit(f"{command}: {done.stderr}")

    for scenario, options in SMALL.items():
        finsoc("run", scenario, *options)
    finsoc("fork", "bank-run", "--episode", 0, "--at", 2, "--commit", 0.4)
    finsoc("sweep", "bank-run", "--vary", "mechanism=none,paid", "--episodes", 2)
    with ModelServer() as server:
        model = ("bank-run", "--model", "openai:scripted", "--base-url", server.url, "--price", "1,2")
        finsoc("run", *model, "--episodes", 1, "--budget", 1)
        finsoc("run", *model, "--episodes", 1, "--budget", 0.02, status=1)
    rows = [(turn, agent, ("buy", "sell", "hold", "?")[(turn + agent) % 4]) for turn in range(12) for agent in range(4)]
    lines = [f"{turn},a{agent},{action},ACME,{100 + turn},because\n" for turn, agent, action in rows]
    (folder / "log.csv").write_text("turn,agent,action,asset,price,reasoning\n" + "".join(lines))
    finsoc("import", "log.csv")
    with Recorder("recorded", store) as recorder:
        for turn, agent, action in rows:
            recorder.record(f"a{agent}", action, 0.5, turn=turn)


def main() -> None:
    archive = TESTS / "formats" / f"{FORMAT}.zip"
    if archive.exists():
        sys.exit(f"{archive.name} exists, and must never change.")
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder) / "store")
        record(store, Path(folder))
        counts = {view: store.sql(f"SELECT run, count(*) AS n FROM {view} GROUP BY run").to_pylist() for view in VIEWS}
        expected = {view: {row["run"]: row["n"] for row in rows} for view, rows in counts.items()}
        (store.path / "counts.json").write_text(json.dumps(expected))
        shutil.make_archive(str(archive.with_suffix("")), "zip", store.path)


if __name__ == "__main__":
    main()
