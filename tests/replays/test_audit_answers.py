"""The five answers at the top of an audit."""

import csv
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest

from benchmarks import audit_coverage as teams
from benchmarks.price_histories import history
from finsoc_engine.monitor import ABSENT
from finsoc_replays.correlated.audit import audit_run
from finsoc_replays.correlated.audit.findings import find
from finsoc_replays.correlated.audit.page import payoff_blocks
from finsoc_replays.correlated.audit.summary import summary
from finsoc_replays.logs.importing import import_log
from finsoc_replays.logs.sources.recorder import Recorder
from finsoc_replays.logs.veto import veto
from finsoc_replays.stats.intervals import Estimate
from playing import stored

WORDS = ("sell", "hold", "buy")
TURNS = 400
STRESS = np.where(np.arange(TURNS) % 100 >= 80, 3.0, 1.0)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def prices():
    return np.log(history("sp500", "2007").closes[: teams.BEFORE + TURNS + 1, None])


def audited(stance, prices, **changes):
    answers = teams.matrix(stance, prices, STRESS)
    vars(answers).update(changes)
    return find(answers)


def links(found):
    return {(link.follower, link.leader, link.lag) for link in found.following.links}


def imported(store, rows):
    with (path := store.path.parent / "log.csv").open("w", newline="") as file:
        out = csv.DictWriter(file, rows[0])
        out.writeheader()
        out.writerows(rows)
    return audit_run(store.find(import_log(path, store).run))


def test_more_agreement_under_stress_is_measured(random, prices):
    stance = teams.drawn(random, prices, 0.5)
    gap = audited(stance, prices).under_stress.difference
    assert gap.low < 0 < gap.high
    stance[STRESS > 2] = stance[STRESS > 2][..., :1]
    found = audited(stance, prices)
    assert 0.3 < found.under_stress.difference.low < 0.5 < found.under_stress.difference.high
    assert summary(found, "turn", True)[0].startswith("They agree more under stress: 100% on the same side")


@pytest.mark.parametrize("shares", [(0, 0, 1), (0.02, 0.03, 0.95)])
def test_agents_who_hardly_vary_are_one_agent(random, prices, shares):
    found = audited(teams.drawn(random, prices, shares=shares), prices)
    for count in found.effective_agents, found.effective_agents_given_price:
        assert count.low == count.value == 1 < count.high < 1.5
    assert (found.cause, len(found.unvarying), found.best_change.action) == ("habit", 6, "replace")
    assert "independent" not in summary(found, "turn", True)[1]


def test_slow_agents_in_a_short_log_are_not_taken_for_fixed_ones(random, prices):
    short = prices[: teams.BEFORE + 21] * np.nan
    audits = [audited(teams.drawn(random, short, 0.9), short) for _ in range(20)]
    assert sum(found.effective_agents.high == 6 for found in audits) >= 18
    found = next(found for found in audits if len(found.maybe_slow) > 3)
    assert (found.unvarying, found.cause) == ([], None)
    assert "to between 1.0 and 6.0 independent ones. The record is too short" in summary(found, "turn", True)[1]


def test_the_interval_allows_for_camps_that_a_short_log_does_not_prove(random, prices):
    short, signs = prices[: teams.BEFORE + 41] * np.nan, np.resize([1, -1], 6)
    own, shared = ([teams.drawn(random, short, 0.8) for _ in range(20)] for _ in range(2))
    stances = [teams.mixed(random, alone, leader[..., :1], 0.7) for alone, leader in zip(own, shared, strict=True)]
    truth = 6 / (1 + 5 * 0.7**2)
    assert sum(audited(stance * signs, short).effective_agents.low <= truth for stance in stances) >= 16


def test_slow_copies_of_one_agent_are_found_in_a_short_log(prices):
    short = prices[: teams.BEFORE + 21] * np.nan
    count = audited(np.repeat([1, -1, 0, 1], 5 * 6).reshape(20, 1, 6), short).effective_agents
    assert count.value == pytest.approx(1) and count.high < 2


