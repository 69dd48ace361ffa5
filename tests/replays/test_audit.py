"""Audits, lists of alarms and the veto, on logs as a user would import them."""

import csv
from datetime import datetime, timedelta

import numpy as np
import pytest

from finsoc_engine.monitor import LogMonitor
from finsoc_replays.api.analyses import board
from finsoc_replays.correlated.audit import audit_run, loading
from finsoc_replays.logs.importing import import_log
from finsoc_replays.logs.sources.recorder import Recorder
from finsoc_replays.logs.veto import veto
from finsoc_replays.queries.alarm_list import follow_alarms, unjudged_notes
from finsoc_replays.store import Reader
from finsoc_replays.store.columns import to_numpy
from playing import stored

WORDS = ("sell", "hold", "buy")
MODELS = ("gpt-5", "claude-sonnet-4-6", "gemini-2.5-flash", "qwen3-max")


def scattered(*shape):
    return np.random.default_rng(0).integers(-1, 2, shape)


def imported(store, stance, **columns):
    """Import stances shaped (turns, assets, agents). Other columns are functions of those three numbers."""
    with (path := store.path.parent / "log.csv").open("w", newline="") as file:
        out = csv.writer(file)
        out.writerow(["time", "turn", "asset", "agent", "action", *columns])
        for (turn, asset, agent), side in np.ndenumerate(stance):
            fixed = datetime(2026, 1, 1) + timedelta(days=turn), turn + 1, f"S{asset}", "abcdef"[agent], WORDS[side + 1]
            out.writerow([*fixed, *(column(turn, asset, agent) for column in columns.values())])
    return store.find(import_log(path, store).run)


def spike(turn, asset, agent):
    return 4 if 60 <= turn < 80 else 1


def converging(store, assets=1, **columns):
    stance = scattered(120, assets, 4)
    stance[60:80, -1] = np.repeat([-1, 1, -1, 1], 5)[:, None]
    return imported(store, stance, stress=spike, **columns)


def answered(audit):
    return [question.answer for question in audit.questions]


def test_independent_agents_amount_to_their_number(store):
    audit = audit_run(imported(store, scattered(300, 1, 4)))
    assert audit.agreement.beyond_chance is False
    assert audit.effective_agents.low > 3
    assert audit.most_redundant is None
    assert answered(audit) == ["unknown", "unknown", "unknown", "fail", "unknown"]


def test_a_copy_is_found_and_named(store):
    audit = audit_run(imported(store, scattered(300, 1, 3)[..., [0, 1, 2, 2]]))
    assert audit.agreement.beyond_chance
    assert audit.effective_agents.low < 8 / 3 < audit.effective_agents.high
    assert {audit.most_redundant.agent, audit.most_redundant.closest} == {"c", "d"}
    assert audit.pairwise["all"].kappa[2, 3] == pytest.approx(1)
    assert abs(audit.pairwise["all"].kappa[0, 1]) < 0.15


def test_four_prompts_on_one_model_fail(store):
    audit = audit_run(imported(store, scattered(60, 1, 1).repeat(4, axis=2), model=lambda *_: "gpt-5"))
    assert answered(audit) == ["fail", "fail", "unknown", "fail", "fail"]
    assert audit.effective_agents.low == pytest.approx(1)
    assert 1.1 < audit.effective_agents.high < 1.3


def test_two_agents_who_are_a_little_alike_are_not_one_opinion(store):
    stance = scattered(600, 1, 2)
    stance[::5, :, 1] = stance[::5, :, 0]
    audit = audit_run(imported(store, stance))
    assert (audit.effective_agents.high < 2, answered(audit)[4]) == (True, "unknown")


def test_agreement_under_stress_is_told_from_agreement_in_calm(store):
    audit = audit_run(converging(store, model=lambda turn, asset, agent: MODELS[agent], confidence=lambda *_: 0.7))
    assert np.nanmin(audit.pairwise["stress"].kappa) == pytest.approx(1)
    assert np.nanmax(audit.pairwise["calm"].kappa) < 0.25
    assert answered(audit) == ["pass", "pass", "unknown", "pass", "unknown"]
    assert all(len(event.agents) == 4 for event in audit.events)


def test_convictions_that_vanish_under_stress_fail(store):
    run = imported(store, scattered(400, 1, 4), stress=spike, confidence=lambda *at: 0.7 if spike(*at) == 1 else "")
    assert answered(audit_run(run))[3] == "fail"


def test_a_long_log_is_audited_on_its_latest_turns_and_says_so(store, monkeypatch):
    stance = scattered(200, 1, 4)
    stance[100:] = stance[100:, :, :1]
    monkeypatch.setattr(loading, "MAX_TURNS", 100)
    audit = audit_run(imported(store, stance))
    assert (audit.agreement.observed, audit.notes) == (1, ["Compared: the latest 100 turns."])


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 3), (30, 2, 1), (3, 1, 2)])
def test_a_tiny_log_gives_unknowns(store, finsoc, shape):
    imported(store, np.ones(shape, int))
    result = finsoc("audit", "latest", "--json").json
    assert (result["effective_agents"], result["agreement"]["beyond_chance"]) == (None, None)
    assert "pass" not in [question["answer"] for question in result["questions"]]
    assert "unknown" in finsoc("audit", "latest").out


