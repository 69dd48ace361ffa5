"""Rollouts against Mesa, the threshold and fork commands, and the forecast's skill."""

import asyncio
import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.forecast_skill import skill
from benchmarks.harness import FINSOC, Result, command, cost, cpu_seconds, seconds
from benchmarks.mesa_bank import survival_rate
from finsoc_engine import Scenario
from finsoc_engine.loop import Batch, batch_size, play
from finsoc_engine.society import Society
from finsoc_replays import Catalogue, Job, Store
from finsoc_replays.forks import fork
from finsoc_replays.fragility.published import PUBLISHED
from finsoc_replays.threshold import Question, point_of_no_return, threshold
from finsoc_replays.threshold.rollouts import successes

MESA_EPISODES, BATCHES, SEED = 3000, 8, 2027


def measure() -> Iterator[Result]:
    mesa = MESA_EPISODES / cpu_seconds(lambda: survival_rate(MESA_EPISODES, collect=False))
    yield from _rollouts(mesa)
    with tempfile.TemporaryDirectory() as folder:
        yield from _maps(Store(folder), mesa)
        yield from _commands(Path(folder))
    yield from _forecast()


def _rollouts(mesa: float) -> Iterator[Result]:
    costs = {}
    for world, mechanism in PUBLISHED:
        society = Society.of(Scenario(world=world, mechanism=mechanism))
        episodes = np.arange(BATCHES * batch_size(society)).reshape(BATCHES, -1)
        taken = cpu_seconds(partial(_roll_out, society, episodes))
        costs[world, mechanism] = 1e9 * taken / BATCHES / asyncio.run(_decisions(society, episodes[0]))
        if (world, mechanism) == ("bank-run", "none"):
            ours, what = episodes.size / taken, "bank run, rolled out from its start"
            yield Result(what, ours, "episodes per CPU s", "Mesa, collecting nothing", mesa, "50×", ours >= 50 * mesa)
    bank = costs.pop(("bank-run", "none"))
    for (world, mechanism), each in costs.items():
        what = f"{world}, {mechanism}"
        yield Result(what, each, "ns a decision", "bank run, none", bank, "at most 3×", each <= 3 * bank)


def _roll_out(society: Society, batches: np.ndarray) -> None:
    for episodes in batches:
        successes(society, Batch.start(society, SEED, episodes))


async def _decisions(society: Society, episodes: np.ndarray) -> int:
    turns = play(society, Batch.start(society, SEED, episodes))
    return sum([int(step.asked.sum()) async for turn in turns for step in turn.steps])


def _maps(store: Store, mesa: float) -> Iterator[Result]:
    for name in ("bank-run", "bank-rescue"):
        run = Job(Catalogue().get(name, {"episodes": 100, "seed": SEED}), store).play()
        query = "SELECT min(episode) FROM episodes WHERE run = ? AND turns = 12"
        whole = store.sql(query, [run.id])[0][0].as_py()
        taken = cpu_seconds(partial(threshold, run, Question(whole)))
        peer = ("Mesa, as many half episodes", 12 * 16 * 1000 / 2 / mesa) if name == "bank-run" else ("", None)
        yield Result(f"`threshold()`, {name}: 12 × 16 × 1,000 forks", taken, "CPU s", *peer, "3 s", taken <= 3)
    for what, call in (
        ("`threshold()` of 100 episodes through a surrogate", lambda: threshold(run, Question(surrogate=True))),
        ("`point_of_no_return()`", lambda: point_of_no_return(run, whole)),
        ("`fork()`", lambda: fork(store, run, whole, 2, 0.4)),
    ):
        yield Result(what, cpu_seconds(call, 1), "CPU s")


def _commands(folder: Path) -> Iterator[Result]:
    finsoc = partial(command, "--store", folder / "commands")
    for episodes in (20, 100_000):
        run = json.loads(finsoc("run", "bank-run", "--episodes", episodes, "--json"))["run"]
        for name, *more in (("threshold",), ("scorecard",), ("fork", "--at", 1)):
            taken = seconds(partial(finsoc, name, run, *more), 1)
            yield Result(f"`finsoc {name}`, a run of {episodes:,} episodes", taken, "s")
    for episodes in (1_000, 10_000):
        taken = seconds(partial(finsoc, "reproduce", "fragility", "--episodes", episodes), 1)
        yield Result(f"`finsoc reproduce fragility`, {episodes:,} episodes a cell", taken, "s")
    for forks in (1_000, 100_000):
        line = [FINSOC, "--store", folder / "commands", "threshold", run, "--at", "1", "--forks", str(forks)]
        peak = cost(*line)[2]
        yield Result(f"`finsoc threshold --forks {forks}`, peak memory", peak, "MB", target="1 GB", met=peak < 1024)


def _forecast() -> Iterator[Result]:
    each = {cell: skill(*cell) for cell in PUBLISHED}
    gap = max(one.calibration for one in each.values())
    yield Result("forecast: worst calibration gap in 12 set-ups", gap, "", target="0.05", met=gap <= 0.05)
    worst = max(each.values(), key=lambda one: one.brier / min(one.outflow_brier, one.base_brier))
    peer = min(worst.outflow_brier, worst.base_brier)
    what = "forecast: Brier score, in its least good set-up"
    yield Result(what, worst.brier, "", "best of base rate and outflow rules", peer, "lower", worst.brier < peer)
    bank = each["bank-run", "none"]
    yield Result("bank failures flagged a round ahead", 100 * bank.caught, "%", target="90%", met=bank.caught >= 0.9)
    right = "flagged banks that fail", 100 * bank.precision, "%", "round's outflow rule", 100 * bank.outflow_precision
    yield Result(*right, "80%", bank.precision >= 0.8)
    for rule, lead in (
        ("the round's outflow, at the same level", bank.lead),
        ("the round's outflow, as often right", bank.lead_at_equal_precision),
        ("all outflow so far, at the same level", bank.lead_over_total),
    ):
        yield Result(f"median lead over a rule on {rule}", lead, "rounds", target="1", met=lead >= 1)
