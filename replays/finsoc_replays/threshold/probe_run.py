"""A run of probes: its plan, asking them lap by lap, and checking what it stored."""

import asyncio
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from finsoc_engine.agents.llm import ModelPolicy
from finsoc_engine.draws import Draws
from finsoc_engine.forking import ForkedWorld, Segment
from finsoc_engine.llm.call_types import Completion
from finsoc_engine.llm.parsing import ParsedReply
from finsoc_engine.llm.prompts import view_text
from finsoc_engine.llm.reply_outcome import outcome_of
from finsoc_engine.llm.seat_options import FUNCTION
from finsoc_engine.llm.terms import Terms
from finsoc_engine.loop import Step, decide
from finsoc_engine.policy import StoredViewRequest
from finsoc_engine.rows import decision_rows
from finsoc_engine.simulation import Simulation
from finsoc_replays.forks.emulator.probes import (
    MEMORY_PAIRS,
    MEMORY_PROBES,
    Probe,
    ProbeSpec,
    read_probes,
    shows_memory,
    stored_probes,
)
from finsoc_replays.forks.episode_groups import group_with
from finsoc_replays.runner.call_counts import CallEstimate, estimate_calls
from finsoc_replays.runner.plan import Plan, Search, model_policies
from finsoc_replays.runner.scheduler import Scheduler, raise_worst
from finsoc_replays.runner.stored_replies import read_calls
from finsoc_replays.store import Reader, Run, select
from finsoc_replays.threshold.causal import ExperimentRunner
from finsoc_replays.threshold.experiment import Question
from finsoc_replays.threshold.probe_choice import ProbeChooser


class _ProbePlan(Plan):
    @cached_property
    def due_estimates(self) -> list[list[CallEstimate]]:
        """The calls of an episode under a lock, so that a dry run shows and prices the prompts that probes send."""
        [scenario], world = self.scenarios, self.simulations[0].world
        share = next((share for share in self.details[ProbeSpec.KEY]["shares"] if 0 < share <= 0.5), 1 / 3)
        locked = ForkedWorld([Segment(1, world, scenario.mechanism), Segment(1, world, scenario.mechanism, share)])
        return [estimate_calls(Simulation.of(scenario, locked), scenario.seed, self.explanation_key, self.deployments)]


def probe_plan(run: Run, spec: ProbeSpec, terms: Terms, base_url: str | None = None) -> Plan:
    """Return the plan that probes one cell of a run. Each probe takes the place of an episode."""
    scenario = run.manifest.cells[spec.cell].scenario
    assert scenario
    named = {"name": f"{scenario.name}-probes", "episodes": spec.most} | ({"base_url": base_url} if base_url else {})
    scenarios, search = [scenario.model_copy(update=named)], Search(spec.most, partial(_probe, run, spec))
    return _ProbePlan(scenarios, terms, (), spec.KEY, spec.details(), continues=run, search=search)


def restore_plan(plan: Plan, run: Run) -> Plan:
    """Add a stored probe run's search to the plan that resumes it."""
    spec = ProbeSpec.read(run)
    return replace(plan, search=Search(spec.most, partial(_probe, spec.require_origin(run), spec)))


def function_seats(simulation: Simulation) -> list[int]:
    """Return the funders that Python functions play. Only those can remember: a model is told all that it knows."""
    return [
        seat
        for group in simulation.groups
        if group.role == simulation.description.seats[0].role
        and isinstance(group.policy, ModelPolicy)
        and group.policy.options.provider == FUNCTION
        for seat in range(group.seats.start, group.seats.stop)
    ]


async def _probe(origin: Run, spec: ProbeSpec, scheduler: Scheduler) -> None:
    """Ask the probes that were chosen before a resume, then the check for memory, and then laps until none is due."""

    def prepared() -> tuple[ProbeChooser, list[Probe], list[Probe]]:
        question = Question(spec.episode, spec.target, rounds=spec.rounds, shares=spec.shares)
        runner = ExperimentRunner(group_with(origin, spec.first_episode).of_cell(spec.cell), question)
        stored = stored_probes(runner.sample.setups[0])
        own = stored.pop(scheduler.run.id, [])
        return ProbeChooser(runner, spec.calls), [probe for probes in stored.values() for probe in probes], own

    chooser, earlier, own = await asyncio.to_thread(prepared)
    asker = _Asker(scheduler, own, len(earlier))
    await asker.ask([])
    if spec.check_memory and len(own) < MEMORY_PROBES and not any(probe.lock_turn for probe in own):
        seats = function_seats(scheduler.plan.simulations[0])
        check = await asyncio.to_thread(chooser.memory_check, seats, origin.manifest.episodes)
        for first in range(len(own), len(check), 2 * MEMORY_PAIRS):  # an agent's questions must come in order
            await asker.ask(check[first : first + 2 * MEMORY_PAIRS])
    while not shows_memory(own) and (lap := await asyncio.to_thread(chooser.next_lap, earlier, own)):
        await asker.ask(lap)


