"""Checking a user's request for a fork, and turning it into a plan. Nothing is stored before the checks pass."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from finsoc_engine.errors import InputError
from finsoc_engine.llm.terms import Terms
from finsoc_engine.scenario import with_class_names
from finsoc_engine.simulation import Simulation
from finsoc_replays.forks.answering import with_answers
from finsoc_replays.forks.emulator.probes import ProbeSpec
from finsoc_replays.forks.forced_decisions import (
    check_asked,
    edited_prompt,
    forced_decision,
    is_recorded,
    muted_voice,
    told_text,
)
from finsoc_replays.forks.runner import plan_from_spec
from finsoc_replays.forks.seat_changes import seat_change
from finsoc_replays.forks.spec import Branch, ForkChange, ForkSpec, SourceEpisode, check_share
from finsoc_replays.runner.job import Job
from finsoc_replays.runner.plan import Plan
from finsoc_replays.store import Reader, Run, Store, select

MAX_REPEATS = 10_000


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

    The arguments are those of `fork_change`. It calls no model: an emulator takes a model's seats.
    """
    change = fork_change(run, episode, at, commit, changes, force)
    return Job(experiment_plan(run, episode, [change]), store).play()


def fork_change(
    run: Run,
    episode: int,
    at: int,
    commit: float | None = None,
    changes: Mapping[str, Any] | None = None,
    force: Mapping[str, str | int] | None = None,
    *,
    tell: Mapping[str, str] | None = None,
    mute: Sequence[str | int] = (),
    prompt: Mapping[str, str] | None = None,
) -> ForkChange:
    """Read a change to a stored episode at turn `at`, or raise InputError.

    `changes` holds `mechanism`, `params.NAME`, `model`, `llm.KEY` or `AGENT.KEY`. `force` maps agents to their answers
    in that turn, `tell` to a text for their prompts in it, and `prompt` to the whole prompt of their main decision.
    Nobody reads those in `mute` from then on.
    """
    _check_fork_point(run, episode, at)
    check_share(commit or 0)
    given, description = with_class_names(changes or {}), run.manifest.cell_of(episode).description
    settings = {key: value for key, value in given.items() if key == "mechanism" or key.startswith("params.")}
    if settings and len(given) > len(settings):  # a new mechanism may bring a seat
        spec = _spec_with(run, episode, [ForkChange(at=at, settings=settings)])
        description = Simulation.of(*spec.build(spec.branches[0])).description
    seats = [seat_change(description, key, value) for key, value in given.items() if key not in settings]
    # A model comes before its options, and a change for all before one for a few.
    seats.sort(key=lambda seat: (seat.option != "model", seat.first - seat.stop))
    swapped = [
        seat for seat in seats if seat.option == "model" and seat.value != description.agents[seat.first][1].model
    ]
    if not swapped and any(seat.option == "base_url" for seat in seats):
        raise InputError("A new base_url needs a model of another name. For a server that has moved, use --base-url.")
    change = ForkChange(at=at, settings=settings, commit=commit, seats=tuple(seats))
    spec = _spec_with(run, episode, [change])
    scenario, world = spec.build(spec.branches[0])
    world.check(spec.draws(np.array([0])))
    description = Simulation.of(scenario, world).description
    forced = tuple(forced_decision(description, str(who), str(said)) for who, said in (force or {}).items())
    told = tuple(told_text(description, str(who), text) for who, text in (tell or {}).items())
    told += tuple(edited_prompt(description, str(who), text) for who, text in (prompt or {}).items())
    muted = tuple(muted_voice(description, world.conversation, str(who), at) for who in mute)
    if not (change.changes_prompts or commit or told or muted) and all(
        is_recorded(run, episode, at, decision) for decision in forced
    ):
        forced = tuple(decision.model_copy(update={"as_recorded": True}) for decision in forced)
    return change.model_copy(update={"forced": forced, "told": told, "muted": muted})


