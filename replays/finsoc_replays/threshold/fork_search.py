"""The threshold of agents who talk or remember: real forks, one at a time, each where the doubt is greatest."""

import asyncio
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np

from finsoc_engine.arrays import Array, ratio
from finsoc_engine.llm.terms import Terms
from finsoc_engine.policy import Request
from finsoc_engine.world import Decisions
from finsoc_replays.forks import runner as fork_runner
from finsoc_replays.forks.capturing import played_answers
from finsoc_replays.forks.emulator import Emulator
from finsoc_replays.forks.episode_groups import CellEpisodes, EpisodeGroup, group_of_cell
from finsoc_replays.forks.resimulate import resimulate
from finsoc_replays.forks.rollout import chances
from finsoc_replays.forks.snapshots import funding_world
from finsoc_replays.forks.spec import Branch, ForkChange, ForkSpec, SourceEpisode
from finsoc_replays.output.pages import counted
from finsoc_replays.runner.plan import Plan, Search
from finsoc_replays.runner.scheduler import Scheduler
from finsoc_replays.store import Reader, Run, select
from finsoc_replays.store.columns import to_numpy
from finsoc_replays.threshold.causal import ExperimentRunner
from finsoc_replays.threshold.defaults import default_shares
from finsoc_replays.threshold.experiment import TARGET, Question
from finsoc_replays.threshold.round_rollouts import RoundChances

MIN_FORK_CALLS = 25  # bounds the number of forks
LONG_FORK = 1.25  # another is begun only if so many times the mean one fits in the calls that are left
MAX_SKIPPED = 2_000
GUIDE_FORKS = 300
GUIDE_SPREAD, GUIDE_WEIGHT = 0.7, 0.9  # how far off an emulator's threshold usually is, in funders, and how often so
SLOPES = np.geomspace(0.5, 5, 6)  # of the log odds of success, for one more funder
SETTLED = 0.05  # the chance that the threshold is not the likeliest share


