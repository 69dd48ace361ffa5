"""Reading plain logs."""

import json
import os
import random
import subprocess
import sys
from datetime import datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet
import pytest

from finsoc_replays.logs import external_sort, scales
from finsoc_replays.logs.actions import ActionReader, CallOutcome
from finsoc_replays.logs.importing import import_log
from finsoc_replays.logs.parsing import tables
from logs_made import AGENTS, CALM_TURNS, as_csv, as_json_lines, parquet, stored, team_rows


def test_a_team_that_converges_under_stress_is_caught(clean):
    decisions, turns, alarms = clean
    assert (len(decisions), len(turns)) == (190, 38)
    (alarm,) = [alarm for alarm in alarms if alarm["kind"] == "convergence"]
    assert (alarm["turn"], alarm["level"]) == (CALM_TURNS + 1, "warning")


def changed(**changes):
    return [{**row, **{name: change(row[name]) for name, change in changes.items()}} for row in team_rows()]


def spelled(form, hours=0):
    return lambda time: f"{datetime.fromisoformat(time) + timedelta(hours=hours):{form}}"


def comma(number):
    return str(number).replace(".", ",")


CSV = as_csv(team_rows())
SAVED = {
    "semicolons": as_csv(changed(confidence=comma, price=comma, time=spelled("%d.%m.%Y %H:%M:%S")), ";"),
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "title": "Agent decisions, March\n\n" + CSV + "\n,,,,,\n   \nTotal,,,,3800\n",
    "header again": as_csv(team_rows()[:50]) + "\ufeff" + as_csv(team_rows()[50:]),
    "a comma after each row": CSV.replace('on"\n', 'on",\n'),
    "rows that stop early": CSV.replace("reasoning", "reasoning,error").replace('on"\n', 'on",\n', 3),
    "a space before each quote": CSV.replace(',"Turn', ', "Turn'),
    "tabs": as_csv(team_rows(), "\t").rstrip(),
    "padded": CSV.replace(", and", "\0").replace(",", ", ").replace("\0", ", and"),
    "case": as_csv([{name.upper(): value for name, value in row.items()} for row in changed(action=str.title)]),
    "american": as_csv(changed(time=spelled("%m/%d/%Y %I:%M:%S %p"), price=lambda price: f"${price}")),
    "zone": as_csv(changed(time=spelled("%Y-%m-%dT%H:%M:%S+02:00", 2), confidence=lambda one: f"{one:.0%}")),
    "two columns": as_csv([{**row, "date": row["time"][:10], "time": row["time"][11:]} for row in team_rows()]),
    "out of order": as_csv(random.Random(1).sample(team_rows(), 190)),
    "out of ten": as_csv(changed(confidence=lambda one: round(one * 10))),
    "turn column": as_csv([{**row, "turn": place // 5 * 10} for place, row in enumerate(team_rows())][::-1]),
    "turn labels": as_csv([{**row, "turn": f"t{place // 5}"} for place, row in enumerate(team_rows())]),
    "turns counted afresh": as_csv([{**row, "turn": place // 5 % 4} for place, row in enumerate(team_rows())][::-1]),
    "json lines": as_json_lines(team_rows()),
    "json lines under a title": "INFO starting\n\n" + as_json_lines(team_rows()),
    "half an emoji": as_json_lines([{**row, "note": "😀 \\ud83d \ud83d"} for row in team_rows()]),
    "keys renamed half way": as_json_lines(team_rows()[:99])
    + as_json_lines(team_rows()[99:]).replace("price", "Price"),
    "json list": json.dumps(team_rows(), indent=1),
    "parquet": parquet(changed(time=datetime.fromisoformat)),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_same_result(way, imported, store, clean):
    assert stored(store, imported(SAVED[way]).run) == clean


@pytest.mark.parametrize(
    "way", ["windows", "rows that stop early", "json lines", "out of order", "turn labels", "turns counted afresh"]
)
def test_the_size_of_a_chunk_does_not_matter(way, imported, store, clean, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_BYTES", 1777)
    monkeypatch.setattr(external_sort, "BUCKET_BYTES", 3000)
    monkeypatch.setattr(external_sort, "HELD_BYTES", 5000)
    assert stored(store, imported(SAVED[way]).run) == clean


def test_a_killed_import_leaves_none_of_the_log_in_the_temporary_folder(tmp_path):
    (tmp_path / "log.csv").write_text(SAVED["out of order"])
    (scratch := tmp_path / "scratch").mkdir()
    code = """
import os
from finsoc_replays import import_log
from finsoc_replays.logs import external_sort, writer
external_sort.HELD_BYTES = 0
writer.LogRunWriter.__init__ = lambda *args, **details: os._exit(9)
import_log("log.csv")
"""
    killed = subprocess.run([sys.executable, "-c", code], env={**os.environ, "TMPDIR": str(scratch)}, check=False)
    assert (killed.returncode, list(scratch.iterdir())) == (9, [])


def test_each_column_may_have_its_own_decimal_mark(imported, store):
    imported("turn;agent;action;confidence;price\n1;a;buy;0,5;101.525\n2;a;buy;0,75;101.5\n")
    assert store.sql("FROM turns ORDER BY turn")["price"].to_pylist() == [101.525, 101.5]
    assert store.sql("FROM decisions ORDER BY turn")["conviction"].to_pylist() == [0.5, 0.75]


def test_a_late_row_settles_the_order_of_dates(imported, store, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_BYTES", 60)
    imported("time,agent,action\n" + "".join(f"{day:02}/02/2026,a,buy\n" for day in range(1, 14)))
    assert store.sql("SELECT DISTINCT month(time) AS month FROM turns")["month"].to_pylist() == [2]


@pytest.mark.parametrize(
    ("verdict", "texts"),
    [
        (
            CallOutcome.BUY,
            ["**Buy.**", "STRONG_BUY", 'Sure, here it is:\n```json\n{"action":"buy"}\n```', "I would buy"],
        ),
        (CallOutcome.SELL, ['<think>buy? maybe</think>{"action":"sell"}', "Do not buy here. Sell.", "Don't buy, sell"]),
        (CallOutcome.NONE, ["", " ", "null", "[]", '{"agent":"news","action":null}', "no_trade"]),
        (CallOutcome.TRUNCATED, ["<think>I could buy if"]),
        (CallOutcome.AMBIGUOUS, ["HOLD/BUY ON DIP", "buy or sell", '{"action":"buy"} {"action":"sell"}']),
        (
            CallOutcome.UNREAD,
            ["Do not buy here.", "结论：清仓卖出", "verkaufen", "Let me get back to you.", "0", "Buy?"],
        ),
        (
            CallOutcome.UNREAD,
            ["If it dips, buy", "Hold on", "Sell-off continues", "Buy is wrong", "<think>buy</think>"],
        ),
    ],
)
def test_only_a_plain_statement_is_a_stance(verdict, texts):
    assert {text: ActionReader({}).read(text) for text in texts} == dict.fromkeys(texts, verdict)


def test_failure_silence_and_unknown_words_stay_apart_and_none_is_hold(imported, store):
    answers = [{"action": "hold", "error": "429"}, {"action": []}, {"action": None}, {"action": "verkaufen"}]
    rows = [{"time": "2026-03-13", "agent": agent, **answer} for agent, answer in zip(AGENTS, answers, strict=False)]
    summary = imported(as_json_lines(rows) + '{"agent":"a","act\n')
    assert [tuple(row.values()) for row in store.sql("SELECT status, stance, cause FROM decisions").to_pylist()] == [
        ("failed", None, "failed call: 429"),
        ("ok", None, "no orders"),
        ("ok", None, "no opinion"),
        ("failed", None, "unread: verkaufen"),
    ]
    assert summary.unread == {"verkaufen": 1}
    assert [(one.reason, one.first) for one in summary.unusable] == [("not valid JSON", "row 5")]


def test_a_late_nested_key_is_read_when_mapped(imported):
    rows = [row | {"call": {"id": 1}} for row in team_rows()]
    rows[150]["call"] = {"fault": "timed out"}
    assert imported(as_json_lines(rows), columns={"error": "call.fault"}).failed == 1


def test_a_json_line_with_none_of_the_fields_is_counted_as_not_used(imported):
    summary = imported(as_json_lines([*team_rows(2), {"who": "ada", "what": "sell"}, [1]]) + "\n", "log.jsonl")
    assert [(one.reason, one.rows, one.first) for one in summary.unusable] == [("none of the fields", 2, "row 11")]


def test_only_rows_with_text_beyond_the_header_are_left_out(imported):
    ends = ["", ",", ",x", ", ,", ",,x", "," * 500 + "x", ",", ","]
    summary = imported("turn,agent,action\n" + "".join(f"1,a{n},buy{end}\n" for n, end in enumerate(ends)))
    assert [one.agent for one in summary.by_agent] == ["a0", "a1", "a3", "a6", "a7"]
    assert [(one.rows, one.first) for one in summary.unusable] == [(3, "row 4")]


def test_parquet_columns_of_any_type(imported, store):
    columns = {
        "time": pa.array(["13/03/2026"] * 2, pa.large_string()),
        "agent": pa.array(["a", "b"]).dictionary_encode(),
        "action": pa.array([[], [1]]),
        "confidence": pa.array([Decimal("0.5"), None]),
        "stress": pa.array([True, False]),
        "asset": pa.nulls(2),
    }
    pyarrow.parquet.write_table(pa.table(columns), "typed.parquet")
    summary = import_log("typed.parquet", store)
    assert (summary.no_opinion_causes, summary.unread) == ({"no orders": 1}, {"[1]": 1})
    assert store.sql("FROM decisions ORDER BY agent")["conviction"].to_pylist() == [0.5, None]


@pytest.mark.parametrize("others", [{}, {"usage": {"error": None}}])
def test_a_key_that_only_a_late_line_has_is_read(others, imported):
    rows = [row | others for row in team_rows()]
    rows[150]["Error"] = "timed out"
    assert imported(as_json_lines(rows)).failed == 1


def test_unreadable_replies_in_a_fall_are_an_outage_and_no_convergence(imported, store):
    imported(
        as_csv(
            [row | {"action": "Let me get back to you."} if row["confidence"] == 0.9 else row for row in team_rows()]
        )
    )
    kinds = set(store.sql("FROM alarms")["kind"].to_pylist())
    assert ("outage" in kinds, "convergence" in kinds) == (True, False)


def test_each_agent_has_one_scale_and_misfits_are_named(imported, store):
    marks = {"a": [0.8, 0.6, 1, ""], "b": [8, 6, 80, 0.8], "c": [80, 60, 8, "high"], "d": ["80%", "60%", "180%", ""]}
    rows = [
        {"turn": turn, "agent": a, "action": "buy", "confidence": marks[a][turn]} for turn in range(4) for a in marks
    ]
    summary = imported(as_csv(rows))
    read = store.sql("SELECT list(conviction ORDER BY turn) AS seen FROM decisions GROUP BY agent ORDER BY agent")
    assert read["seen"].to_pylist() == [[0.8, 0.6, *rest] for rest in ([1, None], [None] * 2, [0.08, None], [None] * 2)]
    assert summary.how_read["confidence"].startswith("0 to 1 for a; 0 to 10 for b; 0 to 100 for c")
    assert summary.confidence_misfits == {"80": 1, "0.8": 1, "'high'": 1, "180%": 1}


@pytest.mark.parametrize(
    ("calm", "tense", "options"),
    [("false", "TRUE", {}), (0.1, 0.9, {}), (1.0, 4.0, {}), (15, 45, {}), (3, 4, {"high_stress": 3.5})],
)
def test_a_stress_column_on_any_scale(calm, tense, options, imported, store):
    imported(
        as_csv([{**row, "price": "", "stress": tense if row["confidence"] == 0.9 else calm} for row in team_rows()]),
        **options,
    )
    assert store.sql("SELECT turn FROM turns WHERE stress >= 2 ORDER BY turn")["turn"].to_pylist() == [*range(31, 39)]


def test_the_usual_stress_of_a_long_log_is_that_of_all_its_rows(imported, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(scales, "STRESS_SAMPLE", 100)
    rows = [{"turn": turn, "agent": "a", "action": "buy", "stress": 15 if turn < 800 else 60} for turn in range(1000)]
    assert imported(as_csv(rows)).how_read["stress"].endswith("a median of 15: high from 30")


def test_prices_from_a_file_never_look_ahead(imported, store, tmp_path):
    prices = tmp_path / "prices.csv"
    prices.write_text("date,close\n2026-03-11,10\n2026-03-13,30\n2026-03-10,5\n")
    days = [9, 11, 12, 13, 20]
    imported(as_csv([{"time": f"2026-03-{day:02}", "agent": "a", "action": "buy"} for day in days]), prices=prices)
    assert store.sql("FROM turns ORDER BY turn")["price"].to_pylist() == [None, 10, 10, 30, None]


def test_agents_named_by_their_model_have_that_model(imported, store):
    imported("turn,Model,action\n1,gpt-5,buy\n", columns={"agent": "model"})
    assert store.sql("SELECT agent, model FROM decisions").to_pylist() == [{"agent": "gpt-5", "model": "gpt-5"}]


def test_the_summary_points_at_what_may_have_been_misread(imported):
    rows = [{**row, "confidence": 4, "stock": stock} for row in team_rows(3) for stock in "XY"]
    summary = imported(as_csv(rows))
    said = " ".join(summary.cautions + summary.notes)
    assert all(hint in said for hint in ("--map asset=", "not read: 'stock'.", "--confidence-scale 5"))


def test_map_names_columns_nested_keys_and_words(finsoc, tmp_path):
    rows = [{"wann": "2026-03-13", "bot": bot, "out": {"do": word}} for bot, word in enumerate(["Kaufen", "卖出", "x"])]
    (tmp_path / "log.jsonl").write_text(as_json_lines(rows))
    maps = ["time=wann", "agent=bot", "action=out.do", "buy=kaufen,nachkaufen", "卖出=sell"]
    result = finsoc("import", "log.jsonl", "--json", *(f"--map={one}" for one in maps)).json
    assert (result["buy"], result["sell"], result["unread"]) == (1, 1, {"x": 1})


def test_the_summary_shows_names_as_typed(finsoc, tmp_path):
    (tmp_path / "log.csv").write_text("time,agent,action\n2026-03-13,[red],[/tech] \x1b[2J\n2026-03-13,b,buy,oops\n")
    out = finsoc("import", "log.csv").out
    assert all(text in out for text in ("[red]", "[/tech]", "more cells than the header has", "row 3"))
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("values", "read", "unclear"),
    [
        ([0.3, -0.2, 0.9, 2.5], [0.3, -0.2, 0.9, 2.5], False),
        ([0.8, 0.45, 0.9, 1.1, 0.9], [None, 0.45, None, 1.1, 0.9], False),
        ([1, 1, 0, 1], [None, None, 0, 4], True),
        ([0.9, *[0.1] * 3, 0.9], [None, 0.1, 0.1, 0.4, 3.6], True),
        ([1] * 12, [None] * 10 + [1, 1], False),
    ],
)
def test_stress_is_unknown_while_it_may_be_a_high_share_or_a_calm_multiple(values, read, unclear, imported, store):
    rows = [{"turn": turn, "agent": "a", "action": "buy", "stress": value} for turn, value in enumerate(values)]
    assert ("--high-stress" in " ".join(imported(as_csv(rows)).cautions)) == unclear
    assert store.sql("FROM turns ORDER BY turn")["stress"].to_pylist() == read