@pytest.mark.parametrize(
    ("sources", "signs", "count", "camps"),
    [
        ([0] * 6, [1, 1, 1, -1, -1, -1], 1, ["012", "345"]),
        ([0] * 2, [1, -1], 1, ["0", "1"]),
        ([0] * 6, [-1, 1, 1, 1, 1, 1], 1, ["12345", "0"]),
        ([0, 0, 1, 1], [1, -1, 1, -1], 2, None),
        ([0, 0, 0, 1, 1, 1], [1] * 6, 2, []),
    ],
)
def test_agents_who_mirror_each_other_are_one_opinion(random, prices, sources, signs, count, camps):
    found = audited(teams.drawn(random, prices)[..., sources] * signs, prices)
    for effective in found.effective_agents, found.effective_agents_given_price:
        assert effective.value == pytest.approx(count, rel=0.1)
    assert camps is None or ["".join(camp) for camp in found.camps] == camps
    lines = summary(found, "turn", True)
    assert ("two opposed camps" in lines[1], lines[4].startswith("Best change: replace")) == (camps != [], True)


@pytest.mark.parametrize(("keep", "shares"), [(0.8, (0.4, 0.2, 0.4)), (0, (0, 0.96, 0.04))])
def test_independent_agents_form_no_camps(random, prices, keep, shares):
    assert not any(audited(teams.drawn(random, prices, keep, shares), prices * np.nan).camps for _ in range(10))


def test_agents_who_only_hold_give_no_count(random, prices):
    found = audited(teams.drawn(random, prices, shares=(0, 1, 0)), prices)
    assert (found.effective_agents, found.cause, found.best_change) == (None, None, None)
    assert "unknown: 0, 1, 2, 3 and 2 others hardly ever trade" in summary(found, "turn", True)[1]


@pytest.mark.parametrize("same", [True, False])
def test_agents_who_hardly_trade_are_judged_by_their_holdings(store, same):
    rows = [
        {
            "date": f"2026-01-{day + 1:02}",
            "agent": agent,
            "asset": asset,
            "position": (100 + (day > 5 + seat)) * (asset == "WXYZ"[0 if same else seat]),
            "price": 10,
            "stress": 3 if day >= 20 else 1,
        }
        for day in range(30)
        for seat, agent in enumerate("abcd")
        for asset in "WXYZ"
    ]
    audit = imported(store, rows)
    assert (audit.effective_agents, audit.best_change, audit.too_few_trades) == (None, None, list("abcd"))
    assert (audit.holdings.similarity, audit.holdings.warnings > 0) == (pytest.approx(int(same)), same)
    assert ("crowding warning" in audit.summary[0], "on 2026-01-21" in audit.summary[0]) == (same, same)
    assert ("amount to about one" in audit.summary[1], "is unknown" in audit.summary[1]) == (same, not same)


def test_the_findings_name_every_crowded_asset(store):
    rows = [
        {
            "date": f"2026-01-{day + 1:02}",
            "agent": agent,
            "asset": asset,
            "position": {agent.upper(): 180, "NVDA" if day < 18 else "AMD": 150}.get(asset, 0),
            "price": 10,
            "stress": 3 if day >= 12 else 1,
        }
        for day in range(30)
        for agent in "abcdefgh"
        for asset in ("AMD", "NVDA", *"ABCDEFGH")
    ]
    assert imported(store, rows).summary[0].startswith("Their holdings were crowded in NVDA and AMD.")


def test_a_log_too_short_to_show_following_gets_no_best_change(random, prices):
    stance = teams.drawn(random, prices)[:11, :, [0, 0, 1]]
    stance[2:, :, 2] = ABSENT
    found = audited(stance, prices[: teams.BEFORE + 12])
    lines = summary(found, "turn", True)
    assert lines[1].startswith("The 2 agents that can be compared amount to 1.0")
    assert found.best_change is None and " is unknown: " in lines[4]


def test_agents_with_a_fixed_stance_on_each_asset_are_not_counted(random, prices):
    prices = prices.repeat(8, axis=1)
    stance = teams.drawn(random, prices)
    stance[..., 4:] = np.resize([1, -1, 0], (8, 2))
    found = audited(stance, prices)
    assert (found.unvarying, found.best_change.agent) == (["4", "5"], "4")
    assert 3.7 < found.effective_agents.value <= 4


@pytest.mark.parametrize("noise", [0, 0.1])
def test_trend_followers_are_independent_given_the_price_and_follow_nobody(random, prices, noise):
    found = audited(teams.trend(random, prices, noise), prices)
    assert found.effective_agents.value < 3.2 < 4.6 < found.effective_agents_given_price.value
    assert (found.cause, links(found)) == ("price", set())


def test_copying_is_not_explained_by_the_price(random, prices):
    found = audited(teams.led(random, prices, 0, 5), prices)
    assert (found.cause, found.effective_agents_given_price.high < 2.6) == ("unexplained", True)
    assert links(found) == {(follower, "0", 0) for follower in "12345"}
    assert all(link.fixed_order for link in found.following.links)
    assert found.best_change.agent != "0"


