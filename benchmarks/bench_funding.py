"""Rollouts against Mesa, the threshold's time and memory, and the forecast's skill.

Rollouts record nothing, and neither does their peer. The forecast is judged on fixed seeds that it was not fitted on,
in every world and mechanism. The `cascade` rows pool coded depositors that are steady, jumpy, remembering, contrarian
or give only choices; runs of 10 are too short to learn a forecast. The true odds come from 40 rollouts of those
depositors from every round, and warn at 80%. Kinds differ: `python -m benchmarks.cascade_alarm` prints each.
"""

import asyncio
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.cascade_alarm import Warnings, warnings_of
from benchmarks.forecast_skill import skill
from benchmarks.harness import FINSOC, SEED, command, cost, cpu_seconds, scratch
from benchmarks.peers.mesa_bank import survival_rate
from benchmarks.results import Result, Row, attempt
from benchmarks.unfamiliar_depositors import HELD_OUT, TUNED_ON
from finsoc_engine import Scenario
from finsoc_engine.loop import Batch, batch_size, play
from finsoc_engine.simulation import Simulation
from finsoc_replays import Catalogue, Job, Store
from finsoc_replays.forks.rollout import successes
from finsoc_replays.studies.fragility.published import PUBLISHED
from finsoc_replays.threshold import Question, threshold

MESA_EPISODES, BATCHES = 3000, 8


def measure() -> Iterator[Row]:
    mesa = MESA_EPISODES / cpu_seconds(lambda: survival_rate(MESA_EPISODES, collect=False))
    yield from attempt("rollouts", _rollouts, mesa)
    yield from attempt("`threshold()`", _maps, Store(scratch()), mesa)
    yield from attempt("the threshold's memory", _memory)
    yield from attempt("the forecast", _forecast)
    yield from attempt("`cascade`", _cascade)


def _rollouts(mesa: float) -> Iterator[Result]:
    costs = {}
    for world, mechanism in PUBLISHED:
        simulation = Simulation.of(Scenario(world=world, mechanism=mechanism))
        episodes = np.arange(BATCHES * batch_size(simulation)).reshape(BATCHES, -1)
        taken = cpu_seconds(partial(_roll_out, simulation, episodes))
        costs[world, mechanism] = 1e9 * taken / BATCHES / asyncio.run(_decisions(simulation, episodes[0]))
        if (world, mechanism) == ("bank-run", "none"):
            ours, what = episodes.size / taken, "bank run, rolled out from its start"
            yield Result(
                what,
                ours,
                "episodes per CPU s",
                "Mesa, collecting nothing",
                mesa,
                "50×",
                least=50 * mesa,
                headline=True,
            )
    bank = costs.pop(("bank-run", "none"))
    for (world, mechanism), each in costs.items():
        what = f"{world}, {mechanism}"
        yield Result(what, each, "ns a decision", "bank run, none", bank, "at most 3×", most=3 * bank)


def _roll_out(simulation: Simulation, batches: np.ndarray) -> None:
    for episodes in batches:
        successes(simulation, Batch.start(simulation, SEED, episodes))


async def _decisions(simulation: Simulation, episodes: np.ndarray) -> int:
    turns = play(simulation, Batch.start(simulation, SEED, episodes))
    return sum([int(step.asked.sum()) async for turn in turns for step in turn.steps])


def _maps(store: Store, mesa: float) -> Iterator[Result]:
    for name in ("bank-run", "bank-rescue"):
        run = Job(Catalogue().get(name, {"episodes": 100, "seed": SEED}), store).play()
        query = "SELECT min(episode) FROM episodes WHERE run = ? AND turns = 12"
        whole = store.sql(query, [run.id])[0][0].as_py()
        taken = cpu_seconds(partial(threshold, run, Question(whole)))
        peer = ("Mesa, as many half episodes", 12 * 16 * 1000 / 2 / mesa) if name == "bank-run" else ("", None)
        yield Result(f"`threshold()`, {name}: 12 × 16 × 1,000 forks", taken, "CPU s", *peer, "3 s", most=3)


def _memory() -> Iterator[Result]:
    store = "--store", scratch()
    command("run", "bank-run", "--episodes", 100_000, "--seed", SEED, *store)
    for forks in (1_000, 100_000):
        peak = cost(FINSOC, "threshold", "latest", "--at", 1, "--forks", forks, *store).megabytes
        yield Result(f"`finsoc threshold --forks {forks}`, peak memory", peak, "MB", target="1 GB", most=1024)


def _forecast() -> Iterator[Result]:
    each = {cell: skill(*cell) for cell in PUBLISHED}
    gap = max(one.calibration for one in each.values())
    yield Result("forecast: worst calibration gap in 12 set-ups", gap, "", target="0.05", most=0.05)
    worst = max(each.values(), key=lambda one: one.brier / min(one.outflow_brier, one.base_brier))
    peer = min(worst.outflow_brier, worst.base_brier)
    what = "forecast: Brier score, in its least good set-up"
    yield Result(what, worst.brier, "", "best of base rate and outflow rules", peer, "lower", most=peer)
    bank = each["bank-run", "none"]
    yield Result("bank failures flagged a round ahead", 100 * bank.caught, "%", target="90%", least=90)
    right = "flagged banks that fail", 100 * bank.precision, "%", "round's outflow rule", 100 * bank.outflow_precision
    yield Result(*right, "80%", least=80)
    for rule, lead in (
        ("the round's outflow, at the same level", bank.lead),
        ("the round's outflow, as often right", bank.lead_at_equal_precision),
        ("all outflow so far, at the same level", bank.lead_over_total),
    ):
        yield Result(f"median lead over a rule on {rule}", lead, "rounds", target="1", least=1)


def _cascade() -> Iterator[Result]:
    for name, kinds in ((f"{len(TUNED_ON)} kinds tuned on", TUNED_ON), (f"{len(HELD_OUT)} kinds held out", HELD_OUT)):
        for episodes, runs in (100, 4), (10, 20):
            each = [warnings_of(kind, episodes, runs) for kind in kinds.values()]
            found, what = Warnings.together(each), f"`cascade`, {name}, runs of {episodes}"
            yield Result(f"{what}: warned banks that fail", 100 * found.precision, "%", target="80%", least=80)
            best = 100 * found.by_true_odds.caught
            caught = f"{what}: failures warned of a round ahead", 100 * found.caught, "%"
            yield Result(*caught, "by the true odds", best, "as many", least=best)
