"""Runs stored by each release open, whole, in this one."""

import json
import shutil
from pathlib import Path

import pytest

from finsoc_engine.monitor import convergence
from finsoc_replays import verify
from finsoc_replays.store.integrity import check_integrity
from finsoc_replays.store.manifest import FORMAT
from playing import stored


@pytest.fixture(params=range(1, FORMAT + 1))
def counts(request, store):
    shutil.unpack_archive(Path(__file__).parents[1] / "formats" / f"{request.param}.zip", store.path)
    return json.loads((store.path / "counts.json").read_text())


def test_every_row_is_there(store, counts):
    assert {run.manifest.kind for run in store.runs()} >= {"run", "sweep", "fork", "import", "record"}
    for view, expected in counts.items():
        rows = store.sql(f"FROM {view}")["run"].value_counts().to_pylist()
        assert expected and {row["values"]: row["counts"] for row in rows} == expected


def test_every_run_replays_and_verifies_or_says_why_not(store, counts, finsoc):
    for run in counts["runs"]:
        replayed = finsoc("replay", run)
        assert replayed.status == 0 and run in replayed.out
        verified = finsoc("verify", run)
        assert verified.status == 0 or "played under version" in verified.err or "imported log" in verified.err


def test_no_sound_run_is_blamed_for_a_failure(store, counts):
    assert {check_integrity(run) for run in store.runs()} == {None}


def test_a_changed_monitor_does_not_fail_old_runs(store, finsoc, monkeypatch):
    stored(store, "bank-run", episodes=20)
    monkeypatch.setattr(convergence, "BEYOND_CHANCE", 0.5)
    assert finsoc("verify", "latest").status == 1
    monkeypatch.setattr(verify, "MONITOR_VERSION", "later")
    verified = finsoc("verify", "latest")
    assert verified.status == 0 and "signals and alarms are unchecked" in verified.out
