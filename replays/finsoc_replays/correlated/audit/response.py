"""Each agent's own response to its last stance and to the price, and what that leaves unexplained."""

import numpy as np

from finsoc_engine.arrays import Array, ratio
from finsoc_engine.cancellation import check_cancelled
from finsoc_engine.monitor import ABSENT
from finsoc_replays.correlated.audit.blocks import MIN_SHARED
from finsoc_replays.correlated.audit.prices import PriceMoves, TrendRules
from finsoc_replays.correlated.audit.stances import StanceMatrix

FOLDS = 10
RIDGE = 3.0
OWN_FEATURES = 3  # a constant, the last stance, and whether that was a side
BETTER = 0.98  # of the squared error without the price
GAINS = np.array([1, 1.25, 2, 4], np.float32)
SAMPLE = 1500  # answers, for choosing an agent's gain and its trend rule
PRICE_DRIVEN = 0.5
CLEAR = 3.3  # standard errors


def residuals(answers: StanceMatrix, moves: PriceMoves | None) -> tuple[Array, Array]:
    """Return each stance less its prediction from the agent's last stance on that asset and from the price, if given.

    The prediction is cross-validated: it is fitted without the stretch of turns that it is for. The result is shaped
    (cells, agents), and is 0 where there is no stance, and for an agent with too few. Also return which agents
    respond to the price.
    """
    left = np.zeros(answers.stance.shape[::-1], np.float32)
    shared = np.ones((len(answers.step), OWN_FEATURES), np.float32)
    shared = np.concatenate([shared, moves.momentum], axis=1) if moves else shared
    order, last = answers.by_series, np.zeros(len(shared), np.int8)
    responds = np.zeros(len(left), bool)
    rules = moves and moves.rules
    own_rule = _own_rules(answers, rules) if rules else {}
    for agent, stance in enumerate(np.ascontiguousarray(answers.stance.T)):
        check_cancelled()
        if len(cells := np.flatnonzero(stance != ABSENT)) < MIN_SHARED:
            continue
        in_series = order[stance.take(order) != ABSENT]
        last[in_series[0]] = 0
        last[in_series[1:]] = stance.take(in_series[:-1]) * (np.diff(answers.series.take(in_series)) == 0)
        features, before = shared.take(cells, axis=0), last.take(cells)
        features[:, 1], features[:, 2] = before, np.abs(before)
        if rules and agent in own_rule:
            features = np.column_stack([features, rules.sides(own_rule[agent], cells)])
        stated = stance.take(cells).astype(np.float32)
        predicted, responds[agent] = _predicted(features, stated)
        left[agent, cells] = stated - predicted
        if rules and agent in own_rule:  # at first its rule read prices that the record lacks
            left[agent, cells[~rules.is_known(own_rule[agent], cells)]] = 0
    return np.ascontiguousarray(left.T), responds


def price_driven(answers: StanceMatrix, scores: Array, momentum: Array) -> Array:
    """Return which agents' standardised stances correlate strongly with the momentum at some horizon."""
    covariance = (momentum - momentum.mean(axis=0)).T @ scores
    correlation = ratio(np.abs(covariance), np.outer(momentum.std(axis=0), answers.present.sum(axis=0)), 0)
    driven: Array = correlation.max(axis=0) >= PRICE_DRIVEN
    return driven


def _own_rules(answers: StanceMatrix, rules: TrendRules) -> dict[int, Array]:
    """For each agent whose changes of stance clearly match those of a trend rule, the rule that matches best.

    Momentum at a few horizons misses the very days on which a rule turns. Without this, an agent that looks back five
    days would seem to follow, two days later, one that looks back three.
    """
    rows = np.flatnonzero(answers.previous >= 0)
    rows = rows[:: rows.size // SAMPLE + 1]
    before, every = answers.previous[rows], np.arange(rules.count)[:, None]
    turned = rules.sides(every, rows) - rules.sides(every, before)
    changed = (answers.stance[rows] - answers.stance[before]) * (answers.present[rows] & answers.present[before])
    score = ratio(np.abs(turned @ changed), np.sqrt(np.square(turned) @ np.square(changed)), 0)
    fit = ratio(np.abs(turned @ changed), np.sqrt(np.square(turned) @ answers.present[rows]), 0) * (score >= CLEAR)
    return {agent: np.array(fit[:, agent].argmax()) for agent in np.flatnonzero(fit.any(axis=0)).tolist()}


def _predicted(features: Array, stated: Array) -> tuple[Array, bool]:
    """Ridge regression for each fold from the others, and whether it uses the price: only if that predicts better."""
    edges = np.arange(FOLDS + 1) * len(stated) // FOLDS
    folds = list(map(slice, edges, edges[1:]))
    gram = np.array([features[fold].T @ features[fold] for fold in folds], float)
    target = np.array([stated[fold] @ features[fold] for fold in folds], float)
    gram = gram.sum(axis=0) - gram + np.diag([1e-3, 0.5] + [RIDGE] * (features.shape[1] - 2))
    target = (target.sum(axis=0) - target)[..., None]
    weights = np.zeros((*target.shape[:2], 2), np.float32)
    for model, width in enumerate((OWN_FEATURES, features.shape[1])):
        weights[:, :width, model] = np.linalg.solve(gram[:, :width, :width], target[:, :width])[..., 0]
    lines = np.concatenate([features[fold] @ own for fold, own in zip(folds, weights, strict=True)]).T
    # An agent with a sharp rule goes all the way to one side, which a line does not.
    sample = slice(None, None, max(len(stated) // SAMPLE, 1))
    errors = np.square(stated[sample] - np.clip(GAINS[:, None, None] * lines[:, sample], -1, 1)).sum(axis=2)
    model = int(errors[:, 1].min() < BETTER * errors[:, 0].min())
    return np.clip(GAINS[errors[:, model].argmin()] * lines[model], -1, 1), bool(model)
