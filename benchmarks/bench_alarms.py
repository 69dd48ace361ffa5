"""How good the alarms are, and what the monitor costs. The manual has the method and the rates by kind of team."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import SEED, cpu_seconds
from benchmarks.labelled_streams import HELD_OUT, Score, scores
from benchmarks.results import Result, Row, attempt
from benchmarks.stress_table import falls_caught, stressed_share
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


def _calibration() -> Iterator[Result]:
    score = Score.pooled(list(scores(HELD_OUT).values()))
    caught, fixed_caught = 100 * score.caught, 100 * score.fixed_caught.mean()
    false, fixed = 100 * score.false_alarms.mean(), 100 * score.fixed_false_alarms.mean()
    yield Result("planted convergence caught", caught, "%", "fixed rule", fixed_caught, "at least 90%", least=90)
    yield Result("median delay of a warning", score.delay, "turns", target="at most 2", most=2)
    target = "at most 2%, and a fifth of the fixed rule"
    yield Result("false warnings in stress windows", false, "%", "fixed rule", fixed, target, most=min(2, fixed / 5))


def _stress() -> Iterator[Result]:
    winter, calm = (
        100 * stressed_share(("sp500",), "1999", *days) for days in (("2008-11", "2009-04"), ("2017", "2018"))
    )
    yield Result(
        "S&P 500 falls over 4% that are stress", falls_caught("sp500", 0.04)[0], "of 31", target="29", least=29
    )
    yield Result("stress from November 2008 to March 2009", winter, "% of days", target="at least 70%", least=70)
    yield Result("stress in 2017", calm, "% of days", target="at most 8%", most=8)


def measure() -> Iterator[Row]:
    yield from attempt("stress", _stress)
    yield from attempt("convergence", _calibration)
    for agents, assets in ((4, 1), (5, 50)):
        took = cpu_seconds(partial(_score, *decisions(1_000_000, agents, assets)))
        yield Result(f"score 1,000,000 decisions: {agents} agents, {assets} assets", took, "CPU s")
