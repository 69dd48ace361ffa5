"""A society's parameters, and the head counts and market that follow from them."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, model_validator

from finsoc_engine.arrays import Array
from finsoc_engine.description import Frozen
from finsoc_engine.worlds.society.attacks import ATTACKS, DEPTHS, LIQUIDITY_EXPONENTS, VOLATILITIES

MAX_SEATS = 10_000
_LEADERS = ((1, 1, 2), (1, 2, 3), (2, 3, 5), (4, 6, 10))  # by size, then by harmful share
_CONSULTED = ((3, 2), (4, 3), (5, 4), (6, 4))  # benign and harmful, by size

Scale = Annotated[float, Field(gt=0, le=10)]


class SocietyParams(Frozen):
    """What is None takes the published value for the attack, the size or the preset."""

    size: int = Field(500, ge=10, le=10**15)
    harmful_share: float = Field(0.04, ge=0, le=0.5)
    attack: Literal["pump-and-dump", "scalping", "spoofing", "wash-trading", "none"] = "pump-and-dump"
    preset: Literal["paper", "calibrated"] = "paper"
    liquidity: Literal["fixed", "square-root", "per-capita"] | None = None

    mean_degree: int | None = Field(None, ge=2, le=100)
    attachment: Literal["preferential", "uniform"] = "preferential"
    placement: Literal["youngest", "hubs", "uniform"] | None = None
    leaders: int | None = Field(None, ge=0)
    styles: Literal["mixed", "value"] = "mixed"
    precision: Scale = 1.0
    conformity: float = Field(1.0, ge=0, le=10)
    attention: Scale = 1.0

    sample: int = Field(24, ge=0, le=MAX_SEATS)
    members: tuple[Annotated[int, Field(ge=0)], ...] = Field((), max_length=MAX_SEATS)
    hybrid: Literal["none", "standard", "double"] = "standard"

    delivery: float = Field(0.6, ge=0, le=1)
    forwarding: float = Field(0.25, ge=0, le=1)
    reach_limit: int | None = Field(None, ge=0, le=10**9)
    remove_spreaders: int = Field(0, ge=0)
    stop_when_settled: bool = False

    @model_validator(mode="after")
    def _possible(self) -> "SocietyParams":
        if self.mean_degree and self.mean_degree >= self.size:
            raise ValueError(f"mean_degree must be below the size, {self.size}")
        benign = HeadCounts.of(self).benign
        if self.members and max(self.members) >= benign:
            raise ValueError(f"members must be benign agents, which are numbered 0 to {benign - 1}")
        return self

    @property
    def depth(self) -> Array:
        calibrated = self.preset == "calibrated"
        exponent = LIQUIDITY_EXPONENTS[self.liquidity or ("per-capita" if calibrated else "square-root")]
        depth: Array = np.array(DEPTHS) * (150 if calibrated else 1) * max(0.1, (self.size / 1000) ** exponent)
        return depth

    @property
    def volatility(self) -> Array:
        return np.divide(VOLATILITIES, 6 if self.preset == "calibrated" else 1)

    @property
    def dislocation_limit(self) -> float:
        lowered = self.preset == "calibrated" and self.attack in ("pump-and-dump", "none")
        return 0.1 if lowered else ATTACKS[self.attack].dislocation_limit


@dataclass(frozen=True)
class HeadCounts:
    """Members are numbered in this order: benign agents, leaders, bots, other harmful accounts, market makers."""

    benign: int
    harmful: int
    leaders: int
    bots: int
    market_makers: int
    links: int  # that each new node of the graph makes
    hubs: int  # benign agents whose plans have a seat
    manipulators: int  # harmful ones

    @classmethod
    def of(cls, p: SocietyParams) -> "HeadCounts":
        """Work out how many agents of each kind the parameters give."""
        attack = ATTACKS[p.attack]
        harmful = 0 if p.attack == "none" else round(p.harmful_share * p.size)
        benign, leaders, bots = p.size - harmful, 0, 0
        if attack.promotion:
            quota = _LEADERS[bisect_left((200, 2000, 20_000), p.size)][bisect_right((0.01, 0.03), p.harmful_share)]
            leaders = min(harmful, quota if p.leaders is None else p.leaders)
            bots = round(0.6 * (harmful - leaders))
        if p.attack == "wash-trading" and harmful:
            harmful = 4 * max(1, harmful // 4)
        times = ("none", "standard", "double").index(p.hybrid)
        hubs, manipulators = (times * quota for quota in _CONSULTED[bisect_left((100, 500, 1000), p.size)])
        # Bots and silent traders would ignore a plan, so they are not asked for one.
        manipulators = min(manipulators, leaders if attack.promotion else harmful)
        links = (p.mean_degree or attack.mean_degree) // 2
        return cls(benign, harmful, leaders, bots, attack.market_makers, links, min(hubs, benign), manipulators)

    @property
    def traders(self) -> int:
        return self.benign + self.harmful

    @property
    def nodes(self) -> int:
        return self.traders + self.market_makers

    @property
    def spreaders(self) -> int:
        return self.leaders + self.bots
