"""Importing plain logs."""

import json
import random
from datetime import datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from finsoc_engine import InputError
from finsoc_replays import Store
from finsoc_replays.bookmarks import Bookmark, bookmarks, set_bookmark
from finsoc_replays.files import limits, tables
from finsoc_replays.logs import origin, staging
from finsoc_replays.logs.actions import ActionReader, Verdict
from finsoc_replays.logs.importing import import_log
from logs_made import AGENTS, CALM_TURNS, START, as_csv, as_json_lines, stored, team_rows


@pytest.fixture
def imported(tmp_path, store):
    def run(content, name="log.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return import_log(tmp_path / name, store, **options)

    return run


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    (folder / "log.csv").write_text(as_csv(team_rows()))
    return stored(Store(folder), import_log(folder / "log.csv", Store(folder)).run)


def test_a_team_that_converges_under_stress_is_caught(clean):
    decisions, turns, alarms = clean
    assert (len(decisions), len(turns)) == (190, 38)
    (alarm,) = [one for one in alarms if one["kind"] == "convergence"]
    assert (alarm["turn"], alarm["level"]) == (CALM_TURNS + 1, "warning")


def changed(**changes):
    return [{**row, **{name: change(row[name]) for name, change in changes.items()}} for row in team_rows()]


def spelled(form, hours=0):
    return lambda time: f"{datetime.fromisoformat(time) + timedelta(hours=hours):{form}}"


def comma(number):
    return str(number).replace(".", ",")


def parquet(rows):
    file = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), file)
    return file.getvalue().to_pybytes()


