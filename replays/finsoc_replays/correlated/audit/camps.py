"""Agents who do the opposite of each other. They are one opinion, though their signed correlations cancel."""

import numpy as np

from finsoc_engine.arrays import Array, ratio
from finsoc_replays.correlated.audit.blocks import MIN_BLOCKS, block_products, without_each
from finsoc_replays.correlated.audit.stances import StanceMatrix
from finsoc_replays.stats.intervals import Z95
from finsoc_replays.stats.resampling import jackknife_margin

CLEAR = 1.6  # times the 95% margin, which is too narrow for blocks whose camps were fitted on each other


def opposed_camps(answers: StanceMatrix, scores: Array) -> Array:
    """Return 1 for each agent of one camp, -1 for each of a camp that clearly opposes it, and 0 for the rest.

    `scores` are standardised stances, shaped (cells, agents). Some split of any team looks opposed by luck, so each
    block of turns is judged on the camps found without it.
    """
    # Lasting stances would carry luck from one block into the next, so only what is new in each answer is used.
    before = scores.take(answers.previous, axis=0) * (answers.present & (answers.previous >= 0)[:, None])
    new = scores - before * np.float32(ratio(np.vdot(scores, before), np.vdot(before, before), 0))
    new *= ratio(np.sqrt(answers.present.sum(axis=0)), np.linalg.norm(new, axis=0), 0).astype(np.float32)
    camps, varied = np.zeros(len(answers.agents), int), new.any(axis=0)
    pairs = np.outer(varied, varied) & ~np.eye(len(camps), dtype=bool)
    products = block_products(new, new, answers.edges) * pairs
    squares = block_products(np.square(new), answers.present, answers.edges) * pairs
    met = squares.any(axis=(1, 2))
    if met.sum() < MIN_BLOCKS or (products.sum(axis=0) >= 0).all():
        return camps
    products, squares = (without_each(sums[met], answers.shared_turns) for sums in (products, squares))
    apart = np.array([np.outer(sides, sides) < 0 for sides in map(best_sides, products[1:])])
    shared, possible = (((sums[0] - sums[1:]) * apart).sum(axis=2) for sums in (products, squares))
    if _is_negative(shared.sum(axis=1), possible.sum(axis=1), CLEAR, shared_by=2):
        opposed = [_is_negative(own, most, 1, shared_by=1) for own, most in zip(shared.T, possible.T, strict=True)]
        camps = best_sides(products[0]) * np.array(opposed)
    if not camps.min() < 0 < camps.max():
        return np.zeros_like(camps)
    # The larger camp is 1, or of two equal ones the first agent's.
    signed: Array = camps * np.sign(camps.sum() or camps[camps != 0][0])
    return signed


def best_sides(products: Array) -> Array:
    """A sign for each agent that makes the team most alike: by the leading component, then one agent at a time."""
    sides = np.where(np.linalg.eigh(products)[1][:, -1] < 0, -1, 1)
    for _ in sides:
        fit = sides * (products @ sides)
        if fit.min() >= 0:
            break
        sides[fit.argmin()] *= -1
    return sides


def _is_negative(products: Array, squares: Array, margins: float, shared_by: int) -> bool:
    """Whether the blocks' correlation is this many 95% margins below zero. Each pair is summed `shared_by` times."""
    if np.count_nonzero(squares) < MIN_BLOCKS:
        return False
    margin = jackknife_margin(ratio(products.sum() - products, squares.sum() - squares, 0))
    # Agents who seldom trade can miss each other in every block, so the margin is at least that of independent answers.
    margin = max(margin, Z95 / np.sqrt(squares.sum() / shared_by))
    return bool(products.sum() / squares.sum() + margins * margin < 0)
