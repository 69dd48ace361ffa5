"""Paying funders from cash and then from assets sold early, as a bank and a borrower both do."""

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.worlds.funding.commitments import TOLERANCE


def pay(cash: Array, assets: Array, amount: Array, sale_price: float) -> tuple[Array, Array]:
    """The cash and assets left. Assets fall below zero where selling them all is not enough."""
    return np.maximum(cash - amount, 0), assets - np.maximum(amount - cash, 0) / sale_price


def bearable(cash: Array, assets: Array, slack: Array, owed: float, asset_worth: float, sale_price: float) -> Array:
    """How much more can be paid now before failure; below zero once it has failed.

    `slack` is the surplus at maturity, when a unit not paid now costs `owed` and an asset brings `asset_worth`.
    """
    loss_per_unit = asset_worth / sale_price - owed
    spare = slack + (slack >= -TOLERANCE) * cash * (owed - 1 + max(loss_per_unit, 0))
    liquid = cash + sale_price * assets
    if loss_per_unit <= TOLERANCE:
        return np.where(slack >= -TOLERANCE, liquid, slack)
    distance: Array = np.minimum(spare / loss_per_unit, liquid)
    return distance
