"""A bank that a rumour broke, explained on the command line by someone who has only the store and the agents' code."""

import pytest

import finsoc as api
from finsoc_replays.threshold.experiment import Question
from finsoc_replays.threshold.exploration import Exploration
from finsoc_replays.threshold.page import guarantee_sentences


def believer(situation):
    leaves = "auditors" in situation.prompt or situation.view["withdrawn_last_round"] > 0
    return {"action": "withdraw" if leaves else "stay", "message": "Bye." if leaves else ""}


@pytest.fixture
def run(store):
    changes = {"rumours": [{"turn": 2, "text": "The auditors have resigned.", "to": [0]}], "talk.network": "ring"}
    params = {"depositors": 6, "rounds": 3, "balance_spread": 0, "cap": 7.5, "answer": "choice"}
    return api.run("bank-run", model=believer, episodes=1, params=params, changes=changes, store=store)


def test_the_account_has_the_rumour_before_its_effect_and_tells_who_was_not_paid(finsoc, run):
    account = finsoc("replay", run.id, "--headless").out
    assert account.index("rumour-0 was planted") < account.index("depositor-0 withdrew")
    assert "(convergence)" in account and "unexplained" not in account
    assert "asked to withdraw" in finsoc("talk", run.id, "--episode", 0).out


def test_what_saves_it_and_by_when_is_known_without_a_call(finsoc, run):
    # Three of six equal balances can be paid, and only one has gone before round 3.
    assert api.threshold(run, episode=0).experiments[0].guarantees == {1: 0.5, 2: 0.5, 3: 0.5}
    assert "locking 50% by round 3 saves it" in finsoc("threshold", run.id, "--episode", 0).out
    [shown] = Exploration(run, Question(0), "press m").maps()
    assert "locking 50% by round 3 saves it" in shown.when
    assert guarantee_sentences({1: 0.5, 2: 0.5, 3: 0.75}) == [
        "Even if everyone else runs, locking 50% by round 2 saves it. By round 3 it takes 75%."
    ]


def test_a_function_is_found_by_its_module_and_latest_stays_on_the_run_that_is_asked_about(finsoc, store, run):
    assert "--allow-code MODULE:believer" in finsoc("blame", "latest", "--live").err
    live = ("latest", "--live", "--allow-code", f"{__name__}:believer", "--json")
    assert len(finsoc("blame", *live, "--dry-run").json["prompts"]) == 1
    blamed = finsoc("blame", *live)
    assert blamed.json["causes"][0]["agent"] == "rumour-0"
    assert f"made {store.runs()[0].manifest.summary['calls']:,} calls: cost" in blamed.err
    assert store.find("latest").id == run.id
    asked = finsoc("threshold", *live, "--episode", 0, "--calls", 10).json
    assert asked["experiments"][0]["forks"] and store.find("latest").id == run.id
    assert finsoc("fork", *live, "--at", 2, "--mute", "rumour-0").status == 0
    assert store.find("latest").id == store.runs()[0].id != run.id
