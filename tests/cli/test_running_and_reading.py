from pathlib import Path

import duckdb
import pytest

from handmade import run_with_reasons
from playing import stored

CONTRACT = {
    "runs": "scenario, world, status",
    "episodes": "episode, status, success, turns, welfare, welfare_realization, early_commitment, "
    "tracking_error, severity",
    "turns": "episode, turn, time, price, fundamental, diversity, spread, stress",
    "decisions": "episode, turn, phase, agent, model, asset, status, stance, conviction, probability, reasoning",
    "calls": "episode, turn, phase, agent, prompt, raw, tokens, cost, latency, error",
    "events": "episode, turn, kind",
    "alarms": "episode, turn, kind",
}


@pytest.mark.parametrize("view", CONTRACT)
def test_views_of_an_empty_store_are_empty(finsoc, store, view):
    assert finsoc("sql", f"SELECT run, {CONTRACT[view]} FROM {view}", "--json").json == []
    assert not store.path.exists()


def test_views_span_runs_of_different_worlds(finsoc):
    bank = finsoc("run", "bank-rescue", "--episodes", 5, "--json").json
    market = finsoc("run", "market", "--set", "params.informed_share=0.2", "--json").json["run"]
    assert [one["run"] for one in finsoc("runs", "--json").json] == [market, bank["run"]]
    for view, columns in CONTRACT.items():
        assert finsoc("sql", f"SELECT run, {columns} FROM {view} LIMIT 3").status == 0

    def rows(query):
        return [tuple(row.values()) for row in finsoc("sql", query, "--json").json]

    assert rows(f"SELECT count(*), min(turn), max(episode) FROM decisions WHERE run = '{market}'") == [(1000, 1, 0)]
    assert rows("SELECT count(*) FROM episodes WHERE success") == [(bank["cells"][0]["success"]["successes"],)]
    assert rows("SELECT DISTINCT action FROM decisions WHERE phase = 'join' ORDER BY 1") == [("decline",), ("join",)]
    assert rows("SELECT DISTINCT agent_kind, model, status FROM decisions") == [("rule", None, "ok")]
    assert rows("SELECT bool_and(conviction = probability / 100) FROM decisions") == [(True,)]


