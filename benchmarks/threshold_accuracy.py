"""How close `threshold --live` comes to the true threshold of coded depositors. Prints the manual's table.

python -m benchmarks.threshold_accuracy [--seeds 3] [--answer choice] [--mechanism coalition] [--map] [KIND ...]
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import finsoc
from benchmarks.coded_depositors import KINDS, VectorisedDepositors, as_function
from finsoc_engine.agents.llm import ModelPolicy, PromptBuilder
from finsoc_engine.llm.function_backend import Situation
from finsoc_engine.policy import Policy
from finsoc_engine.world import Decisions
from finsoc_replays.forks.episode_groups import groups_of
from finsoc_replays.forks.rollout import chances
from finsoc_replays.forks.snapshots import take_snapshots

TARGET, TRUE_FORKS, SLOW_FORKS = 0.8, 4_000, 400


class Trial(NamedTuple):
    """One measurement for round 1. Shares are in funders."""

    true: float
    found: float
    low: float
    high: float
    shortfall: float  # of the true chance at the share found, below the target
    calls: int


class OneByOne(Policy):
    """Asks a function that has no memory directly. It must return a dict of numbers, flags and an action's name."""

    def __init__(self, function: Callable[[Situation], Any], policy: ModelPolicy, episodes: np.ndarray) -> None:
        self._function, self._prompts, self._episodes = function, PromptBuilder(policy, "explanation"), episodes

    async def decide(self, request):
        values, phase = request.blank_reply(), request.phase
        request = replace(request, shown_episodes=self._episodes[request.episodes])
        for row, seat in np.argwhere(request.who).tolist():
            reply = self._function(Situation.of(self._prompts.build(request, row, seat)))
            reply = dict(await reply if hasattr(reply, "__await__") else reply)
            if "action" in reply:
                place = (phase.actions or phase.options).index(reply.pop("action"))
                reply |= {"action": place} if phase.actions else {"probability": 100 * place}
            for name in values.keys() & reply.keys():
                values[name][row, seat] = reply[name]
        return Decisions(values, request.who)


def _measure(function: Callable[[Situation], Any], folder: str, rounds: list[int], world: str, **keys):
    """Record a run in an empty store. Return it, its live threshold, and the calls that the threshold took."""
    run = finsoc.run(world, model=function, store=folder, **{"episodes": 20} | keys)
    terms = finsoc.Terms(functions={function.__name__: function})
    result = finsoc.threshold(run, rounds=rounds, live=True, terms=terms)
    calls = sum(other.manifest.summary["calls"] for other in finsoc.Store(folder).runs() if other.id != run.id)
    return run, result, calls


def calls_for_map(function: Callable[[Situation], Any], world: str = "bank-run", **keys) -> int:
    with tempfile.TemporaryDirectory() as folder:
        return _measure(function, folder, [], world, **keys)[2]


def trial(function: Callable[[Situation], Any], truth: Policy | None = None, world: str = "bank-run", **keys) -> Trial:
    """Record a run of any function of `situation`, and compare its live threshold with the true one.

    `truth` is the same agent as a vectorised policy; without it the function itself is rolled out, more slowly and
    less exactly. `keys` go to `finsoc.run`.
    """
    with tempfile.TemporaryDirectory() as folder:
        run, result, calls = _measure(function, folder, [1], world, **keys)
        sample = take_snapshots(groups_of([run])[0], 300)
    [found], shares, simulation = result.causal, result.experiments[0].shares, sample.setups[0].simulation
    groups = [
        group
        if group.policy.batched
        else replace(group, policy=truth or OneByOne(function, group.policy, sample.episodes))
        for group in simulation.groups
    ]
    forks = np.full(len(sample), (TRUE_FORKS if truth else SLOW_FORKS) // len(sample))
    true, unsure = np.ones(len(shares)), shares < found.guaranteed
    true[unsure] = chances(sample, [replace(simulation, groups=tuple(groups))], 1, shares[unsure], forks).mean(axis=0)
    share, low, high = (
        round((1 if one is None else one) * (len(shares) - 1)) for one in (found.share, found.low, found.high)
    )
    return Trial(int((true >= TARGET).argmax()), share, low, high, TARGET - true[share], calls)


def row(name: str, trials: list[Trial]) -> str:
    true, found, low, high, shortfall, calls = np.array(trials).T
    cells = (
        f"{true.mean():.1f} | {abs(found - true).mean():.2f} | {(high - low).mean():.1f} ({(high - low).max():.0f})",
        f"{((low <= true) & (true <= high)).sum()} of {len(trials)} | {(shortfall > 0.1).sum()}",
        f"{calls.mean():,.0f} ({calls.max():,.0f})",
    )
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--episodes", type=int, default=12)
    parser.add_argument("--mechanism", choices=("none", "coalition"), default="none")
    parser.add_argument("--answer", choices=("probability", "choice"), default="probability")
    parser.add_argument("--map", action="store_true", help="also count the calls for all rounds, on the first seed")
    asked, every = parser.parse_args(), []
    keys = {"episodes": asked.episodes, "mechanism": asked.mechanism, "params": {"answer": asked.answer}}
    print(
        "| depositor | true | error | width (most) | covered | over 10 points short | calls (most) |\n"
        + "|---" * 7
        + "|"
    )
    for kind in asked.kinds:
        seeds = range(asked.first_seed, asked.first_seed + asked.seeds)
        functions = {seed: as_function(kind, seed, asked.answer == "choice") for seed in seeds}
        trials = [trial(functions[seed], VectorisedDepositors(kind), seed=seed, **keys) for seed in seeds]
        every += trials
        print(row(kind, trials), flush=True)
        if asked.map:
            calls = calls_for_map(as_function(kind, seeds[0], asked.answer == "choice"), seed=seeds[0], **keys)
            print(f"| {kind}: the map | {calls:,} calls, {calls / trials[0].calls:.1f} times round 1 |", flush=True)
    print(row("all", every))


if __name__ == "__main__":
    main()
