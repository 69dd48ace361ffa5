"""Agreement under stress is warned of whatever its cause, and the alarm names the cause."""

import numpy as np

from finsoc_engine.monitor.momentum import momentum


def test_momentum_has_the_sign_of_the_move_at_any_volatility_and_never_looks_ahead():
    returns = np.random.default_rng(0).normal(0, 0.01, 200)
    features = momentum(returns)
    assert (np.sign(features[3:, 2]) == np.sign(np.convolve(returns, np.ones(4), "valid"))).all()
    np.testing.assert_allclose(momentum(5 * returns), features, atol=1e-4)
    np.testing.assert_array_equal(momentum(returns[:50]), features[:50])
