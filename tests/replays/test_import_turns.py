"""Finding a log's turns."""

import random
from datetime import datetime, timedelta

import pytest

from logs_made import AGENTS, START, as_csv, stored, team_rows


def planned(kind, draw):
    """Seconds, agent and asset of each answer, with the turn that it belongs to."""
    clock = 0
    for turn in range(1, 61):
        agents = list(AGENTS) if kind == "restless" else draw.sample(AGENTS, 5)
        agents = agents[: draw.choice([3, 4, 5, 5])] if kind == "absences" else agents
        clock = clock if kind == "restless" else 900 * turn + 50_000 * (turn // 20) + draw.randrange(30)
        for agent in agents:
            assets = {"orders": draw.sample(range(40), draw.randint(1, 2)), "assets": range(3)}.get(kind, [""])
            for asset in assets:
                clock += 1 + round(draw.lognormvariate(2.5, 0.8))
                yield clock, agent, asset, turn


@pytest.mark.parametrize(
    ("kind", "window"),
    [("absences", None), ("restless", None), ("orders", None), ("assets", None), ("absences", "15m"), ("orders", "8m")],
)
def test_turns_are_found_when_agents_answer_minutes_apart(kind, window, imported, store):
    rows = [
        {"time": START + timedelta(seconds=at), "agent": agent, "action": "buy", "asset": asset, "model": turn}
        for at, agent, asset, turn in planned(kind, random.Random(5))
    ]
    assert imported(as_csv(rows), turn_window=window).turns == 60
    assert len(store.sql("FROM decisions WHERE turn != model::INT")) == 0


def test_an_agent_that_answers_a_third_of_the_cadence_late_stays_in_its_turn(imported, store):
    delays = dict(zip(AGENTS, (0, 10, 20, 30, 1200), strict=True))
    rows = [
        {"time": START + timedelta(hours=turn, seconds=delay), "agent": agent, "action": "buy", "model": turn}
        for turn in range(1, 31)
        for agent, delay in delays.items()
    ]
    assert imported(as_csv(rows)).turns == 30
    assert len(store.sql("FROM decisions WHERE turn != model::INT")) == 0


def test_a_failed_call_that_is_made_again_starts_no_turn(imported, store, clean):
    rows, early = team_rows(), timedelta(seconds=5)
    failed = [
        {**row, "action": "error", "time": (datetime.fromisoformat(row["time"]) - early).isoformat()}
        for place, row in enumerate(rows)
        if place % 5 and place % 3 == 0
    ]
    assert stored(store, imported(as_csv(rows + failed)).run)[1:] == clean[1:]


@pytest.mark.parametrize("sound_turns", [0, 20])
def test_a_loop_that_spins_while_every_call_fails_is_an_outage(sound_turns, imported, store):
    seconds = [*range(0, 50 * sound_turns, 10), *(50 * sound_turns + place / 100 for place in range(100))]
    rows = [
        {"time": START + timedelta(seconds=at), "agent": AGENTS[place % 5], "action": "error"}
        | ({"action": "buy"} if place < 5 * sound_turns else {})
        for place, at in enumerate(seconds)
    ]
    assert imported(as_csv(rows)).turns >= sound_turns + 15
    assert len(store.sql("FROM alarms WHERE kind = 'outage' AND level = 'critical'")) == 1


def test_agents_without_a_stance_count_as_working_in_an_outage(imported, store):
    actions = ["error", "error", *["no_trade"] * 5], ["error"] * 4 + ["abstain"] * 3
    imported(as_csv([{"turn": t, "agent": f"a{n}", "action": a} for t in (0, 1) for n, a in enumerate(actions[t])]))
    (alarm,) = store.sql("FROM alarms").to_pylist()
    assert (alarm["turn"], alarm["level"], alarm["message"][:6]) == (2, "warning", "4 of 7")


def test_a_hold_that_stands_in_for_a_failed_call_is_no_hold(imported):
    good, bad = (
        ["ok", "200", "filled", "no error", "No errors", ""],
        ["API_ERROR", "rate_limited", "503", "Failed: parse", "false"],
    )
    summary = imported(
        as_csv([{"turn": 1, "agent": one or "x", "action": "hold", "status": one} for one in good + bad])
    )
    assert {one.agent for one in summary.by_agent if one.failed} == set(bad)


def test_one_quick_agent_does_not_cut_a_convergence_into_pieces(imported, store):
    rows = [
        {**row, "turn": place // 5 * 2, "stress": row["confidence"] == 0.9} for place, row in enumerate(team_rows())
    ]
    imported(as_csv(rows + [{**row, "turn": row["turn"] + 1} for row in rows[::5]]))
    assert len(store.sql("FROM alarms WHERE kind = 'convergence' AND level = 'warning'")) == 1


@pytest.mark.parametrize("dated", [True, False])
def test_turn_numbers_that_start_again_are_new_turns(dated, imported):
    rows = [
        {"date" if dated else "session": f"2026-03-{day}", "turn": turn, "agent": agent, "action": "buy"}
        for day in (13, 14, 15)
        for turn in (1, 2, 3)
        for agent in AGENTS
    ]
    assert imported(as_csv(rows)).agents_per_turn == {5: 9}


@pytest.mark.parametrize("turns", [["0.5", "1", "1.5", "2"], ["999", "1,000"], ["1", "2", "close"]])
def test_without_times_numbers_among_labels_keep_the_files_order(turns, imported, store):
    imported(as_csv([{"turn": turn, "agent": "a", "action": "buy", "model": turn} for turn in turns]))
    assert store.sql("FROM decisions ORDER BY turn")["model"].to_pylist() == turns


def test_a_header_that_is_written_again_is_no_agent_and_no_turn(imported):
    summary = imported("turn,agent,action\n2,a,buy\nturn,agent,action\n1,a,buy\n")
    assert (summary.agents, summary.turns, summary.unusable) == (1, 2, [])


def test_shuffled_rows_that_repeat_an_agent_keep_their_turns(imported):
    rows = [{"turn": turn, "agent": agent, "action": "buy"} for turn in range(20) for agent in AGENTS * 2]
    assert imported(as_csv(random.Random(2).sample(rows, 200))).agents_per_turn == {5: 20}


def test_a_count_that_starts_again_each_day_is_found_in_a_log_of_orders(imported, store):
    draw, turns = random.Random(3), [(day, hour) for day in range(6) for hour in range(7)]
    rows = [
        {"time": START + timedelta(days=day, hours=hour, seconds=seat), "turn": hour + 1, "model": number}
        | {"agent": agent, "action": "buy", "asset": f"S{draw.randrange(500)}"}
        for number, (day, hour) in enumerate(turns, 1)
        for seat, agent in enumerate(draw.sample(AGENTS, 2))
    ]
    assert imported(as_csv(rows)).how_read["turns"].endswith("starts again 5 times")
    assert len(store.sql("FROM decisions WHERE turn != model::INT")) == 0


@pytest.mark.parametrize(
    ("labels", "turns"),
    [
        ([3, 4, 1, 2, 3, 4], [1, 2, 3, 4, 5, 6]),
        ([3, 4, 1, 2, 5, 6], [3, 4, 1, 2, 5, 6]),
        ([1, 2, 3, 1, 4, 5], [1, 2, 3, 1, 4, 5]),
        (["open", "noon", "close", "open", "noon"], [1, 2, 3, 4, 5]),
        ([*range(1, 61), *range(1, 61), 1], range(1, 122)),
    ],
)
def test_a_new_count_is_told_from_a_retry_and_from_rows_out_of_order(labels, turns, imported, store):
    rows = [
        {"turn": label, "agent": agent, "action": "buy", "model": turn}
        for label, turn in zip(labels, turns, strict=True)
        for agent in AGENTS
    ]
    imported(as_csv(rows))
    assert len(store.sql("FROM decisions WHERE turn != model::INT")) == 0


@pytest.mark.parametrize("place", [0, 2, 51, 54, 189])
@pytest.mark.parametrize("times", [1, 3])
def test_a_row_that_is_sent_again_starts_no_turn(place, times, imported, store, clean):
    rows = team_rows()
    sent = datetime.fromisoformat(rows[place]["time"])
    again = [rows[place] | {"time": (sent + timedelta(seconds=7 * n + 7)).isoformat()} for n in range(times)]
    summary = imported(as_csv(rows + again))
    assert stored(store, summary.run)[1:] == clean[1:]
    assert f"within a turn: {times}." in " ".join(summary.cautions)


def test_a_team_that_speeds_up_loses_no_turn(imported):
    minutes = [*range(0, 1200, 60), *range(1200, 1260, 3)]
    rows = [
        {"time": START + timedelta(minutes=minute, seconds=seat), "agent": agent, "action": "sell"}
        for minute in minutes
        for seat, agent in enumerate(AGENTS)
    ]
    assert imported(as_csv(rows)).agents_per_turn == {5: 40}


def misplaced(imported, store, rows):
    """How many rows are not in the turn that their `model` names."""
    imported(as_csv(rows))
    return len(store.sql("FROM decisions WHERE turn != model::INT"))


def test_each_day_of_orders_without_a_time_of_day_is_a_turn(imported, store):
    draw = random.Random(1)
    rows = [
        {"date": START.date() + timedelta(day), "agent": agent, "asset": f"S{asset}", "action": "buy", "model": day}
        for day in range(1, 31)
        for agent in draw.sample(AGENTS, 3)
        for asset in draw.sample(range(300), 2)
    ]
    assert misplaced(imported, store, rows) == 0


def test_a_team_that_slows_down_keeps_its_turns_whole(imported, store):
    clocks = [(60 * turn, 2) for turn in range(60)] + [(3600 * turn, 70) for turn in range(2, 30)]
    rows = [
        {"time": START + timedelta(seconds=start + seat * gap), "agent": agent, "action": "buy", "model": turn}
        for turn, (start, gap) in enumerate(clocks, 1)
        for seat, agent in enumerate(AGENTS)
    ]
    assert misplaced(imported, store, rows) == 0


def test_an_agent_that_sends_each_row_twice_starts_no_turn(imported, store):
    rows = [row | {"model": place // 5 + 1} for place, row in enumerate(team_rows())]
    again = [row | {"time": datetime.fromisoformat(row["time"]) + timedelta(seconds=1)} for row in rows[::5]]
    assert misplaced(imported, store, rows + again) == 0


@pytest.mark.parametrize(
    "runs", [[("X", range(1, 21)), ("Y", range(1, 21))], [("X", range(1, 16)), ("X", range(13, 21))]]
)
def test_a_backtest_that_goes_on_after_a_break_keeps_its_labels(runs, imported, store):
    rows = [
        {"time": START + timedelta(hours=hour, seconds=turn), "turn": turn, "model": turn}
        | {"agent": agent, "asset": asset, "action": "buy"}
        for hour, (asset, turns) in enumerate(runs)
        for turn in turns
        for agent in AGENTS
    ]
    assert misplaced(imported, store, rows) == 0
