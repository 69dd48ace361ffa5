"""The bank run with rule agents and no mechanism, as one would write it in Mesa."""

import math

import mesa

from benchmarks.harness import SEED
from finsoc_engine.worlds.funding.bank_run import BankParams, BankRun

PARAMS = BankParams.model_validate({})
RULE, BREAKING_POINT = BankRun(PARAMS).weights, BankRun(PARAMS).breaking_point()


class Depositor(mesa.Agent):
    def __init__(self, model: "Bank", balance: float, nerves: float) -> None:
        super().__init__(model)
        self.balance, self.nerves = balance, nerves
        self.probability, self.asking = 0, False

    def decide(self) -> None:
        bank = self.model
        fear = self.nerves + RULE.outflow * bank.outflow / PARAMS.cap + RULE.danger * bank.withdrawn / BREAKING_POINT
        self.probability = round(100 / (1 + math.exp(-RULE.base - fear)))
        self.asking = self.random.random() * 100 < self.probability


class Bank(mesa.Model):
    def __init__(self, seed: int, collect: bool) -> None:
        super().__init__(rng=seed)
        self.withdrawn = self.outflow = 0.0
        self.failed = False
        spread = math.sqrt(math.log1p(PARAMS.balance_spread**2))
        sizes = [self.random.lognormvariate(0, spread) for _ in range(PARAMS.depositors)]
        scale, shared = PARAMS.deposits / sum(sizes), self.random.gauss(0, RULE.shared_nerves)
        for size in sizes:
            Depositor(self, size * scale, shared + self.random.gauss(0, RULE.own_nerves))
        reporters = {"withdrawn": "withdrawn", "outflow": "outflow"}, {"probability": "probability"}
        self.collector = mesa.DataCollector(*reporters) if collect else None

    def step(self) -> None:
        self.agents.do("decide")
        self.outflow, paid = 0.0, []
        for depositor in self.agents.select(lambda one: one.asking).shuffle():
            if self.outflow + depositor.balance > PARAMS.cap:
                break
            self.outflow += depositor.balance
            paid.append(depositor)
        self.withdrawn += self.outflow
        if self.collector:
            self.collector.collect(self)
        for depositor in paid:
            depositor.remove()
        self.failed = self.withdrawn > BREAKING_POINT
        self.running = not self.failed and self.steps < PARAMS.rounds


def survival_rate(episodes: int, collect: bool) -> float:
    """With `collect`, every decision goes to a DataCollector, in memory."""
    survived = 0
    for seed in range(SEED, SEED + episodes):
        bank = Bank(seed, collect)
        bank.run_model()
        survived += not bank.failed
    return survived / episodes
