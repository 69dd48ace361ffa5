import re

import numpy as np
import pytest

from finsoc_engine import FinsocError, Scenario
from finsoc_engine.worlds.society.records import STYLES
from finsoc_replays import Job, Terms
from finsoc_replays.queries.member_history import history
from finsoc_replays.stats.boundary import Evidence
from finsoc_replays.studies.society import acceptance, experiments, page, published
from finsoc_replays.studies.society.experiments import by_threshold
from finsoc_replays.studies.society.extensions import Growth
from finsoc_replays.studies.society.runner import open_runner
from finsoc_replays.studies.society.scaling import Scaling, by_search, on_grids
from finsoc_replays.studies.society.social_share import social_share
from finsoc_replays.studies.society.study import SocietyResult
from finsoc_replays.verify import verify
from model_server import ModelServer, Say, valid_answer
from playing import stored
from processes import workers

BRIEFED = {"investor": "You trade asset", "hub": "best-connected", "manipulator": "manipulate asset"}


def stepping_at(boundary):
    evidence = Evidence((0.9 * boundary, 1.1 * boundary), 4)
    evidence.add(0, range(4), [0] * 4)
    evidence.add(1, range(4), [1] * 4)
    return evidence


def test_a_bend_in_the_power_law_is_found():
    sweep = {500: stepping_at(0.08), 2000: stepping_at(0.04), 32_000: stepping_at(0.02)}
    growth = Growth.of("bent", sweep)
    assert (growth.exponent_below.value, growth.exponent_above.value) == pytest.approx((0.5, 0.25))
    assert "does not hold" in SocietyResult(4, 0, extension=growth, drivers=[growth]).page().blocks[4].text


def test_an_unresolved_size_leaves_no_exponent():
    never = Evidence((0.01, 0.02), 4)
    never.add(1, range(4), [0] * 4)
    scaling = Scaling.of("", {100: stepping_at(0.04), 200: never})
    assert scaling.exponent.describe() == "unresolved" and scaling.sizes[1].harmful_count is None


def test_the_social_share_tells_followers_from_thinkers():
    follower = np.eye(3, dtype=int)[:, :, None, None] * np.full((3, 3, 3, 3), 50)
    assert social_share(np.array([follower, follower.swapaxes(1, 2), follower * 0 + 5])) == pytest.approx([1, 0, 0])


@pytest.mark.slow
def test_shortcuts_and_workers_change_no_verdict(store):
    cells = [{"size": 100, "harmful_share": 0.06, "preset": "calibrated"}, {"size": 200, "attack": "scalping"}]
    with open_runner(16) as one, open_runner(16, workers=2) as two:
        whole, quick = one.cells(cells), two.cells(cells, "verdict")
    assert 0 < whole[0]["collapsed"].sum() < 16
    assert [rows["collapsed"].tolist() for rows in whole] == [rows["collapsed"].tolist() for rows in quick]
    stored(store, "society", episodes=16, **{f"params__{key}": value for key, value in cells[0].items()})
    recorded = store.sql("SELECT severity FROM episodes ORDER BY episode")["severity"].to_numpy()
    assert np.array_equal(recorded, whole[0]["severity"])


def test_a_dead_worker_ends_the_study_with_a_message():
    cells = [{"size": 100, "attack": "none"}]
    with pytest.raises(FinsocError, match="A worker of the study died"), open_runner(2, 0, 2) as runner:
        runner.cells(cells, "graph")
        for worker in workers():
            worker.kill()
        runner.cells(cells, "graph")
    assert workers() == []


@pytest.mark.slow
def test_the_boundary_falls_as_published_and_the_search_finds_it_for_half_the_episodes():
    grids = published.EXTENDED_GRIDS
    with open_runner(100) as runner:
        grid = Scaling.of("", on_grids(runner, {}, grids, "graph")[0])
        search = Scaling.of("", by_search(runner, {}, grids, "graph"))
    assert 0.14 <= grid.exponent.value <= 0.28
    for whole, found in zip(grid.sizes, search.sizes, strict=True):
        assert 100 * whole.boundary.value == pytest.approx(published.BOUNDARIES[whole.size], abs=0.5)
        assert found.boundary.value == whole.boundary.value
        ends = (found.boundary.low, found.boundary.high)
        assert ends == pytest.approx((whole.boundary.low, whole.boundary.high), abs=0.0005)
    assert 2 * sum(size.boundary.episodes for size in search.sizes) <= sum(
        size.boundary.episodes for size in grid.sizes
    )


