"""Paying funders from cash and then from assets sold early, as a bank and a borrower both do."""

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.worlds.mechanisms.commitments import TOLERANCE


def pay(cash: Array, assets: Array, amount: Array, sale_price: float) -> tuple[Array, Array]:
    """The cash and assets left. Assets fall below zero where selling them all is not enough."""
    return np.maximum(cash - amount, 0), assets - np.maximum(amount - cash, 0) / sale_price


def bearable(cash: Array, assets: Array, slack: Array, owed: float, asset_worth: float, sale_price: float) -> Array:
    """How much more can be paid now before failure; below zero once it has failed.

    `slack` is the surplus at maturity, when a unit not paid now costs `owed` and an asset brings `asset_worth`.
    """
    loss_per_unit = asset_worth / sale_price - owed
    solvent, liquid = slack >= -TOLERANCE, cash + sale_price * assets
    spare = slack + solvent * cash * (owed - 1 + np.maximum(loss_per_unit, 0))
    distance: Array = np.minimum(spare / np.maximum(loss_per_unit, TOLERANCE), liquid)
    if np.count_nonzero(lossless := loss_per_unit <= TOLERANCE):
        return np.where(lossless, np.where(solvent, liquid, slack), distance)
    return distance