CSV = as_csv(team_rows())
SAVED = {
    "semicolons": as_csv(changed(confidence=comma, price=comma, time=spelled("%d.%m.%Y %H:%M:%S")), ";"),
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "title": "Agent decisions, March\n\n" + CSV + "\n,,,,,\n   \nTotal,,,,3800\n",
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
    "json list": json.dumps(team_rows(), indent=1),
    "parquet": parquet(changed(time=datetime.fromisoformat)),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_same_result(way, imported, store, clean):
    assert stored(store, imported(SAVED[way]).run) == clean


@pytest.mark.parametrize("way", ["windows", "json lines", "out of order", "turn labels", "turns counted afresh"])
def test_the_size_of_a_chunk_does_not_matter(way, imported, store, clean, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_BYTES", 1777)
    monkeypatch.setattr(staging, "BUCKET_BYTES", 3000)
    monkeypatch.setattr(staging, "HELD_BYTES", 5000)
    assert stored(store, imported(SAVED[way]).run) == clean


def test_a_late_row_settles_the_order_of_dates(imported, store, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_BYTES", 60)
    imported("time,agent,action\n" + "".join(f"{day:02}/02/2026,a,buy\n" for day in range(1, 14)))
    assert store.sql("SELECT DISTINCT month(time) AS month FROM turns")["month"].to_pylist() == [2]


@pytest.mark.parametrize(
    ("verdict", "texts"),
    [
        (Verdict.BUY, ["**Buy.**", "STRONG_BUY", 'Sure, here it is:\n```json\n{"action":"buy"}\n```', "I would buy"]),
        (Verdict.SELL, ['<think>buy? maybe</think>{"action":"sell"}', "Do not buy here. Sell.", "Don't buy, sell"]),
        (Verdict.NONE, ["", " ", "null", "[]", '{"agent":"news","action":null}', "no_trade"]),
        (Verdict.TRUNCATED, ["<think>I could buy if"]),
        (Verdict.AMBIGUOUS, ["HOLD/BUY ON DIP", "buy or sell", '{"action":"buy"} {"action":"sell"}']),
        (Verdict.UNREAD, ["Do not buy here.", "结论：清仓卖出", "verkaufen", "Let me get back to you.", "0", "Buy?"]),
        (Verdict.UNREAD, ["If it dips, buy", "Hold on", "Sell-off continues", "Buy is wrong", "<think>buy</think>"]),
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


def test_a_key_that_only_a_late_line_has_is_read(imported):
    rows = team_rows()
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


def test_a_hold_that_stands_in_for_a_failed_call_is_no_hold(imported):
    good, bad = ["ok", "200", "filled", "no error", ""], ["API_ERROR", "rate_limited", "503", "Failed: parse", "false"]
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


def test_prices_from_a_file_never_look_ahead(imported, store, tmp_path):
    prices = tmp_path / "prices.csv"
    prices.write_text("date,close\n2026-03-11,10\n2026-03-13,30\n2026-03-10,5\n")
    days = [9, 11, 12, 13, 20]
    imported(as_csv([{"time": f"2026-03-{day:02}", "agent": "a", "action": "buy"} for day in days]), prices=prices)
    assert store.sql("FROM turns ORDER BY turn")["price"].to_pylist() == [None, 10, 10, 30, None]


def test_importing_again_makes_no_duplicate(imported, store):
    first = imported(as_csv(team_rows(10)))
    again = imported(as_csv(team_rows(10)), "copy.csv")
    assert (again.run, again.already_imported, again.by_agent) == (first.run, True, first.by_agent)
    grown = imported(as_csv(team_rows(12)))
    reread = imported(as_csv(team_rows(12)), turn_window="1h")
    assert (grown.replaced, reread.replaced, reread.turns) == ([first.run], [grown.run], 3)
    rotated = imported(as_csv(team_rows(30)[60:]))
    assert {run.id for run in store.runs()} == {reread.run, rotated.run}


def test_a_newer_finsoc_reads_a_log_afresh(imported, monkeypatch):
    first = imported(as_csv(team_rows(3)))
    monkeypatch.setattr(origin, "version", lambda name: "99")
    assert imported(as_csv(team_rows(3))).replaced == [first.run]


def test_bookmarks_follow_a_log_to_the_run_that_replaces_it(imported, store):
    rows = team_rows(10)
    first = store.find(imported(as_csv(rows)).run)
    for turn in (5, 6):
        set_bookmark(first, Bookmark(episode=0, turn=turn, agent=1, note=f"look at {turn}"))
    text = as_csv([*rows, {**rows[0], "agent": "abe", "time": "2026-03-12T09:30:00"}])
    assert imported(text).replaced == [first.id]
    assert [(one.turn, one.agent) for one in bookmarks(store.find("latest"))] == [(6, 2), (7, 2)]
    imported(text, turn_window="1h")
    (run,) = store.runs()
    assert [(one.turn, one.note) for one in bookmarks(run)] == [(3, "look at 5; look at 6")]


def test_a_run_that_holds_more_than_the_log_is_not_replaced(imported, store):
    first = store.find(imported(as_csv(team_rows(4))).run)
    assert imported(as_csv(team_rows(4)), "copy.csv", turn_window="1h").replaced == []
    (first.folder / "my notes.txt").touch()
    assert (imported(as_csv(team_rows(5))).replaced, len(store.runs())) == ([], 3)


def test_a_run_whose_prices_are_gone_is_not_replaced(imported, tmp_path):
    prices, log = tmp_path / "prices.csv", HEADER + "2026-03-13,a,buy\n2026-03-14,a,buy\n"
    runs = []
    for days in ([13], [13, 14], [14]):
        prices.write_text("date,close\n" + "".join(f"2026-03-{day},{day}\n" for day in days))
        runs.append(imported(log, prices=prices))
    assert [one.replaced for one in runs] == [[], [runs[0].run], []]


def test_agents_named_by_their_model_have_that_model(imported, store):
    imported("turn,Model,action\n1,gpt-5,buy\n", columns={"agent": "model"})
    assert store.sql("SELECT agent, model FROM decisions").to_pylist() == [{"agent": "gpt-5", "model": "gpt-5"}]


@pytest.mark.parametrize("dated", [True, False])
def test_turn_numbers_that_start_again_are_new_turns(dated, imported):
    rows = [
        {"date" if dated else "session": f"2026-03-{day}", "turn": turn, "agent": agent, "action": "buy"}
        for day in (13, 14, 15)
        for turn in (1, 2, 3)
        for agent in AGENTS
    ]
    assert imported(as_csv(rows)).agents_per_turn == {5: 9}


def test_shuffled_rows_that_repeat_an_agent_keep_their_turns(imported):
    rows = [{"turn": turn, "agent": agent, "action": "buy"} for turn in range(20) for agent in AGENTS * 2]
    assert imported(as_csv(random.Random(2).sample(rows, 200))).agents_per_turn == {5: 20}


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


HEADER = "time,agent,action\n"


@pytest.mark.parametrize(
    ("content", "arguments", "cause"),
    [
        ("", [], "is empty"),
        (HEADER, [], "has no decisions"),
        ("time,bot,action\n2026-03-13,a,buy\n", [], "--map agent=COLUMN"),
        ('{"time":1773412200,"agent":"a"}\n', [], "--map action=COLUMN"),
        (HEADER + "01/02/2026,a,buy\n", [], "--dates dmy"),
        (HEADER + "01.02.2026,a,buy\n", [], "--dates mdy"),
        (HEADER + "26/02/01,a,buy\n26/02/02,a,buy\n", [], "--dates ymd"),
        (HEADER + "1,a,buy\n", [], "--map turn="),
        ("round,agent,action\n1,a,buy\n", [], "--map turn="),
        ("time;agent;action;price\n2026-03-13;a;buy;1.234\n", [], "--decimal comma"),
        (HEADER + '2026-03-13,a,buy\n2026-03-13,b,"buy\n2026-03-13,c,"sell"\n', [], "row 3: a quote"),
        ((HEADER + "2026-03-13,é,buy\n").encode("cp1252"), [], "line 2, is not UTF-8"),
        (b"PAR1 and nothing", [], "damaged Parquet"),
        (CSV, ["--map", "agent=agnet"], "Did you mean 'agent'"),
        (CSV, ["--map", "bot=agent"], "--map agent=bot"),
        (CSV, ["--turn-window", "5"], "like 30s"),
        (CSV, ["--timezone", "Berlin"], "Europe/Berlin"),
        (CSV, ["--prices", "missing.csv"], "Cannot read missing.csv"),
        ('{"agent":' + "[" * 5000 + "]" * 5000 + "}\n", [], "100 levels of nesting"),
        (HEADER + "".join(f"2026-03-13,a{n},buy\n" for n in range(limits.MOST_AGENTS + 1)), [], "2,000 agents"),
        (CSV.encode() + b"x" * (limits.MOST_LINE_BYTES + 1) + b"\n", [], "row 192, has more than 16,777,216 bytes"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause_and_leaves_no_run(content, arguments, cause, finsoc, store, tmp_path):
    (tmp_path / "log.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    done = finsoc("import", "log.csv", *arguments)
    assert (done.status, cause in done.err, store.runs()) == (2, True, []), done.err


PIECES = [
    *'",;\n\r{}[]:\\ \0-%',
    "\ufeff",
    "1e999",
    "-1",
    "99999999999999999999",
    "\\ud800",
    "31/02/26",
    "²",
    "٣",
    "nan",
]


@settings(max_examples=40)
@given(
    st.sampled_from([as_csv, as_json_lines, parquet]),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(PIECES) | st.text(max_size=4)), max_size=6),
)
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, write, edits):
    data = write([{**row, "turn": 1, "stress": 1, "asset": "X"} for row in team_rows(1)])
    data = data if isinstance(data, bytes) else data.encode()
    for share, length, piece in edits:
        at = int(share * len(data))
        data = data[:at] + piece.encode() + data[at + length :]
    folder = tmp_path_factory.mktemp("fuzz")
    (folder / "log").write_bytes(data)
    store = Store(folder / "store")
    try:
        summary = import_log(folder / "log", store)
    except InputError:
        assert store.runs() == []
    else:
        assert len(store.sql("FROM raw_decisions")) == summary.decisions > 0
