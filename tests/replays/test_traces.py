"""Spans become the same decisions, however they are encoded and cut into batches."""

import gzip
import json
from base64 import b64decode
from itertools import pairwise
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToDict
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.sources.file import folder
from finsoc_replays.logs.traces.assembler import SpanAssembler
from finsoc_replays.logs.traces.files import is_otlp, requests_in
from finsoc_replays.logs.traces.otlp import from_protobuf
from finsoc_replays.logs.traces.spans import SpanReader
from tracing import TracedProgram, request_of
from watching import watched

ORDERS = {"orders": [{"symbol": "A", "side": "sell"}, {"symbol": "B", "side": "buy"}]}
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.input_messages.0.message.role": "user",
    "llm.input_messages.0.message.content": "Go.",
    "llm.output_messages.0.message.contents.0.message_content.type": "reasoning",
    "llm.output_messages.0.message.contents.0.message_content.text": "Buy.",
    "llm.output_messages.0.message.contents.1.message_content.text": "Sell.",
    "llm.cost.total": 0.25,
}
NAMED = {"gen_ai.agent.name": "named"}
TEAM = [
    ("json", "A", "buy", 1),
    ("prose", None, "Decision: hold", 2),
    ("orders", "A", "sell", 2),
    ("orders", "B", "buy", 0),
    ("by name", "B", "sell", 1),
    ("tool span", "A", "buy", 1),
    ("inner", None, "Sell.", 1),
    ("outer", None, "buy", 1),
    ("down", None, None, 2),
    ("named", "A", "sell", 2),
    ("named", "B", "buy", 0),
    ("no calls", None, "hold", 0),
    ("node", None, "buy", 1),
    ("svc", None, "sell", 1),
]