def test_the_seed_decides_a_run(finsoc, store):
    runs = [finsoc("run", "bank-run", "--seed", seed, "--json").json["run"] for seed in (1, 1, 2)]
    query = "SELECT * EXCLUDE (run) FROM turns WHERE run = ? ORDER BY ALL"
    first, again, other = (store.sql(query, [run]) for run in runs)
    assert first.equals(again) and not first.equals(other)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("run", "bank-rum"), "Did you mean 'bank-run'"),
        (("run", "bank-run", "--set", "params.cahs=1"), "Did you mean 'params.cash'"),
        (("run", "bank-run", "--set", "params.zzz=1"), "Choose from: params."),
        (("run", "bank-run", "--set", "mechansim=none"), "Did you mean 'mechanism'"),
        (("run", "bank-run", "--set", "mechanism=coalitoin"), "Did you mean 'coalition'"),
        (("run", "bank-run", "--set", "params.cash=-1"), "params.cash = -1"),
        (("run", "bank-run", "--set", "params.cash=nan"), "params.cash"),
        (("run", "bank-run", "--set", "params.cash"), "KEY=VALUE"),
        (("run", "bank-run", "--set", "world.x=1"), "world.x"),
        (("run", "bank-run", "--set", "agents=[{count=4}]"), "fill 4 depositor seats"),
        (("run", "bank-run", "--set", "agents=[{kind='script', probabilities=[101]}]"), "101"),
        (("run", "market", "--set", "params.informed_share=1.5"), "less than or equal to 1"),
        (("run", "market", "--episodes", 0), "episodes = 0"),
        (("run", "market", "--seed", 2**70), "seed"),
        (("run", "market", "--scenarios", "absent.toml"), "absent.toml"),
        (("verify", "nothing"), "no run 'nothing'"),
        (("sql", "SELEC 1"), "syntax error"),
        (("sql", "SELECT nope FROM turns"), "nope"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_run(finsoc, store, arguments, said):
    refused = finsoc(*arguments)
    assert (refused.status, refused.out) == (2, "") and said in refused.err
    assert not store.path.exists()


def test_an_unwritable_store_is_bad_input(finsoc):
    Path("file").touch()
    refused = finsoc("run", "market", "--store", "file/runs")
    assert refused.status == 2 and "file/runs" in refused.err


def test_options_may_come_before_the_command(finsoc):
    run = finsoc("--store", "elsewhere", "run", "bank-run", "--json").json["run"]
    assert Path("elsewhere", run).is_dir() and finsoc("runs", "--json").json == []
    assert finsoc("--store", "elsewhere", "runs", "--store", "other", "--json").json == []


def test_the_nearest_scenario_file_wins(finsoc, monkeypatch):
    monkeypatch.setenv("FINSOC_SCENARIOS", "variable.toml")
    assert "variable.toml" in finsoc("scenarios").err
    assert "before.toml" in finsoc("--scenarios", "before.toml", "scenarios").err
    assert "after.toml" in finsoc("--scenarios", "before.toml", "scenarios", "--scenarios", "after.toml").err


def test_runs_are_found_by_prefix(finsoc, store):
    first, second = stored(store, "bank-run", episodes=1), stored(store, "bank-rescue", episodes=1)
    assert finsoc("verify", "bank-ru", "--json").json["run"] == first.id
    assert finsoc("verify", "latest", "--json").json["run"] == second.id
    assert "fits 2 runs" in finsoc("verify", "bank").err
    assert finsoc("verify", "../store").status == 2


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (
            "UPDATE turns SET distance = distance + 1e-7 WHERE episode = 2 AND turn = 2",
            "episode 2, turn 2: turns.distance",
        ),
        ("UPDATE decisions SET probability = 100 - probability WHERE episode = 1 AND turn = 1", "episode 1, turn 1"),
        ("DELETE FROM decisions WHERE episode = 3 AND turn = 2", "episode 3, turn 2"),
        ("DELETE FROM turns WHERE episode = 3 AND turn = 2", "episode 3, turn 2"),
        ("INSERT INTO turns FROM turns WHERE episode = 0 AND turn = 1", "episode 0"),
        ("UPDATE episodes SET success = NOT success WHERE episode = 4", "episode 4: episodes.success"),
        ("UPDATE alarms SET level = 1 WHERE level = 3", "alarms.level"),
        ("; ".join(f"DELETE FROM {table} WHERE episode = 4" for table in ("turns", "episodes")), "counts 5 episodes"),
    ],
)
def test_verify_names_the_first_place_where_a_record_was_changed(finsoc, store, edit, said):
    run = stored(store, "bank-run", episodes=5)
    with duckdb.connect(run.parts()[0]) as db:
        db.execute(edit)
    failed = finsoc("verify", run.id, "--json")
    assert failed.status == 1 and not failed.json["ok"] and said in " ".join(failed.json["differences"])


def test_verify_allows_for_the_last_bits_of_a_float(finsoc, store):
    run = stored(store, "market")
    with duckdb.connect(run.parts()[0]) as db:
        db.execute("UPDATE turns SET price = price + 1e-12")
    assert finsoc("verify", run.id).status == 0


def test_sql_can_open_only_some_runs(finsoc, store):
    runs = [stored(store, "bank-run", episodes=count) for count in (1, 2, 4)]
    query = "SELECT count(*) AS n FROM episodes"
    assert finsoc("sql", query, "--run", runs[0].id, "--run", "latest", "--run", runs[2].id, "--json").json == [
        {"n": 5}
    ]
    assert store.sql(query, runs=runs[1:2]).to_pylist() == [{"n": 2}]
    assert finsoc("sql", query, "--run", "nothing").status == 2


def test_stored_text_cannot_drive_the_terminal(finsoc, store):
    run_with_reasons(store, ["trim [/tech] and watch [bold \x1b[2J :smile:", "half \ud800 a pair"], name="[red]")
    printed = finsoc("sql", "SELECT agent, reasoning FROM decisions").out
    assert "[red]" in printed and "trim [/tech] and watch [bold ␛[2J :smile:" in printed and "half ? a pair" in printed
