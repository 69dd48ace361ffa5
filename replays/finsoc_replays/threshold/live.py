"""Planning and reading a threshold experiment that calls the models. Each fork is an episode of one stored run."""

from dataclasses import replace

import numpy as np

from finsoc_engine.arrays import ratio
from finsoc_engine.errors import InputError
from finsoc_engine.llm.terms import Terms
from finsoc_engine.simulation import Simulation
from finsoc_replays.forks.episode_groups import EpisodeGroup, group_with, groups_of
from finsoc_replays.forks.runner import plan_from_spec
from finsoc_replays.forks.spec import Branch, ForkChange, ForkSpec, SourceEpisode
from finsoc_replays.runner.plan import Plan
from finsoc_replays.store import Reader, Run, Store, select
from finsoc_replays.store.columns import to_numpy
from finsoc_replays.threshold.causal import ExperimentRunner
from finsoc_replays.threshold.experiment import Question
from finsoc_replays.threshold.round_rollouts import RoundChances

FORKS, MAX_FORKS = 10, 1_000
ROUNDS, SHARES = (1, 2, 3), (0.0, 0.2, 0.4, 0.6)


def live_plan(run: Run, question: Question, terms: Terms, base_url: str | None = None) -> Plan:
    """Return the plan of an experiment that calls the models. If it stops early, all cells have as many forks."""
    forks = question.forks or FORKS
    if forks > MAX_FORKS:
        raise InputError(f"--live plays at most {MAX_FORKS:,} forks for each round and share.")
    if question.episode is None:
        parts = [part for group in groups_of([run]) for part in group.parts]
        if len(parts) > 1:
            raise InputError(f"--live takes one set-up, and run {run.id} has {len(parts)}. Choose an --episode.")
        part, episodes = parts[0], parts[0].episodes.tolist()
    else:
        part, episodes = group_with(run, question.episode)[1], [question.episode]
    if Simulation.of(part.scenario).batched:
        raise InputError(f"No model played run {run.id}, so there is nobody to ask. Leave out --live.")
    last = int(part.outcomes["turns"][np.isin(part.episodes, episodes)].max())
    rounds = sorted(set(question.rounds)) or [turn for turn in ROUNDS if turn <= last]
    if not 1 <= rounds[0] <= rounds[-1] <= last:
        raise InputError(
            f"Cannot fork at round {rounds[0] if rounds[0] < 1 else rounds[-1]}: there are rounds 1 to {last}."
        )
    changes = [ForkChange(at=turn, commit=share) for turn in rounds for share in sorted(set(question.shares or SHARES))]
    places = [divmod(fork, len(episodes)) for fork in range(forks)]
    numbering = run.manifest.numbering
    spec = ForkSpec(
        run=run.id,
        scenario=part.scenario,
        sources=tuple(
            SourceEpisode(episode=episodes[at], drawn_as=numbering.replicate(episodes[at]), replicate=1 + repeat)
            for repeat, at in places
        ),
        branches=tuple(Branch(changes=(change,), redrawn_from=change.at) for change in changes),
    )
    plan = plan_from_spec(run, spec, [change.at for change in changes], terms, base_url=base_url)
    return replace(plan, details=plan.details | {"threshold": {"episode": question.episode}})


def is_live(run: Run) -> bool:
    return "threshold" in run.manifest.details and "fork" in run.manifest.details


def read_live_experiment(run: Run, target: float) -> tuple[EpisodeGroup, ExperimentRunner]:
    """Read a live experiment, finished or not. Invalid forks count for nothing."""
    spec = ForkSpec.of(run)
    assert spec
    origin, episodes = Store(run.folder.parent).find(spec.run), [source.episode for source in spec.sources]
    group, part = group_with(origin, episodes[0])
    forked = np.isin(part.episodes, episodes)
    only = replace(
        group, parts=[replace(part, outcomes={name: outcome[forked] for name, outcome in part.outcomes.items()})]
    )
    changes = [branch.changes[0] for branch in spec.branches]
    rounds, shares = sorted({change.at for change in changes}), sorted({change.commit or 0.0 for change in changes})
    question = Question(run.manifest.details["threshold"].get("episode"), target, len(episodes), rounds, shares)
    runner = ExperimentRunner(only, question, live=True)
    with Reader([run]) as reader:
        ends = to_numpy(select(reader, "episodes", valid=True).read("episode", "success"))
    source, cell = run.manifest.numbering.replicate(ends["episode"]), run.manifest.numbering.cell(ends["episode"])
    cells = np.searchsorted(part.episodes[forked], episodes)[source], *np.divmod(cell, len(shares))
    wins, trials = np.zeros((2, forked.sum(), len(rounds), len(shares)))
    np.add.at(wins, cells, ends["success"].astype(float))
    np.add.at(trials, cells, 1)
    for place, turn in enumerate(rounds):
        each = ratio(wins[:, place], trials[:, place], 0)
        runner.add(RoundChances(turn, runner.rollout_runner.against_panic(turn), each, trials[:, place]))
    runner.result.forks = int(trials.sum(axis=0).min())
    runner.result.caveats.append(
        f"{len(source):,} of {run.manifest.episodes:,} live forks are finished and valid. They are run {run.id}."
    )
    return group, runner