@pytest.mark.parametrize("lag", [1, 3])
def test_followers_in_later_turns_are_named(random, prices, lag):
    found = audited(teams.led(random, prices, lag, 2), prices)
    assert links(found) == {("1", "0", lag), ("2", "0", lag)}
    assert summary(found, "turn", True)[4].startswith("Best change: hide 0's answers from ")


def test_a_follower_of_the_majority_is_not_pinned_on_one_agent(random, prices):
    stance = teams.drawn(random, prices)
    stance[1:, :, 5] = np.sign(stance[:-1, :, :5].sum(axis=-1))
    assert links(audited(stance, prices)) == {("5", None, 1)}


def test_readers_of_the_same_news_follow_nobody(random, prices):
    found = audited(teams.news(random, prices), prices)
    assert (links(found), found.following.agree_within_turns) == (set(), True)


def test_times_show_who_follows_within_a_turn_whatever_the_order_of_the_file(store, random):
    stance, minute = random.integers(3, size=(200, 3)), random.random((200, 3)) * 60
    stance[:, 0] = np.where(minute[:, 2] < minute[:, 0], stance[:, 2], stance[:, 0])
    start = datetime(2026, 1, 1)
    rows = [
        {
            "turn": turn,
            "time": start + timedelta(turn, minutes=minute[turn, at]),
            "agent": "abc"[at],
            "action": WORDS[side],
        }
        for (turn, at), side in np.ndenumerate(stance)
    ]
    [link] = imported(store, rows).following.links
    assert (link.follower, link.leader, link.lag, link.fixed_order) == ("a", "c", 0, False)


@pytest.mark.parametrize("skill", [1, -1])
def test_teams_that_predict_tomorrow_differ_from_those_that_get_it_backwards(random, prices, skill):
    tomorrow = skill * np.sign(np.diff(prices[teams.BEFORE :], axis=0))[..., None]
    knows = random.random((TURNS, 1, 1)) < 0.4
    found = audited(teams.mixed(random, teams.drawn(random, prices), tomorrow, knows), prices)
    assert min(skill * found.payoff.difference.low, skill * found.payoff.difference.high) > 0
    assert summary(found, "turn", True)[3].startswith("Consensus earned" if skill > 0 else "Consensus lost")


@pytest.mark.parametrize(("skill", "opening"), [(1, "Consensus earned: +1."), (-1, "Consensus lost: -1.")])
def test_the_return_of_consensus_comes_first_even_if_dissent_did_as_well(random, prices, skill, opening):
    tomorrow = skill * np.sign(np.diff(prices[teams.BEFORE :], axis=0))[..., None]
    stance = teams.mixed(random, tomorrow.repeat(6, axis=2), np.array(0), 0.2)
    stance[-1, 0, 0] = 0  # a blocked trade with no later price
    found = audited(stance, prices)
    lines, record = summary(found, "turn", True), found.payoff.veto
    assert lines[3].startswith(opening) and "did not clearly do better" in lines[3]
    assert "100% in calm, with holds left out" in lines[0] and "dissent, which includes holds" in lines[3]
    assert f"blocked {record.blocked} of" in lines[3] and f"each of the {record.blocked - 1} with a later" in lines[3]
    assert lines[3].endswith(f"losses of {record.saved * 1e4:,.0f} and missed gains of {record.forgone * 1e4:,.0f}.")
    blocked = payoff_blocks(found.payoff)[0].dots[2]
    assert blocked.details == [f"{record.blocked - 1} of {record.blocked}"] and 0.01 <= skill * blocked.value < 0.02


def test_one_follower_and_one_point_are_singular(random, prices):
    found = audited(teams.led(random, prices, 0, 1, 0.9), prices)
    found = replace(found, under_stress=replace(found.under_stress, difference=Estimate(0.012, -0.1, 0.1)))
    lines = summary(found, "turn", True)
    assert "(+1 point, " in lines[0]
    assert lines[2] == "1 repeats 0, later in the same turn (or shares its source)."


def test_following_todays_move_earns_nothing(prices):
    today = np.sign(np.diff(prices[teams.BEFORE - 1 : -1], axis=0))[..., None]
    assert audited(today.repeat(6, axis=2), prices).payoff.consensus.mean_return.low < 0


