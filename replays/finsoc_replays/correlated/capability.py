"""Do more capable models err more alike? A regression over pairs, tested by permuting the models."""

from dataclasses import dataclass
from itertools import permutations
from math import factorial

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.errors import InputError
from finsoc_replays.correlated.estimates import TINY

FEWEST_MODELS = 4
PERMUTATIONS = 5040  # all there are of seven models


@dataclass(frozen=True)
class Effect:
    coefficient: float
    t: float
    p: float  # two-sided


@dataclass(frozen=True)
class CapabilityRegression:
    pairs: list[tuple[float, float, bool]]  # mean capability, correlation, same provider
    capability: Effect
    same_provider: Effect | None  # None where it does not vary apart from capability
    r_squared: float
    permutations: int


def capability_regression(matrix: Array, scores: Array, families: Array) -> CapabilityRegression:
    """Pairs share models, so their errors are not independent, and a t table would overstate significance."""
    models = len(scores)
    if models < FEWEST_MODELS:
        raise InputError(f"it takes {FEWEST_MODELS} models with a residual, and there are {models}")
    one, other = np.triu_indices(models, 1)
    if np.isnan(matrix[one, other]).any():
        raise InputError("some pair has too few answers in common")
    capability, kin = (scores[one] + scores[other]) / 2, families[one] == families[other]
    if np.ptp(scores) == 0:
        raise InputError("every model has the same score")
    scale = capability.std()
    design = np.stack([np.ones(len(kin)), (capability - capability.mean()) / scale, kin], axis=1)
    design = design[:, : np.linalg.matrix_rank(design)]

    correlation = matrix[one, other]
    orders = _orders(models)
    outcomes = matrix[orders[:, one], orders[:, other]]
    solver = np.linalg.pinv(design)
    coefficients = outcomes @ solver.T
    unexplained = ((outcomes - coefficients @ design.T) ** 2).sum(axis=1)
    if unexplained[0] < TINY:
        raise InputError("the correlations leave no scatter to test against")
    variances = np.maximum(unexplained, TINY)[:, None] / (len(kin) - design.shape[1]) * (solver**2).sum(axis=1)
    t = coefficients / np.sqrt(variances)
    p = (np.abs(t) >= np.abs(t[0]) - TINY).mean(axis=0)
    found = np.stack([coefficients[0] / [1, scale, 1][: len(p)], t[0], p], axis=1).tolist()
    return CapabilityRegression(
        sorted(zip(capability.tolist(), correlation.tolist(), kin.tolist(), strict=True)),
        Effect(*found[1]),
        Effect(*found[2]) if len(found) > 2 else None,
        float(1 - unexplained[0] / (correlation.var() * len(kin))),
        len(orders),
    )


def _orders(models: int) -> Array:
    """The true order comes first."""
    if factorial(models) <= PERMUTATIONS:
        return np.array(list(permutations(range(models))))
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(models), (PERMUTATIONS, 1)), axis=1)
    orders[0] = np.arange(models)
    return orders
