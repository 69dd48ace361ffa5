"""The listener, with the real exporter and with bad requests. Kills are in test_soak.py."""

import asyncio
import gzip
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.sdk.trace.export import SpanExportResult

from finsoc import Listener
from finsoc_replays import Store
from finsoc_replays.logs.notifications.notifier import Notifier
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.sources.listener import server
from finsoc_replays.logs.sources.listener.listener import LogListener
from finsoc_replays.logs.traces import inbox
from processes import eventually
from tracing import TracedProgram, request_of

ANY_PORT, TOKEN = "127.0.0.1:0", "dummy-token-0123456789"
PROTOBUF, JSON = {"Content-Type": "application/x-protobuf"}, {"Content-Type": "application/json"}


def send(listener, body, headers=PROTOBUF, route="/v1/traces", method="POST"):
    connection = HTTPConnection(listener.url.removeprefix("http://"))
    connection.request(method, route, body, headers)
    response = connection.getresponse()
    response.body = response.read()
    connection.close()
    return response


def post(listener, *rows):
    body = "\n".join(row if isinstance(row, str) else json.dumps(row) for row in rows)
    response = send(listener, body, {"Content-Type": "application/x-ndjson"}, "/v1/decisions")
    return response.status, json.loads(response.body)


def decisions(store):
    return [tuple(row.values()) for row in store.sql("SELECT agent, action FROM decisions ORDER BY ALL").to_pylist()]


def test_the_real_exporters_spans_are_stored_before_the_answer_and_raise_alarms(store, monkeypatch, caplog):
    monkeypatch.setenv("FINSOC_TOKEN", TOKEN)
    program, events = TracedProgram(), []
    for turn in range(1, 7):
        for name in "abc":
            with program.agent(name, turn=turn), program.span("GET /quote?api_key=SECRET"):
                program.call("buy", error="429" if turn > 2 else None, prompt="[bold] sk-SECRET0123456789abcdef")
    spans = program.spans()
    with Listener("desk", ANY_PORT, store, on_event=events.append) as listener:
        signed = {"Authorization": f"Bearer {TOKEN}"}
        exporter = OTLPSpanExporter(f"{listener.url}/v1/traces", headers=signed, compression=Compression.Gzip)
        for batch in (spans[:5], spans[:5], spans[3:]):
            assert exporter.export(batch) == SpanExportResult.SUCCESS
        assert len(decisions(store)) == 18
        metrics = send(listener, None, signed, "/metrics", "GET").body.decode()
        assert 'finsoc_decisions_total{team="desk"} 18' in metrics and "finsoc_spans_waiting 0" in metrics
        for headers in (PROTOBUF, PROTOBUF | {"Authorization": "Bearer wröng"}):
            assert send(listener, request_of(spans), headers).status == 401
        assert send(listener, None, {}, "/healthz", "GET").status == 200
    assert caplog.text.count("Refused a request with the status 401") == 1
    assert "outage" in {event["kind"] for event in events}
    assert store.sql("SELECT prompt FROM calls")["prompt"].to_pylist() == ["user: [bold] [key]"] * 18
    assert not any(b"SECRET" in file.read_bytes() for file in store.path.rglob("*") if file.is_file())


def test_a_call_waits_across_a_kill_for_its_agent(store, tmp_path, monkeypatch):
    program = TracedProgram()
    for name, action in (("a", "buy"), ("b", "sell")):
        with program.agent(name), program.span("step"):
            program.call(action)
    call, step, agent, orphan, *_ = program.spans()
    with Listener("desk", ANY_PORT, store) as listener:
        assert send(listener, request_of([call, step, orphan])).status == 200
        shutil.copytree(store.path, tmp_path / "killed")
    killed = Store(tmp_path / "killed")
    with Listener("desk", ANY_PORT, killed) as listener:
        for spans in ([call], [agent], [call, step, agent]):
            assert send(listener, request_of(spans)).status == 200
        assert decisions(killed) == [("a", "buy")]
        monkeypatch.setattr(inbox, "MAX_HELD_STEPS", 0)
        eventually(lambda: decisions(killed) == [("a", "buy"), ("svc", "sell")])


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_stop_between_the_inbox_and_the_run_loses_and_doubles_nothing(store, monkeypatch, is_stored):
    program, real = TracedProgram(), LogListener._store
    with program.agent("a"):
        program.call("buy")
    call, agent = program.spans()

    def failing(self, cells, faults):
        if cells is not None:
            if is_stored:
                real(self, cells, faults)
            raise OSError("no room")

    with monkeypatch.context() as patch, pytest.raises(OSError), Listener("desk", ANY_PORT, store) as listener:
        patch.setattr(LogListener, "_store", lambda *given: failing(*given) or 0)
        assert [send(listener, request_of([span])).status for span in (call, agent)] == [200, 503]
    with Listener("desk", ANY_PORT, store) as listener:
        assert send(listener, request_of([agent])).status == 200
    assert decisions(store) == [("a", "buy")]