def test_a_world_with_a_ground_truth_is_counted_by_its_residuals(store):
    audit = audit_run(stored(store, "desk", mechanism="veto"))
    assert audit.effective_agents.basis == "residuals"
    assert answered(audit)[:3] == ["unknown", "unknown", "pass"]
    assert "rule agents" in audit.questions[0].evidence


def test_the_most_alarming_asset_comes_first(store):
    first = board(converging(store, assets=5)).to_pylist()[0]
    assert first["asset"] == "S4"


def test_agreement_under_stress_is_warned_however_far_apart_the_convictions(store):
    run = converging(store, confidence=lambda turn, asset, agent: (0.3, 0.5, 0.8, 1)[agent])
    assert ("convergence", "warning") in {(alarm["kind"], alarm["level"]) for alarm in follow_alarms(run)}


def test_the_start_of_a_long_logs_latest_decisions_is_no_opening(store, monkeypatch):
    monkeypatch.setattr(loading, "MAX_ANSWERS", 400)
    audit = audit_run(imported(store, np.ones((60, 3, 4), int)))
    assert audit.notes == ["Compared: the latest 396 decisions."]


def test_fail_on_gates_by_level(store, finsoc):
    converging(store)
    statuses = [
        finsoc("alarms", "latest", "--fail-on", level).status for level in ("watch", "WARNING", "critical", "x")
    ]
    assert statuses == [1, 1, 0, 2]
    failed = finsoc("alarms", "latest", "--fail-on", "warning", "--json")
    assert (failed.status, failed.json[0]["kind"]) == (1, "convergence")


def test_no_alarms_says_what_could_not_be_judged(store, finsoc):
    imported(store, scattered(10, 1, 4))
    shown, as_json = finsoc("alarms", "latest"), finsoc("alarms", "latest", "--json")
    assert as_json.json == []
    for text in (shown.out, as_json.err):
        assert all(
            why in text for why in ("stress is unknown", "stance alone", "Monoculture could not", "Herding could")
        )
    assert "in no turn did 3 agents" in unjudged_notes(imported(store, scattered(40, 1, 2)))[0].text


@pytest.mark.parametrize(("name", "observed", "shifted"), [("llm_trading_lab", 0.87, 0.53), ("ai_trader", 0.64, 0.5)])
def test_the_real_logs_herd_and_shifted_copies_do_not(store, shared_data, name, observed, shifted):
    run = store.find(import_log(shared_data / name, store).run)
    agreement = audit_run(run).agreement
    assert (agreement.observed, agreement.shifted.share) == pytest.approx((observed, shifted), abs=0.015)
    highest = {alarm["id"]: (alarm["kind"], alarm["level"]) for alarm in follow_alarms(run) if not alarm["agent"]}
    assert set(highest.values()) == {("herding", "warning")}

    with Reader([run]) as reader:
        columns = "turn, agent, status, coalesce(stance, 2) AS stance, coalesce(asset, -1) AS asset"
        rows = to_numpy(reader.sql(f"SELECT {columns} FROM raw_decisions"))
    rng, later = np.random.default_rng(0), rows["turn"].max() - 1
    for _ in range(20):
        amounts = rng.choice(later, rows["agent"].max() + 1, replace=False)
        turn = np.where(rows["turn"] == 1, 1, (rows["turn"] + amounts[rows["agent"]]) % later + 2)
        copy = {name: values[np.argsort(turn)] for name, values in {**rows, "turn": turn}.items()}
        assert "herding" not in LogMonitor().read(copy, {"turn": np.arange(later + 1) + 1})["alarms"]["kind"]


def test_a_veto_allows_only_what_all_state():
    ruling = veto({"technical": "BUY", "risk": "bullish", "execution": '{"action": "buy"}'})
    assert (bool(ruling), ruling.action) == (True, "buy")


@pytest.mark.parametrize(
    ("verdicts", "reason"),
    [
        ({"a": "buy", "b": "hold"}, "disagree: a says buy, b says hold"),
        ({"a": "buy", "b": None}, "No readable verdict from b"),
        ({"a": "buy", "b": TimeoutError("buy")}, "No readable verdict from b"),
        ({"a": "Do not buy", "b": "Do not buy"}, "No readable verdict from a, b"),
        ({"a": "hold", "b": "hold"}, "no trade"),
        ({"a": "buy"}, "at least two"),
        ({}, "at least two"),
    ],
)
def test_a_veto_blocks_with_the_reason(verdicts, reason):
    ruling = veto(verdicts)
    assert (bool(ruling), ruling.action) == (False, None)
    assert reason in ruling.reason


def test_a_required_agent_who_is_absent_blocks():
    assert "from risk" in veto({"a": "buy", "b": "buy"}, required=["a", "b", "risk"]).reason


def test_a_convergence_warning_blocks_its_asset_while_it_stands(store):
    verdicts, stance = dict.fromkeys("abcd", "sell"), scattered(80, 4)
    stance[50:60] = -1
    with Recorder(store=store) as recorder:

        def play(turns):
            for turn in turns:
                for agent, side in zip("abcd", stance[turn], strict=True):
                    recorder.record(agent, WORDS[side + 1], turn=turn, asset="X", stress=4 if 50 <= turn < 60 else 1)
            recorder.flush()

        play(range(56))
        assert "convergence warning stands: 4 of 4" in veto(verdicts, alarms=recorder.standing).reason
        assert veto(verdicts, alarms=recorder.standing, asset="Y")
        play(range(56, 80))
        assert veto(verdicts, alarms=recorder.standing)
