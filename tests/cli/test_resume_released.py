"""A run that version 0.1.0 left unfinished: a small bank with a coalition, whose key was refused after 24 replies."""

import shutil
from pathlib import Path

import pytest

from finsoc_engine.llm import reply_outcome
from finsoc_engine.llm.parsing import ReplyParseError
from finsoc_replays.store.manifest import FORMAT
from model_runs import count
from model_server import ModelServer, Say, valid_answer


@pytest.fixture
def server(store, monkeypatch):
    with ModelServer(lambda seen: Say(valid_answer(seen, probability=0, reasoning="Anew."))) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "dummy")
        shutil.unpack_archive(Path(__file__).with_name("unfinished_0.1.0.zip"), store.path)
        yield server


def test_it_resumes_and_forks_with_the_prompts_that_it_began_with(finsoc, store, server):
    run = store.find("latest").id
    parts = {part: part.read_bytes() for part in store.find(run).parts()}
    assert store.find(run).manifest.format == 1
    done = finsoc("resume", run, "--yes")
    assert store.find(run).manifest.format == FORMAT  # which the older finsoc refuses
    assert parts and all(part.read_bytes() == held for part, held in parts.items())
    assert (done.status, "no thinking_tokens" in done.err) == (0, True)  # a new run would be refused for it
    assert count(store, "calls WHERE error IS NULL") == count(store, "decisions") == 23 + len(server.seen)
    resumed = len(server.seen)
    assert finsoc("fork", run, "--episode", 0, "--at", 3, "--set", "params.cash=2", "--live", "--yes").status == 0
    assert 0 < resumed < len(server.seen)
    assert all('"reasoning": why' in seen.user and "reasoning" in seen.schema["required"] for seen in server.seen)
    assert finsoc("verify", run).status == finsoc("verify", "latest").status == 0


def test_its_stored_turns_stand_though_their_replies_are_read_otherwise_now(finsoc, store, server, monkeypatch):
    read_reply = reply_outcome.parse_reply

    def stricter(raw, stop, phase):
        if "It seems wise" in raw:
            raise ReplyParseError("unreadable: no longer accepted")
        return read_reply(raw, stop, phase)

    monkeypatch.setattr(reply_outcome, "parse_reply", stricter)
    stored_turns = count(store, "turns")
    assert finsoc("resume", "latest", "--yes").status == finsoc("verify", "latest").status == 0
    assert stored_turns > 0 == count(store, f"calls WHERE turn <= {stored_turns} AND raw LIKE '%Anew%'")


def test_a_fork_reuses_its_replies_though_they_have_no_address(finsoc, store, server):
    assert finsoc("fork", "latest", "--at", 1, "--live", "--yes").status == 0
    assert count(store, "calls WHERE reused_from IS NOT NULL AND error IS NULL") == 23