@pytest.mark.parametrize("is_split", [True, False])
def test_a_split_is_no_return_but_a_crash_of_that_size_is(store, is_split):
    first = 100 if is_split else 10  # no share splits to a price of 3
    rows = [
        {"time": day, "agent": agent, "asset": asset, "action": "sell", "price": price}
        for turn, day in enumerate(np.busday_offset("2026-01-05", np.arange(30)).astype(str).tolist())
        for asset, price in (("A", first * 1.01**turn / (4 if turn > 15 else 1)), ("B", 7 * 1.02**turn))
        for agent in "ab"
    ]
    audit, returns = imported(store, rows), [0.01] * 28 + [0.02] * 29 + ([] if is_split else [1.01 / 4 - 1])
    assert (audit.splits, audit.payoff.consensus.trades) == (is_split, len(returns))
    assert audit.payoff.consensus.mean_return.value == pytest.approx(-np.mean(returns))


def test_slow_independent_agents_are_not_said_to_agree_by_habit(random, prices):
    changes = random.random((30, TURNS, 1, 6)) < 2.5 / TURNS
    stances = 2 * ((changes.cumsum(axis=1) + random.integers(2, size=(30, 1, 1, 6))) % 2) - 1
    assert [audited(stance, prices).cause for stance in stances].count("habit") <= 1


def test_the_vetos_record_is_what_the_veto_did(store, random):
    stance, price = random.integers(3, size=(70, 2, 4)), 100 * np.exp(random.normal(0, 0.01, (70, 2)).cumsum(axis=0))
    stance[::5], stance[46:56, 1] = 0, 0
    blocked, alarmed = [], 0
    with Recorder(store=store) as recorder:
        for turn, sides in enumerate(stance):
            verdicts = [dict(zip("abcd", (WORDS[side] for side in own), strict=True)) for own in sides]
            if turn == 20:
                verdicts[0]["d"] = "It is hard to say"
            for asset, said in enumerate(verdicts):
                for agent, action in said.items():
                    stress = 4 if 46 <= turn < 56 else 1
                    recorder.record(
                        agent, action, turn=turn, asset="XY"[asset], price=price[turn, asset], stress=stress
                    )
            if turn >= 45:  # no warning stands before the stress
                recorder.flush()
            for asset, said in enumerate(verdicts):
                side = np.sign(sum((action == "buy") - (action == "sell") for action in said.values()))
                ruling = veto(said, alarms=recorder.standing, asset="XY"[asset])
                if side and not ruling:
                    blocked.append(side * (price[min(turn + 1, 69), asset] / price[turn, asset] - 1))
                    alarmed += "stands" in ruling.reason
    record = audit_run(store.find("latest")).payoff.veto
    assert (record.blocked, record.reasons["alarm"], record.reasons["missing"]) == (len(blocked), alarmed, 1)
    assert (record.saved, record.forgone) == pytest.approx(
        (-np.minimum(blocked, 0).sum(), np.maximum(blocked, 0).sum())
    )


def test_the_desks_own_vetoes_are_found_again(store):
    audit = audit_run(stored(store, "desk", mechanism="veto"))
    assert audit.payoff.veto.reasons["disagreement"] > audit.payoff.consensus.trades > 0
    assert "unknown" not in " ".join(audit.summary[1:])


def test_each_answer_says_why_it_is_unknown(store, finsoc):
    imported(store, [{"turn": turn, "agent": agent, "action": "sell"} for turn in range(5) for agent in "abc"])
    answers = finsoc("audit", "latest", "--json").json["summary"]
    assert [" is unknown: " in answer for answer in answers] == [True] * 5
    assert finsoc("audit", "latest").out.splitlines()[1:6] == [f"{n}. {text}" for n, text in enumerate(answers, 1)]


def test_any_small_team_gets_five_answers_and_intervals_with_width(random, prices):
    for _ in range(100):
        turns, assets, agents = random.choice([1, 2, 9, 25, 70]), random.integers(1, 4), random.integers(1, 6)
        stance = random.choice([-1, 0, 1, ABSENT], (turns, assets, agents), p=random.dirichlet([0.4] * 4))
        stance = teams.mixed(random, stance, stance[..., :1], random.choice([0, 0.8, 1]))
        own = prices[: teams.BEFORE + turns + 1].repeat(assets, axis=1) * random.choice([1, 1, 0, np.nan])
        found = find(teams.matrix(stance, own, random.choice([1, 3], turns)))
        assert all(answer.endswith(".") and "nan" not in answer for answer in summary(found, "turn", True))
        counts = found.effective_agents, found.effective_agents_given_price
        for estimate in filter(None, (*counts, found.under_stress.difference, found.payoff.difference)):
            assert estimate.low <= estimate.value <= estimate.high > estimate.low
