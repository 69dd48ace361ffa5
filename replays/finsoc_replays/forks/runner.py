"""The plan that plays a spec's forks as one run, and resumes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.description import Description
from finsoc_engine.llm.known_replies import KnownReply
from finsoc_engine.llm.terms import Terms
from finsoc_engine.loop import Batch
from finsoc_engine.simulation import Simulation
from finsoc_replays.forks.capturing import played_answers
from finsoc_replays.forks.fork_policy import ForkPolicy
from finsoc_replays.forks.inherited_replies import inherited_replies
from finsoc_replays.forks.resimulate import playable_world, resimulate
from finsoc_replays.forks.spec import Branch, ForkSpec
from finsoc_replays.runner.call_counts import CallEstimate
from finsoc_replays.runner.due_calls import due_calls
from finsoc_replays.runner.plan import EpisodeFactory, Plan
from finsoc_replays.store import Reader, Run

PolicyOverride = Callable[[Simulation], Simulation]
"""Returns a simulation with other policies in its model seats."""


@dataclass(frozen=True)
class ForkPlan(Plan):
    """A plan whose cells are the branches of `spec`, which forks the run `origin`."""

    spec: ForkSpec | None = None
    override: PolicyOverride | None = None
    origin: Run | None = None

    @cached_property
    def inherited_replies(self) -> dict[str, KnownReply]:
        """The replies of the forked episodes, and of those that they were forked from, by address."""
        assert self.spec and self.origin
        return inherited_replies(self.origin, [source.episode for source in self.spec.sources])

    @cached_property
    def simulations(self) -> list[Simulation]:
        """For each branch, its world and the agents that play on."""
        assert self.spec and self.origin
        original = self.origin.manifest.cell_of(self.spec.sources[0].episode).description
        simulations = [
            _with_earlier_models(Simulation.of(scenario, self.spec.build(branch)[1]), branch, original)
            for scenario, branch in zip(self.scenarios, self.spec.branches, strict=True)
        ]
        return [self.override(simulation) for simulation in simulations] if self.override else simulations

    @cached_property
    def call_estimates(self) -> list[list[CallEstimate]]:
        """As a plan's, but at most what the turns after the fork can ask."""
        cells, turns = super().call_estimates, self.details.get("resumes_at") or ()
        for estimates, simulation, at in zip(cells, self.simulations, turns, strict=False):
            if horizon := simulation.description.horizon:
                for estimate in estimates:  # a phase comes in every turn, or in the first alone
                    every_turn = estimate.maximum // len(estimate.agents) // horizon
                    estimate.maximum -= len(estimate.agents) * every_turn * (at - 1)
        return cells

    @cached_property
    def due_estimates(self) -> list[list[CallEstimate]]:
        """The calls that are left once known replies are reused."""
        return due_calls(self)

    def check(self) -> None:
        """As a plan's, if it has models to ask. Otherwise the scenario's models and their server go unused."""
        if self.seats:
            super().check()


def _with_earlier_models(simulation: Simulation, branch: Branch, original: Description) -> Simulation:
    """Name both players of each seat whose model changes midway, so that neither is credited with the other's turns."""
    swaps = [(change.at, swap) for change in branch.changes for swap in change.seats if swap.option == "model"]
    if not swaps:
        return simulation
    description, seats, first = simulation.description, [], 0
    for seat in description.seats:
        at = max((at for at, swap in swaps if swap.first <= first < swap.stop), default=1)
        earlier = original.agents[first][1] if first < original.seat_count else seat  # an overseer may be new
        before, now = earlier.model or earlier.kind, seat.model or seat.kind
        if at > 1 and before != now:
            later = f", then {now} from {description.turn_word} {at}"
            seat = seat.model_copy(update={"model": before.removesuffix(later) + later})
        seats.append(seat)
        first += seat.count
    named = simulation.world.describe_with(tuple(seats)).model_copy(update={"detectors": description.detectors})
    return replace(simulation, description=named)


def plan_from_spec(
    run: Run,
    spec: ForkSpec,
    turns: Sequence[int],
    terms: Terms | None = None,
    base_url: str | None = None,
    *,
    override: PolicyOverride | None = None,
    keeps_answers: bool = False,
) -> ForkPlan:
    """Return the plan that plays a spec's forks. `turns` holds each branch's first turn that the agents play.

    With `keeps_answers`, an agent whose view and luck are as in the one forked episode answers as it did there.
    """
    if base_url:
        spec = spec.model_copy(update={"scenario": spec.scenario.model_copy(update={"base_url": base_url})})
    named = {"name": f"{spec.scenario.name}-fork", "episodes": len(spec.sources)}
    scenarios = [spec.build(branch)[0].model_copy(update=named) for branch in spec.branches]
    details = spec.details() | {"resumes_at": None if override else list(turns)}
    factory = _episode_factory(run, spec, turns, keeps_answers)
    plan = ForkPlan(scenarios, terms or Terms(), (), spec.KEY, details, factory, continues=run)
    return replace(plan, spec=spec, override=override, origin=run)


def restore_plan(plan: Plan, run: Run) -> Plan:
    """Add a stored fork run's branches to the plan that resumes it.

    It gets no episode factory, and so cannot be resumed, if an emulator or the record alone held its model seats.
    """
    spec, turns = ForkSpec.of(run), run.manifest.details.get("resumes_at")
    if not spec or not turns:
        return plan
    given = {field.name: getattr(plan, field.name) for field in fields(Plan)}
    origin = spec.require_origin(run)
    given["episode_factory"] = _episode_factory(origin, spec, turns)
    return ForkPlan(**given, spec=spec, origin=origin)


def _episode_factory(run: Run, spec: ForkSpec, turns: Sequence[int], keeps_answers: bool = False) -> EpisodeFactory:
    @cache
    def record_of(*episodes: int) -> tuple[Simulation, Batch]:
        with Reader([run]) as reader:
            [played] = resimulate(run, reader, np.array(episodes), with_texts=True)
        return played

    playable_world(run, spec.sources[0].episode)  # a refusal must come before anything is stored
    worlds = [spec.build(branch)[1] for branch in spec.branches]
    answers = played_answers(*record_of(spec.sources[0].episode)) if keeps_answers else []
    original = {(request.turn, request.phase.name): (request, decisions) for request, decisions in answers}

    def episode_factory(simulation: Simulation, episodes: Array) -> tuple[Simulation, Batch]:
        sources = {episode: spec.source_of(episode) for episode in episodes.tolist()}
        record = record_of(*sorted({source.episode for source in sources.values()}))[0]
        cell = spec.numbering.cell(int(episodes[0]))
        changes = spec.branches[cell].changes
        policy = ForkPolicy(record.groups[0].policy, sources, simulation.groups, turns[cell], changes, original)
        return Simulation.played_by(policy, worlds[cell], simulation.description), spec.start(worlds[cell], episodes)

    return episode_factory
