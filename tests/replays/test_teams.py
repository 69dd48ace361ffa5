"""A team's run is carried on after any stop, as if there had been none."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from finsoc_engine import FinsocError
from finsoc_replays import Store, import_log
from finsoc_replays.logs.importer import table_of
from finsoc_replays.logs.live import LiveSetup
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.sources.file.watch import LogWatch
from finsoc_replays.logs.sources.file.watch_lock import WatchLock
from finsoc_replays.logs.teams import Teams, team_log
from logs_made import AGENTS, as_csv, stored, team_rows
from processes import eventually
from watching import append

SIZE = len(AGENTS)


def opened(store, **options):
    return Teams(LiveSetup(store, "desk", "listen", "the test", LogOptions(**options)))


def sent(teams, rows, batch=4 * SIZE + 1):
    alarms = []
    for start in range(0, len(rows), batch):
        alarms += teams.add(table_of(rows[start : start + batch])).alarms + teams.logs["desk"].wait(hurry=True)
    return named(alarms)


def named(alarms):
    return [(alarm["kind"], alarm["turn"], alarm["level"]) for alarm in alarms]


def killed(teams, store):
    """The store as a kill would leave it now."""
    for log in teams.logs.values():
        log.run_writer.writer.commit().result()
    copy = Store(shutil.copytree(store.path, f"{store.path}-killed"))
    teams.close()
    return copy


def varied(kind):
    rows = [row | {"id": f"row {number}", "call": 1, "cost": 0.25} for number, row in enumerate(team_rows())]
    for number, row in enumerate(rows):
        if kind == "words":
            row["turn"] = f"round {number // SIZE}"
        if kind == "positions":
            row["position"] = {"buy": 5, "hold": 1, "sell": -5}[row.pop("action")]
    return rows


@pytest.mark.parametrize("kind", ["times", "words", "positions"])
@pytest.mark.slow
def test_stops_in_the_middle_of_turns_change_nothing(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(team_log, "CHECKPOINT_STEPS", 3)
    monkeypatch.setattr(team_log, "KEPT_TURNS", 4)
    rows, whole, store = varied(kind), Store(tmp_path / "whole"), Store(tmp_path / "cut")
    teams = opened(whole)
    expected = sent(teams, rows)
    teams.close()

    teams = opened(store)
    alarms = sent(teams, rows[:102])
    teams = opened(store := killed(teams, store))
    alarms += sent(teams, rows[90:159])
    alarms += named(teams.close())
    state = store.find("desk").folder / "monitor-state.npz"
    with np.load(state, allow_pickle=False) as arrays:
        assert arrays["turn"] == 31
    if kind == "words":
        state.write_bytes(state.read_bytes()[:-100])
    teams = opened(store)
    alarms += sent(teams, rows)
    teams.close()

    (run,), (uncut,) = store.runs(), whole.runs()
    assert stored(store, run.id) == stored(whole, uncut.id)
    assert alarms == expected != []
    assert run.manifest.summary | {"spark": []} == uncut.manifest.summary
    for query in ("SELECT turn, agent, cost FROM calls ORDER BY ALL", "SELECT turns, replies FROM episodes"):
        assert store.sql(query) == whole.sql(query)
    assert len(run.parts()) == 2


def test_the_team_field_keeps_desks_apart_and_ids_are_stored_once(tmp_path):
    store, rows = Store(tmp_path), varied("times")[:15]
    teams = opened(store)
    batch = [row | {"team": team} for team in ("fx", "FX ", "rates") for row in rows] + [{"team": "fx", "id": "x"}]
    receipt = teams.add(table_of(batch))
    teams.close()
    assert (receipt.stored, receipt.duplicates, receipt.unusable) == (30, 15, 1)
    assert {run.manifest.details["team"]: len(run.decisions) for run in store.runs()} == {"fx": 15, "rates": 15}


def watched_once(file, store, **options):
    watch, stop = LogWatch(file, store, LogOptions(), **options), threading.Event()
    stop.set()
    return named(watch.follow(stop)), watch.run


@pytest.mark.parametrize("is_timed", [True, False])
def test_a_named_watch_goes_on_through_growth_rotation_and_rewriting(tmp_path, is_timed):
    rows, file, store = team_rows(), tmp_path / "log.csv", Store(tmp_path / "runs")
    if not is_timed:
        rows = [{"turn": number // SIZE % 20} | row for number, row in enumerate(rows) if row.pop("time")]
    file.write_text(as_csv(rows[:62]))
    alarms, run = watched_once(file, store, name="desk")
    append(file, as_csv(rows[62:80], header=False))
    if is_timed:
        file.rename(tmp_path / "log.csv.1")
        file.write_text(as_csv(rows[80:163]))
    else:
        append(file, as_csv(rows[80:163], header=False))
    alarms += watched_once(file, store, name="desk")[0]
    file.write_text(as_csv(rows, separator=";"))
    alarms += watched_once(file, store, name="desk")[0]
    assert [run.id for run in store.runs()] == [run.id]
    assert stored(store, run.id) == stored(store, import_log(file, store).run)
    assert len(alarms) == len(set(alarms)) > 0


@pytest.mark.parametrize("name", ["desk", None])
def test_a_second_watch_of_a_teams_log_waits_for_the_first_and_pages_nobody_again(tmp_path, caplog, name):
    file, store, stop = tmp_path / "log.csv", Store(tmp_path / "runs"), threading.Event()
    file.write_text(as_csv([row | ({} if name else {"team": "fx"}) for row in team_rows()]))
    held, queued, stopped = (WatchLock(store, file, name, event) for event in (stop, threading.Event(), stop))
    first = LogWatch(file, store, LogOptions(), name=name, lock=held)
    stop.set()
    with pytest.raises(FinsocError, match="still following"):
        watched_once(file, store, name=name, lock=stopped)
    WatchLock(store, tmp_path / "other.csv", name, stop).acquire()
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(watched_once, file, store, name=name, lock=queued)
        eventually(lambda: caplog.text.count("Waiting for that one to stop") == 2)
        alarms = list(first.follow(stop))
        held.close()
    assert alarms and second.result()[0] == [] and [run.id for run in store.runs()] == [first.run.id]


def test_a_file_with_a_team_column_gives_a_run_for_each(tmp_path):
    rows, file = [row | {"Team": team} for row in team_rows(4) for team in ("fx", "rates")], tmp_path / "log.csv"
    file.write_text(as_csv(rows[:-10]))
    import_log(file, tmp_path / "imported")
    file.write_text(as_csv(rows))
    summary = import_log(file, tmp_path / "imported")
    assert [team.decisions for team in (summary, *summary.other_teams)] == [20, 20]
    assert import_log(file, tmp_path / "imported").other_teams[0].run == summary.other_teams[0].run
    for _ in range(2):
        watched_once(file, Store(tmp_path / "watched"))
    for store in map(Store, (tmp_path / "imported", tmp_path / "watched")):
        assert sorted((run.manifest.name, len(run.decisions)) for run in store.runs()) == [("fx", 20), ("rates", 20)]