def team():
    program = TracedProgram()
    span, agent, call = program.span, program.agent, program.call
    with span("tick"):
        with agent("json"), span("step"):
            call('<think>sell?</think>{"action": "buy", "ticker": "A", "agent": "another", "confidence": 0.8}')
        with agent("prose"):
            call("I may sell.", [("get_quote", {"symbol": "A", "side": "sell"})])
            call("Decision: hold")
        with agent("orders", **{"output.value": "Done."}):
            call(tools=[("place_orders", ORDERS)])
            with span("t", {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.arguments": json.dumps(ORDERS)}):
                pass
            call("I placed them.")
        with agent("by name"):
            call(tools=[("sell_stock", {"symbol": "B"})])
        with agent("tool span"):
            call()
            with span("buy", {"openinference.span.kind": "TOOL", "input.value": '{"symbol": "A"}'}):
                pass
        with agent("outer"):
            with span("inner", {"openinference.span.kind": "AGENT"}), span("llm", OPENINFERENCE):
                call("Sell.")  # a second instrumentation's record
            call("buy")
        with agent("down"):
            call(error="429")
            call(error="timed out")
        with agent("named", **{"output.value": "I placed them."}):
            call(tools=[("place_orders", ORDERS)], **NAMED)
            call("I placed them.", **NAMED)
        with agent("no calls", **{"output.value": "hold"}):
            pass
        with span("node", {"metadata": '{"langgraph_node": "node"}'}):
            call("buy")
        call("sell")
    return program.spans()


def decoded(spans):
    return from_protobuf(request_of(spans), "here")


def assembled(batches, **options):
    reader, assembler = SpanReader(LogOptions(**options), "here"), SpanAssembler()
    rows = [row for spans in batches for row in assembler.add(reader.read(spans))]
    assert assembler.held() == []
    return sorted(rows, key=lambda row: row["end"])


SPANS = team()
DECODED = decoded(SPANS)


@settings(max_examples=10)
@given(st.sets(st.integers(1, len(SPANS) - 1)) | st.just(range(1, len(SPANS))))
def test_each_answer_counts_once_for_its_nearest_agent_wherever_batches_end(cuts):
    ends = [0, *sorted(cuts), len(SPANS)]
    rows = assembled(DECODED[start:end] for start, end in pairwise(ends))
    assert [(row["agent"], row.get("asset"), row.get("action"), len(row["calls"])) for row in rows] == TEAM


def test_parents_may_come_first():
    program = TracedProgram()
    with program.agent("a"), program.span("step"):
        program.call("buy")
    with program.agent("b", **{"output.value": "sell"}):
        program.call("sell")
    rows = assembled([span] for span in reversed(decoded(program.spans())))
    assert [(row["agent"], row["action"]) for row in rows] == [("a", "buy"), ("b", "sell")]


def test_fields_of_a_span_above_the_agents_are_waited_for():
    program = TracedProgram()
    with program.span("another program", {"bot": "other"}):
        program.call("buy")
    for turn in (1, 2, 3):
        with program.span("tick", {"turn": turn, "px": 100 + turn}), program.span("run", {"bot": "a"}):
            program.call('{"verdict": "buy", "price": 5}')
    rows = assembled(
        ([span] for span in decoded(program.spans())), columns={"agent": "bot", "price": "px", "action": "verdict"}
    )
    assert [(row["agent"], row["action"], row["turn"], row["price"]) for row in rows[1:]] == [
        ("a", "buy", "1", "101"),
        ("a", "buy", "2", "102"),
        ("a", "buy", "3", "103"),
    ]


def test_a_span_that_lasts_longer_than_a_turn_is_not_waited_for():
    program = TracedProgram()
    with program.span("session"):
        for name in "abac":
            with program.agent(name):
                program.call("buy")
        assert [row["agent"] for row in assembled([span] for span in decoded(program.spans()))] == list("abac")


@pytest.mark.parametrize(
    ("tool", "arguments", "action"),
    [
        ("submit_trade", {"direction": "SELL", "note": "buy later"}, "sell"),
        ("placeOrder", {"order_type": "buy"}, "buy"),
        ("place_order", {"entry": "buy", "exit": "sell"}, None),
        ("place_order", {"action": "amend", "was": "buy"}, None),
        ("remember", {"idea": "buy"}, None),
        ("preview_order", {"direction": "buy"}, None),
    ],
)
def test_an_ordering_tool_may_give_its_side_any_name(tool, arguments, action):
    program = TracedProgram()
    program.call(tools=[(tool, arguments | {"ticker": "A"})])
    (row,) = assembled([decoded(program.spans())])
    assert (row.get("action"), row.get("asset")) == (action, action and "A")


@pytest.mark.parametrize(
    ("host", "cost"), [("api.openai.com", 0.75), ("127.0.0.1", None), ("api.openai.com.example.org", None)]
)
def test_a_cost_is_listed_only_at_the_providers_host(host, cost):
    program = TracedProgram()
    usage = {"gen_ai.usage.input_tokens": 10**6, "gen_ai.usage.output_tokens": 10**6, "server.address": host}
    program.call("buy", **usage, **{"gen_ai.request.model": "gpt-4o-mini"})
    assert assembled([decoded(program.spans())])[0]["calls"][0]["cost"] == pytest.approx(cost)


@pytest.mark.parametrize(
    "text",
    [
        "key:\nsk-proj-SECRET0123456789abcdef",
        "Authorization: Bearer SECRET",
        '{"api_key": "SECRET", "next": 1}',
        "postgres://me:SECRET@db/x",
        "https://broker.example/v1?token=SECRET0123456789&a=1",
        "BROKER_PASSWORD=SECRET",
        "https://hooks.slack.com/services/T0/B0/SECRET",
        "-----BEGIN RSA PRIVATE KEY-----\nSECRET\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_credentials_are_hidden_and_the_rest_is_read(text):
    program, kept = TracedProgram(), "The risk-adjusted-return-on-capital of this token: ETH"
    program.call(json.dumps({"action": "buy", "reasoning": text}), prompt=f"{text} {kept}", **{"http.key": "SECRET"})
    program.call(error=text)
    answered, failed = assembled([decoded(program.spans())])
    assert "SECRET" not in repr([answered, failed]) and "[key]" in failed["error"]
    assert answered["action"] == "buy" and answered["calls"][0]["prompt"].endswith(kept)


def as_json(spans):
    request = MessageToDict(encode_spans(spans), use_integers_for_enums=True)
    for span in request["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span |= {key: b64decode(span[key]).hex() for key in ("traceId", "spanId", "parentSpanId") if key in span}
    return request


@pytest.mark.parametrize(
    "encoded",
    [
        lambda spans: json.dumps(as_json(spans)).encode() + b"\n",
        lambda spans: len(request_of(spans)).to_bytes(4) + request_of(spans),
    ],
    ids=["json", "protobuf"],
)
def test_a_collectors_file_is_followed_through_rotation_and_a_restart(encoded, store, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "PAUSE_FACTOR", 0)
    (file := tmp_path / "traces").touch()

    def write(data):
        with file.open("ab") as stream:
            stream.write(data)

    def steps():
        yield write(encoded(SPANS[:1]) + encoded(SPANS[1:9])[:99])
        yield write(encoded(SPANS[1:9])[99:])
        write(encoded(SPANS[9:20]))
        file.rename(tmp_path / "traces-1")
        yield write(encoded(SPANS[20:]) + encoded(SPANS[:9]))

    watched(file, store, steps(), name="desk")
    watched(tmp_path / "traces*", store, iter(()), name="desk")
    agents = store.sql("SELECT agent FROM decisions")["agent"].to_pylist()
    assert sorted(agents) == sorted(agent for agent, *_ in TEAM)


def test_a_watched_folder_reads_traces_of_every_encoding_once(store, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "PAUSE_FACTOR", 0)
    (logs := tmp_path / "logs").mkdir()
    (logs / "1.json").write_text(json.dumps(as_json(SPANS[:5])))
    (logs / "other.csv").write_text("time,agent,action\n2026-03-13,other,buy\n")
    framed = len(body := request_of(SPANS[20:])).to_bytes(4) + body

    def steps():
        yield (logs / "a.pb").write_bytes(request_of(SPANS[3:9]))
        yield (logs / "2.json").write_text(json.dumps(as_json(SPANS[9:14]), indent=1))
        yield (logs / "3.json.gz").write_bytes(gzip.compress(json.dumps(as_json(SPANS[14:20])).encode()))
        yield (logs / "1.json").rename(logs / "old.json")
        yield (logs / "4").write_bytes(framed[:4])
        yield (logs / "4").write_bytes(framed)

    watched(logs, store, steps())
    agents = store.sql("SELECT agent FROM decisions")["agent"].to_pylist()
    assert sorted(agents) == sorted(agent for agent, *_ in TEAM)


def test_files_of_every_encoding_import_alike(finsoc, store):
    halves = SPANS[:1], SPANS[1:]
    lines = [json.dumps(as_json(half)) for half in halves]
    Path("folder").mkdir()
    files = {
        "lines.jsonl": "\n".join([*lines, lines[0], lines[1][:50]]).encode(),
        "whole.json": json.dumps(MessageToDict(encode_spans(SPANS)), indent=1).encode(),
        "one.pb": request_of(SPANS),
        "framed": b"".join(len(body).to_bytes(4) + body for body in map(request_of, halves)),
        "folder/2.json.gz": gzip.compress(lines[0].encode()),
        "folder/1.json": lines[1].encode(),
    }
    for name, content in files.items():
        Path(name).write_bytes(content)
    for name in ("lines.jsonl", "whole.json", "one.pb", "framed", "folder"):
        imported = finsoc("import", name)
        assert imported.status == 0, imported.err
        assert ("cut off" in imported.out) == (name == "lines.jsonl")
    query = """
        SELECT agent, list(DISTINCT action ORDER BY action) AS actions, count(*) AS n, any_value(cause) AS cause
        FROM decisions WHERE agent IN ('orders', 'down') GROUP BY ALL ORDER BY ALL
    """
    assert store.sql(query).to_pylist() == [
        {"agent": "down", "actions": [None], "n": 5, "cause": "failed call: timed out"},
        {"agent": "orders", "actions": ["buy", "sell"], "n": 10, "cause": None},
    ]
    calls = store.sql("SELECT DISTINCT prompt, raw, cost, length(span_id) AS id FROM calls WHERE agent = 'inner'")
    assert calls.to_pylist() == [{"prompt": "user: Go.", "raw": "Sell.", "cost": 0.25, "id": 16}]
    assert len(store.sql("FROM calls")) == 5 * sum(calls for *_, calls in TEAM)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("as_list", [False, True])
def test_requests_are_read_as_jq_prints_them(tmp_path, indent, as_list):
    requests = [as_json(SPANS[:3]), as_json(SPANS[3:])]
    requests[0]["resourceSpans"][0]["resource"]["attributes"].append({"key": "unset", "value": {"intValue": None}})
    values = [requests] if as_list else requests
    (file := tmp_path / "t.json").write_text("\n".join(json.dumps(value, indent=indent) for value in values))
    assert is_otlp(file) and sum(map(len, requests_in(file))) == len(SPANS)


@pytest.mark.parametrize("paths", [["logs"], ["logs/plain.csv", "logs/traces.json"]])
def test_a_log_that_is_left_out_beside_traces_is_named(finsoc, paths):
    Path("logs").mkdir()
    Path("logs/traces.json").write_text(json.dumps(as_json(SPANS)))
    Path("logs/plain.csv").write_text("time,agent,action\n2026-03-13,other,buy\n")
    assert "leaving out logs/plain.csv." in finsoc("import", *paths).err