def test_plain_decisions_are_stored_once_and_bad_lines_named(store):
    timed = {"time": "2026-07-01T10:00:00Z", "turn": 1, "agent": "a", "orders": [{"side": "buy"}, {"side": "buy"}]}
    untimed = {"turn": 1, "Agent Name": "b", "action": "sell", "reasoning": "api_key=SECRET", "secret": 1234567}
    ambiguous = {"time": "01/02/2026", "turn": 1, "agent": "c", "action": "hold"}
    with Listener("desk", ANY_PORT, store) as listener:
        for _ in range(2):
            status, answer = post(listener, timed, "{torn", untimed, ambiguous, {"action": "buy"})
            assert (status, answer["accepted"], answer["rejected"]) == (200, 3, 3)
        assert all(cause in answer["message"] for cause in ("Line 2", 'dates="dmy"', "no agent"))
        assert post(listener, "[1]")[0] == 400
    assert decisions(store) == [("a", "buy"), ("a", "buy"), ("b", "sell")]
    assert store.sql("SELECT max(reasoning) AS text FROM decisions")["text"][0].as_py() == "api_key=[key]"


def test_requests_that_share_a_commit_each_hear_of_their_own_rows(store):
    listener, stop = LogListener(ANY_PORT, "desk", store, LogOptions(), Notifier("")), threading.Event()
    rows = [{"agent": "a", "action": "buy"}, {"action": "buy"}, {"agent": "b", "action": "sell", "team": "other"}]
    with ThreadPoolExecutor(4) as pool:
        sent = [pool.submit(post, listener, row) for row in rows]
        eventually(lambda: listener._server.posted.qsize() == 3)
        pool.submit(list, listener.follow(stop))
        statuses = [answer.result()[0] for answer in sent]
        stop.set()
    assert statuses == [200, 400, 200]
    assert decisions(store) == [("a", "buy"), ("b", "sell")] and len(store.runs()) == 2


def test_bad_requests_are_refused_as_otlp_says(store, monkeypatch):
    monkeypatch.setattr(server, "MAX_BODY_BYTES", 10_000)
    program, zipped = TracedProgram(), PROTOBUF | {"Content-Encoding": "gzip"}
    program.call("buy")
    good = request_of(program.spans())
    with Listener("desk", ANY_PORT, store) as listener:
        for body, headers, status in [
            (good, PROTOBUF | {"Origin": "http://127.0.0.1"}, 403),
            (good, PROTOBUF | {"Host": "rebound.example"}, 403),
            (b"{}", {"Content-Type": "text/plain"}, 415),
            (good, PROTOBUF | {"Content-Encoding": "br"}, 415),
            (good[:-3], PROTOBUF, 400),
            (gzip.compress(good)[:-3], zipped, 400),
            (b"[" * 5000, JSON, 400),
            (b'{"resourceSpans": [{"scopeSpans": [{"spans": [{"name": 1}]}]}]}', JSON, 400),
            (bytes(10_001), PROTOBUF, 413),
            (gzip.compress(bytes(1_000_000)), zipped, 413),
            (b"", PROTOBUF, 200),
            (b"{}", JSON | {"Expect": "100-continue"}, 200),
        ]:
            assert send(listener, body, headers).status == status, (body[:20], headers)
        assert send(listener, good, route="/v1/logs").status == 404
        assert send(listener, None, method="GET").status == 405
        for limit, status in (("MAX_WAITING_BYTES", 503), ("MAX_REQUESTS_A_SECOND", 429)):
            with monkeypatch.context() as patch:
                patch.setattr(server, limit, 0)
                refused = send(listener, good)
            assert (refused.status, refused.headers["Retry-After"]) == (status, "1")
        assert decisions(store) == []

        request = ExportTraceServiceRequest.FromString(good)
        request.resource_spans[0].scope_spans[0].spans.add(name="no ids")
        answer = eventually(lambda: (sent := send(listener, request.SerializeToString())).status == 200 and sent)
        partial = ExportTraceServiceResponse.FromString(answer.body).partial_success
        assert partial.rejected_spans == 1 and "gen_ai.agent.name" in partial.error_message
        assert decisions(store) == [("svc", "buy")]


def test_a_listener_starts_where_an_event_loop_runs_as_in_a_notebook(store):
    async def cell():
        with Listener("desk", ANY_PORT, store) as listener:
            return post(listener, {"agent": "a", "action": "buy"})[0]

    assert asyncio.run(cell()) == 200


def test_the_command_says_why_it_cannot_listen(finsoc, store):
    with Listener("desk", ANY_PORT, store) as listener:
        for arguments, cause in [
            (("0.0.0.0:0", "--name", "other"), "FINSOC_TOKEN"),
            (("port", "--name", "other"), "HOST:PORT"),
            ((ANY_PORT,), "--name"),
            ((listener.url, "--name", "other"), "in use"),
            ((ANY_PORT, "--name", "Desk"), "Another listener"),
        ]:
            refused = finsoc("watch", "--listen", *arguments)
            assert refused.status == 2 and cause in refused.err
