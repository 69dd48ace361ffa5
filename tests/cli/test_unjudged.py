"""What could not be judged is never a pass."""

import zipfile
from pathlib import Path

import pytest

from finsoc_replays import Store, import_log
from finsoc_replays.queries.alarm_coverage import UnjudgedReason, index, judge
from finsoc_replays.queries.run_list import list_runs
from finsoc_replays.store.writer import Writer
from finsoc_tui.app.screens.home import HomeScreen
from logs_made import AGENTS, CALM_TURNS, as_json_lines, team_rows
from piloting import using
from playing import stored


def imported(store, name, rows):
    Path(f"{name}.jsonl").write_text(as_json_lines(rows))
    return store.find(import_log(f"{name}.jsonl", store).run)


def calm(agents=5, turns=CALM_TURNS, without=""):
    rows = [row for row in team_rows(turns) if row["agent"] in AGENTS[:agents]]
    return [{key: value for key, value in row.items() if key != without} for row in rows]


def killed(run):
    """As its writer leaves a run when it dies."""
    run.manifest.model_copy(update={"status": "running"}).save(run.folder)
    return run.reloaded()


def reasons(run):
    unjudged = (judgement for judgement in judge(run) if not judgement.judged)
    return {judgement.kind: judgement.reason for judgement in unjudged}


def gate(finsoc, *kinds, level="watch"):
    return finsoc("alarms", "latest", "--fail-on", level, *(word for kind in kinds for word in ("--kind", kind)))


def test_a_calm_log_with_known_stress_passes_for_every_kind(store, finsoc):
    assert reasons(imported(store, "calm", calm())) == {}
    assert gate(finsoc).status == gate(finsoc, "Herding", "stuck").status == 0


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (calm(2), UnjudgedReason.TOO_FEW_AGENTS),
        (calm(without="price"), UnjudgedReason.NO_STRESS),
        (calm(turns=6), UnjudgedReason.NO_STRESS),
    ],
)
def test_a_log_that_cannot_show_convergence_fails_the_gate(store, finsoc, rows, reason):
    assert reasons(imported(store, "log", rows))["convergence"] == reason
    failed = gate(finsoc, level="critical")
    assert failed.status == 1 and "could not be judged" in failed.err


@pytest.mark.parametrize(
    ("turns", "parts_at", "status", "judged"), [(26, 99, 1, False), (26, 15, 0, True), (60, 99, 1, True)]
)
def test_one_opinion_in_a_record_too_short_to_rule_out_luck_is_no_pass(store, finsoc, turns, parts_at, status, judged):
    rows = [
        {"turn": turn, "agent": agent, "stress": 3 if turn > 10 else 1, "confidence": confidence}
        | {"action": "sell" if turn >= parts_at and agent in "ab" else "buy"}
        for turn in range(1, turns + 1)
        for agent, confidence in zip("abcd", (0.1, 0.4, 0.7, 1), strict=True)
    ]
    imported(store, "bulls", rows)
    result = gate(finsoc, level="warning")
    assert (result.status, list_runs(store)[0].judged) == (status, judged)
    assert ("to tell habit from luck" in result.err) != judged


def test_an_unjudged_kind_fails_only_a_gate_that_names_it(store, finsoc):
    imported(store, "pair", calm(2))
    assert gate(finsoc, "outage").status == finsoc("alarms", "latest").status == 0
    assert gate(finsoc, "outage", "convergence").status == 1


def test_stress_on_one_asset_and_answers_on_another_judge_nothing(store):
    rows = [row | {"asset": "A"} for row in calm(without="price")] + [row | {"asset": "B"} for row in calm(1)]
    run = imported(store, "apart", sorted(rows, key=lambda row: row["time"]))
    assert reasons(run)["convergence"] == UnjudgedReason.NO_STRESS and list_runs(store)[0].judged is False


