"""What servers really send: errors under status 200, odd bills, and limits of their own."""

import json
from datetime import UTC, datetime

import pytest

from finsoc_engine.llm.prices import Price, TokenUsage, list_price
from finsoc_engine.llm.provider_errors import ErrorKind, kind_of
from model_runs import BOTH, count, first_decision_notes, hurry, rows, seated, sized
from model_server import Fail, Garbage, ModelServer, Say, valid_answer

PRICE = ("--price", "10,20")
DRAFT = {"role": "assistant", "content": '{"probability": 99}'}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    hurry(monkeypatch)


def calm(**keys):
    return lambda seen: Say(valid_answer(seen, probability=0), **keys)


@pytest.mark.parametrize("provider", BOTH)
def test_an_error_under_status_200_is_a_fault_in_every_shape(finsoc, store, provider):
    shapes = [
        ({"error": {"code": 429, "message": "oops"}, "choices": None}, "rate limit"),
        ({"error": {"code": "503", "message": "oops"}, "choices": [], "content": []}, "overload"),
        ({"choices": [{"message": DRAFT, "error": {"code": 502, "message": "oops"}}]}, "server error"),
        ({"error": "oops", "choices": [{"message": DRAFT, "finish_reason": "stop"}]}, "server error"),
        ({"type": "error", "error": {"type": "overloaded_error", "message": "oops"}, "content": None}, "overload"),
        ({"object": "error", "message": "oops", "code": 500}, "server error"),
        ([{"error": {"status": "RESOURCE_EXHAUSTED", "message": "oops"}}], "rate limit"),
        ({"choices": [{"message": DRAFT, "finish_reason": "error"}]}, "server error"),
        ({"choices": [], "content": []}, "garbled response"),
        ({"choices": [{}], "content": None}, "garbled response"),
    ]
    bodies = [Garbage(json.dumps(body)) for body, _ in shapes]
    with ModelServer(lambda seen: bodies.pop(0) if bodies else calm(extra={"error": None})(seen)) as server:
        assert finsoc("run", *sized(1, 1, 1), *seated(server, f"{provider}:m")).status == 0
    faults = rows(store, "SELECT error FROM calls WHERE raw IS NULL ORDER BY attempt")
    assert [row["error"].split(":")[0] for row in faults] == [kind for _, kind in shapes]
    assert all(row["error"].endswith(" oops") for row in faults[:7])
    assert rows(store, "SELECT probability FROM decisions") == [{"probability": 0}]


@pytest.mark.parametrize(
    ("status", "body", "wait", "kind"),
    [
        (402, "in-flight budget", 2, ErrorKind.RATE_LIMIT),
        (429, "Your max_tokens would exceed the rate limit", None, ErrorKind.RATE_LIMIT),
        (402, "Payment required", None, ErrorKind.QUOTA),
        (400, "You have reached your specified workspace API usage limits.", None, ErrorKind.QUOTA),
        (
            404,
            "This model is only supported in v1/responses and not in v1/chat/completions.",
            None,
            ErrorKind.RESPONSES_ONLY,
        ),
        (400, "max_tokens: 16384 > 8192, which is the maximum allowed", None, ErrorKind.TOO_LONG),
        (400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", None, ErrorKind.REJECTED),
    ],
)
def test_the_kind_of_an_error(status, body, wait, kind):
    assert kind_of(status, body, wait) == kind


@pytest.mark.parametrize(
    ("usage", "cap"),
    [
        ({"prompt_tokens": 0, "completion_tokens": 0, "cost": 0}, ("--budget", 0.3)),
        ({"completion_tokens": 0}, ("--token-cap", 20_000)),
        ({"prompt_tokens": -400, "cost": -1}, ("--budget", 0.3)),
        ({"completion_tokens": 1e300, "cost": float("nan")}, ("--token-cap", 20_000)),
    ],
)
def test_an_impossible_bill_is_unknown_and_counts_at_its_worst(finsoc, store, usage, cap):
    with ModelServer(calm(usage=usage)) as server:
        stopped = finsoc("run", *sized(), *seated(server), *PRICE, *cap)
        calls = len(server.seen)
        assert (stopped.status, finsoc("resume", "latest", *cap).status) == (1, 1)
    assert 0 < calls == len(server.seen) <= 0.3 / (1024 * 20e-6)
    assert count(store, "calls WHERE cost IS NULL AND input_tokens IS NULL") == calls
    assert "unknown" in stopped.out and "$0.00" not in stopped.out


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"cost": 0.1}, 0.1),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.09}}, 0.1),
        ({"cost": 0.1, "prompt_tokens": 0, "completion_tokens": 0}, 0.1),
        ({"total_tokens": 5200}, 400 * 10e-6 + 4800 * 20e-6),
    ],
)
def test_a_bill_beyond_the_bound_passes_the_cap_by_no_more_than_the_calls_in_flight(finsoc, store, usage, cost):
    with ModelServer(calm(usage=usage)) as server:
        # So little is left after four calls that no fifth sets out, even while a slow first one is in flight.
        finsoc("run", *sized(), *seated(server), *PRICE, "--budget", 0.401, "--set", "llm.concurrency=2")
        finsoc("resume", "latest", "--yes")
    assert [row["cost"] for row in rows(store, "FROM calls")] == [pytest.approx(cost)] * 4


