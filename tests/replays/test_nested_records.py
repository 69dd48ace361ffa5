"""A record with several orders, or JSON inside a string, becomes rows."""

import json
from collections import Counter
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from finsoc import Recorder, import_log
from finsoc_engine import InputError
from finsoc_replays.logs.importer import table_of
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.parsing import nested
from finsoc_replays.logs.parsing.nested import RecordExpander
from finsoc_replays.logs.parsing.tables import TextTable
from logs_made import as_csv, as_json_lines, parquet, stored
from watching import append, watched

BUY, SELL = {"side": "buy", "symbol": "A"}, {"side": "sell", "symbol": "B"}
BOTH = [("buy", "A"), ("sell", "B")]
BY_TICKER = {"A": {"action": "buy"}, "B": {"action": "sell"}}
CALLS = [
    {"time": f"2026-03-{day:02}", "agent": agent, "reason": f"{agent} says", "orders": orders}
    for day in (13, 14, 15)
    for agent, orders in (("ada", []), ("bo", [BUY, SELL]), ("cy", [SELL]))
]
IN_STRINGS = [call | {"orders": json.dumps(call["orders"])} for call in CALLS]


def rows_of(records, names=("action", "asset"), **columns):
    lines = as_json_lines({"time": "2026-03-13", "agent": "ada", **record} for record in records)
    table = TextTable(LogOptions(columns).fields(), "the log")
    rows = table.feed(lines.encode(), last=True).to_pylist()
    table.require_fields()
    return [tuple(row.get(name) for name in names) for row in rows]


@pytest.mark.parametrize(
    ("record", "columns", "rows"),
    [
        ({"picks": [BUY, SELL], "news": [{"symbol": "C"}], "tags": []}, {}, BOTH),
        ({"out": {"steps": [{"picks": [BUY]}, {"picks": [SELL]}]}}, {}, BOTH),
        ({"output": json.dumps({"picks": [BUY, SELL]})}, {}, BOTH),
        ({"action": f"```json\n{json.dumps([BUY, SELL])}\n```"}, {}, BOTH),
        ({"action": "<think>Hm.</think>" + json.dumps({"orders": [BUY, SELL]})}, {}, BOTH),
        ({"tool_calls": [{"function": {"arguments": json.dumps(order)}} for order in (BUY, SELL)]}, {}, BOTH),
        ({"orders": [BUY, SELL], "previous_orders": [SELL], "positions": [{"side": "long"}]}, {}, BOTH),
        ({"orders": [BUY, SELL], "fills": [BUY]}, {"action": "orders[].side"}, BOTH),
        ({"o": [{"do": "buy", "coin": "A"}]}, {"action": "o[].do", "asset": "o[].coin"}, BOTH[:1]),
        ({"o": [{"do": "buy", "coin": "A"}]}, {"action": "do", "asset": "coin"}, BOTH[:1]),
        ({"output": json.dumps(BUY)}, {"action": "output.side"}, BOTH[:1]),
        ({"output": BUY}, {"action": "output.side"}, BOTH[:1]),
        ({"action": "buy", "meta": '{"coin": "A"}'}, {"asset": "meta.coin"}, BOTH[:1]),
        ({"action": "buy", "legs": [{"coin": "A"}, {"coin": "B"}]}, {"asset": "legs[].coin"}, [BOTH[0], ("buy", "B")]),
        ({"action": "hold", "orders": [BUY]}, {}, [("hold", None)]),
        ({"symbol": "C", "orders": [{"side": "buy"}, SELL]}, {}, [("buy", "C"), BOTH[1]]),
        ({"decisions": BY_TICKER, "prices": {"A": {"close": 1}}}, {}, BOTH),
        ({"action": json.dumps({"decisions": BY_TICKER})}, {}, BOTH),
        ({"decisions": BY_TICKER, "fills": [BUY]}, {"action": "decisions[].action"}, BOTH),
        ({"decisions": BY_TICKER}, {"action": "decisions.B.action"}, [("sell", None)]),
        ({"picks": repr([BUY, SELL])}, {}, BOTH),
        ({"orders": '[{"side": "buy"}, {"si'}, {"action": "orders[].side"}, [('[{"side": "buy"}, {"si', None)]),
        ({"orders": []}, {}, [("[]", None)]),
        ({"action": '{"orders": []}'}, {}, [("[]", None)]),
        ({"action": json.dumps(BUY)}, {}, [(json.dumps(BUY), "A")]),
    ],
)
def test_orders_are_found(record, columns, rows):
    assert rows_of([record], **columns) == rows


@pytest.mark.parametrize(
    "reply",
    [
        "I will not send " + json.dumps({"orders": [BUY]}),
        "<think>" + json.dumps({"orders": [BUY]}),
        json.dumps({"orders": [BUY, SELL]})[:-9],
        json.dumps({"draft": [BUY]}),
        json.dumps({"BULL": BUY, "BEAR": SELL}),
        json.dumps({"orders": [BUY], "trades": [SELL]}),
        json.dumps({"final_decision": "hold", "ideas": [BUY]}),
    ],
)
def test_a_reply_in_doubt_is_left_whole(reply):
    assert rows_of([{"action": reply}]) == [(reply, None)]


