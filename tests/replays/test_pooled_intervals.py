"""Episode k of every cell has the same draws, so cells are no independent samples."""

import numpy as np
import pytest
from scipy.stats import norm

from finsoc_replays import Catalogue, Job, sweep_plan
from finsoc_replays.queries.comparison import compare
from finsoc_replays.stats.contrasts import means_margin
from finsoc_replays.stats.intervals import Rate, effective_trials, wilson
from finsoc_replays.stats.resampling import resampled_clusters
from finsoc_replays.threshold import Question, threshold
from playing import stored

MODELS = 7


def coverage(seeds, correlation, lost=0.0):
    """The share of intervals that hold the true rate, and their mean width."""
    random, covered, widths = np.random.default_rng(seeds), [], []
    for rate in random.uniform(0.01, 0.99, 500):
        shared, own = random.normal(size=(seeds, 1)), random.normal(size=(seeds, MODELS))
        success = correlation**0.5 * shared + (1 - correlation) ** 0.5 * own < norm.ppf(rate)
        valid = random.random(success.shape) >= lost
        found = Rate.pooled(success[valid], np.nonzero(valid)[0])
        covered.append(found.low <= rate <= found.high)
        widths.append(found.high - found.low)
    return np.mean(covered), np.mean(widths)


@pytest.mark.parametrize(
    ("seeds", "correlation", "lost"), [(5, 1, 0), (5, 0.8, 0.3), (5, 0, 0), (20, 0.5, 0), (20, 1, 0.5), (100, 0.8, 0)]
)
def test_a_pooled_interval_covers_the_true_rate(seeds, correlation, lost):
    assert coverage(seeds, correlation, lost)[0] >= 0.93


def test_independent_cells_still_narrow_the_interval():
    assert coverage(100, 0)[1] < coverage(100, 1)[1] / 2


@pytest.mark.parametrize("wins", range(6))
def test_copies_of_a_cell_add_no_evidence(wins):
    success = np.arange(5) < wins
    copied = Rate.pooled(np.tile(success, MODELS), np.tile(np.arange(5), MODELS))
    assert (copied.low, copied.high) == pytest.approx(wilson(wins, 5)) and copied.episodes == 35
    assert Rate.pooled(success, np.arange(5), 2) == Rate.of(wins, 5, 2)


def test_no_episodes_give_no_rate():
    assert effective_trials(*np.zeros((3, 0))) == 0 and Rate.pooled(np.zeros(0), np.zeros(0)).rate is None


def test_episodes_of_one_seed_are_resampled_together():
    counts = resampled_clusters(np.array([7, 3, 7, 9]), 50, np.random.default_rng(0))
    assert (counts[:, 0] == counts[:, 2]).all() and (counts[:, 1:].sum(axis=1) == 3).all() and counts.std() > 0


def near_copies(store, episodes):
    """Four cells whose episodes end alike."""
    scenario = Catalogue().get("bank-run", {"episodes": episodes})
    return Job(sweep_plan(scenario, {"params.balance_spread": [0.15 + step * 1e-9 for step in range(4)]}), store).play()


def test_the_scorecard_counts_shared_seeds_once_and_other_seeds_in_full(store, finsoc):
    def success(*runs):
        return finsoc("scorecard", *(run.id for run in runs), "--json").json["cells"][0]["success"]

    single, other = stored(store, "bank-run", episodes=6), stored(store, "bank-run", episodes=6, seed=99)
    alone, pooled, both = success(single), success(single, near_copies(store, 6)), success(single, other)
    assert pooled["episodes"] == 30 and (pooled["low"], pooled["high"]) == pytest.approx((alone["low"], alone["high"]))
    assert (both["low"], both["high"]) == pytest.approx(wilson(both["successes"], 12))


def test_a_pooled_threshold_is_no_surer_than_one_of_its_copies(store):
    question = Question(rounds=[1], forks=96)
    alone = threshold(stored(store, "bank-run", episodes=6), Question(rounds=[1], forks=24))
    pooled = threshold(near_copies(store, 6), question, pool=True)
    first, second = alone.observed[0], pooled.observed[0]
    assert (second.success.low, second.bins[0].high) == pytest.approx((first.success.low, first.bins[0].high))
    assert (pooled.causal[0].low, pooled.causal[0].high) == (alone.causal[0].low, alone.causal[0].high)


def test_runs_of_unequal_length_are_paired_where_they_share_seeds(store):
    found, _ = compare(stored(store, "bank-run", episodes=40), stored(store, "bank-run", episodes=39))
    apart, _ = compare(stored(store, "bank-run", episodes=40), stored(store, "bank-run", episodes=39, seed=99))
    widths = [result.outcomes[0].high - result.outcomes[0].low for result in (found, apart)]
    assert found.paired and not apart.paired and widths[0] < widths[1] / 2


@pytest.mark.parametrize("correlation", [-0.9, 0.9])
def test_a_partly_paired_difference_covers_the_truth(correlation):
    random, covered = np.random.default_rng(0), []
    for _ in range(600):
        a, b = random.multivariate_normal([0, 1], [[1, correlation], [correlation, 1]], 20).T
        a, b = a[:17], b[2:]
        reach, _ = means_margin(a, b, (np.arange(2, 17), np.arange(15)))
        covered.append(abs(b.mean() - a.mean() - 1) <= reach)
    assert 0.93 <= np.mean(covered) <= 0.98