def test_unknown_bills_at_a_grown_limit_still_count_after_a_resume(finsoc):
    def script(seen):
        return Say("", "length", tokens=None) if seen.max_tokens < 16_384 else calm(tokens=None)(seen)

    with ModelServer(script) as server:
        finsoc("run", *sized(2, 9, 1), *seated(server), "--token-cap", 100_000)
        for _ in range(2):
            assert finsoc("resume", "latest").status == 1
    assert 50_000 < sum(seen.max_tokens for seen in server.seen) <= 100_000


def test_a_price_belongs_to_a_host_and_an_hour():
    for url in ("http://127.0.0.1:1/v1", "https://resale.example/v1", "https://api.openai.com.example/v1"):
        assert list_price("gpt-6-luna", url) is None
    price = list_price("deepseek-flash", "https://api.deepseek.com/v1")
    hourly = [price.at(datetime(2027, 1, 4, hour, tzinfo=UTC)).output for hour in range(24)]
    assert price.peak_rates.output == max(hourly) == 2 * min(hourly)


def test_a_given_price_charges_more_for_cache_writes():
    written = TokenUsage(1_000_000, cache_written=1_000_000)
    assert (Price.given((4, 20)).rates.cost(written), Price.given((4, 20, 1, 8)).rates.cost(written)) == (5, 8)


def test_the_dry_runs_highest_cost_covers_a_growing_limit_and_asking_again(finsoc):
    def script(seen):
        tokens = (400, seen.max_tokens)
        return calm(tokens=tokens)(seen) if seen.number % 3 == 0 else Say("", "length", tokens=tokens)

    with ModelServer(script) as server:
        command = ("run", *sized(1, 4, 1), *seated(server), *PRICE, "--json")
        most = finsoc(*command, "--dry-run").json["most_cost"]
        assert most / 2 < finsoc(*command, "--yes").json["models"][0]["cost"] <= most


def test_the_limit_grows_when_a_low_one_comes_back_as_a_400(finsoc, store):
    low = Fail(400, "Could not finish the message because max_tokens or model output limit was reached.")
    with ModelServer(lambda seen: low if seen.max_tokens < 5000 else None) as server:
        assert finsoc("run", *sized(2, 2, 1), *seated(server)).status == 0
    assert (count(store, "decisions WHERE status = 'ok'"), count(store, "calls WHERE turn = 2")) == (4, 2)


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 1000 tokens. You requested 1424 (400 in the messages, 1024 in the "
        "completion).",
        "max_tokens is too large: 1024. This model supports at most 600 completion tokens.",
        "max_tokens exceeds the context window",
    ],
)
def test_the_limit_shrinks_to_fit_the_context_and_the_summary_says_so(finsoc, store, message):
    with ModelServer(lambda seen: Fail(400, message) if seen.max_tokens > 600 else None) as server:
        done = finsoc("run", *sized(2, 2, 1), *seated(server))
    assert (count(store, "decisions WHERE status = 'ok'"), count(store, "calls WHERE turn = 2")) == (4, 2)
    assert "max_tokens lowered to" in done.out
    assert server.seen[-1].max_tokens > 500


def test_only_a_400_about_the_schema_turns_it_off_and_the_summary_says_so(finsoc, store):
    with ModelServer(lambda seen: Fail(400, "Bad request") if seen.number == 1 else None) as server:
        assert "schema" not in finsoc("run", *sized(2, 2, 1), *seated(server)).out
        assert all(seen.schema for seen in server.seen)
        server.script = lambda seen: Fail(400, "response_format is unsupported") if seen.schema else Say("0%")
        assert "without a JSON schema" in finsoc("run", *sized(2, 2, 1), *seated(server)).out
    assert count(store, "decisions WHERE status = 'ok'") == 8


@pytest.mark.parametrize("model", ["openai:m", "anthropic:m"])
def test_the_served_model_is_stored_and_an_alias_that_moves_is_reported(finsoc, store, model):
    served = {1: {"model": "m-0"}, 2: {"model": "m-0"}, 3: {"model": "m-1", "provider": "Host"}, 4: {"model": 7}}
    with ModelServer(lambda seen: Say("0%", extra=served[seen.number])) as server:
        [usage] = finsoc("run", *sized(2, 2, 1), *seated(server, model), "--json").json["models"]
    assert usage["notes"] == [f"{model} was served by more than one model or host: m-0, m-1 at Host."]
    stored = store.sql("SELECT served_model, served_host, refusal_category FROM calls ORDER BY ALL").to_pydict()
    assert list(stored.values()) == [["m-0", "m-0", "m-1", None], [None, None, "Host", None], [None] * 4]
    assert "Served by m-0" in first_decision_notes(store)
