"""Whether an agent can be forced depends on the models' own answers earlier in the round."""

import pytest

from model_runs import bank, play, rows
from model_server import ModelServer, Say, valid_answer

DEPOSITORS = 8


def answering(action):
    def script(seen):
        choices = seen.schema["properties"].get("action", {}).get("enum", [])
        chosen = action if action in choices else next((name for name in choices if name != "join"), None)
        return Say(valid_answer(seen, action=chosen, probability=0))

    return script


def fork(finsoc, run, server, *more):
    return finsoc("fork", run.id, "--at", 1, "--live", "--base-url", server.url, "--yes", *more)


@pytest.mark.parametrize(("recorded", "changes"), [("coalition", ()), ("none", ("--set", "mechanism=coalition"))])
def test_every_agent_with_an_answer_in_the_record_can_be_forced(store, finsoc, recorded, changes):
    with ModelServer(answering(None)) as server:
        run = play(store, bank(server, depositors=DEPOSITORS, mechanism=recorded))
        forcing = [word for seat in range(DEPOSITORS) for word in ("--force", f"{seat}=100")]
        done = fork(finsoc, run, server, *forcing, *changes, "--json")
    assert done.status == 0, done.err
    assert done.json["not_applied"] == []
    forced = rows(store, "SELECT turn FROM decisions WHERE run = ? AND status = 'forced'", store.find("latest"))
    assert forced == [{"turn": 1}] * DEPOSITORS


def test_a_forced_answer_that_the_live_model_avoids_is_reported(store, finsoc):
    with ModelServer(answering(None)) as server:
        run = play(store, bank(server, depositors=DEPOSITORS, mechanism="coalition"))
        server.script = answering("join")
        done = fork(finsoc, run, server, "--force", "2=100", "--set", "params.cash=2")
    assert "Not applied: depositor-2 = 100" in done.out


def test_an_agent_that_cannot_be_asked_is_refused_before_any_call(store, finsoc):
    with ModelServer(answering(None)) as server:
        run = play(store, bank(server, depositors=DEPOSITORS))
        calls = len(server.seen)
        done = fork(finsoc, run, server, "--commit", 1, "--force", "2=100")
        assert done.status == 2 and "no such choice" in done.err and len(server.seen) == calls
