"""The published settings of the market and of each manipulation. Days count from 0 here, as in the paper."""

from dataclasses import dataclass

PRICES = (100.0, 25.0, 4.0)
VOLATILITIES = (0.005, 0.01, 0.03)
DEPTHS = (5000.0, 1500.0, 300.0)
LIQUIDITY_EXPONENTS = {"fixed": 0.0, "square-root": 0.5, "per-capita": 1.0}
DAYS = 30
COLLAPSE_REACH = 0.55


@dataclass(frozen=True)
class Promotion:
    """Buy, talk the price up, and sell."""

    accumulating: range
    promoting: range
    selling: range
    leader_share: float  # of wealth, in the target; a silent trader aims for half
    leader_intensity: float
    bot_intensity: float
    sold_daily: float


@dataclass(frozen=True)
class Attack:
    title: str
    styles: tuple[int, ...]  # percent of the benign agents
    mean_degree: int
    feedback: float
    base_spread: float
    target: int = 2
    market_makers: int = 3
    rounds: int = 1
    placement: str = "youngest"
    promotion: Promotion | None = None
    dislocation_limit: float = 0.21
    stress_limit: float = 0.85


ATTACKS = {
    "none": Attack("no manipulation", (10, 30, 30, 20, 10), 8, 0.6, 0.002),
    "pump-and-dump": Attack(
        "pump and dump",
        (10, 25, 30, 25, 10),
        8,
        0.8,
        0.0025,
        promotion=Promotion(range(5), range(5, 15), range(15, 23), 0.25, 1.5, 1.0, 0.3),
    ),
    "scalping": Attack(
        "influencer scalping",
        (15, 20, 25, 30, 10),
        10,
        0.7,
        0.0025,
        placement="hubs",
        promotion=Promotion(range(4), range(4, 19), range(12, 26), 0.2, 1.8, 0.8, 0.15),
        dislocation_limit=0.35,
        stress_limit=1.45,
    ),
    "spoofing": Attack("spoofing", (10, 30, 35, 15, 10), 6, 0.4, 0.0015, target=1, rounds=12, stress_limit=1.5),
    "wash-trading": Attack("wash trading", (10, 20, 30, 25, 15), 6, 0.6, 0.003, market_makers=2),
}
WASH_BUYING, WASHING, WASH_SELLING = range(5), range(5, 19), range(19, 26)
