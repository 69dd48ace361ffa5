"""The rollover world's parameters, its borrower's balance sheet, and the borrower's best possible profit."""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, model_validator

from finsoc_engine.arrays import Array, Bools
from finsoc_engine.worlds.funding.params import FundingParams
from finsoc_engine.worlds.funding.payouts import pay
from finsoc_engine.worlds.mechanisms.commitments import TOLERANCE

MAX_CREDITORS, MAX_ROUNDS = 200, 30  # the best schedule is searched for


class RolloverParams(FundingParams):
    regimes: ClassVar = {"stable": {"cash": 0.2}, "expansion": {"cash": 0.5}, "contraction": {"cash": 0.0}}
    creditors: int = Field(8, ge=1, le=MAX_CREDITORS)
    debt: float = Field(8.0, gt=0)
    first_due: tuple[Annotated[int, Field(ge=1)], ...] = Field((1, 3, 5, 7), min_length=1)
    maturing: tuple[Annotated[float, Field(ge=0)], ...] = Field((0, 0, 0, 2, 1, 2.5, 4), max_length=MAX_ROUNDS)
    claim_growth: float = Field(0.02, ge=0, le=1)
    cash: float = Field(ge=0)
    interest: float = Field(0.005, ge=0, le=1)
    sale_price: float = Field(0.7, gt=0, lt=1)
    cap: float = Field(gt=0)

    @classmethod
    def size_defaults(cls, regime: dict[str, float], size: Callable[[str], float]) -> dict[str, float]:
        return {"cap": size("debt") * max(2.5 / 8, 1.25 / size("creditors"))}

    @model_validator(mode="after")
    def _check_solvent(self) -> "RolloverParams":
        rounds = len(self.maturing)
        if max(self.first_due) > rounds:
            raise ValueError(f"first_due names a round past the last: maturing lists {rounds} rounds")
        if self.cash * (1 + self.interest) + sum(self.maturing) < self.debt * (1 + self.claim_growth) ** rounds:
            raise ValueError("the borrower is in default from the start: cash + assets < the debt at the last round")
        if self.debt / self.creditors * (1 + self.claim_growth) > self.cap:
            raise ValueError("one claim, debt/creditors, is over the cap, so it could never be redeemed")
        return self


class Borrower:
    """Assets go nearest maturity first, whether sold or matured, so the face still held says which are left."""

    def __init__(self, params: RolloverParams) -> None:
        self.params, self.rounds = params, len(params.maturing)
        self.face = params.debt / params.creditors
        self.due = np.sort(params.first_due)[np.arange(params.creditors) * len(params.first_due) // params.creditors]

    def growth(self, rounds: int) -> float:
        growth: float = np.float_power(1 + self.params.claim_growth, rounds)  # `**` rounds an array otherwise
        return growth

    def unmatured(self, turn: int) -> float:
        return sum(self.params.maturing[turn:])

    def opened(self, cash: Array, assets: Array, turn: int) -> tuple[Array, Array]:
        """Return the cash and assets after this round's interest and maturing assets."""
        left = np.minimum(assets, self.unmatured(turn))
        return cash * (1 + self.params.interest) + assets - left, left

    def slack(self, cash: Array, assets: Array, face_owed: Array) -> Array:
        """Return cash and assets less what will be owed at the end. Below zero is default."""
        slack: Array = cash + assets - face_owed * self.growth(self.rounds)
        return slack

    @cached_property
    def best_profit(self) -> float:
        """Over every schedule of redemptions that it survives, keeping only books that no other betters."""
        p = self.params
        cash, assets, gone = np.array([p.cash]), np.array([self.unmatured(0)], float), np.array([0])
        for turn in range(1, self.rounds + 1):
            claim = self.face * self.growth(turn)
            counts = np.arange(min(int(p.cap / claim + TOLERANCE), p.creditors) + 1)[:, None]
            cash, assets = pay(*self.opened(cash, assets, turn), counts * claim, p.sale_price)
            gone = gone + counts
            solvent = self.slack(cash, assets, p.debt - gone * self.face) >= -TOLERANCE
            possible = solvent & (assets >= -TOLERANCE) & (gone <= (self.due <= turn).sum())
            cash, assets, gone = cash[possible], assets[possible], gone[possible]
            kept = _pareto_front(cash, assets, gone)
            cash, assets, gone = cash[kept], assets[kept], gone[kept]
        return float(self.slack(cash, assets, p.debt - gone * self.face).max())


def _pareto_front(cash: Array, assets: Array, gone: Array) -> Bools:
    """Among books with equally many claims gone: those that no other matches in both cash and assets."""
    order = np.lexsort((-assets, -cash, gone))
    height = assets[order] + gone[order] * (assets.max() + 1)
    kept = np.zeros(len(order), bool)
    kept[order] = height > np.maximum.accumulate(np.append(-np.inf, height))[:-1] + TOLERANCE
    return kept