def experiment_plan(
    run: Run,
    episode: int,
    changes: Sequence[ForkChange],
    *,
    repeats: int | None = None,
    live: Terms | None = None,
    base_url: str | None = None,
    future: int = 0,
) -> Plan:
    """Return the plan of one run whose cell k is the episode with `changes[k]`, or raise InputError.

    With `repeats`, each is played so often with new luck, and so is an unchanged control, in the cells after them.
    Changes share a control if their luck is new from the same turn. `queries.fork_effect` reads the result.
    A `future` other than 0 plays each once, with the new luck of the replicate of that number.
    """
    if not 0 <= future <= MAX_REPEATS or (future and repeats):
        raise InputError(f"A future has a number up to {MAX_REPEATS:,}, and is played once, with no repeats.")
    if repeats is not None and not 1 <= repeats <= MAX_REPEATS:
        raise InputError(f"A fork is repeated 1 to {MAX_REPEATS:,} times, not {repeats:,}.")
    spec = _spec_with(run, episode, changes, repeats, future)
    turns = [change.at for change in changes] + [branch.redrawn_from for branch in spec.branches[len(changes) :]]
    plan = plan_from_spec(run, spec, turns, live, base_url)
    if base_url and not plan.seats:
        raise InputError("A base URL is given, but no seat holds a model. Name one with --set model=PROVIDER:NAME.")
    for cell, change in enumerate(changes):
        if change.forced or change.told:
            check_asked(run, episode, plan, change, cell)
    plan, answered_by = with_answers(plan, changes, turns, is_live=live is not None)
    values = [{"at": change.at, "branch": str(change)} for change in changes]
    values += [{"at": turn, "branch": "control"} for turn in turns[len(changes) :]]
    return replace(plan, values=values if len(values) > 1 else (), details=plan.details | {"answered_by": answered_by})


def _check_fork_point(run: Run, episode: int, at: int) -> None:
    """Raise InputError if the episode cannot be forked at that turn."""
    if run.manifest.world is None:
        raise InputError(f"Run {run.id} is an imported log: it has decisions, but no world to fork.")
    if any(seats.kind in ("emulator", "surrogate") for seats in run.manifest.cells[0].description.seats):
        raise InputError(f"An emulator played part of run {run.id}. Fork the run that it came from instead.")
    if spec := ProbeSpec.of(run):
        raise InputError(f"Run {run.id} holds probes, and no episodes. Fork the run that it probed, {spec.run}.")
    run.require_episode(episode)
    with Reader([run]) as reader:
        last = select(reader, "turns", episode=episode).last_turn()
    word = run.manifest.cell_of(episode).description.turn_word
    if not 1 <= at <= last:
        span = f"has {word}s 1 to {last}" if last else "was never begun"
        raise InputError(f"Cannot fork at {word} {at}: episode {episode} of run {run.id} {span}.")


def _spec_with(
    run: Run, episode: int, changes: Sequence[ForkChange], repeats: int | None = None, future: int = 0
) -> ForkSpec:
    """Return the spec of these branches. Where the episode is a fork itself, each keeps that fork's changes."""
    scenario, base = run.manifest.cell_of(episode).scenario, Branch(changes=())
    source = SourceEpisode(episode=episode, drawn_as=run.manifest.numbering.replicate(episode), shown_as=episode)
    if earlier := ForkSpec.of(run):
        scenario, base = earlier.scenario, earlier.branch_of(episode)
        source = earlier.source_of(episode).model_copy(update={"episode": episode})
    assert scenario

    def branch(change: ForkChange, redrawn_from: int, control: int | None = None) -> Branch:
        in_order = tuple(sorted((*base.changes, change), key=lambda change: change.at))
        return Branch(changes=in_order, redrawn_from=redrawn_from, control=control)

    if not (repeats or future):
        branches = tuple(branch(change, base.redrawn_from) for change in changes)
        return ForkSpec(run=run.id, scenario=scenario, sources=(source,), branches=branches)
    starts = sorted({change.redrawn_from for change in changes})
    if source.replicate and starts[-1] > base.redrawn_from:
        raise InputError(
            f"Episode {episode} of run {run.id} is a replicate itself, so its later luck cannot be drawn anew. "
            "Leave out --repeats and --future, or fork the run that it came from."
        )
    if future:
        branches = tuple(branch(change, change.redrawn_from) for change in changes)
        source = source.model_copy(update={"replicate": future})
        return ForkSpec(run=run.id, scenario=scenario, sources=(source,), branches=branches)
    branches = tuple(
        branch(change, change.redrawn_from, len(changes) + starts.index(change.redrawn_from)) for change in changes
    )
    controls = tuple(branch(ForkChange(at=start), start) for start in starts)
    # The episode's own luck is left out: it was chosen for its outcome.
    numbers = [number for number in range(1, (repeats or 0) + 2) if number != source.replicate][:repeats]
    sources = tuple(source.model_copy(update={"replicate": number}) for number in numbers)
    return ForkSpec(run=run.id, scenario=scenario, sources=sources, branches=branches + controls)
