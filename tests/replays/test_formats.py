"""Runs stored by each release open, whole, in this one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from finsoc import Recorder, alarms, import_log
from finsoc_engine.monitor import SIGNALS, convergence
from finsoc_engine.schema import schema
from finsoc_replays import verify
from finsoc_replays.store.bookmarks import bookmarks
from finsoc_replays.store.integrity import check_integrity
from finsoc_replays.store.manifest import FORMAT
from finsoc_replays.store.run_folder import STATE_NAME
from logs_made import as_csv, team_rows
from model_runs import bank, count, play, rows
from model_server import ModelServer, Say
from playing import stored

ARCHIVES = Path(__file__).parents[1] / "formats"
FORMAT_1 = pytest.mark.parametrize("counts", [ARCHIVES / "1.zip"], indirect=True)
FORMAT_2 = pytest.mark.parametrize("counts", [ARCHIVES / "2.zip"], indirect=True)


def files_of(folder):
    return {path: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(params=sorted(ARCHIVES.glob("*.zip")), ids=lambda path: path.stem)
def counts(request, store):
    """The rows of each view by run. Whatever a test does with the stored runs, it must not change a byte of them."""
    shutil.unpack_archive(request.param, store.path)
    before = {run.folder: files_of(run.folder) for run in store.runs()}
    yield json.loads((store.path / "counts.json").read_text())
    assert [folder.name for folder, files in before.items() if files_of(folder) != files] == []


def test_every_row_is_there(store, counts):
    assert {run.manifest.kind for run in store.runs()} >= {"run", "sweep", "fork", "import", "record"}
    for view, expected in counts.items():
        rows = store.sql(f"FROM {view}")["run"].value_counts().to_pylist()
        assert expected and {row["values"]: row["counts"] for row in rows} == expected


@FORMAT_2
def test_every_value_is_as_it_was_read_when_stored(store, counts):
    for view in counts:
        expected = pq.read_table(store.path / "views" / f"{view}.parquet")
        columns = ", ".join(f'"{name}"' for name in expected.column_names)
        assert store.sql(f"SELECT {columns} FROM {view} ORDER BY ALL").equals(expected), view
    assert [mark.note for run in store.runs() for mark in bookmarks(run)] == ["The first withdrawals"]
    assert alarms("team", store=store)["acknowledged"].to_pylist().count(True) == 1


@pytest.mark.parametrize("keeps_state", [True, False])
def test_a_team_of_format_2_is_carried_on(store, tmp_path, keeps_state):
    shutil.unpack_archive(ARCHIVES / "2.zip", store.path)
    team = store.find("team")
    if not keeps_state:
        (team.folder / STATE_NAME).unlink()
    with Recorder("team", store) as recorder:
        for row in team_rows()[170:]:
            recorder.record(**row)
    (tmp_path / "whole.csv").write_text(as_csv(team_rows()))
    whole = store.find(import_log(tmp_path / "whole.csv", store).run)
    assert recorder.run.id == team.id
    for view in ("decisions", "turns"):
        query = f"SELECT * EXCLUDE (run) FROM {view} ORDER BY ALL"
        assert store.sql(query, runs=[recorder.run]).equals(store.sql(query, runs=[whole]))


@pytest.mark.slow
def test_every_run_replays_and_verifies_or_says_why_not(store, counts, finsoc):
    for run in counts["runs"]:
        replayed = finsoc("replay", run)
        details = store.find(run).manifest.details
        assert replayed.status == 0 and (run in replayed.out or details.keys() & {"label", "probe"})
        verified = finsoc("verify", run)
        assert verified.status == 0 or "played under version" in verified.err or "imported log" in verified.err


@pytest.mark.parametrize("scenario", ["rollover", "society"])
def test_format_1_gains_the_failure_event_that_resuming_and_the_narrative_need(store, scenario):
    run = stored(store, scenario, episodes=1)
    keys = json.loads((run.folder / "manifest.json").read_text()) | {"format": 1}
    assert sum(kind.pop("is_failure") for kind in keys["cells"][0]["description"]["events"]) == 1
    (run.folder / "manifest.json").write_text(json.dumps(keys))
    assert store.find(run.id).manifest.cells == run.manifest.cells


@pytest.mark.slow
@FORMAT_1
def test_old_and_new_runs_answer_one_query(store, counts):
    with ModelServer(lambda seen: Say("5%", extra={"model": "m-1"})) as server:
        new = play(store, bank(server, episodes=1))
    assert new.manifest.format == FORMAT
    for view, expected in counts.items():
        found = {row["run"]: row["n"] for row in rows(store, f"SELECT run, count(*) AS n FROM {view} GROUP BY run")}
        assert found.items() >= expected.items()
    served = rows(store, "SELECT DISTINCT run, served_model FROM calls JOIN decisions USING (run, episode, turn, seat)")
    assert {row["run"]: row["served_model"] for row in served} == dict.fromkeys(counts["calls"]) | {new.id: "m-1"}


@pytest.mark.slow
def test_old_runs_export_report_and_fork(store, counts, finsoc):
    with_calls = max(counts["calls"], key=counts["calls"].get)
    assert finsoc("export", with_calls, "-o", "out").status == 0
    assert {file.stem: len(pq.read_table(file)) for file in Path("out").iterdir()} == {"messages": 0, "labels": 0} | {
        view: expected.get(with_calls, 0) for view, expected in counts.items()
    }
    by_kind = {run.manifest.kind: run.id for run in store.runs()}
    assert finsoc("report", with_calls, by_kind["import"], "-o", "report.html").status == 0
    assert with_calls in Path("report.html").read_text()
    assert finsoc("fork", by_kind["sweep"], "--episode", 0, "--at", 1, "--commit", 0.4).status == 0
    assert finsoc("verify", "latest").status == 0


@FORMAT_1
def test_a_table_that_old_runs_lack_is_empty_for_them(store, counts):
    seat = {"episode": np.array([0]), "turn": np.array([1]), "phase": np.array([0]), "agent": np.array([2])}
    text = np.array(["Run!"], object)
    with store.create(store.find("rollover").manifest) as writer:
        writer.write([("messages", seat | {"text": text})])
    assert rows(store, "SELECT run, agent, text FROM raw_messages") == [
        {"run": writer.run.id, "agent": 2, "text": "Run!"}
    ]
    assert count(store, "raw_labels") == 0


def test_no_name_is_taken_from_worlds():
    """A user's world may have any other name as a field, a series or an outcome, and so may its stored runs."""
    released = {
        "episodes": "episode turns valid success replies failed",
        "turns": "episode turn asset time",
        "decisions": "episode turn phase agent asset status action stance probability conviction model reasoning cause",
    }
    signals = {signal.name for signal in SIGNALS}
    assert {table: schema()[table].keys() - signals for table in released} == {
        table: set(names.split()) for table, names in released.items()
    }


@pytest.mark.slow
def test_no_sound_run_is_blamed_for_a_failure(store, counts):
    assert {check_integrity(run) for run in store.runs()} == {None}


def test_a_changed_monitor_does_not_fail_old_runs(store, finsoc, monkeypatch):
    stored(store, "bank-run", episodes=20)
    monkeypatch.setattr(convergence, "BEYOND_CHANCE", 0.5)
    assert finsoc("verify", "latest").status == 1
    monkeypatch.setattr(verify, "MONITOR_VERSION", "later")
    verified = finsoc("verify", "latest")
    assert verified.status == 0 and "signals and alarms are unchecked" in verified.out
