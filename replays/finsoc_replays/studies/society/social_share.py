"""How much agents' actions depend on messages, and how much on private signals, by mutual information."""

import numpy as np

from finsoc_engine.arrays import Array, ratio

SHUFFLES = 16


def social_share(tallies: Array) -> Array:
    """The paper's D_N for each episode, from its decisions counted by action, evidence, gap and trend."""
    rng = np.random.default_rng(0)
    social = _beyond_chance(tallies.transpose(0, 3, 4, 1, 2), rng)
    private = _beyond_chance(tallies.transpose(0, 2, 4, 1, 3), rng)
    return ratio(social, social + private, 0)


def _beyond_chance(tables: Array, rng: np.random.Generator) -> Array:
    """`tables` has the episode, two conditions, the action and the signal as its axes."""
    by_chance = np.mean([_information(_shuffled(tables, rng)) for _ in range(SHUFFLES)], axis=0)
    excess: Array = np.maximum(_information(tables) - by_chance, 0)
    return excess


def _information(tables: Array) -> Array:
    """Conditional mutual information of action and signal, in bits."""
    margins = tables.sum(axis=-1, keepdims=True) * tables.sum(axis=-2, keepdims=True).astype(float)
    lift = ratio(tables * tables.sum(axis=(-2, -1), keepdims=True).astype(float), margins * (tables > 0), 1)
    return ratio((tables * np.log2(lift)).sum(axis=(1, 2, 3, 4)), tables.sum(axis=(1, 2, 3, 4)), 0)


def _shuffled(tables: Array, rng: np.random.Generator) -> Array:
    """Shuffling the signal within a stratum deals each action its share of the signals, without replacement."""
    dealt, left = np.zeros_like(tables), tables.sum(axis=-2)
    for action in range(tables.shape[-2]):
        wanted = tables[..., action, :].sum(axis=-1)
        for signal in range(tables.shape[-1]):
            drawn = rng.hypergeometric(left[..., signal], left[..., signal + 1 :].sum(axis=-1), wanted)
            dealt[..., action, signal], wanted = drawn, wanted - drawn
        left = left - dealt[..., action, :]
    return dealt
