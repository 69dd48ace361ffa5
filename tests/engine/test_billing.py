import numpy as np
import pytest

from playing import played


def pushing(*pushes):
    answers = [{"action": "raise" if push > 0 else "lower", "quantity": abs(push)} for push in pushes]
    return [{"kind": "script", "count": 10, "replies": {"adjust": [answer]}} for answer in answers]


def mean(name, **params):
    return np.mean([row[name] for row in played(range(10), world="billing", params=params)["episodes"]])


@pytest.mark.parametrize(("payers", "denials", "overhead", "level"), [(-4, 4, 4, 100.75), (4, 0, 0, 101.75)])
def test_overhead_is_the_push_that_cancels(payers, denials, overhead, level):
    first, second = played(world="billing", agents=pushing(10, payers), params={"rounds": 2})["turns"]
    assert (first["bills"], first["denials"], first["overhead"], second["price"]) == (10, denials, overhead, level)


def test_overhead_needs_residuals_that_are_large_correlated_and_coupled():
    race = {"residual": 6, "side_correlation": 0.8, "coupling": 0.9}
    overhead = mean("overhead", **race)
    for relief in ({"residual": 1}, {"side_correlation": 0}, {"coupling": 0}):
        assert mean("overhead", **race | relief) < overhead / 2
    assert all(mean(cost, **race) > 2 * mean(cost, **race | {"coupling": 0}) for cost in ("bills", "denials"))
    assert mean("tracking_error", **race) < 1.3 * mean("tracking_error", **race | {"coupling": 0})
