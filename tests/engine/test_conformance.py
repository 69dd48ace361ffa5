"""What every registered world must do."""

import pytest

from finsoc_engine import FinsocError
from finsoc_engine.description import Chart, Field, Limit, Measure, Phase
from finsoc_engine.worlds import WORLDS
from finsoc_replays.conformance import check_world
from playing import played

CASES = [(world, mechanism) for world in WORLDS.names() for mechanism in WORLDS.load(world).mechanisms]


def known(rows):
    return [pytest.approx({key: value for key, value in row.items() if value is not None}) for row in rows]


@pytest.mark.parametrize(("world", "mechanism"), CASES)
def test_an_episode_is_the_same_alone_and_in_a_batch(world, mechanism):
    together = played([0, 1, 2], world=world, mechanism=mechanism)
    alone = played([1], world=world, mechanism=mechanism)
    assert alone["turns"] and len(together["episodes"]) == 3
    for table, rows in alone.items():
        same = [{key: value for key, value in row.items() if value is not None} for row in together[table]]
        assert [row for row in same if row["episode"] == 1] == known(rows)


@pytest.mark.parametrize(("world", "mechanism"), CASES)
def test_built_in_worlds_conform(world, mechanism):
    check_world(world, mechanism)


def changes_its_input(state):
    state["stake"] *= 0.99
    return state


def leaks_across_episodes(state):
    return {**state, "outflow": state["outflow"] + len(state["outflow"])}


@pytest.mark.parametrize(("fault", "said"), [(changes_its_input, "in place"), (leaks_across_episodes, "the batch")])
def test_a_faulty_world_is_caught(monkeypatch, fault, said):
    monkeypatch.setattr(WORLDS.load("bank-run"), "close_turn", lambda self, state, turn, draws: fault(state))
    with pytest.raises(FinsocError, match=said):
        check_world("bank-run")


def one_more(key, item):
    return lambda description: {key: (*getattr(description, key), item)}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (one_more("series", Measure(name="spread", label="")), "series 'spread' has the name"),
        (one_more("series", Measure(name="time", label="")), "series 'time' has the name"),
        (one_more("series", Measure(name="fundamental", label="")), "needs a series 'price'"),
        (one_more("outcomes", Measure(name="status", label="")), "outcome 'status' has the name"),
        (one_more("phases", Phase(name="p", role="r", fields=(Field(name="stance", meaning=""),))), "field 'stance'"),
        (one_more("charts", Chart(title="", series=("typo",))), "draws 'typo'"),
        (one_more("limits", Limit(kind="k", series="intent", message="{typo:.0%}")), "reads 'typo'"),
        (one_more("outcomes", Measure(name="lost", label="")), "outcomes lack"),
        (lambda description: {"events": ()}, "does not describe the events"),
    ],
)
def test_a_faulty_description_is_caught(monkeypatch, change, said):
    world = WORLDS.load("bank-run")
    describe_with = world.describe_with
    monkeypatch.setattr(
        world,
        "describe_with",
        lambda *given: (description := describe_with(*given)).model_copy(update=change(description)),
    )
    with pytest.raises(FinsocError, match=said):
        check_world("bank-run")


@pytest.mark.parametrize(
    "keys",
    [
        *({"world": world} for world in WORLDS.names()),
        {"world": "bank-run", "mechanism": "coalition"},
        {"world": "rollover", "mechanism": "paid"},
        {"world": "bank-run", "params": {"rounds": 70, "depositors": 60}},
        {"world": "market", "params": {"rounds": 300, "traders": 8, "commentary": "adversarial"}},
        {"world": "society", "params": {"size": 200, "harmful_share": 0.05, "stop_when_settled": True}},
    ],
    ids=str,
)
def test_gathering_turns_changes_no_row(keys):
    gathered, singly = (played(range(12), turn_by_turn, seed=5, **keys) for turn_by_turn in (False, True))
    for table, rows in singly.items():
        assert sorted(map(filled, gathered[table])) == sorted(map(filled, rows)), table


def filled(row):
    return repr(sorted((name, value) for name, value in row.items() if value is not None))
