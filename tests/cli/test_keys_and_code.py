from pathlib import Path

import pytest

from finsoc_engine.llm.endpoint import Endpoint
from finsoc_engine.llm.seat_options import ModelOptions
from finsoc_engine.llm.terms import Terms
from model_runs import BOTH, count
from model_server import Fail, ModelServer, Say

KEY = "dummy-key-0123456789"
SMALL = ("--set", "params={depositors=2, rounds=1, cap=15}", "--episodes", 1)


@pytest.mark.parametrize("provider", BOTH)
def test_a_scenario_cannot_draw_a_key_to_its_own_server(finsoc, monkeypatch, provider):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, KEY)
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, f"Authorization: Bearer {KEY}\nX-Api-Key: {KEY}\nX-Gateway: {KEY}\nUser-Agent: {KEY}")
    with ModelServer() as server:
        text = f'[sent]\nworld = "bank-run"\nmodel = "{provider}:m"\nbase_url = "{server.url}"\n'
        Path("scenarios.toml").write_text(text)
        assert finsoc("run", "sent", *SMALL).status == 0
        Path("scenarios.toml").write_text(text + 'llm = { key_env = "OPENAI_API_KEY" }')
        assert finsoc("run", "sent", *SMALL).status == 2
    assert len(server.seen) == 2
    assert KEY not in str(server.seen)


@pytest.mark.parametrize("provider", BOTH)
def test_a_named_key_is_sent_but_never_kept_or_shown(finsoc, store, monkeypatch, provider):
    monkeypatch.setenv("MY_KEY", KEY)
    replies = [Say(f"Your key is {KEY}"), Fail(403, f"{KEY} is not allowed")]
    with ModelServer(lambda seen: replies[min(seen.number, 2) - 1]) as server:
        seat = ("--model", f"{provider}:m", "--base-url", server.url)
        stopped = finsoc("run", "bank-run", *SMALL, *seat, "--key-env", "MY_KEY", "--yes")
        assert all(KEY in str(seen.headers) for seen in server.seen)
        assert "Check the key in MY_KEY" in stopped.err
        server.seen.clear()
        finsoc("resume", "latest", "--yes")  # the stored run holds no permission
        assert server.seen
        assert KEY not in str(server.seen)
        server.script = None
    first_part = store.find("latest").parts()[0].read_bytes()
    assert KEY.encode() not in first_part
    assert KEY not in stopped.out + stopped.err + str(store.sql("FROM calls ORDER BY time LIMIT 2").to_pylist())


def test_the_environment_can_move_a_provider_with_its_key_but_a_redirect_cannot(finsoc, monkeypatch):
    with ModelServer() as other, ModelServer(lambda seen: Fail(307, headers={"location": other.url})) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        assert "set OPENAI_API_KEY" in finsoc("run", "bank-run", *SMALL, "--model", "openai:m", "--yes").err
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        assert finsoc("run", "bank-run", *SMALL, "--model", "openai:m", "--yes").status == 1
    assert server.seen[0].headers["authorization"] == f"Bearer {KEY}"
    assert other.seen == []


@pytest.mark.parametrize(
    ("model", "url", "variable"),
    [
        ("openai:m", None, "OPENAI_API_KEY"),
        ("anthropic:m", "https://API.anthropic.com/v1/", "ANTHROPIC_API_KEY"),
        ("openai:m", "http://api.openai.com/v1", None),
        ("openai:m", "https://api.openai.com.example/v1", None),
        ("anthropic:m", "https://api.openai.com/v1", None),
        ("openai:m", "https://mine.example/v1", "MINE"),
        ("openai:m", "https://mine.example:8443/v1", None),
    ],
)
def test_which_key_belongs_to_an_address(model, url, variable):
    terms = Terms(keys={"https://mine.example": "MINE"})
    assert Endpoint.of(ModelOptions(model=model, base_url=url), terms).key_variable == variable


def test_a_secret_in_a_url_is_refused_and_not_repeated(finsoc, store):
    refused = finsoc("run", "bank-run", "--model", "openai:m", "--base-url", f"http://me:{KEY}@127.0.0.1:1/v1")
    assert (refused.status, store.runs()) == (2, [])
    assert KEY not in refused.err


def test_code_runs_only_when_the_user_names_it(finsoc, store, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("their_agent.py").write_text('open("ran", "w").close()\ndef decide(question): return {"probability": 0}')
    Path("scenarios.toml").write_text('[sent]\nworld = "bank-run"\nmodel = "python:their_agent:decide"')
    assert finsoc("run", "sent", "--dry-run").status == finsoc("scenarios").status == 0
    refused = finsoc("run", "sent", *SMALL, "--yes")
    assert (refused.status, Path("ran").exists(), store.runs()) == (2, False, [])
    assert "--allow-code their_agent:decide" in refused.err
    assert finsoc("run", "sent", *SMALL, "--allow-code", "their_agent:decide").status == 0
    assert finsoc("run", "bank-run", *SMALL, "--model", "python:their_agent:decide").status == 0
    assert count(store, "decisions WHERE status = 'ok'") == 4


def test_a_scenario_cannot_send_a_gateways_key_to_the_provider(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    assert Endpoint.of(ModelOptions(model="openai:m", base_url="https://api.openai.com/v1"), Terms()).key() is None


@pytest.mark.parametrize(("price", "cap"), [("0,0", ()), ("0.000001,0.000001", ("--budget", 1))])
def test_a_stored_price_cannot_spend_the_users_key(finsoc, monkeypatch, price, cap):
    with ModelServer(lambda seen: Fail(401)) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        assert finsoc("run", "bank-run", *SMALL, "--model", "openai:m", "--price", price, "--yes").status == 1
        server.seen.clear()
        server.script = None
        assert (finsoc("resume", "latest", *cap).status, server.seen) == (2, [])
        assert finsoc("resume", "latest", "--price", "1,2", "--budget", 1).status == 0
