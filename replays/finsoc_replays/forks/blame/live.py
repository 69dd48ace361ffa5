"""Blame by calling the models. One stored run has a cell for each fork that may be needed, and plays those that are."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
from pydantic import Field

from finsoc_engine.arrays import Array
from finsoc_engine.errors import InputError
from finsoc_engine.llm.terms import Terms
from finsoc_engine.loop import Batch, Turn
from finsoc_engine.simulation import Simulation
from finsoc_replays.forks import runner as fork_runner
from finsoc_replays.forks.blame.branches import Replacement, ReplacingPolicy
from finsoc_replays.forks.blame.record import START, Moment, Record
from finsoc_replays.forks.blame.result import Blame
from finsoc_replays.forks.blame.search import LARGE, CauseSearch
from finsoc_replays.forks.blame.suspects import Suspect
from finsoc_replays.forks.blame.voices import all_suspects, is_voice, mutes_of, suspect_name
from finsoc_replays.forks.capturing import played_turns
from finsoc_replays.forks.resimulate import resimulate
from finsoc_replays.forks.spec import Branch, ForkChange, ForkSpec, SourceEpisode
from finsoc_replays.runner.plan import Plan, Search
from finsoc_replays.runner.resume import resumed_plan
from finsoc_replays.runner.scheduler import Scheduler
from finsoc_replays.runner.stored_spec import StoredSpec
from finsoc_replays.store import Reader, Run, select
from finsoc_replays.store.columns import to_numpy

SIZES = (8, 16, 32, 48)
MOST_SUSPECTS, MOST_SUSPECTS_WITH_TALK = 4, 6
MOST_FULL_FORKS = 160  # after as many calls as these would take, no fork gets more than its first replicates


class BlameSpec(StoredSpec):
    """What a live experiment asks. Each branch is a cell."""

    KEY = "blame"

    episode: int = Field(ge=0)
    outcome: str
    suspects: tuple[Suspect, ...]
    branches: tuple[Replacement, ...]


class NotPlayedError(Exception):
    """The search needs the episodes that `args[0]` marks."""


class StoredForks:
    """`Forks` that reads an experiment's run, and raises NotPlayedError for what that lacks.

    Asked for over `most` replicates, it gives those that it has, and sets `limited` if any are missing.
    """

    sizes: Sequence[int] = SIZES

    def __init__(self, run: Run, spec: BlameSpec, record: Record, most: int) -> None:
        self._most, self.limited = most, False
        self._run, self._cells = run, {branch: cell for cell, branch in enumerate(spec.branches)}
        column = "success" if record.explains_failure else record.outcome.name
        with Reader([run]) as reader:
            ends = to_numpy(select(reader, "episodes").read("episode", "valid", column))
        self._played, self._outcomes = np.zeros(run.manifest.episodes, bool), np.full(run.manifest.episodes, np.nan)
        values = np.ma.filled(ends[column].astype(float), np.nan)
        self._played[ends["episode"]] = True
        self._outcomes[ends["episode"]] = np.where(ends["valid"], 1 - values if column == "success" else values, np.nan)
        self.invalid = int((~ends["valid"].astype(bool)).sum())

    def has(self, branch: Replacement) -> bool:
        """Whether the run has a cell for this fork."""
        return branch in self._cells

    def outcomes(self, branches: Sequence[Replacement], size: int) -> list[Array]:
        """Return the outcome of each fork's first `size` replicates. An invalid or missing one has NaN."""
        return [self._outcomes[episodes] for episodes in self._episodes(branches, size)]

    def turns(self, branch: Replacement) -> list[Turn]:
        """Return the turns of a fork's first few replicates."""
        with Reader([self._run]) as reader:
            [played] = resimulate(self._run, reader, self._episodes([branch], SIZES[0])[0])
        return played_turns(*played)[branch.moment.turn - 1 :]

    def _episodes(self, branches: Sequence[Replacement], size: int) -> list[Array]:
        episodes = [self._run.manifest.numbering.episode(self._cells[branch], np.arange(size)) for branch in branches]
        wanted = np.isin(np.arange(len(self._played)), episodes) & ~self._played
        if wanted.any() and size <= self._most:
            raise NotPlayedError(wanted)
        self.limited |= bool(wanted.any())
        return episodes


async def _play_search(spec: BlameSpec, record: Record, most_calls: int, scheduler: Scheduler) -> None:
    """Run the search on what is stored, play the forks that it lacked, and repeat until it lacks none."""

    def search() -> None:
        spent = sum(totals.calls for totals in scheduler.client.totals.values()) >= most_calls
        forks = StoredForks(scheduler.run, spec, record, SIZES[0 if spent else -1])
        CauseSearch(record, spec.suspects, forks, thrifty=True).run()

    while not scheduler.halts:
        try:
            return await asyncio.to_thread(search)
        except NotPlayedError as missing:
            await scheduler.play_episodes(missing.args[0])
            await scheduler.commit()
    return None


