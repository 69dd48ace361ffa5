"""The experiment with the real models: every fork is an episode of one stored run."""

from dataclasses import replace

import numpy as np

from finsoc_engine.arrays import ratio
from finsoc_engine.errors import InputError
from finsoc_engine.models.terms import Terms
from finsoc_engine.society import Society
from finsoc_replays.lineage import Branch, Change, Lineage, Source
from finsoc_replays.running.branching import plan_of
from finsoc_replays.running.plan import Plan
from finsoc_replays.store import Reader, Run, Store
from finsoc_replays.store.columns import to_numpy
from finsoc_replays.threshold.causal import Question, Study
from finsoc_replays.threshold.groups import Group, group_with, groups_of
from finsoc_replays.threshold.rounds import Round

FORKS, MOST_FORKS = 10, 1_000
ROUNDS, SHARES = (1, 2, 3), (0.0, 0.2, 0.4, 0.6)


def live_plan(run: Run, question: Question, terms: Terms, base_url: str | None = None) -> Plan:
    """Cells take turns, so a spent budget leaves them with equally many forks."""
    forks = question.forks or FORKS
    if forks > MOST_FORKS:
        raise InputError(f"--live plays at most {MOST_FORKS:,} forks for each round and share.")
    if question.episode is None:
        parts = [part for group in groups_of([run]) for part in group.parts]
        if len(parts) > 1:
            raise InputError(f"--live takes one set-up, and run {run.id} has {len(parts)}. Choose an --episode.")
        part, episodes = parts[0], parts[0].episodes.tolist()
    else:
        part, episodes = group_with(run, question.episode)[1], [question.episode]
    if Society.of(part.scenario).batched:
        raise InputError(f"No model played run {run.id}, so there is nobody to ask. Leave out --live.")
    last = int(part.outcomes["turns"][np.isin(part.episodes, episodes)].max())
    rounds = sorted(set(question.rounds)) or [turn for turn in ROUNDS if turn <= last]
    if not 1 <= rounds[0] <= rounds[-1] <= last:
        raise InputError(
            f"Cannot fork at round {rounds[0] if rounds[0] < 1 else rounds[-1]}: there are rounds 1 to {last}."
        )
    changes = [Change(at=turn, commit=share) for turn in rounds for share in sorted(set(question.shares or SHARES))]
    places = [divmod(fork, len(episodes)) for fork in range(forks)]
    cells = len(run.manifest.cells)
    lineage = Lineage(
        run=run.id,
        scenario=part.scenario,
        sources=tuple(
            Source(episode=episodes[at], drawn_as=episodes[at] // cells, replicate=1 + lap) for lap, at in places
        ),
        branches=tuple(Branch(changes=(change,), redrawn_from=change.at) for change in changes),
    )
    plan = plan_of(run, lineage, [change.at for change in changes], terms, base_url=base_url)
    return replace(plan, details=plan.details | {"threshold": {"episode": question.episode}})


def is_live(run: Run) -> bool:
    return "threshold" in run.manifest.details and "fork" in run.manifest.details


def live_study(run: Run, target: float) -> tuple[Group, Study]:
    """Read a live experiment, finished or not. Invalid forks count for nothing."""
    lineage = Lineage.of(run)
    assert lineage
    origin, episodes = Store(run.folder.parent).find(lineage.run), [source.episode for source in lineage.sources]
    group, part = group_with(origin, episodes[0])
    forked = np.isin(part.episodes, episodes)
    only = replace(group, parts=[replace(part, outcomes={name: one[forked] for name, one in part.outcomes.items()})])
    changes = [branch.changes[0] for branch in lineage.branches]
    rounds, shares = sorted({one.at for one in changes}), sorted({one.commit or 0.0 for one in changes})
    question = Question(run.manifest.details["threshold"].get("episode"), target, len(episodes), rounds, shares)
    study = Study(only, question, live=True)
    with Reader([run]) as reader:
        ends = to_numpy(reader.sql("SELECT episode, success FROM raw_episodes WHERE valid"))
    source, cell = np.divmod(ends["episode"], len(changes))
    cells = np.searchsorted(part.episodes[forked], episodes)[source], *np.divmod(cell, len(shares))
    wins, trials = np.zeros((2, forked.sum(), len(rounds), len(shares)))
    np.add.at(wins, cells, ends["success"].astype(float))
    np.add.at(trials, cells, 1)
    for place, turn in enumerate(rounds):
        each = ratio(wins[:, place], trials[:, place], 0)
        study.add(Round(turn, study.roller.against_panic(turn), each, trials[:, place]))
    study.result.forks = int(trials.sum(axis=0).min())
    study.result.caveats.append(
        f"{len(source):,} of {run.manifest.episodes:,} live forks are finished and valid. They are run {run.id}."
    )
    return group, study
