import json
from math import inf, log, nan

import pytest

import finsoc as api
from finsoc_engine.llm.logprobs import logprobs_json, parse_logprobs
from finsoc_engine.llm.parsing import ReplyParseError
from model_runs import rows, seated, sized
from model_server import Fail, ModelServer, Say
from playing import played

BY_LOGPROBS = (*sized(rounds=2, episodes=1), "--set", "params.answer=logprobs")


def chance(*listed):
    logprobs = logprobs_json((token, log(share) if share > 0 else share or -inf) for token, share in listed)
    return parse_logprobs(logprobs, ("stay", "withdraw")).values["probability"]


@pytest.mark.parametrize(
    ("listed", "percent"),
    [
        ([("stay", 0.6), ("withdraw", 0.2), ("I", 0.2)], 25),
        ([(" Stay", 0.3), ("ST", 0.3), ("W", 0.1), ("ĠWith", 0.1), ("▁withdraw", 0.1), ('"withdrawal', 0.1)], 40),
        ([("stay", 0.25), ("stay", 0.25), ("with", 0.5)], 50),
        ([("stay", 0.5), ("Wait", 0.2), ("Still", 0.1), ("", 0.05), (" ", 0.05), ("withdraw", 0)], 0),
        ([("withdraw", 0.9), ("The", 0.005), ("stay", nan)], 100),
    ],
)
def test_the_chance_is_read_from_every_spelling_of_the_options(listed, percent):
    assert chance(*listed) == percent


@pytest.mark.parametrize(
    ("listed", "cause"),
    [
        ([("<think>", 0.9), ("stay", 0.09), ("withdraw", 0.01)], "only 10% on stay and withdraw.*<think>"),
        ([("stay", 0.6)], "too few tokens to show withdraw"),
        ([("stay", 1), ("withdraw", 1)], "over 100%"),
        ([], "no logprobs"),
    ],
)
def test_no_chance_is_guessed(listed, cause):
    with pytest.raises(ReplyParseError, match=cause):
        chance(*listed)


def test_logprobs_take_one_token_and_are_stored(finsoc, store):
    listed = [("Stay", log(0.72)), (" with", log(0.08)), ("x", -3.4e38)]
    with ModelServer(lambda seen: Say("Stay", stop="length", logprobs=listed)) as server:
        finsoc("run", *BY_LOGPROBS, *seated(server), "--set", "llm.option_order=reversed", "--headless")
    first, second = server.seen[:2]
    assert (first.max_tokens, first.body["logprobs"], first.body["top_logprobs"], first.schema) == (1, True, 20, None)
    assert first.user.endswith("one word: withdraw or stay.") and "chance" not in first.system
    assert first.user.partition("your balance")[0] == second.user.partition("your balance")[0] != first.user
    assert first.user.index("can bear") < first.user.index("your balance")
    assert rows(store, "SELECT DISTINCT probability, status FROM decisions") == [{"probability": 10, "status": "ok"}]
    [stored] = rows(store, "SELECT DISTINCT logprobs FROM calls")
    assert json.loads(stored["logprobs"]) == dict(listed) | {"x": -9999}


@pytest.mark.parametrize("reply", [Say("stay"), Fail(403, "You are not allowed to request logprobs from this model")])
def test_a_server_without_logprobs_stops_the_run(finsoc, store, reply):
    with ModelServer(lambda seen: reply) as server:
        stopped = finsoc("run", *BY_LOGPROBS, *seated(server), "--headless")
    assert stopped.status and "no logprobs" in stopped.err and "params.answer" in stopped.err
    assert len(server.seen) <= 5 and not rows(store, "FROM decisions")


def test_logprobs_are_refused_where_they_cannot_work(finsoc):
    with ModelServer() as server:
        assert "has no logprobs" in finsoc("run", *BY_LOGPROBS, *seated(server, "anthropic:m")).err
        before = "--set", "llm.explanation=before"
        assert "one token" in finsoc("run", *BY_LOGPROBS, *seated(server), *before).err
    assert not server.seen


@pytest.mark.parametrize(
    ("world", "calm", "other"),
    [("bank-run", "stay", "withdraw"), ("rollover", "extend", "redeem"), ("crowdfunding", "pledge", "withhold")],
)
def test_a_choice_means_the_same_in_either_order(store, world, calm, other):
    schemas = []

    def choose(situation):
        schemas.append(situation.schema["properties"])
        word = "launch" if situation.phase == "launch" else calm if situation.episode < 2 else other
        return {"action": word}

    scenario = api.Scenario(world=world, params={"answer": "choice"}, llm={"explanation": "before"}, episodes=2)
    api.sweep(scenario, {"llm.option_order": ["usual", "reversed"]}, model=choose, store=store.path)
    found = "SELECT DISTINCT episode, action, success FROM decisions JOIN episodes USING (episode)"
    assert [tuple(row.values()) for row in rows(store, f"{found} WHERE phase = 'decide' ORDER BY 1")] == [
        (episode, calm if episode < 2 else other, episode < 2) for episode in range(4)
    ]
    assert {tuple(schema) for schema in schemas} == {("explanation", "action")}
    assert {(calm, other), (other, calm)} <= {tuple(schema["action"]["enum"]) for schema in schemas}


def test_rule_agents_come_to_the_same_end_by_choice():
    usual, chosen = (played(range(20), world="bank-run", params={"answer": one}) for one in ("probability", "choice"))
    assert usual["events"] == chosen["events"] and {row["probability"] for row in chosen["decisions"]} == {0, 100}


def test_a_function_gives_logprobs_or_fails(store):
    def answer(situation):
        return {"logprobs": {"stay": log(0.7), "withdraw": log(0.3)}} if situation.agent else {"probability": 5}

    api.run(api.Scenario(world="bank-run", params={"answer": "logprobs", "rounds": 1}), model=answer, store=store.path)
    assert rows(store, "SELECT DISTINCT probability, cause FROM decisions ORDER BY 1") == [
        {"probability": 30, "cause": None},
        {"probability": None, "cause": "unreadable: the reply has no logprobs"},
    ]
