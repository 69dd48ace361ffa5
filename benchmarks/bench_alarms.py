"""What the monitor costs. Its accuracy is judged on fixed data, by two commands of their own.

`python -m benchmarks.labelled_streams` should catch 90% of planted convergence, within 2 turns at the median, and warn
falsely in at most 2% of stress windows and a fifth as often as a fixed rule. `python -m benchmarks.stress_table` should
find stress in 29 of the S&P 500's 31 falls over 4%, on 70% of days from November 2008 to March 2009, and on at most 8%
in 2017.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import SEED, cpu_seconds
from benchmarks.results import Result
from finsoc_engine.monitor import LogMonitor


def decisions(count: int, agents: int, assets: int) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    rng, turns = np.random.default_rng(SEED), count // agents // assets
    turn, asset, agent = np.indices((turns, assets, agents), np.int32).reshape(3, -1)
    price = 100 * np.exp(rng.normal(0, 0.005, (turns, assets)).cumsum(axis=0))
    rows = {"turn": turn + 1, "asset": asset, "agent": agent, "price": price[turn, asset]}
    rows |= {"status": np.zeros(count, np.int8), "stance": rng.integers(-1, 2, count, np.int8)}
    rows["conviction"] = rng.integers(30, 100, count) / 100
    return rows, {"turn": np.arange(turns) + 1, "time": (np.arange(turns) * 60).astype("datetime64[s]")}


def _score(rows: dict[str, np.ndarray], turns: dict[str, np.ndarray]) -> None:
    LogMonitor().read(rows, turns)


def measure() -> Iterator[Result]:
    for agents, assets in ((4, 1), (5, 50)):
        took = cpu_seconds(partial(_score, *decisions(1_000_000, agents, assets)))
        yield Result(f"score 1,000,000 decisions: {agents} agents, {assets} assets", took, "CPU s")
