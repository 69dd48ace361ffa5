"""The policy that decides for every seat of a fork: the record up to the fork, then forced answers and the agents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from finsoc_engine.arrays import Array, Bools
from finsoc_engine.description import Frozen
from finsoc_engine.loop import Batch, decide, play, run_sync
from finsoc_engine.policy import Policy, Request
from finsoc_engine.simulation import PolicyGroup, Simulation
from finsoc_engine.world import Decisions
from finsoc_replays.forks.spec import ForkChange

Steps = Mapping[tuple[int, str], tuple[Request, Decisions]]
"""By turn and phase, what one episode's agents saw and decided."""


def recorded_steps(record: Simulation, start: Batch) -> Steps:
    """Play one stored episode again, and return its steps."""
    steps = {}

    class Noting(Policy[Frozen]):
        async def decide(self, request: Request) -> Decisions:
            decisions = await record.groups[0].policy.decide(request)
            steps[request.turn, request.phase.name] = request, decisions
            return decisions

    async def play_all() -> None:
        noting = Simulation.played_by(Noting(Frozen(), record.world, ""), record.world, record.description)
        async for _ in play(noting, start):
            pass

    run_sync(play_all())
    return steps


@dataclass
class ForkPolicy(Policy[Frozen]):
    """Plays some episodes of one branch. `record` answers before turn `at`, and `groups` from then on.

    `sources` maps each episode to the recorded one that it forks. Wherever an agent has the same view and luck as in
    `original`, its answer there stands: that is for an emulator's seats, which have no addresses to tell them so.
    """

    record: Policy[Frozen]
    sources: Mapping[int, int]
    groups: Sequence[PolicyGroup]
    at: int
    changes: Sequence[ForkChange]
    original: Steps

    async def decide(self, request: Request) -> Decisions:
        """Return the decisions of one phase, with the forced ones marked."""
        if request.turn < self.at:
            sources = [self.sources[episode] for episode in request.episodes.tolist()]
            episodes, first, rows = np.unique(sources, return_index=True, return_inverse=True)
            return _rows(await self.record.decide(replace(request, episodes=episodes, who=request.who[first])), rows)
        changes = [change for change in self.changes if change.at == request.turn]
        orders = {
            order.agent - request.first_agent: order.values
            for change in changes
            for order in change.forced
            if order.phase == request.phase.name and not order.as_recorded
        }
        forced = np.zeros_like(request.who)
        forced[:, list(orders)] = request.who[:, list(orders)]
        step = self.original.get((request.turn, request.phase.name))
        kept = _unchanged(request, *step) & ~forced if step else np.zeros_like(forced)
        told = [(range(item.first, item.stop), item.text) for change in changes for item in change.told]
        groups = [group for group in self.groups if group.role == request.phase.role]
        decisions = await decide(groups, replace(request, who=request.who & ~forced & ~kept, told=told))
        if step and kept.any():
            decisions = _where(kept, step[1], decisions)
        if not forced.any():
            return decisions
        values = request.blank_reply()
        for seat, order in orders.items():
            for name, value in order.items():
                values[name][:, seat] = value
        return replace(_where(forced, Decisions(values, forced), decisions), forced=forced)


def _unchanged(request: Request, original: Request, decisions: Decisions) -> Bools:
    """Return which of the asked agents answered in the original step, with the same view and the same luck."""
    keys = [each.draws.keys(request.turn, "reply") for each in (request, original)]
    same: Bools = request.who & original.who & (keys[0] == keys[1])[:, None]
    if decisions.forced is not None:
        same &= ~decisions.forced
    if request.view.keys() != original.view.keys():
        return np.zeros_like(same)
    for name, seen in request.view.items():
        then = original.view[name]
        equal = (seen == then) | ((seen != seen) & (then != then))  # NaN is a value that is not shown
        same &= equal.reshape(*equal.shape[:2], -1).all(axis=2)
    return same


def _rows(decisions: Decisions, rows: Array) -> Decisions:
    arrays = {name: item[rows] for name, item in vars(decisions).items() if isinstance(item, np.ndarray)}
    return replace(decisions, values={name: item[rows] for name, item in decisions.values.items()}, **arrays)


def _where(mask: Bools, chosen: Decisions, others: Decisions) -> Decisions:
    """Return `chosen` where the mask is true, and `others` elsewhere."""

    def text(first: Array | None, second: Array | None) -> Array | None:
        return None if first is None and second is None else np.where(mask, np.asarray(first), np.asarray(second))

    values = {name: np.where(mask, item, others.values[name]) for name, item in chosen.values.items()}
    texts = text(chosen.reasoning, others.reasoning), text(chosen.cause, others.cause)
    return Decisions(values, np.where(mask, chosen.ok, others.ok), *texts)
