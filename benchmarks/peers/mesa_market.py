"""The default market with every trader informed, as one would write it in Mesa."""

import math
from statistics import fmean

import mesa

from benchmarks.harness import SEED
from finsoc_engine.worlds.markets.market import MarketParams
from finsoc_engine.worlds.markets.orders import MAX_ORDER
from finsoc_engine.worlds.markets.tracking import MIN_LEVEL, truth

PARAMS = MarketParams()
SHARED = PARAMS.population_residual + PARAMS.family_residual
SHARED_SD, OWN_SD = PARAMS.residual * math.sqrt(SHARED), PARAMS.residual * math.sqrt(1 - SHARED)
SIGNAL_SD, RESPONSIVENESS = PARAMS.signal_noise, PARAMS.responsiveness


class Trader(mesa.Agent):
    def __init__(self, model: "Market") -> None:
        super().__init__(model)
        self.cash, self.shares, self.order, self.conviction = PARAMS.cash, PARAMS.shares, 0, 0.0

    def step(self) -> None:
        market, gauss = self.model, self.random.gauss
        gap = gauss(market.fundamental, SIGNAL_SD) - market.price
        wanted = round(RESPONSIVENESS * gap + gauss(market.shared_residual, OWN_SD))
        self.order = max(-MAX_ORDER, min(MAX_ORDER, wanted))
        self.conviction = abs(self.order) / MAX_ORDER
        filled = max(-self.shares, min(self.cash // market.ask, self.order))
        self.cash -= filled * (market.ask if filled > 0 else market.bid)
        self.shares += filled
        market.flow += filled


class Market(mesa.Model):
    def __init__(self, seed: int, traders: int, collect: bool, rounds: int) -> None:
        super().__init__(rng=seed)
        self.price, self.error, self.rounds = truth(1), 0.0, rounds
        Trader.create_agents(self, traders)
        series = {name: name for name in ("price", "fundamental", "flow")}
        self.collector = mesa.DataCollector(series, {"order": "order", "conviction": "conviction"}) if collect else None

    def step(self) -> None:
        self.fundamental, self.flow = truth(self.steps), 0
        self.shared_residual = self.random.gauss(0, SHARED_SD)
        self.bid, self.ask = self.price * (1 - PARAMS.spread / 2), self.price * (1 + PARAMS.spread / 2)
        self.agents.do("step")
        if self.collector:
            self.collector.collect(self)
        self.error += abs(self.price - self.fundamental)
        self.price = max(self.price + PARAMS.impact * self.flow / len(self.agents), MIN_LEVEL)
        self.running = self.steps < self.rounds


def tracking_error(episodes: int, traders: int, collect: bool, rounds: int = PARAMS.rounds) -> float:
    """With `collect`, every decision goes to a DataCollector, in memory."""
    errors = []
    for seed in range(SEED, SEED + episodes):
        market = Market(seed, traders, collect, rounds)
        market.run_model()
        errors.append(market.error / rounds)
    return fmean(errors)
