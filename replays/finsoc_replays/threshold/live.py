"""A threshold that calls the agents: by probes, or by real forks if they have memory."""

from collections.abc import Callable
from dataclasses import replace

from finsoc_engine.agents.llm import ModelPolicy
from finsoc_engine.errors import InputError
from finsoc_engine.llm.terms import Terms
from finsoc_engine.simulation import Simulation
from finsoc_replays.forks.emulator.fitting import TALK_OR_MEMORY
from finsoc_replays.forks.emulator.probes import (
    MEMORY_PAIRS,
    MEMORY_PROBES,
    ProbeSpec,
    read_probes,
    shows_memory,
    stored_probes,
)
from finsoc_replays.forks.spec import ForkSpec
from finsoc_replays.runner.plan import Plan
from finsoc_replays.store import Run
from finsoc_replays.threshold import defaults
from finsoc_replays.threshold.causal import ExperimentRunner
from finsoc_replays.threshold.experiment import TARGET, Question
from finsoc_replays.threshold.fork_search import search_plan, search_question
from finsoc_replays.threshold.probe_run import function_seats, probe_plan


def subject_of(run: Run, question: Question) -> tuple[Run, Question]:
    """For a run of probes or real forks, return the run that it is about, and its question in place of any default."""
    if spec := ProbeSpec.of(run):
        origin, cell = spec.require_origin(run), spec.cell
        asked = Question(spec.episode, spec.target, rounds=spec.rounds, shares=spec.shares)
    elif searched := search_question(run):
        forks = ForkSpec.read(run)
        origin, asked = forks.require_origin(run), searched
        cell = origin.manifest.numbering.cell(forks.sources[0].episode)
    else:
        return run, question
    if question.episode is None and question.cell is None:
        question = replace(question, episode=asked.episode, cell=cell if asked.episode is None else None)
    return origin, replace(
        question,
        target=asked.target if question.target == TARGET else question.target,
        rounds=question.rounds or asked.rounds,
        shares=question.shares or asked.shares,
        memory=asked.memory if question.memory is None else question.memory,
    )


def ask_agents(
    run: Run, question: Question, terms: Terms, play: Callable[[Plan], Run], base_url: str | None = None
) -> Run:
    """Have `play` make the calls that a question needs, and return their run, which `threshold` takes.

    Raises InputError, with nothing stored, if the question cannot be asked of this run.
    """
    run, question = subject_of(run, question)
    played = play(asking_plan(run, question, terms, base_url)).reloaded()
    if not ProbeSpec.of(played) or played.status() != "complete" or not shows_memory(read_probes(played)):
        return played
    rest = replace(question, memory=True, calls=(question.calls or defaults.CALLS) - MEMORY_PROBES)
    return play(asking_plan(run, rest, terms, base_url)).reloaded()


def asking_plan(run: Run, question: Question, terms: Terms, base_url: str | None = None) -> Plan:
    """Return the plan of a question's next calls: probes, or real forks if the agents are known to have memory."""
    groups = question.groups([run])
    parts = [part for group in groups for part in group.parts if question.episode in (None, *part.episodes.tolist())]
    if len(parts) > 1:
        raise InputError(f"--live takes one cell, and run {run.id} has {len(parts)}. Choose one, as with --cell 0.")
    simulation, first_episode = Simulation.of(parts[0].scenario), int(parts[0].episodes[0])
    if simulation.batched:
        raise InputError(f"No model played run {run.id}, so there is nobody to ask. Leave out --live.")
    group = groups[0].of_cell(cell := run.manifest.numbering.cell(first_episode))
    runner = ExperimentRunner(group, question)
    earlier = stored_probes(runner.sample.setups[0]).values()
    prompted = all(seats.policy.batched or isinstance(seats.policy, ModelPolicy) for seats in simulation.groups)
    if simulation.talks_or_remembers and question.memory is False:
        raise InputError(f"{TALK_OR_MEMORY} Leave out --no-memory.")
    memory = (
        not prompted
        or simulation.talks_or_remembers
        or (any(map(shows_memory, earlier)) if question.memory is None else question.memory)
    )
    calls = question.calls or defaults.CALLS
    if not memory:
        checked = any(
            sum(probe.reply is not None and not probe.lock_turn for probe in some) == MEMORY_PROBES for some in earlier
        )
        checking = question.memory is None and bool(function_seats(simulation)) and not checked
        if checking and calls < 2 * MEMORY_PROBES:
            raise InputError(
                f"Checking these agents for memory takes {MEMORY_PROBES} calls. Allow {2 * MEMORY_PROBES} or more, "
                "or say --memory or --no-memory."
            )
        spec = ProbeSpec(
            run=run.id,
            cell=cell,
            first_episode=first_episode,
            episode=question.episode,
            target=question.target,
            rounds=tuple(question.rounds),
            shares=tuple(question.shares),
            calls=question.calls,
            most=question.calls or defaults.CALLS * (3 if len(runner.result.rounds) > 1 else 1),
            check_memory=checking,
        )
        return probe_plan(run, spec, terms, base_url)
    # A fork cannot restore what a function kept of earlier rounds, so only the first is tried unless others are named.
    runner = ExperimentRunner(group, replace(question, rounds=question.rounds or (1,)))
    return search_plan(runner, calls, run.manifest.episodes + 2 * MEMORY_PAIRS, terms, base_url)
