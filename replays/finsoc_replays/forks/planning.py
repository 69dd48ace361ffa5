"""Checking a user's request for a fork, and turning it into a plan. Nothing is stored before the checks pass."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from finsoc_engine.errors import InputError
from finsoc_engine.llm.terms import Terms
from finsoc_engine.scenario import with_class_names
from finsoc_engine.simulation import Simulation
from finsoc_replays.forks.emulator import ASK_THEM, episode_emulator
from finsoc_replays.forks.forced_decisions import check_forced, forced_decision
from finsoc_replays.forks.runner import PolicyOverride, plan_from_spec
from finsoc_replays.forks.spec import Branch, ForkChange, ForkSpec, SourceEpisode, check_share
from finsoc_replays.runner.job import Job
from finsoc_replays.runner.plan import Plan
from finsoc_replays.store import Reader, Run, Store, select

NEVER = 2**31


def fork(
    store: Store,
    run: Run,
    episode: int,
    at: int,
    commit: float | None = None,
    changes: Mapping[str, Any] | None = None,
    force: Mapping[str, str | int] | None = None,
) -> Run:
    """Play a stored episode again with a change from turn `at` on. The branch is episode 0 of a new run.

    `changes` holds `mechanism` or `params.NAME`; `force` maps agents to their answers in that turn.
    It calls no model: an emulator takes a model's seats.
    """
    return Job(fork_plan(run, episode, at, commit, changes, force), store).play()


def fork_plan(
    run: Run,
    episode: int,
    at: int,
    commit: float | None = None,
    changes: Mapping[str, Any] | None = None,
    force: Mapping[str, str | int] | None = None,
    live: Terms | None = None,
    base_url: str | None = None,
) -> Plan:
    """Return the plan of a `fork`, or raise InputError. With `live`, models are called under those terms."""
    finished = _check_fork_point(run, episode, at)
    check_share(commit or 0)
    for key in changes or {}:
        if key != "mechanism" and not key.startswith("params."):
            raise InputError(f"A fork can set `mechanism` or `params.NAME`, but not {key!r}.")
    change = ForkChange(at=at, settings=with_class_names(changes or {}), commit=commit)
    spec = _spec_with(run, episode, change)
    scenario, world = spec.build(spec.branches[0])
    world.check(spec.start(world, np.array([0])).draws)
    simulation = Simulation.of(scenario, world)
    if force:
        forced = tuple(forced_decision(simulation.description, str(who), str(said)) for who, said in force.items())
        change = change.model_copy(update={"forced": forced})
        spec = _spec_with(run, episode, change)
    if simulation.batched or (live and not (change.is_empty and finished)):
        later = [change.at for change in spec.branches[0].changes if change.settings and change.at > at]
        if later and not simulation.batched:  # a model is briefed once, on the last rules
            raise InputError(
                f"The rules of run {run.id} change at {simulation.description.turn_word} {later[-1]}, so models cannot "
                "play a fork of it from before then. Fork the run that it came from instead."
            )
        plan = plan_from_spec(run, spec, [at], live, base_url=base_url)
    elif change.is_empty and finished:  # a model would not answer twice alike, so the record stands throughout
        plan = plan_from_spec(run, spec, [NEVER], override=_without_agents)
    else:
        plan = plan_from_spec(run, spec, [at], override=_emulator_override(run, episode, change))
    if change.forced:
        check_forced(run, episode, plan, change)
    return plan


def _check_fork_point(run: Run, episode: int, at: int) -> bool:
    """Raise InputError if the episode cannot be forked at that turn. Return whether it is finished."""
    if run.manifest.world is None:
        raise InputError(f"Run {run.id} is an imported log: it has decisions, but no world to fork.")
    if any(seats.kind in ("emulator", "surrogate") for seats in run.manifest.cells[0].description.seats):
        raise InputError(f"An emulator played part of run {run.id}. Fork the run that it came from instead.")
    run.require_episode(episode)
    with Reader([run]) as reader:
        last = select(reader, "turns", episode=episode).last_turn()
        finished = select(reader, "episodes", episode=episode).exists()
    word = run.manifest.cell_of(episode).description.turn_word
    if not 1 <= at <= last:
        span = f"has {word}s 1 to {last}" if last else "was never begun"
        raise InputError(f"Cannot fork at {word} {at}: episode {episode} of run {run.id} {span}.")
    return finished


def _spec_with(run: Run, episode: int, change: ForkChange) -> ForkSpec:
    if earlier := ForkSpec.of(run):
        source, branch = earlier.source_of(episode), earlier.branch_of(episode)
        changes = tuple(sorted((*branch.changes, change), key=lambda change: change.at))
        source, branch = source.model_copy(update={"episode": episode}), branch.model_copy(update={"changes": changes})
        return ForkSpec(run=run.id, scenario=earlier.scenario, sources=(source,), branches=(branch,))
    scenario = run.manifest.cell_of(episode).scenario
    assert scenario
    source = SourceEpisode(episode=episode, drawn_as=run.manifest.numbering.replicate(episode))
    return ForkSpec(run=run.id, scenario=scenario, sources=(source,), branches=(Branch(changes=(change,)),))


def _without_agents(simulation: Simulation) -> Simulation:
    return replace(simulation, groups=())


def _emulator_override(run: Run, episode: int, change: ForkChange) -> PolicyOverride:
    """Return an override that seats an emulator for the models. Raise InputError if there can be none."""
    if change.settings:
        raise InputError(f"The record cannot say how models would answer under other rules. {ASK_THEM}")
    emulator = episode_emulator(run, episode)
    guessing = "" if emulator.has_seen_lock(change.commit or 0) else " (no agent has answered under such a lock)"
    label = f", then an emulator from round {change.at}{guessing}"

    def override(simulation: Simulation) -> Simulation:
        seats = tuple(
            seat.model_copy(update={"kind": "emulator", "model": seat.model + label}) if seat.model else seat
            for seat in simulation.description.seats
        )
        return replace(emulator.seated(simulation, episode), description=simulation.world.describe_with(seats))

    return override