def search_plan(runner: ExperimentRunner, calls: int, taken: int, terms: Terms, base_url: str | None = None) -> Plan:
    """Return the plan of a search in an experiment's rounds and shares, in about `calls` calls.

    Its forks are numbered from `taken` on, so that a function does not mistake one for an episode that it knows.
    They have other luck than those of earlier searches, so no reply is bought twice.
    """
    result, part = runner.result, runner.sample.setups[0].parts[0]
    run, episodes = part.run, runner.sample.episodes[runner.subjects].tolist()
    changes = [ForkChange(at=turn, commit=share) for turn in result.rounds for share in result.shares.tolist()]
    earlier = [spec for _, spec in _searches(part)]
    first = 1 + max((spec.sources[-1].replicate for spec in earlier), default=0)
    taken = max([taken, *(len(spec.sources) * len(spec.branches) for spec in earlier)])
    skipped = min(ceil(taken / len(changes)), MAX_SKIPPED)
    sources = [
        SourceEpisode(episode=episode, drawn_as=run.manifest.numbering.replicate(episode), replicate=first + fork)
        for fork in range(skipped + max(calls // MIN_FORK_CALLS, len(episodes)))
        for episode in [episodes[fork % len(episodes)]]
    ]
    branches = tuple(Branch(changes=(change,), redrawn_from=change.at) for change in changes)
    spec = ForkSpec(run=run.id, scenario=part.scenario, sources=tuple(sources), branches=branches)
    plan = fork_runner.plan_from_spec(run, spec, [change.at for change in changes], terms, base_url)
    asked = {"episode": result.episode, "target": result.target, "calls": calls, "skipped": skipped}
    values = [{"at": change.at, "commit": change.commit} for change in changes] if len(changes) > 1 else []
    return _with_search(replace(plan, values=values, details=plan.details | {"threshold": asked}))


def _with_search(plan: Plan) -> Plan:
    """Return a plan of forks with the search that its details ask for, if any."""
    asked = plan.details.get("threshold", {})
    if "calls" not in asked:
        return plan
    return replace(plan, search=Search(asked["calls"], partial(_search, asked["calls"], asked["skipped"])))


def restore_plan(plan: Plan, run: Run) -> Plan:
    """Add a stored fork run's branches, and its search if it has one, to the plan that resumes it."""
    return _with_search(fork_runner.restore_plan(plan, run))


def search_question(run: Run) -> Question | None:
    """Return what a run of real forks asked, or None for a run of another kind."""
    if (asked := run.manifest.details.get("threshold")) is None or not (spec := ForkSpec.of(run)):
        return None
    changes = [branch.changes[0] for branch in spec.branches]
    rounds, shares = sorted({change.at for change in changes}), sorted({change.commit or 0 for change in changes})
    return Question(asked.get("episode"), asked.get("target", TARGET), rounds=rounds, shares=shares, memory=True)


def _searches(part: CellEpisodes) -> list[tuple[Run, ForkSpec]]:
    """Return the stored searches that fork a cell's episodes, newest first."""
    forks = ((run, spec) for run, spec in ForkSpec.about(part.run) if "threshold" in run.manifest.details)
    return [(run, spec) for run, spec in forks if spec.sources[0].episode in part.episodes]


def stored_forks(group: EpisodeGroup, question: Question) -> "RealForks | None":
    """Return the real forks of a group's searches that tried the rounds and shares in question, if any did.

    Unless the question names them, it has the newest one's shares, and every round in which those were tried.
    """
    for part in group.parts:
        tried = [
            (run, asked)
            for run, _ in _searches(part)
            if (asked := search_question(run)) and asked.episode == question.episode
            if set(question.rounds) <= set(asked.rounds) and set(question.shares) <= set(asked.shares)
            if run.manifest.summary.get("episodes") or run.has_writer() or run.status() == "complete"
        ]
        if tried:
            run, newest = tried[0]
            rounds = [turn for _, asked in tried if asked.shares == newest.shares for turn in asked.rounds]
            rounds, shares = list(question.rounds or rounds), question.shares or newest.shares
            return RealForks(run, Question(question.episode, question.target, rounds=rounds, shares=shares))
    return None


async def _search(calls: int, skipped: int, scheduler: Scheduler) -> None:
    question = search_question(scheduler.run)
    assert question
    forks, numbering = await asyncio.to_thread(RealForks, scheduler.run, question), scheduler.plan.numbering
    for _ in range(calls // MIN_FORK_CALLS + 1):
        await scheduler.commit()
        made, played = sum(total.calls for total in scheduler.client.totals.values()), scheduler.progress.done
        if played and made + LONG_FORK * made / played > calls:
            return
        if not (chosen := await asyncio.to_thread(forks.most_doubtful)):
            return
        cell, sources = chosen
        episodes = numbering.episode(cell, sources[sources >= skipped])
        finished = scheduler.progress.finished
        # A new source for each fork, but the one that an interruption left unfinished comes again.
        used = np.flatnonzero(finished.reshape(-1, len(scheduler.simulations)).any(axis=1))
        if not len(unused := episodes[~np.isin(numbering.replicate(episodes), used)]):
            return
        await scheduler.play_episodes(np.arange(len(finished)) == unused[0])
        if scheduler.halts:
            return


class RealForks:
    """The finished, valid forks of a search's run and of the other searches of its subject, in a question's grid."""

    def __init__(self, run: Run, question: Question) -> None:
        self._run, spec = run, ForkSpec.read(run)
        origin, sources = spec.require_origin(run), [source.episode for source in spec.sources]
        group = group_of_cell(origin, origin.manifest.numbering.cell(sources[0]))
        self.runner = runner = ExperimentRunner(group, question)
        self._places = np.array([runner.sample.place_of(episode) for episode in sources])
        self._against_panic = [runner.rollout_runner.against_panic(turn) for turn in runner.result.rounds]
        others = [other for other, _ in _searches(group.parts[0]) if other.id != run.id]
        self._others = [
            other for other in others if other.manifest.details["threshold"].get("episode") == question.episode
        ]
        self._earlier = [self._played(other) for other in self._others]

    def _played(self, run: Run) -> tuple[Array, list[tuple[Request, Decisions]]]:
        """Return one search's wins and trials, shaped (2, rounds, shares), and the answers in its forks."""
        spec, sample, result = ForkSpec.read(run), self.runner.sample, self.runner.result
        with Reader([run]) as reader:
            ends = to_numpy(select(reader, "episodes", valid=True).read("episode", "success", order=["episode"]))
            played = resimulate(run, reader, ends["episode"]) if len(ends["episode"]) else []
        counts, shares = np.zeros((2, *result.chance.shape)), result.shares.tolist()
        for episode, success in zip(ends["episode"].tolist(), ends["success"].tolist(), strict=True):
            change, place = spec.branch_of(episode).changes[0], sample.place_of(spec.source_of(episode).episode)
            if change.at in result.rounds and change.commit in shares and sample.turns[place] >= change.at:
                counts[:, result.rounds.index(change.at), shares.index(change.commit)] += success, 1
        return counts, [
            (replace(request, episodes=np.full(len(request.episodes), len(sample))), decisions)
            for simulation, batch in played
            for request, decisions in played_answers(simulation, batch)
        ]

    def _read(self) -> None:
        """Count the forks' outcomes, and fit an emulator to their answers and the record's, if any can be fitted."""
        sample, searches = self.runner.sample, [*self._earlier, self._played(self._run.reloaded())]
        [setup] = sample.setups
        self._wins, self._trials = np.sum([counts for counts, _ in searches], axis=0)
        answers = [answer for _, search_answers in searches for answer in search_answers]
        setup = replace(setup, answers=[*setup.answers, *answers])
        self._guide = None if setup.simulation.talks_or_remembers else Emulator(sample, setup, [], timed=True).seated()

    def _posterior(self, row: int) -> tuple[Array, Array]:
        """Return rising curves of the chance of success by share, for one round, and the probability of each.

        The forks' outcomes weigh them. The emulator only says where they are likely to cross the target.
        """
        from scipy.special import expit, logit

        runner, result, unsure = self.runner, self.runner.result, self._against_panic[row] < 1
        sample, turn = runner.sample, result.rounds[row]
        steps = result.shares / default_shares(funding_world(sample.setups[0].simulation).context.funders)[1]
        running = runner.subjects & (sample.turns >= turn)
        ended, playing = sample.success[runner.subjects & ~running].sum() / result.episodes, running.sum()
        if not playing:
            return np.full((1, len(steps)), ended), np.ones(1)
        needed = np.clip((result.target - ended) * result.episodes / playing, 0.02, 0.98)
        edges = np.append(steps, steps[-1] + 1)
        crossings = np.arange(-3.95, edges[unsure.sum()] + 1, 0.1)
        prior = np.full(len(crossings), (1 - GUIDE_WEIGHT) / np.ptp(crossings))
        if self._guide:
            guessed, forks = np.ones(len(steps)), running * ceil(GUIDE_FORKS / playing)
            guessed[unsure] = chances(sample, [self._guide], turn, result.shares[unsure], forks)[running].mean(axis=0)
            above = np.append(logit(np.clip(guessed, 0.02, 0.99)) - logit(needed), 1)
            at = int((above >= 0).argmax())
            centre = np.interp(0, above[at - 1 : at + 1], edges[at - 1 : at + 1]) if at else steps[0] - 0.5 - above[0]
            prior += GUIDE_WEIGHT * np.exp(-(((crossings - centre) / GUIDE_SPREAD) ** 2) / 2) / (2.5 * GUIDE_SPREAD)
        curves = expit(logit(needed) + SLOPES[:, None] * (steps - crossings[:, None, None])).clip(0.01, 0.995)
        fit = np.log(curves) @ (self._wins[row] * unsure) + np.log1p(-curves) @ (
            (self._trials[row] - self._wins[row]) * unsure
        )
        weights = (np.exp(fit - fit.max()) * prior[:, None]).ravel()
        curves = np.where(unsure, curves, 1).reshape(-1, len(steps))
        return ended + curves * playing / result.episodes, weights / weights.sum()

    def most_doubtful(self) -> tuple[int, Array] | None:
        """Return the cell to fork next, and the sources that it may fork. None if every round is settled."""
        self._read()
        result, doubts = self.runner.result, np.zeros(self._wins.shape)
        for row in range(len(doubts)):
            curves, weights = self._posterior(row)
            reaches = weights @ (curves >= result.target)
            doubt = np.minimum(reaches, 1 - reaches)
            doubts[row] = (doubt.sum() > SETTLED) * doubt / np.sqrt(1 + self._trials[row])
        if not doubts.any():
            return None
        turn = result.rounds[int(doubts.argmax()) // len(result.shares)]
        return int(doubts.argmax()), np.flatnonzero(self.runner.sample.turns[self._places] >= turn)

    def finish(self, how_to_ask: str = "add --live") -> ExperimentRunner:
        """Return the experiment, with every round filled in. Its map has the forks' own rates of success."""
        self._read()
        result, sample, subjects = self.runner.result, self.runner.sample, self.runner.subjects
        result.method, result.answered_by, result.forks = "live", "both", int(self._trials.sum())
        result.caveats.append(
            f"This rests on {counted(result.forks, 'real fork')}, stored as "
            f"{', '.join(run.id for run in (self._run, *self._others))}. Agents who talk or remember need those. "
            f"For more, while the share is in doubt, {how_to_ask}."
        )
        for row, turn in enumerate(result.rounds):
            curves, weights = self._posterior(row)
            least, chance, most = np.quantile(curves, [0.025, 0.5, 0.975], 0, weights=weights, method="inverted_cdf")
            ended = (sample.turns < turn)[subjects, None]
            each = np.where(ended, sample.success[subjects, None], ratio(self._wins[row], self._trials[row], 0))
            trials = np.broadcast_to(self._trials[row], each.shape)
            self.runner.add(RoundChances(turn, self._against_panic[row], each, trials), (least, chance, most))
        return self.runner
