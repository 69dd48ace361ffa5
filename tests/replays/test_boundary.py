import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from finsoc_replays.stats.boundary import Evidence, next_plays


def with_counts(values, counts, seeds=10):
    evidence = Evidence(values, seeds)
    for place, count in enumerate(counts):
        evidence.add(place, range(seeds), np.arange(seeds) < count)
    return evidence


def searched(values, table):
    evidence = Evidence(values, table.shape[1])
    while plays := next_plays(evidence):
        for place, seeds in plays:
            assert not evidence.played[place, seeds].any()
            evidence.add(place, seeds, table[place, seeds])
    return evidence


def gridded(values, table):
    evidence = Evidence(values, table.shape[1])
    for place, row in enumerate(table):
        evidence.add(place, range(len(row)), row)
    return evidence


def logistic(values, seeds, centre, width, rng):
    """Each seed has a tipping point of its own, blurred from value to value."""
    own = rng.logistic(centre, width, seeds) + rng.normal(0, width / 2, (len(values), seeds))
    return (np.array(values)[:, None] > own).astype(float)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [((0, 2, 8, 10), 3), ((0, 5, 5, 10), 2), ((0, 10, 0, 10), 1.5), ((10, 9, 6, 2), 5), ((0, 1, 4, 8), 5)],
)
def test_the_boundary_is_the_first_crossing_interpolated(counts, expected):
    assert with_counts((1, 2, 4, 8), counts).boundary().value == pytest.approx(expected)


@pytest.mark.parametrize(("counts", "side"), [((0, 1, 4), "below"), ((6, 9, 10), "above")])
def test_a_boundary_outside_the_range_is_unresolved(counts, side):
    boundary = with_counts((1, 2, 3), counts).boundary()
    assert (boundary.value, boundary.low, boundary.high, boundary.rate_stays) == (None, None, None, side)
    assert boundary.describe() == f"unresolved: the rate stays {side} 50% from 1 to 3"


@pytest.mark.parametrize("counts", [(0, 1, 6), (10, 9, 4)])
def test_an_interval_that_leaves_the_range_is_open_at_that_end(counts):
    boundary = with_counts((1, 2, 3), counts).boundary()
    assert 2 < boundary.low < boundary.value < 3 and boundary.high is None and boundary.unresolved_draws > 50
    assert boundary.describe().endswith("over 3]")


def test_a_jump_is_known_only_to_within_a_step_of_the_grid():
    assert with_counts((1, 2, 4, 8), (0, 0, 10, 10)).boundary().describe() == "3 [2, 4]"


def test_invalid_episodes_count_in_no_rate_and_end_the_search():
    table = np.array([[0, 0, np.nan, 0], [np.nan] * 4, [1, np.nan, 1, 1]])
    assert searched((1, 2, 5), table).boundary().value == 3
    assert "no valid episode" in searched((1, 2), np.full((2, 9), np.nan)).boundary().describe()


def test_the_search_gives_the_grids_interval_for_under_half_its_episodes():
    rng, values = np.random.default_rng(1), np.arange(1, 10)
    costs, widths, covered = [], [], []
    for centre in rng.uniform(3, 7, 60):
        table = logistic(values, 100, centre, 0.5, rng)
        grid, search = gridded(values, table).boundary(400), searched(values, table).boundary(400)
        assert search.value == pytest.approx(grid.value)
        costs.append(search.episodes / grid.episodes)
        widths.append((search.high - search.low) / (grid.high - grid.low))
        covered.append(search.low <= centre <= search.high)
    assert max(costs) <= 0.5 and np.mean(widths) < 1.05 and np.mean(covered) >= 0.88


@given(st.integers(1, 30), st.integers(1, 40), st.integers(-2, 32), st.booleans())
def test_the_search_finds_any_step_or_says_that_there_is_none(size, seeds, step, rising):
    values = np.arange(size)
    table = np.tile(((values >= step) == rising)[:, None], seeds).astype(float)
    assert searched(values, table).boundary(20).value == (step - 0.5 if 0 < step < size else None)
