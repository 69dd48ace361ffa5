"""The policy that decides for every seat of a fork: the record up to the fork, then forced answers and the agents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from finsoc_engine.arrays import Array, Bools
from finsoc_engine.description import Frozen
from finsoc_engine.llm.prompts import view_text
from finsoc_engine.loop import decide
from finsoc_engine.policy import Policy, Request
from finsoc_engine.simulation import PolicyGroup
from finsoc_engine.world import Decisions
from finsoc_replays.forks.spec import ForkChange, SourceEpisode

Steps = Mapping[tuple[int, str], tuple[Request, Decisions]]
"""By turn and phase, what one episode's agents saw and decided."""


@dataclass
class ForkPolicy(Policy[Frozen]):
    """Plays some episodes of one branch. `record` answers before turn `at`, and `groups` from then on.

    `sources` maps each episode to the recorded one that it forks. Wherever an agent has the same view and luck as in
    `original`, its answer there stands: that is for an emulator's seats, which have no addresses to tell them so.
    """

    record: Policy[Frozen]
    sources: Mapping[int, SourceEpisode]
    groups: Sequence[PolicyGroup]
    at: int
    changes: Sequence[ForkChange]
    original: Steps

    async def decide(self, request: Request) -> Decisions:
        """Return the decisions of one phase, with the forced ones marked."""
        sources = [self.sources[episode] for episode in request.episodes.tolist()]
        if request.turn < self.at:
            return await self._recorded(request, sources)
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
        texts = [(change.at, range(item.first, item.stop), item) for change in self.changes for item in change.told]
        told = [(at, agents, item.text) for at, agents, item in texts if not item.phase]
        now = request.turn, request.phase.name
        prompts = {agent: item.text for at, agents, item in texts if (at, item.phase) == now for agent in agents}
        groups = [group for group in self.groups if group.role == request.phase.role]
        shown = None if sources[0].shown_as is None else np.array([source.shown_as for source in sources])
        asked = replace(request, who=request.who & ~forced & ~kept, told=told, prompts=prompts, shown_episodes=shown)
        decisions = await decide(groups, asked)
        if step and kept.any():
            decisions = _where(kept, step[1], decisions)
        if not forced.any():
            return decisions
        values = request.blank_reply()
        for seat, order in orders.items():
            for name, value in order.items():
                values[name][:, seat] = value
        # Only the decision is forced, so the agent still says what it said.
        talks = request.inbox and request.inbox.conversation.columns(request.phase)
        message = (await self._recorded(request, sources)).message if talks else None
        return replace(_where(forced, Decisions(values, forced, message=message), decisions), forced=forced)

    async def _recorded(self, request: Request, sources: Sequence[SourceEpisode]) -> Decisions:
        numbers = [source.episode for source in sources]
        episodes, first, rows = np.unique(numbers, return_index=True, return_inverse=True)
        return _rows(await self.record.decide(replace(request, episodes=episodes, who=request.who[first])), rows)


def _unchanged(request: Request, original: Request, decisions: Decisions) -> Bools:
    """Return which of the asked agents answered in the original step, with the same view and the same luck."""
    same: Bools = request.who & original.who & (request.reply_keys == original.reply_keys)[:, None]
    if decisions.forced is not None:
        same &= ~decisions.forced
    row = int(same.any(axis=1).argmax())  # episodes of one branch that still have the original's luck are all alike
    for seat in np.flatnonzero(same[row]).tolist():
        same[:, seat] &= view_text(request.view_of(row, seat)) == view_text(original.view_of(0, seat))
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
    return Decisions(values, np.where(mask, chosen.ok, others.ok), *texts, message=text(chosen.message, others.message))