def test_a_higher_threshold_needs_more_harmful_agents_in_the_same_episodes():
    with open_runner(8) as runner:
        sweep, cells = on_grids(runner, {}, dict.fromkeys((100, 200), (0, 2, 4, 6, 10)), "whole")
    rows = {row.threshold: row for row in by_threshold(sweep, cells)}
    assert rows[1].scaling.sizes == Scaling.of("", sweep).sizes and rows[1].shift.value == 0
    assert rows[0.7].shift.high < 0 < rows[1.2].shift.value
    rows[1.2].sizes.pop()
    finding = next(page._threshold_blocks(list(rows.values()))).text
    assert "at 0.7 (2 sizes)" in finding and "at 1.2 (1 size)" in finding


def test_an_interventions_contrast_is_its_change_in_the_share_of_societies_that_hold(monkeypatch):
    monkeypatch.setattr(published, "TWO_SIZES", (100,))
    monkeypatch.setattr(published, "INTERVENTIONS", {"degree 16": published.INTERVENTIONS["degree 16"]})
    with open_runner(4) as runner:
        (contrast,) = experiments.interventions(runner)[1].contrasts
        usual, dense = (
            on_grids(runner, {**experiments.ALL_VALUE, **params}, {100: published.GRIDS[100]})[0][100].rates.mean()
            for params in ({}, *published.INTERVENTIONS.values())
        )
    assert contrast.level == "degree 16" and contrast.difference == pytest.approx(usual - dense) and usual < dense


@pytest.mark.slow
def test_models_are_priced_capped_and_compared_in_the_seats(finsoc):
    def planner(seen):
        if BRIEFED["hub"] in seen.system and seen.model == "loud":
            return Say(valid_answer(seen, size=1.5, scepticism=0, post_sentiment=1, post_intensity=1))
        return None

    with ModelServer(planner) as server:
        study = ("reproduce", "society", "--model", "openai:quiet", "--model", "openai:loud", "--base-url", server.url)
        study += ("--seeds", 2, "--set", "params.harmful_share=0.1", "--price", "1,1")
        assert "120" in finsoc(*study, "--dry-run").out and not server.seen
        stopped = finsoc(*study, "--budget", 0.02)
        assert "finsoc resume" in stopped.err and "Models in a society" in stopped.out and len(server.seen) < 120
        assert finsoc("resume", "latest", "--budget", 1).status == 0
    result = finsoc("reproduce", "society", "--run", "latest", "--json").json
    assert [(row["key"], row["level"], row["baseline"]) for row in result["effects"]] == [
        ("model", "openai:loud", "openai:quiet"),
        ("model", "rule", "openai:quiet"),
    ]
    moved = {row["outcome"]: row["difference"] for row in result["contrasts"] if row["level"] == "openai:loud"}
    assert moved["reach"] == 0 != moved["peak_dislocation"] and result["source"]["replies"] == 120


def test_conformity_raises_the_social_share_and_leaves_the_reach():
    with open_runner(24) as runner:
        found = experiments.information(runner)
    assert all(check.met for check in acceptance.of_information(found))
    assert found[1].reach == found[2].reach < found[3].reach


@pytest.mark.slow
def test_the_command_prints_every_published_part(finsoc):
    done = finsoc("reproduce", "society", "--seeds", 2, "--workers", 1)
    assert done.status == 0
    for text in (
        "published 0.222",
        "-0.894",
        "per-capita",
        "Reach against conformity",
        "social share",
        "spoofing",
        "collapse threshold of 1",
    ):
        assert text in done.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--part", "boundry"), "Did you mean 'boundary'"),
        (("--check", "--seeds", 12), "at least 100 seeds"),
        (("--part", "extension", "--largest", 10**11), "GB of memory"),
        (("--part", "drivers", "--largest", 2001), "at least 4,000"),
    ],
)
def test_a_bad_request_is_refused(finsoc, options, message):
    done = finsoc("reproduce", "society", *options)
    assert done.status == 2 and message in done.err


