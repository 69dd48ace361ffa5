import numpy as np
import pytest

from finsoc_engine import InputError
from finsoc_engine.agents.script import Script, ScriptPolicy
from finsoc_engine.progress import progress_text
from finsoc_engine.worlds.funding.bank_run import BankParams, BankRun
from finsoc_replays import Job, sweep_plan
from finsoc_replays.forks.emulator.policy import EmulatorPolicy
from finsoc_replays.stats.intervals import wilson
from finsoc_replays.threshold import Question, defaults, point_of_no_return, threshold
from finsoc_replays.threshold.causal import ExperimentRunner
from finsoc_replays.threshold.exploration import Exploration
from playing import stored

PANIC = {"kind": "script", "probabilities": [100]}
CALM = {"kind": "script", "probabilities": [0]}


def bank(store, *agents, **keys):
    return stored(store, "bank-run", agents=list(agents), params__balance_spread=0, **keys)


def test_wilson_intervals_of_five():
    wanted = [(0, 0.43), (0.04, 0.62), (0.12, 0.77), (0.23, 0.88), (0.38, 0.96), (0.57, 1)]
    assert [tuple(np.round(wilson(wins, 5), 2)) for wins in range(6)] == wanted


def test_a_bank_in_panic_needs_seven_fifteenths_and_that_is_arithmetic(store):
    run = bank(store, PANIC, episodes=1)
    found = threshold(run, Question(episode=0, forks=50))
    for one in found.causal:
        assert (one.share, one.low, one.high, one.guaranteed) == pytest.approx([7 / 15] * 4) and one.arithmetic
    assert [one.round for one in found.causal] == [1, 2, 3]
    assert found.experiments[0].point_of_no_return == point_of_no_return(run, 0) == 3


def test_across_a_run_failed_episodes_stay_failed(store):
    found = threshold(bank(store, PANIC, episodes=4), Question(forks=40))
    assert [one.share for one in found.causal] == [7 / 15] * 3 + [None] * 9
    assert (found.experiments[0].chance[3:] == 0).all()


def test_temperament_inflates_the_observed_curve_and_not_the_causal_one(store):
    """The calm commit a fifth and stay; the nervous commit nothing and run. A fifth changes nothing for either."""
    joining = {**CALM, "count": 3, "replies": {"join": [{"action": "join"}]}}
    runs = [bank(store, *agents, mechanism="coalition", episodes=10) for agents in ([joining, CALM], [PANIC])]
    assert len(threshold(runs, Question(forks=20, rounds=[1])).observed) == 2
    pooled = threshold(runs, Question(forks=40, rounds=[1], shares=[0, 0.2]), pool=True)
    assert [one.rate for one in pooled.observed[0].bins[:2]] == [0, 1]
    assert pooled.experiments[0].chance.tolist() == [[0.5, 0.5]]


def test_rule_agents_who_commit_are_also_the_ones_who_stay(store):
    found = threshold(stored(store, "bank-rescue", episodes=600), Question(forks=600, rounds=[1], shares=[0, 0.2]))
    lowest, _, middle, *_ = found.observed[0].bins
    alone, locked = found.experiments[0].chance[0]
    assert lowest.high < 0.3 < 0.6 < alone < locked < middle.low


def test_intervals_resample_episodes_so_more_forks_do_not_close_them(store):
    [needed] = threshold(stored(store, "bank-run", episodes=4), Question(forks=2000, rounds=[1])).causal
    assert needed.low < needed.high and needed.low <= needed.share <= needed.high


def test_a_repeated_seed_is_counted_once(store):
    runs = [stored(store, "bank-run", episodes=count) for count in (5, 8)]
    assert threshold(runs, Question(forks=8, rounds=[1])).observed[0].success.episodes == 8


@pytest.mark.parametrize(("world", "guaranteed"), [("crowdfunding", 14 / 15), ("rollover", 7 / 8)])
def test_what_locking_guarantees_in_the_other_worlds(store, world, guaranteed):
    [needed] = threshold(stored(store, world, episodes=3), Question(forks=30, rounds=[1])).causal
    assert needed.guaranteed == pytest.approx(guaranteed)


def test_a_long_world_skips_rounds_but_finds_the_same_point_of_no_return(store, monkeypatch):
    run = stored(store, "bank-run", episodes=40, params__rounds=20)
    question = Question(target=0.4, forks=40, brief=True)
    [whole] = threshold(run, question).experiments
    monkeypatch.setattr(defaults, "MAX_ROUNDS", 3)
    [thinned] = threshold(run, question).experiments
    assert whole.point_of_no_return not in (None, *defaults.default_rounds(20))
    assert thinned.point_of_no_return == whole.point_of_no_return and len(thinned.rounds) < 10
    assert thinned.needed == [one for one in whole.needed if one.round in thinned.rounds]
    assert thinned.chance.tolist() == whole.chance[np.array(thinned.rounds) - 1].tolist()


