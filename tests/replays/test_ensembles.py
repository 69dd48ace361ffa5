import numpy as np
import pytest

from finsoc_engine.errors import InputError
from finsoc_replays.correlated.decomposition.estimates import Actions, Fitted, decompose
from finsoc_replays.correlated.panel.pair_regression import capability_regression
from finsoc_replays.correlated.panel.teams import correlations, least_correlated_team, variance_curve

NAMES = list("abcdefg")
FAMILIES = np.array(list("xxyyzzw"))


def residuals(seed, loadings, rows=200):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, 1)) * loadings + rng.normal(size=(rows, len(loadings))) * np.sqrt(1 - loadings**2)


def test_the_bootstrap_follows_the_theory_and_stays_above_one_over_n():
    values = residuals(0, np.full(7, 0.7))
    values[::7, 2] = np.nan
    fitted = Fitted.of(Actions(values, np.sin(np.arange(200.0)), NAMES, NAMES, NAMES))
    curve = variance_curve(fitted.residuals, decompose(fitted).shared)
    assert [one.bootstrap.value for one in curve] == pytest.approx([one.theory for one in curve], rel=0.08)
    assert curve[-1].size == 7 and curve[-1].bootstrap.low > 2 * curve[-1].independent


def test_the_team_is_chosen_on_training_rows_and_judged_on_the_others():
    training = residuals(1, np.array([0.9, 0, 0.9, 0, 0.9, 0, 0.9]), rows=4000)[:, :6]
    team = least_correlated_team(training, residuals(2, np.full(6, 0.8)), NAMES[:6], 4)
    assert {"b", "d", "f"} < set(team.members) and abs(team.when_chosen) < 0.05
    assert team.held_out.low < 0.64 < team.held_out.high


def test_capability_that_raises_correlation_is_found():
    scores = np.arange(7.0)[[0, 6, 1, 5, 2, 4, 3]]
    fit = capability_regression(correlations(residuals(3, 0.3 + scores / 10, 2000)), scores, FAMILIES)
    assert fit.capability.coefficient == pytest.approx(0.12, abs=0.02)
    assert fit.capability.p < 0.01 and fit.permutations == 5040


def test_permuting_models_keeps_false_findings_rare_where_a_t_table_does_not():
    rng = np.random.default_rng(4)
    fits = [
        capability_regression(correlations(residuals(seed, rng.uniform(0.2, 0.9, 6))), rng.normal(size=6), FAMILIES[:6])
        for seed in range(200)
    ]
    assert np.mean([fit.capability.p <= 0.05 for fit in fits]) < 0.09
    assert np.mean([abs(fit.capability.t) > 2.18 for fit in fits]) > 0.15


def test_a_strong_capability_effect_lends_none_to_the_provider():
    rng, found = np.random.default_rng(5), []
    for seed in range(200):
        scores = rng.uniform(0.3, 0.9, 6)
        fit = capability_regression(correlations(residuals(seed, scores)), scores, FAMILIES[:6])
        found.append(fit.same_provider.p <= 0.05)
    assert np.mean(found) < 0.09


def test_a_regression_that_cannot_be_run_says_why():
    matrix = correlations(residuals(5, np.full(7, 0.5)))
    assert capability_regression(matrix, np.arange(7.0), np.array(NAMES)).same_provider is None
    with pytest.raises(InputError, match="same score"):
        capability_regression(matrix, np.ones(7), FAMILIES)
    with pytest.raises(InputError, match="no scatter"):
        capability_regression(np.ones((7, 7)), np.arange(7.0), FAMILIES)