def test_orders_that_cannot_be_read_are_a_failure(store, tmp_path):
    (file := tmp_path / "log.csv").write_text(as_csv([IN_STRINGS[2], CALLS[1] | {"orders": '[{"side": "buy"}, {"si'}]))
    decisions = stored(store, import_log(file, store).run)[0]
    assert [(row["status"], row["stance"]) for row in decisions] == [("failed", None), ("ok", -1)]


def test_an_order_keeps_the_time_of_its_call_unless_it_names_an_agent():
    record = {"votes": [BUY | {"time": "2026-04-01"}, SELL | {"time": "2026-04-02", "agent": "bo"}]}
    assert rows_of([record], ("time", "agent")) == [("2026-03-13", "ada"), ("2026-04-02", "bo")]


def test_a_mapped_list_of_holdings_needs_no_action():
    record = {"holdings": [{"symbol": "A", "share": 0.6}, {"symbol": "B", "share": 0.4}]}
    assert rows_of([record], ("asset", "weight"), weight="holdings[].share") == [("A", "0.6"), ("B", "0.4")]


@pytest.mark.parametrize("records", [[{"orders": [BUY], "fills": [BUY]}], [{"orders": [BUY]}, {"fills": [BUY]}]])
def test_two_lists_with_actions_need_a_choice(records):
    with pytest.raises(InputError, match=r"'orders' and 'fills'.*action.: .orders\[\]"):
        rows_of(records)


ORDER = st.fixed_dictionaries(
    {"side": st.sampled_from(["buy", "sell", "", None, json.dumps(SELL)])},
    optional={"symbol": st.sampled_from(["A", "", None]), "qty": st.sampled_from([0.5, 2.25])},
)
RECORD = st.fixed_dictionaries(
    {"orders": st.lists(ORDER | st.just(SELL), max_size=3) | st.none()},
    optional={"symbol": st.just("C"), "note": st.sampled_from(["fine", "[]", '{"a": 1}'])},
)


@settings(max_examples=15)
@given(st.lists(RECORD, max_size=8), st.sampled_from([{}, {"cancelled": True}, {"ticker": "T"}, {"time": "9:00"}]))
def test_orders_that_are_read_by_column_equal_those_read_one_by_one(records, extra):
    records = [{"orders": [BUY | {"qty": 0.5} | extra]}, {"orders": [SELL], "symbol": "C"}, *records]
    names = ("row", "time", "action", "asset", "size", "status", "problem")
    one_by_one = rows_of(records, names)
    with patch.object(nested, "SAMPLED_RECORDS", 1):
        assert rows_of(records, names) == one_by_one


def test_a_call_is_counted_once_and_its_other_columns_repeat():
    cells = table_of([{"action": [BUY, SELL], "call": True, "span": "f0"}])
    rows = RecordExpander(LogOptions().fields(), "the log").expand(cells)
    assert (rows["call"].to_pylist(), rows["span"].to_pylist()) == (["True", None], ["f0", "f0"])


def test_every_source_stores_the_same_rows(store, tmp_path):
    with Recorder(store=store) as recorder:
        for call in CALLS:
            recorder.record(call["agent"], call["orders"], time=call["time"], reasoning=call["reason"])
    expected = stored(store, recorder.run.id)
    assert (len(expected[0]), recorder.dropped) == (12, 0)
    files = {"a.jsonl": as_json_lines(CALLS).encode(), "b.csv": as_csv(IN_STRINGS).encode(), "c.pq": parquet(CALLS)}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        assert stored(store, import_log(tmp_path / name, store).run) == expected
    (file := tmp_path / "live.jsonl").touch()
    steps = (append(file, as_json_lines([call])) for call in CALLS)
    assert stored(store, watched(file, store, steps, columns={"asset": "orders[].symbol"}).id) == expected


def test_the_arena_imports_as_it_is(shared_data, store):
    file = shared_data / "llm_trading_arena/data/crypto/commentary.json"
    summary = import_log(file, store, words={"(no valid response today)": "failed"})
    calls = json.loads(file.read_text())
    dates = sorted({call["date"] for call in calls})
    stances = {"buy": 1, "sell": -1}
    raw = Counter(
        (
            dates.index(call["date"]) + 1,
            call["trader"],
            order.get("ticker"),
            stances.get(order.get("action")),
        )
        for call in calls
        for order in call["orders"] or [{}]
    )
    rows = store.sql("SELECT turn, agent, asset, stance FROM decisions WHERE run = ?", [summary.run])
    assert Counter(tuple(row.values()) for row in rows.to_pylist()) == raw
    causes = store.sql("SELECT cause FROM decisions WHERE stance IS NULL")["cause"].to_pylist()
    assert Counter(causes) == {"no orders": 22, "failed call: (no valid response today)": 17}