def live_plan(record: Record, terms: Terms, base_url: str | None = None) -> Plan | None:
    """Return the plan of a live experiment, or of the rest of a stored one. None if there is nothing to ask."""
    if record.agents.batched:
        raise InputError(f"No model played run {record.run.id}, so there is nobody to ask. Leave out --live.")
    if stored := find_experiment(record):
        return None if stored.status() == "complete" else resumed_plan(stored, terms)
    suspects = all_suspects(record)[: MOST_SUSPECTS_WITH_TALK if record.world.conversation else MOST_SUSPECTS]
    if not suspects:
        return None
    run, branches = record.run, _possible_branches(suspects)
    spec = BlameSpec(
        run=run.id, episode=record.episode, outcome=record.outcome.name, suspects=tuple(suspects), branches=branches
    )
    turns = [branch.moment.turn for branch in branches]
    forks = _fork_spec(record, branches)
    plan = fork_runner.plan_from_spec(run, forks, turns, terms, base_url)
    values = [
        {
            "from": _moment_text(record, moment),
            "replaced": (", ".join(_replaced_text(record, agent) for agent in agents) or "nobody")
            + ("" if onward else ", once"),
        }
        for moment, agents, onward in branches
    ]
    scenarios = [scenario.model_copy(update={"name": f"{run.manifest.name}-blame"}) for scenario in plan.scenarios]
    plan = replace(plan, scenarios=scenarios, values=values, details=plan.details | spec.details())
    return _with_search(plan, forks, spec, record)


def _moment_text(record: Record, moment: Moment) -> str:
    phase = record.description.phases[moment.phase].name if moment.phase >= 0 else "reading"
    return "the start" if moment == START else f"{moment.turn} {phase}"


def _replaced_text(record: Record, suspect: int) -> str:
    return suspect_name(record, suspect) + (" muted" if is_voice(record, suspect) else "")


def restore_plan(plan: Plan, run: Run) -> Plan:
    """Add a stored experiment's forks and search to the plan that resumes it."""
    spec = BlameSpec.read(run)
    record = Record(spec.require_origin(run), spec.episode, spec.outcome)
    return _with_search(fork_runner.restore_plan(plan, run), ForkSpec.read(run), spec, record)


def _with_search(plan: Plan, forks: ForkSpec, spec: BlameSpec, record: Record) -> Plan:
    def episode_factory(simulation: Simulation, episodes: Array) -> tuple[Simulation, Batch]:
        branch = spec.branches[forks.numbering.cell(int(episodes[0]))]
        policy = ReplacingPolicy(record, simulation, [branch], np.zeros(episodes[0] + 1, int))
        world = simulation.world
        return Simulation.played_by(policy, world, simulation.description), forks.start(world, episodes)

    model_seats = sum(seats.count for seats in record.description.seats if seats.model)
    calls = MOST_FULL_FORKS * model_seats * (record.description.horizon or len(record.turns))
    search = Search(calls, partial(_play_search, spec, record, calls))
    return replace(plan, episode_factory=episode_factory, search=search)


def _possible_branches(suspects: list[Suspect]) -> tuple[Replacement, ...]:
    """Each suspect alone, and each pair from the earlier one's moment. Larger groups are not tried live."""
    branches = [Replacement(START), *(Replacement(START, (suspect.agent,)) for suspect in suspects)]
    for suspect in suspects:
        later = sorted({other.agent for other in suspects if other.moment >= suspect.moment})
        groups = [group for size in (0, 1, 2) for group in combinations(later, size)]
        branches += [Replacement(suspect.moment, group) for group in groups if len(group) < 2 or suspect.agent in group]
        for moment in (suspect.moment._replace(turn=turn) for turn in suspect.turns):
            branches += [Replacement(moment), Replacement(moment, (suspect.agent,), onward=False)]
    return tuple(dict.fromkeys(branches))


def _fork_spec(record: Record, replacements: Sequence[Replacement]) -> ForkSpec:
    """Return the worlds and draws of these forks."""
    run, episode, changes = record.run, record.episode, tuple[ForkChange, ...]()
    scenario, drawn_as = record.cell.scenario, run.manifest.numbering.replicate(episode)
    if earlier := ForkSpec.of(run):
        scenario, source, changes = earlier.scenario, earlier.source_of(episode), earlier.branch_of(episode).changes
        if source.replicate or any(
            change.told or ((change.settings or change.seats) and change.at > 1) for change in changes
        ):
            raise InputError(
                f"Episode {episode} of run {run.id} has other luck, rules or prompts midway, so models cannot fork it."
            )
        drawn_as = source.drawn_as
    assert scenario
    sources = [SourceEpisode(episode=episode, drawn_as=drawn_as, replicate=1 + repeat) for repeat in range(SIZES[-1])]
    added = [ForkChange(at=fork.moment.turn, muted=mutes_of(record, *fork)) for fork in replacements]
    branches = [
        Branch(changes=tuple(sorted((*changes, last), key=lambda change: change.at)), redrawn_from=last.at)
        for last in added
    ]
    return ForkSpec(run=run.id, scenario=scenario, sources=tuple(sources), branches=tuple(branches))


def find_experiment(record: Record) -> Run | None:
    """Return the newest live experiment on this episode and outcome, from the store that holds it."""
    asked = record.episode, record.outcome.name
    return next((run for run, spec in BlameSpec.about(record.run) if (spec.episode, spec.outcome) == asked), None)


def read_experiment(run: Run, record: Record) -> Blame:
    """Return what a live experiment has found. One that is not finished gives the effects so far, and names nobody."""
    spec = BlameSpec.read(run)
    forks = StoredForks(run, spec, record, 0 if run.status() == "complete" else SIZES[-1])
    search, complete = CauseSearch(record, spec.suspects, forks, thrifty=True), True
    caveats = [f"{forks.invalid:,} forks are left out, since too many replies failed in them."] if forks.invalid else []
    try:
        search.run()
    except NotPlayedError:
        search.causes, search.last_straws, complete = [], [], False
    if forks.limited:
        caveats.append("It reached its limit of calls, so effects that were still unclear got no more replicates.")
    if complete and not search.causes and record.explains_failure:
        caveats.append(f"To save calls, effects under {100 * LARGE:.0f} points were not pursued.")
    return replace(Blame.of(record, search), forks=run.id, complete=complete, caveats=caveats)
