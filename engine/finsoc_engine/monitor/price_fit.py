"""Fitting each agent's stance to its last one and to momentum, and judging whether that explains their agreement."""

import numpy as np

from finsoc_engine.arrays import Array

RIDGE = np.float32(1)
CLEARLY_BETTER = 20.0  # twice the log likelihood ratio of the fit with momentum; 12 for an agent who ignores the price
# The mean momentum in the direction of a change of stance, or against it, and the standard errors that it then needs.
WITH_THE_PRICE = ((0.35, 2.5), (0.7, 1.8))
SHARED = 0.35  # a correlation of residuals that followers with their own lookbacks seldom reach
IDENTICAL = 0.97
MOSTLY = 0.55  # the share of the agreement beyond habits that the price must leave
MOSTLY_LATELY = 0.7  # and of that in the last turns, since a shock moves agents more than a linear fit says
LATELY = 4  # turns
UNUSUAL = 4.0  # standard deviations
LARGE = 0.15  # the mean product of two agents' residuals


def price_explains(stances: Array, features: Array, known: Array) -> Array:
    """Return for each case whether its agents respond to the price, and agree no more than those responses predict.

    `features` is (cases, assets, turns, horizons), and `known` marks the turns that are no padding. `stances` is
    (cases, assets, turns + 1, agents), from one turn earlier. The first asset is the one in question.
    """
    cases, agents, rows = len(stances), stances.shape[-1], known.sum(axis=(1, 2))
    stances, features = np.moveaxis(stances, -1, 1), np.moveaxis(features, -1, 1)
    columns = np.concatenate([stances[..., 1:], stances[..., :-1], features], axis=1, dtype=np.float32)
    columns, weight = columns.reshape(cases, -1, known[0].size), known.reshape(cases, 1, -1).astype(np.float32)
    answers, features = columns[:, : 2 * agents], columns[:, 2 * agents :]
    follows = _changes_with_price(answers[:, :agents] - answers[:, agents:], features)
    columns -= columns @ weight.mT / weight.sum(axis=-1, keepdims=True)
    columns *= weight
    # Momentum is taken out of the stance and the last stance alike, so one solution serves every agent.
    inverse = np.linalg.inv(features @ features.mT + RIDGE * np.eye(features.shape[1], dtype=np.float32))
    plain, priced = _given_last(answers), _given_last(answers - answers @ features.mT @ inverse @ features)

    before, after = np.vecdot(plain, plain), np.vecdot(priced, priced)
    better = rows[:, None] * np.log((before + 0.5) / (after + 0.5)) >= CLEARLY_BETTER
    varies = np.count_nonzero(before > 0.5, axis=1)
    responds = follows | (2 * np.count_nonzero(better, axis=1) > varies)

    others = np.maximum(varies - 1, 1)[:, None, None]
    surplus, left = (_pair_products(residuals).reshape(known.shape) / others for residuals in (plain, priced))
    correlation = left.sum(axis=(1, 2)) / np.maximum(after.sum(axis=1), 1e-6)
    # Copies of one rule also share whatever the fit misses of it.
    always = (correlation > SHARED) & ~(follows & (correlation > IDENTICAL))
    always &= left.sum(axis=(1, 2)) > MOSTLY * surplus.sum(axis=(1, 2))
    earlier = left[..., : -4 * LATELY]
    count = np.maximum(known[..., : -4 * LATELY].sum(axis=(1, 2)), 1)
    usual, deviation = earlier.sum(axis=(1, 2)) / count, np.sqrt(np.square(earlier).sum(axis=(1, 2)) / count)
    for part in np.s_[:, :1, -LATELY // 2 :], np.s_[:, :1, -LATELY:], np.s_[:, :, -2 * LATELY :]:
        now = left[part].mean(axis=(1, 2))
        unusual = (now - usual) * np.sqrt(left[part][0].size) > UNUSUAL * deviation
        always |= unusual & (now > LARGE * varies) & (now > MOSTLY_LATELY * surplus[part].mean(axis=(1, 2)))
    explained: Array = responds & ~always
    return explained


def _changes_with_price(changes: Array, features: Array) -> Array:
    """Whether changes of stance go with momentum, or against it. This shows agents who change too seldom to fit."""
    net = changes.sum(axis=1, keepdims=True)
    along = np.abs(np.vecdot(net, features))
    error, total = np.sqrt(np.vecdot(net * net, features * features)), np.abs(changes).sum(axis=(1, 2))[:, None]
    follows: Array = np.any([along > np.maximum(mean * total, z * error) for mean, z in WITH_THE_PRICE], axis=(0, 2))
    return follows


def _given_last(answers: Array) -> Array:
    """The residuals of the stances, in the first half of the rows, on the last stances in the second."""
    now, last = np.split(answers, 2, axis=1)
    residuals: Array = now - (np.vecdot(now, last) / (np.vecdot(last, last) + 0.1))[..., None] * last
    return residuals


def _pair_products(residuals: Array) -> Array:
    """Per turn, the sum of the products of each agent's residual with every other's."""
    products: Array = residuals.sum(axis=1) ** 2 - np.einsum("ijk,ijk->ik", residuals, residuals)
    return products
