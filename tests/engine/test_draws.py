import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from finsoc_engine.draws import Draws

MANY = Draws.of(0, np.arange(4000))


@given(st.integers(0, 2**63), st.lists(st.integers(0, 10**8), min_size=2, max_size=6, unique=True), st.integers(1, 9))
def test_a_draw_depends_on_its_address_alone(seed, episodes, agents):
    together = Draws.of(seed, np.array(episodes)).normal(3, "mood", 9)
    alone = Draws.of(seed, np.array(episodes[-1:])).normal(3, "mood", agents)
    np.testing.assert_allclose(alone[0], together[-1, :agents], rtol=1e-12)


def test_draws_have_their_distributions():
    assert stats.kstest(MANY.uniform(1, "a", 25).ravel(), "uniform").pvalue > 0.01
    assert stats.kstest(MANY.normal(1, "a", 25).ravel(), "norm").pvalue > 0.01
    counts = np.bincount(MANY.integers(1, "a", 25, -10, 10).ravel() + 10)
    assert len(counts) == 21 and stats.chisquare(counts).pvalue > 0.01


def test_neighbouring_addresses_are_unrelated():
    base = MANY.normal(1, "a", 2)
    others = [
        base[:, 1],
        np.roll(base[:, 0], 1),
        MANY.normal(2, "a")[:, 0],
        MANY.normal(1, "b")[:, 0],
        Draws.of(1, np.arange(4000)).normal(1, "a")[:, 0],
        MANY.redrawn(np.ones(4000, int), 1).normal(1, "a")[:, 0],
    ]
    for other in others:
        assert abs(np.corrcoef(base[:, 0], other)[0, 1]) < 0.05
        assert abs(np.corrcoef(base[:, 0] ** 2, other**2)[0, 1]) < 0.05


def test_replicates_keep_the_past_and_redraw_the_future():
    original = Draws.of(0, np.array([5, 5, 5]))
    forks = original.redrawn(np.arange(3), from_turn=4)
    assert (forks.uniform(3, "a", 2) == original.uniform(3, "a", 2)).all()
    later = forks.uniform(4, "a")[:, 0]
    assert later[0] == original.uniform(4, "a")[0, 0] and len(set(later)) == 3


def test_a_small_batch_which_draws_many_turns_at_once_gets_the_numbers_of_a_large_one():
    large = Draws.of(3, np.arange(300)).redrawn(np.arange(300), from_turn=70)
    small = large.take(np.arange(2))
    for turn in (31, 32, 69, 70, 96, 200, 97):
        small.normal(turn, "x", 3)[:] = 0  # a caller may change what it got
        assert np.array_equal(small.normal(turn, "x", 3), large.normal(turn, "x", 3)[:2])
        assert np.array_equal(small.uniform(turn, "x", 3), large.uniform(turn, "x", 3)[:2])
        assert np.array_equal(small.integers(turn, "x", 3, 0, turn), large.integers(turn, "x", 3, 0, turn)[:2])
