"""Playing forks as a run: the record up to the fork, and the agents from there on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.description import Frozen
from finsoc_engine.loop import Batch, decide
from finsoc_engine.models.terms import Terms
from finsoc_engine.policy import Policy, Request
from finsoc_engine.society import Society
from finsoc_engine.world import Decisions
from finsoc_replays.lineage import Forced, Lineage
from finsoc_replays.playback import playable_world, played_back
from finsoc_replays.running.plan import Plan, Stage
from finsoc_replays.store import Reader, Run, Store

Recast = Callable[[Society], Society]
"""Puts other policies in a society's seats."""


class Resumed(Policy[Frozen]):
    """Every seat of one forked episode."""

    def __init__(
        self, record: Society, source: int, society: Society, at: int, forced: dict[int, list[Forced]]
    ) -> None:
        self._record, self._source = record.groups[0].policy, np.array([source])
        self._groups, self._at, self._forced = society.groups, at, forced

    async def decide(self, request: Request) -> Decisions:
        if request.turn < self._at:
            return await self._record.decide(replace(request, episodes=self._source))
        orders = {
            one.agent - request.first_agent: one.values
            for one in self._forced.get(request.turn, ())
            if one.phase == request.phase.name and request.who[0, one.agent - request.first_agent]
        }
        forced = np.zeros_like(request.who)
        forced[:, list(orders)] = True
        groups = [group for group in self._groups if group.role == request.phase.role]
        own = await decide(groups, replace(request, who=request.who & ~forced))
        if not orders:
            return own
        values = {name: np.array(np.broadcast_to(column, forced.shape)) for name, column in own.values.items()}
        for seat, order in orders.items():
            for name, value in order.items():
                values[name][:, seat] = value
        return replace(own, values=values, ok=own.ok | forced, forced=forced)


@dataclass(frozen=True)
class ForkPlan(Plan):
    lineage: Lineage | None = None
    recast: Recast | None = None

    def _build_societies(self) -> list[Society]:
        assert self.lineage
        staged = [self.lineage.staged(branch) for branch in self.lineage.branches]
        societies = [Society.of(scenario, world) for scenario, (_, world) in zip(self.scenarios, staged, strict=True)]
        return [self.recast(society) for society in societies] if self.recast else societies

    def check(self) -> None:
        if not self.recast:  # which leaves the scenario's models and their server unused
            super().check()


def plan_of(
    run: Run,
    lineage: Lineage,
    turns: Sequence[int],
    terms: Terms | None = None,
    recast: Recast | None = None,
    base_url: str | None = None,
) -> ForkPlan:
    """`turns` says, for each branch, where the record gives way to the agents."""
    named = {"name": f"{lineage.scenario.name}-fork", "episodes": len(lineage.sources)}
    named |= {"base_url": base_url} if base_url else {}
    scenarios = [lineage.staged(branch)[0].model_copy(update=named) for branch in lineage.branches]
    last = [branch.changes[-1] for branch in lineage.branches]
    values = [{"at": one.at, "commit": one.commit} for one in last] if len(last) > 1 else []
    details = {"fork": lineage.model_dump(mode="json"), "resumes_at": None if recast else list(turns)}
    stage = _stage(run, lineage, turns)
    return ForkPlan(
        scenarios, terms or Terms(), values, "fork", details, stage, continues=run, lineage=lineage, recast=recast
    )


def resumed_stage(run: Run) -> Stage | None:
    """What an interrupted fork run plays, unless a surrogate or the record alone held its model seats."""
    lineage, turns = Lineage.of(run), run.manifest.details.get("resumes_at")
    return _stage(Store(run.folder.parent).find(lineage.run), lineage, turns) if lineage and turns else None


def as_fork(plan: Plan, run: Run) -> Plan:
    """The plan that resumes a run, in the changing worlds of its forks if it has any."""
    lineage = Lineage.of(run)
    given = {field.name: getattr(plan, field.name) for field in fields(Plan)}
    return ForkPlan(**given, lineage=lineage) if lineage else plan


def _stage(run: Run, lineage: Lineage, turns: Sequence[int]) -> Stage:
    @cache
    def record_of(episode: int) -> Society:
        with Reader([run]) as reader:
            [(society, _)] = played_back(run, reader, np.array([episode]), with_texts=True)
        return society

    playable_world(run, lineage.sources[0].episode)  # a refusal must come before anything is stored
    worlds = [lineage.staged(branch)[1] for branch in lineage.branches]

    def stage(society: Society, episodes: Array) -> tuple[Society, Batch]:
        [episode] = episodes.tolist()
        source, cell, forced = lineage.source_of(episode).episode, episode % len(worlds), dict[int, list[Forced]]()
        for change in lineage.branches[cell].changes:
            forced.setdefault(change.at, []).extend(change.forced)
        policy = Resumed(record_of(source), source, society, turns[cell], forced)
        return Society.played_by(policy, worlds[cell], society.description), lineage.start(worlds[cell], episodes)

    return stage