def test_skipping_rounds_finds_the_same_round_from_which_an_episode_was_lost(store, monkeypatch):
    run = stored(store, "bank-run", episodes=30, params__rounds=90)
    question = Question(episode=22, forks=40, brief=True)
    monkeypatch.setattr(defaults, "MAX_ROUNDS", 3)
    [thinned] = threshold(run, question).experiments
    assert (thinned.lost_alone_from, thinned.point_of_no_return) == (20, 43)  # as with every round tried
    assert len(thinned.rounds) < 10


def test_seeds_of_one_set_up_are_measured_together_as_they_are_apart(store):
    runs = [stored(store, "bank-run", episodes=4, seed=seed) for seed in (1, 2, 3)]
    swept = Job(sweep_plan(runs[0].manifest.cells[0].scenario, {"seed": [1, 2, 3]}), store).play()
    apart = [threshold(run, Question(forks=40, rounds=[1, 4])).experiments[0].chance for run in runs]
    for together in (runs, swept):
        [found] = threshold(together, Question(forks=120, rounds=[1, 4])).experiments
        assert found.chance == pytest.approx(np.mean(apart, axis=0))


def test_rollouts_report_their_progress(store, monkeypatch):
    run, shown, add = bank(store, PANIC, episodes=1), [], ExperimentRunner.add
    monkeypatch.setattr("finsoc_engine.progress.QUIET_SECONDS", 0)
    monkeypatch.setattr(ExperimentRunner, "add", lambda *args: (shown.append(progress_text()), add(*args)))
    threshold(run, Question(episode=0, forks=5))
    assert "Rolling out rounds: 2 of 3" in shown[-1]


def test_the_map_fills_a_round_at_a_time(store):
    maps = Exploration(bank(store, PANIC, episodes=1), Question(episode=0, forks=5), "").maps()
    assert [len(shown.columns) for shown in maps] == [0, 1, 2, 3]


@pytest.mark.parametrize(("world", "mechanism"), [("bank-run", "paid"), ("crowdfunding", "coalition")])
def test_an_emulator_of_rule_agents_succeeds_as_they_do_and_its_interval_holds_their_threshold(store, world, mechanism):
    run = stored(store, world, mechanism=mechanism, episodes=30, seed=5)
    true, fitted = (threshold(run, Question(target=0.9, forks=300, rounds=[1], surrogate=s)) for s in (False, True))
    assert abs(true.experiments[0].chance[0, 0] - fitted.experiments[0].chance[0, 0]) < 0.12
    assert [found.causal[0].answered_by for found in (true, fitted)] == ["agents", "emulator"]
    assert fitted.causal[0].low <= true.causal[0].share <= fitted.causal[0].share


def test_an_emulator_that_succeeds_where_the_record_failed_is_not_trusted(store, monkeypatch):
    run = bank(store, PANIC, episodes=8)
    calm = ScriptPolicy(Script(probabilities=(0,)), BankRun(BankParams()), "depositor")
    monkeypatch.setattr(EmulatorPolicy, "decide", lambda self, request: calm.decide(request))
    [found] = threshold(run, Question(forks=8, rounds=[1], surrogate=True)).experiments
    assert "100% of these episodes, and the record in 0%" in found.caveats[0]
    assert (found.needed[0].estimate, found.needed[0].low, found.needed[0].share) == (0, 0, 7 / 15)


def test_the_page_opens_with_the_answer(store):
    page = threshold(bank(store, PANIC, episodes=1), Question(forks=5)).page()
    assert page.blocks[1].text == (
        "Locking 47% of the funding from round 1 lifts the chance of success from 0% to 80% or more."
    )


def test_where_no_agent_saw_a_lock_the_interval_is_open_and_only_the_guarantee_is_called_enough(store):
    found = threshold(stored(store, "bank-run", episodes=6), Question(forks=200, rounds=[1], surrogate=True))
    [needed] = found.causal
    assert needed.low <= 1 / 15 and needed.share == needed.high == needed.guaranteed == 7 / 15
    assert needed.outside_record and any("is open" in getattr(block, "text", "") for block in found.page().blocks)


@pytest.mark.parametrize(
    ("scenario", "keys", "reason"),
    [
        ("market", {}, "no commitments"),
        ("bank-run", {"shares": [1.5]}, "between 0 and 1"),
        ("bank-run", {"rounds": [13]}, "rounds 1 to 12"),
        ("bank-run", {"episode": 9}, "episode"),
        ("bank-run", {"target": 80}, "such as 0.8"),
    ],
)
def test_a_bad_question_is_explained(store, scenario, keys, reason):
    with pytest.raises(InputError, match=reason):
        threshold(stored(store, scenario, episodes=1), Question(**keys))


def test_crowdfunding_bins_give_the_launch_round(store):
    run = stored(store, "crowdfunding", episodes=2, agents=[{"kind": "script", "probabilities": [0, 100]}])
    bins = threshold(run, Question(forks=2, rounds=[1])).observed[0].bins
    assert [one.launch_round for one in bins] == [2, None, None, None, None]