@dataclass
class _Asker:
    """Stores probes, and then their answers. A probe's number is its place in `probes`, which is kept up to date."""

    scheduler: Scheduler
    probes: list[Probe]
    earlier: int  # probes in other runs, so that no two have one address

    async def ask(self, new: list[Probe]) -> None:
        """Add probes, and get every answer that is lacking. Raises RunHaltedError at a cap."""
        if new:
            keys = "turn", "phase", "agent", "source", "lock_turn"
            rows = {key: np.array([getattr(probe, key) for probe in new]) for key in keys}
            rows["episode"] = len(self.probes) + np.arange(len(new))
            rows["view"] = np.array([json.dumps(probe.view) for probe in new], object)
            self.scheduler.call_log.write([("probes", rows)])
            await self.scheduler.commit()  # before any of their calls
            self.probes += new
        steps: dict[tuple[int, int], list[int]] = {}
        for number, probe in enumerate(self.probes):
            if probe.reply is None:
                steps.setdefault((probe.turn, probe.phase), []).append(number)
        await raise_worst(map(self._answer, steps.values()))

    async def _answer(self, numbers: list[int]) -> None:
        """Ask probes of one turn and phase."""
        [simulation], probes = self.scheduler.simulations, [self.probes[number] for number in numbers]
        description, turn, episodes = simulation.description, probes[0].turn, np.array(numbers, np.int32)
        phase = description.phases[probes[0].phase]
        first, sources = description.first_agent(phase.role), np.array([probe.source for probe in probes])
        who = np.arange(simulation.world.roles()[phase.role]) == np.array([[probe.agent - first] for probe in probes])
        draws = Draws.of(self.scheduler.plan.scenarios[0].seed, sources).redrawn(-1 - self.earlier - episodes, 1)
        asked = simulation.world, phase, turn, episodes, first, who
        views = [probe.view for probe in probes]
        request = StoredViewRequest(*asked, {}, {}, draws, shown_episodes=sources, views=views)
        groups = [group for group in simulation.groups if group.role == phase.role and who[:, group.seats].any()]
        decisions = await decide(groups, request)
        rows = decision_rows(description, episodes, turn, Step(phase, {}, who, decisions), decisions.values)
        self.scheduler.call_log.write([("decisions", rows)])
        values = {name: column[who].tolist() for name, column in decisions.values.items()}
        for row, (number, ok) in enumerate(zip(numbers, decisions.ok[who], strict=True)):
            reply = {name: column[row] for name, column in values.items()} if ok else {}
            self.probes[number] = replace(probes[row], reply=reply)


def probe_differences(run: Run, reader: Reader) -> Iterator[str]:
    """Yield a sentence for each probe whose prompt does not show its view, or whose answer is not its reply's."""
    probes, cell = read_probes(run), run.manifest.cells[0]
    assert cell.scenario
    templates = [
        policy.options.system_template + policy.options.turn_template
        for policy in model_policies(Simulation.of(cell.scenario))
    ]
    shows_view = all("$view" in template for template in templates)
    calls = sorted(read_calls(select(reader, "calls")), key=lambda call: call.attempt)
    last = {call[:4]: call for call in calls}
    if stray := select(reader, "decisions").count() - sum(probe.reply is not None for probe in probes):
        yield f"{stray:,} rows of decisions belong to no probe"
    for number, probe in enumerate(probes):
        call = last.get((number, probe.turn, probe.phase, probe.agent))
        if call and shows_view and view_text(probe.view) not in call.prompt:
            yield f"probe {number}: its prompt does not show its view"
        if probe.reply:
            completion = Completion(call.raw or "", call.stop, logprobs=call.logprobs) if call else Completion("")
            said = outcome_of(completion, cell.description.phases[probe.phase])
            if not isinstance(said, ParsedReply) or any(probe.reply[name] != said.values[name] for name in said.values):
                yield f"probe {number}: its answer is not the one in its reply"
        elif probe.reply is None and run.manifest.status == "complete":
            yield f"probe {number} was never asked"
