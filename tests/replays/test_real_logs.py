"""The three real formats, with the counts that their sources give."""

import pytest

from finsoc_replays.logs.importing import import_log
from finsoc_replays.queries.episode import Episode
from finsoc_replays.store import Reader


def counts(one):
    return one.turns, one.failed, one.buy, one.sell, one.hold


def test_the_six_model_log_has_its_known_counts_and_replays(shared_data, store):
    summary = import_log(shared_data / "llm_trading_lab", store)
    assert {one.agent: counts(one) for one in summary.by_agent} == {
        "claude": (53, 2, 67, 33, 461),
        "claude_opus": (42, 0, 33, 48, 315),
        "deepseek": (50, 11, 57, 43, 54),
        "gemini": (50, 9, 66, 45, 28),
        "gpt": (50, 0, 91, 62, 147),
        "grok": (50, 3, 73, 65, 11),
    }
    assert summary.agents_per_turn == {6: 42, 5: 8, 1: 3}
    silent = store.sql(
        "SELECT status, cause = 'no orders' AS empty, count(*) n FROM decisions WHERE stance IS NULL GROUP BY ALL"
    )
    assert {tuple(row.values()) for row in silent.to_pylist()} == {("failed", False, 25), ("ok", True, 3)}
    calls = store.sql("SELECT count(*), count(error), count(cost) <= 255 FROM calls").to_pylist()
    assert tuple(calls[0].values()) == (295, 25, True)
    models = store.sql("SELECT agent FROM decisions GROUP BY agent HAVING count(DISTINCT model) > 1 ORDER BY agent")
    assert models["agent"].to_pylist() == ["claude", "deepseek", "grok"]

    run = store.find(summary.run)
    with Reader([run]) as reader:
        episode = Episode(run, reader, 0)
    assert episode.turns == 53
    assert episode.series["price"][-1] == pytest.approx(693.98, abs=0.01)
    assert "convergence" not in {alarm.kind for alarm in episode.alarm_timeline}


def test_cadence_alone_finds_the_six_model_logs_turns(shared_data, store, tmp_path):
    import_log(shared_data / "llm_trading_lab", store)
    calls = store.sql("SELECT time, agent, turn FROM calls").to_pylist()
    log = tmp_path / "calls.csv"
    log.write_text("time,agent,action,model\n" + "".join(f"{c['time']},{c['agent']},buy,{c['turn']}\n" for c in calls))
    run = import_log(log, store).run
    wrong = store.sql("FROM decisions WHERE run = ? AND turn != model::INT", [run])
    assert len(wrong) == 0


def test_ai_trader_has_its_known_counts(shared_data, store):
    summary = import_log(shared_data / "ai_trader", store)
    assert (summary.agents, *counts(summary)) == (7, 30, 0, 540, 378, 0)
    assert summary.no_opinion_causes == {"no_trade filler": 34}
    assert [(one.reason, one.rows) for one in summary.unusable] == [("an opening balance, not a decision", 7)]
    assert sum(one.turns for one in summary.by_agent) == 208
    moves = "SELECT time, price / lag(price) OVER (ORDER BY turn) - 1 AS move FROM turns WHERE asset IS NULL"
    worst = store.sql(f"{moves} ORDER BY move LIMIT 1").to_pylist()[0]
    assert (f"{worst['time']:%d %B}", round(worst["move"], 4)) == ("13 October", -0.0276)  # open to open


def test_tradingagents_has_its_known_counts(shared_data, store):
    summary = import_log(shared_data / "tradingagents", store)
    [final] = [agent for agent in summary.by_agent if agent.agent == "final decision"]
    assert (final.buy, final.sell, final.hold) == (6, 3, 2)
    assert (summary.agents, *counts(summary)) == (6, 11, 1, 8 + 6, 4 + 3, 14 + 2)
    assert summary.no_opinion_causes == {"no proposal": 22, "empty report": 6}
    assert summary.unread == {"HOLD/BUY ON DIP": 1}


def test_a_format_is_recognised_from_a_subfolder_or_one_file(shared_data, store):
    trades = shared_data / "llm_trading_lab" / "data" / "trades"
    assert counts(import_log(trades / "gpt_2026-04.jsonl", store)) == (50, 0, 91, 62, 147)
    assert import_log(trades, store).agents == 6


def test_a_folder_of_several_formats_asks_which(shared_data, finsoc):
    done = finsoc("import", shared_data)
    assert (done.status, "--format" in done.err) == (2, True)


def test_positions_give_a_signal_in_every_turn_of_the_us_log(shared_data, store):
    import_log(shared_data / "ai_trader_us", store)
    signals = store.sql("SELECT count(*), count(diversity), count(crowding) FROM turns WHERE asset IS NULL")
    assert tuple(signals.to_pylist()[0].values()) == (167, 10, 167)
    last = "SELECT arg_max(position, turn) AS held FROM decisions WHERE agent = 'claude-3.7-sonnet' AND asset = 'CSCO'"
    assert store.sql(last)["held"].to_pylist() == [6]
