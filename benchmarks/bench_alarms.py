"""How good the alarms are, what the monitor costs, and how long `alarms` and `audit` take."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from benchmarks.harness import Result, command, cpu_seconds, seconds
from benchmarks.labelled_streams import HELD_OUT, Score, scores
from finsoc_engine.monitor import LogMonitor
from finsoc_replays.gate import veto


def decisions(count: int, agents: int, assets: int) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    rng, turns = np.random.default_rng(0), count // agents // assets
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
    yield Result("planted convergence caught", caught, "%", "fixed rule", fixed_caught, "at least 90%", caught >= 90)
    yield Result("median delay of a warning", score.delay, "turns", target="at most 2", met=score.delay <= 2)
    target = "at most 2%, and a fifth of the fixed rule"
    yield Result(
        "false warnings in stress windows", false, "%", "fixed rule", fixed, target, false <= min(2, fixed / 5)
    )


def measure() -> Iterator[Result]:
    yield from _calibration()
    for agents, assets in ((4, 1), (5, 50)):
        took = cpu_seconds(partial(_score, *decisions(1_000_000, agents, assets)))
        yield Result(f"score 1,000,000 decisions: {agents} agents, {assets} assets", took, "CPU s")
    verdicts = {"technical": "buy", "risk": "buy", "execution": "Buy now."}
    yield Result("`veto`, three verdicts", 1e3 * seconds(lambda: [veto(verdicts) for _ in range(1000)]), "µs")
    for count in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            rows, turns = decisions(count, 4, 1)
            columns = {
                "time": turns["time"][rows["turn"] - 1],
                "agent": np.array(list("abcd"))[rows["agent"]],
                "action": np.array(["sell", "hold", "buy"])[rows["stance"] + 1],
                "confidence": rows["conviction"],
                "price": rows["price"],
            }
            pyarrow.parquet.write_table(pa.table(columns), log := Path(folder, "log.parquet"))
            store = ("--store", Path(folder, "store"))
            command("import", log, *store)
            for name in ("alarms", "audit"):
                took = seconds(partial(command, name, "latest", *store))
                yield Result(f"`finsoc {name}`, {count:,} decisions", took, "s")