def test_each_kind_has_its_own_needs(store):
    short, lone = reasons(imported(store, "short", calm(turns=9))), reasons(imported(store, "lone", calm(1)))
    assert short == {"convergence": UnjudgedReason.NO_STRESS} | dict.fromkeys(
        ("herding", "monoculture", "stuck"), UnjudgedReason.TOO_FEW_TURNS
    )
    assert lone == dict.fromkeys((*short, "outage"), UnjudgedReason.TOO_FEW_AGENTS)
    assert reasons(imported(store, "holding", [row | {"action": "hold"} for row in calm()])).keys() == {
        "herding",
        "monoculture",
    }


def test_an_import_killed_at_any_point_fails_the_gate(store, finsoc):
    run = killed(imported(store, "log", calm()))
    assert set(reasons(run).values()) == {UnjudgedReason.UNFINISHED} and gate(finsoc).status == 1
    for part in run.parts():
        part.unlink()
    assert set(reasons(run).values()) == {UnjudgedReason.NO_TURNS} and gate(finsoc).status == 1


def test_a_run_in_play_is_judged_so_far_until_it_is_interrupted(store):
    writer = Writer(stored(store, "desk", episodes=1))
    assert reasons(writer.run) == {} and list_runs(store)[0].judged
    assert (
        reasons(writer.close("interrupted"))["convergence"] == UnjudgedReason.UNFINISHED
        and not list_runs(store)[0].judged
    )


def test_a_damaged_part_is_no_pass(store, finsoc):
    run = imported(store, "log", calm())
    assert list_runs(store)[0].judged
    (run.folder / "part-0002.duckdb").write_bytes(b"x" * 5000)
    assert reasons(run)["convergence"] == UnjudgedReason.DAMAGED and gate(finsoc).status == 1
    assert list_runs(store)[0].judged is False


def test_kinds_filter_the_list_and_the_gate(store, finsoc):
    stored(store, "market-misled")
    listed = finsoc("alarms", "latest", "--kind", "dislocation", "--kind", "monoculture", "--json").json
    assert {alarm["kind"] for alarm in listed} == {"dislocation", "monoculture"}
    assert "convergence" not in finsoc("alarms", "latest", "--kind", "dislocation").out
    assert [gate(finsoc, kind, level="critical").status for kind in ("monoculture", "dislocation")] == [0, 1]
    absent = gate(finsoc, "herding", "cascade").err
    assert "Herding and cascade could not be judged: no such alarm is raised in this world" in absent
    misspelt = gate(finsoc, "convergance")
    assert misspelt.status == 2 and "'convergence'" in misspelt.err


def test_a_world_without_stances_is_judged_by_its_own_kinds(store):
    simulation = stored(store, "society", episodes=1, params__sample=0)
    assert [(judgement.kind, judgement.judged) for judgement in judge(simulation)] == [("contagion", True)]
    assert reasons(stored(store, "panel", episodes=1)) == {"convergence": UnjudgedReason.NOT_APPLICABLE}
    assert [entry.judged for entry in list_runs(store)] == [False, True]


def test_the_list_of_released_runs_agrees_with_the_gate_and_is_cached(tmp_path, monkeypatch):
    zipfile.ZipFile(Path(__file__).parents[1] / "formats" / "1.zip").extractall(tmp_path / "old")
    store = Store(next((tmp_path / "old").rglob("manifest.json")).parents[1])
    imported(store, "pair", calm(2))
    expected = [index._judged_alone(run) for run in store.runs()]
    assert [entry.judged for entry in list_runs(store)] == expected and set(expected) == {True, False}
    monkeypatch.setattr(index, "_judged", None)
    assert [entry.judged for entry in list_runs(store)] == expected


async def test_home_and_the_list_tell_unjudged_from_clean(store, finsoc):
    imported(store, "clean", calm())
    imported(store, "pair", calm(2))
    assert [line.split()[-1] for line in finsoc("runs").out.splitlines()[2:]] == ["unjudged", "0"]
    async with using(store, HomeScreen(), then=["unjudged", "none", "could not be judged"]) as user:
        [clean] = [line for line in user.text.splitlines() if " clean " in line]
        assert "none" in clean and "unjudged" not in clean
        await user.press("slash", *"unj", then="1 of 2")
