import pytest
from scipy import stats

from finsoc_replays.stats.intervals import Rate, student, wilson


@pytest.mark.parametrize(("successes", "trials"), [(0, 5), (1, 5), (4, 5), (5, 5), (8, 35), (990, 1000)])
def test_wilson_intervals(successes, trials):
    assert wilson(successes, trials) == pytest.approx(stats.binomtest(successes, trials).proportion_ci(method="wilson"))


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 5, 6, 19, 1000])
def test_student_quantiles(freedom):
    assert student(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-3)


def test_invalid_episodes_are_left_out_and_bound_the_rate():
    rate = Rate.of(3, 6, invalid=4)
    assert (rate.rate, rate.worst_case, rate.best_case) == (0.5, 0.3, 0.7)
    assert Rate.of(0, 0, invalid=2).rate is None