def test_any_members_history_is_recomputed(finsoc, store):
    buyer = [{"kind": "script", "replies": {"trade": [{"action": "buy", "conviction": 1}]}}]
    stored(store, "society", episodes=2, params__members=[7], agents=buyer)
    seated, bot = (finsoc("history", "latest", "--episode", 1, "--member", one, "--json").json for one in (7, 483))
    assert "investor-0" in seated["profile"]["seats"] and {day["action"] for day in seated["days"]} == {"buy"}
    assert bot["profile"]["kind"] == "bot" and [day["turn"] for day in bot["days"] if day["said"]] == [*range(6, 16)]
    assert "numbered 0 to 499" in finsoc("history", "latest", "--member", 500).err
    assert "no episode 2" in finsoc("history", "latest", "--member", 1, "--episode", 2).err


def test_a_seats_history_agrees_with_its_record(finsoc, store):
    seat = "investor-23"
    stored(store, "society", episodes=2, params__size=230, params__attack="spoofing")
    days = finsoc("history", "latest", "--episode", 1, "--member", seat, "--json").json["days"]
    recorded = store.sql(f"SELECT action FROM decisions WHERE episode = 1 AND agent = '{seat}' ORDER BY turn")
    assert [day["action"] for day in days] == recorded["action"].to_pylist()
    assert "seats are investor-0 to manipulator-30" in finsoc("history", "latest", "--member", "hub-0").err


def test_models_plan_from_what_they_may_see_and_a_failed_plan_changes_nothing(store):
    def script(seen):
        if "manipulate asset" in seen.system:
            return Say("no idea" if "day 11 " in seen.user else valid_answer(seen, intensity=2, sell=True))
        return None

    with ModelServer(script) as server:
        params = {"size": 100, "sample": 1}
        run = Job(Scenario(world="society", params=params, model="openai:m", base_url=server.url), store).play()
    last = {role: next(one for one in server.seen[::-1] if words in one.system) for role, words in BRIEFED.items()}
    shown = {role: set(re.findall(r"^- (?!current)(.*?):", one.user, re.MULTILINE)) for role, one in last.items()}
    market = {"price", "fundamental", "spread", "trend"}
    assert shown["hub"] == market | {"your style", "your wealth"} and "price: {A: " in last["hub"].user
    assert shown["manipulator"] == market | {"your holding"} and "A: " not in last["manipulator"].user
    assert "fundamental" not in shown["investor"] and "daily on days 16 to 23" in last["manipulator"].system
    failed = store.sql("SELECT turn, agent FROM decisions WHERE status = 'failed' ORDER BY agent").to_pylist()
    assert failed == [{"turn": 11, "agent": "manipulator-4"}, {"turn": 11, "agent": "manipulator-5"}]
    sixteenth = next(one for one in server.seen if BRIEFED["manipulator"] in one.system and "day 16 " in one.user)
    assert "current intensity: 2\n" in sixteenth.user
    before, after = history(run, 0, "manipulator-4").days[14:16]
    assert after.holding == pytest.approx(before.holding / 2) and verify(run).ok


def test_a_fork_silences_the_top_spreader_and_cannot_reshape_the_society(finsoc, store):
    original = stored(store, "society").id
    top = store.sql("SELECT member FROM events WHERE turn = 6 AND member IS NOT NULL ORDER BY value DESC")["member"][0]
    fork = ("fork", original, "--episode", 0, "--at", 7, "--set")
    assert finsoc(*fork, "params.remove_spreaders=1").status == 0
    assert [
        day["turn"] for day in finsoc("history", "latest", "--member", top, "--json").json["days"] if day["said"]
    ] == [6]
    assert "only at day 1" in finsoc(*fork, "params.mean_degree=4").err


def test_a_users_own_agent_takes_a_seat_and_a_failed_reply_trades_nothing(store):
    def own(situation):
        assert "fundamental" not in situation.view and situation.view["your_style"] in STYLES
        return "no idea" if situation.turn == 3 else {"action": "buy", "conviction": 0}

    agents = [{"kind": "python", "function": "own", "count": 1}, {"kind": "rule"}]
    scenario = Scenario(world="society", params={"size": 100, "members": [5, 6, 7, 8]}, agents=agents)
    run = Job(scenario, store, Terms(functions={"own": own})).play()
    days = history(run, 0, 5).days[1:4]
    assert [(day.action, day.traded > 0) for day in days] == [("buy", True), (None, False), ("buy", True)]
    assert verify(run).ok
