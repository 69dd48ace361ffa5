"""The plan and policy that play forks as a run: recorded decisions up to the fork, then the agents."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.description import Frozen
from finsoc_engine.llm.known_replies import KnownReply
from finsoc_engine.llm.terms import Terms
from finsoc_engine.loop import Batch, decide
from finsoc_engine.policy import Policy, Request
from finsoc_engine.simulation import Simulation
from finsoc_engine.world import Decisions
from finsoc_replays.forks.inherited_replies import inherited_replies
from finsoc_replays.forks.resimulate import playable_world, resimulate
from finsoc_replays.forks.spec import ForcedDecision, ForkSpec
from finsoc_replays.runner.plan import EpisodeFactory, Plan
from finsoc_replays.store import Reader, Run, Store

PolicyOverride = Callable[[Simulation], Simulation]
"""Returns a simulation with other policies in its seats."""


class ForkPolicy(Policy[Frozen]):
    """Decides for every seat of a fork: from the record before turn `at`, then by forced answers and the agents."""

    def __init__(
        self, record: Simulation, source: int, simulation: Simulation, at: int, forced: dict[int, list[ForcedDecision]]
    ) -> None:
        self._record, self._source = record.groups[0].policy, np.array([source])
        self._groups, self._at, self._forced = simulation.groups, at, forced

    async def decide(self, request: Request) -> Decisions:
        if request.turn < self._at:
            return await self._record.decide(replace(request, episodes=self._source))
        orders = {
            decision.agent - request.first_agent: decision.values
            for decision in self._forced.get(request.turn, ())
            if decision.phase == request.phase.name and request.who[0, decision.agent - request.first_agent]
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
    spec: ForkSpec | None = None
    override: PolicyOverride | None = None
    origin: Run | None = None  # the run that is forked

    @cached_property
    def inherited_replies(self) -> dict[str, KnownReply]:
        assert self.spec and self.origin
        return inherited_replies(self.origin, [source.episode for source in self.spec.sources])

    @cached_property
    def simulations(self) -> list[Simulation]:
        assert self.spec
        staged = [self.spec.build(branch) for branch in self.spec.branches]
        simulations = [
            Simulation.of(scenario, world) for scenario, (_, world) in zip(self.scenarios, staged, strict=True)
        ]
        return [self.override(simulation) for simulation in simulations] if self.override else simulations

    def check(self) -> None:
        if not self.override:  # which leaves the scenario's models and their server unused
            super().check()


def plan_from_spec(
    run: Run,
    spec: ForkSpec,
    turns: Sequence[int],
    terms: Terms | None = None,
    override: PolicyOverride | None = None,
    base_url: str | None = None,
) -> ForkPlan:
    """Return the plan that plays a spec's forks. `turns` holds each branch's first turn that the agents play."""
    named = {"name": f"{spec.scenario.name}-fork", "episodes": len(spec.sources)}
    named |= {"base_url": base_url} if base_url else {}
    scenarios = [spec.build(branch)[0].model_copy(update=named) for branch in spec.branches]
    last = [branch.changes[-1] for branch in spec.branches]
    values = [{"at": change.at, "commit": change.commit} for change in last] if len(last) > 1 else []
    details = {"fork": spec.model_dump(mode="json"), "resumes_at": None if override else list(turns)}
    factory = _episode_factory(run, spec, turns)
    plan = ForkPlan(scenarios, terms or Terms(), values, "fork", details, factory, continues=run)
    return replace(plan, spec=spec, override=override, origin=run)


def restore_plan(plan: Plan, run: Run) -> Plan:
    """Add a stored fork run's branches to the plan that resumes it.

    It gets no episode factory, and so cannot be resumed, if an emulator or the record alone held its model seats.
    """
    spec, turns = ForkSpec.of(run), run.manifest.details.get("resumes_at")
    if not spec or not turns:
        return plan
    given = {field.name: getattr(plan, field.name) for field in fields(Plan)}
    origin = Store(run.folder.parent).find(spec.run)
    given["episode_factory"] = _episode_factory(origin, spec, turns)
    return ForkPlan(**given, spec=spec, origin=origin)


def _episode_factory(run: Run, spec: ForkSpec, turns: Sequence[int]) -> EpisodeFactory:
    @cache
    def record_of(episode: int) -> Simulation:
        with Reader([run]) as reader:
            [(simulation, _)] = resimulate(run, reader, np.array([episode]), with_texts=True)
        return simulation

    playable_world(run, spec.sources[0].episode)  # a refusal must come before anything is stored
    worlds = [spec.build(branch)[1] for branch in spec.branches]

    def episode_factory(simulation: Simulation, episodes: Array) -> tuple[Simulation, Batch]:
        [episode] = episodes.tolist()
        source, cell = spec.source_of(episode).episode, spec.numbering.cell(episode)
        forced: dict[int, list[ForcedDecision]] = {}
        for change in spec.branches[cell].changes:
            forced.setdefault(change.at, []).extend(change.forced)
        policy = ForkPolicy(record_of(source), source, simulation, turns[cell], forced)
        return Simulation.played_by(policy, worlds[cell], simulation.description), spec.start(worlds[cell], episodes)

    return episode_factory
