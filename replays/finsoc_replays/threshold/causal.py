"""The threshold by experiment: lock a share from a round on, in many forks, and count the successes."""

import os
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from finsoc_engine.arrays import Array, ratio
from finsoc_engine.cancellation import thread_map
from finsoc_engine.errors import InputError
from finsoc_engine.simulation import Simulation
from finsoc_replays.forks.episode_groups import EpisodeGroup
from finsoc_replays.forks.snapshots import funding_world, take_snapshots
from finsoc_replays.forks.spec import check_share
from finsoc_replays.forks.surrogate import ASK_THEM, DOUBTFUL, Surrogate, SurrogateCheck
from finsoc_replays.forks.surrogate import MAX_EPISODES as MAX_FITTED
from finsoc_replays.stats.intervals import effective_trials, wilson
from finsoc_replays.stats.resampling import INTERVAL_QUANTILES, resampled_clusters
from finsoc_replays.threshold import defaults
from finsoc_replays.threshold.round_rollouts import Refits, RolloutRunner, RoundChances

TARGET = 0.8
MAX_FORKS = 100_000_000
MAX_EPISODES = 2_000
PARALLEL_ROUNDS = min(os.cpu_count() or 1, 4)  # numpy holds the GIL too often for more to help
RESAMPLES, REFITS = 400, 40

Method = Literal["direct", "surrogate", "live", "locking", "declined"]


@dataclass(frozen=True)
class Question:
    """What `threshold` measures: one episode or all, the chance of success to reach, and the grid to try."""

    episode: int | None = None
    target: float = TARGET
    forks: int | None = None  # for each round and share; left out, 1,000 or what takes a few seconds
    rounds: Sequence[int] = ()
    shares: Sequence[float] = ()
    surrogate: bool = False  # fit one even to rule agents, to see how well that works
    brief: bool = False  # only the shares 0 and 1, without refits: enough for the point of no return

    def __post_init__(self) -> None:
        if not 0 < self.target <= 1:
            raise InputError(f"The target is a chance above 0 and up to 1, such as 0.8, and {self.target:g} is not.")
        if self.forks is not None and not 1 <= self.forks <= MAX_FORKS:
            raise InputError(f"The number of forks must be from 1 to {MAX_FORKS:,}.")
        for share in self.shares:
            check_share(share)


@dataclass(frozen=True)
class RoundThreshold:
    """The smallest share that reaches the target from one round. None: no share tried does, or it is unknown."""

    world: str
    agents: str
    mechanism: str
    method: Method
    round: int
    share: float | None
    low: float | None
    high: float | None
    guaranteed: float | None  # saves every episode still running, even if all who can ask to leave at once
    arithmetic: bool  # the share would reach the target against such a panic too
    outside_record: bool  # more than any recorded agent saw, so a smaller share may do
    running: int  # episodes that had not ended


@dataclass
class Experiment:
    """Filled a round at a time. `chance` is shaped (rounds, shares), and NaN where not known."""

    world: str
    agents: str
    mechanism: str
    settings: dict[str, Any]
    method: Method
    episode: int | None
    episodes: int
    forks: int
    target: float
    rounds: list[int]
    shares: Array
    chance: Array
    needed: list[RoundThreshold] = field(default_factory=list)
    point_of_no_return: int | None = None  # the last round from which some share reaches the target; 0: none
    lost_alone_from: int | None = None  # from here on, left alone, the episode was as likely to fail as the target
    surrogate: SurrogateCheck | None = None
    caveats: list[str] = field(default_factory=list)

    @classmethod
    def declined(cls, group: EpisodeGroup, question: Question, why: str) -> "Experiment":
        names, nothing = (group.world, group.agents, group.mechanism, group.settings), np.zeros(0)
        return cls(*names, "declined", question.episode, 0, 0, question.target, [], nothing, nothing, caveats=[why])


class ExperimentRunner:
    """Runs the experiment of one group of episodes. `fill` adds the rounds to `result`."""

    def __init__(self, group: EpisodeGroup, question: Question, live: bool = False) -> None:
        self._question = question
        scenarios = {part.setup_key: part.scenario for part in group.parts}.values()
        slow = not live and any(not Simulation.of(scenario).batched for scenario in scenarios)
        fitting, episode = slow or question.surrogate, question.episode
        wanted = question.forks or min(defaults.default_forks(part.cell.description) for part in group.parts)
        most = MAX_FITTED if fitting else min(wanted, MAX_EPISODES) if episode is None else 0
        self.sample = sample = take_snapshots(group, most, episode, with_answers=fitting)
        self.subjects = np.ones(len(sample), bool) if episode is None else sample.episodes == episode
        rounds, shares = self._grid()
        self.rollout_runner = RolloutRunner(
            sample, self.subjects, shares, wanted, [setup.simulation for setup in sample.setups]
        )
        names = group.world, group.agents, group.mechanism, group.settings
        counts = int(self.subjects.sum()), int(self.rollout_runner.forks.sum())
        chance = np.full((len(rounds), len(shares)), np.nan)
        self.result = Experiment(
            *names, "live" if live else "direct", episode, *counts, question.target, rounds, shares, chance
        )
        self._random = np.random.default_rng(0)
        if fitting:
            self._use_surrogate(group, Surrogate(sample, question.surrogate))

    def _grid(self) -> tuple[list[int], Array]:
        settings = [funding_world(setup.simulation).context for setup in self.sample.setups]
        last = max(setting.rounds for setting in settings)
        if self._question.episode is not None:
            last = int(self.sample.turns[self.subjects][0])
        for turn in self._question.rounds:
            if not 1 <= turn <= last:
                raise InputError(f"Cannot fork at round {turn}: there are rounds 1 to {last}.")
        asked, funders = self._question, settings[0].funders
        rounds = sorted(set(asked.rounds)) or defaults.default_rounds(last)
        shares = np.unique(asked.shares) if asked.shares else defaults.default_shares(1 if asked.brief else funders)
        return rounds, shares

    def _use_surrogate(self, group: EpisodeGroup, surrogate: Surrogate) -> None:
        result = self.result
        if reason := surrogate.too_few():
            self.result = Experiment.declined(group, self._question, f"{reason} {ASK_THEM}")
            return
        if reason := surrogate.unfit(for_commitment=True):
            result.method, self.rollout_runner = "locking", replace(self.rollout_runner, simulations=None)
            result.caveats.append(f"{reason} {ASK_THEM}")
            return
        result.method, result.surrogate = "surrogate", surrogate.check
        if unseen := sorted({name for setup in self.sample.setups for name in surrogate.unseen(setup.simulation)}):
            result.caveats.append(
                f"The record has no answer in the phase {', '.join(unseen)}; rule agents stand in there."
            )
        if surrogate.check.straying > DOUBTFUL:
            result.caveats.append(f"{surrogate.check.success_rates}, so its threshold may be off. {ASK_THEM}")
        self.rollout_runner = replace(self.rollout_runner, simulations=surrogate.simulations(surrogate.fits))
        if not self._question.brief:
            counts = resampled_clusters(self.sample.draw_keys, REFITS, self._random)
            self.rollout_runner = replace(self.rollout_runner, refits=Refits(counts, surrogate.refitted(counts)))

    def fill(self) -> Iterator[None]:
        """Roll out each round in turn. Where rounds were skipped, add those that the conclusions turn on."""
        result = self.result
        for first in range(0, len(result.rounds), PARALLEL_ROUNDS):
            for rolled in thread_map(self.rollout_runner.roll_out, result.rounds[first : first + PARALLEL_ROUNDS]):
                self.add(rolled)
                yield
        if result.lost_alone_from:
            hope = next(filter(self._may_succeed_unlocked, range(result.rounds[-1], 0, -1)), 0)
            for turn in sorted({hope, hope + 1} - {0, *result.rounds}):
                self._insert(turn)
                yield
        while (last := result.point_of_no_return) and last != result.rounds[-1] and last + 1 not in result.rounds:
            self._insert((last + result.rounds[result.rounds.index(last) + 1]) // 2)
            yield

    def _may_succeed_unlocked(self, turn: int) -> bool:
        """Whether failure with nothing locked is less likely than the target. Other rounds cannot tell: it varies."""
        result = self.result
        if turn in result.rounds:
            chance = result.chance[result.rounds.index(turn), 0]
        else:
            chance = self.rollout_runner.chances(turn, np.zeros(1)).mean()
        return bool(chance > 1 - result.target + 1e-9)

    def _insert(self, turn: int) -> None:
        place = bisect(self.result.rounds, turn)
        self.result.rounds.insert(place, turn)
        self.result.chance = np.insert(self.result.chance, place, np.nan, axis=0)
        self.add(self.rollout_runner.roll_out(turn))

    def add(self, rolled: RoundChances) -> None:
        result, shares = self.result, self.result.shares
        turn, against_panic, each, trials = rolled.turn, rolled.against_panic, rolled.each, rolled.trials

        def first(reached: Array) -> float | None:
            return float(shares[reached.argmax()]) if reached.any() else None

        running = self.subjects & (self.sample.turns >= turn)
        guaranteed = first(against_panic >= 1) if running.any() else None
        share = low = high = None
        arithmetic = False
        if each is not None and trials is not None:
            chance = _mean(each, trials, np.ones(len(each)))
            result.chance[result.rounds.index(turn)] = chance
            least, most = self._bounds(rolled, chance, each, trials)
            share, low, high = (first(bound >= result.target - 1e-9) for bound in (chance, most, least))
            settled = self.sample.success[self.subjects & ~running].sum()
            enough = first((settled + running.sum() * against_panic) / result.episodes >= result.target - 1e-9)
            arithmetic = bool(share and enough is not None and share >= enough)
        seen = result.surrogate.most_commitment_seen if result.surrogate else 1.0
        outside = share is not None and seen + 1e-9 < share
        names = result.world, result.agents, result.mechanism, result.method
        needed = RoundThreshold(*names, turn, share, low, high, guaranteed, arithmetic, outside, int(running.sum()))
        result.needed.insert(result.rounds.index(turn), needed)
        if len(result.needed) == len(result.rounds) and each is not None:
            self._conclude()

    def _bounds(self, rolled: RoundChances, chance: Array, each: Array, trials: Array) -> tuple[Array, Array]:
        """The 95% interval from resampled seeds, never narrower than Wilson's for the effective number of forks."""
        keys = self.sample.draw_keys[self.subjects]
        if (refitted := rolled.refitted) is not None:
            again = refitted + (chance - refitted.mean(axis=0))  # refits share their few forks, and so one error
        else:
            again = _mean(each, trials, resampled_clusters(keys, RESAMPLES, self._random))
        counts = trials.sum(axis=0)
        if len(keys) > 1:
            effective = [effective_trials(*share, keys) for share in zip((each * trials).T, trials.T, strict=True)]
            # In round 1, a share that holds even against a panic would save any other episode too.
            counts = np.where((rolled.against_panic >= 1) & (rolled.turn == 1), counts, effective)
        least, most = np.array([wilson(np.nan_to_num(p) * n, n) for p, n in zip(chance, counts, strict=True)]).T
        low, high = np.quantile(np.where(np.isnan(again), chance, again), INTERVAL_QUANTILES, axis=0)
        return np.fmin(least, low), np.fmax(most, high)

    def _conclude(self) -> None:
        result = self.result
        if self._question.rounds or self._question.shares:  # a part of the map cannot tell
            return
        saved = [threshold.round for threshold in result.needed if threshold.share is not None]
        failed = result.episode is not None and not self.sample.success[self.subjects][0]
        if failed or result.rounds[-1] not in saved:
            result.point_of_no_return = max(saved, default=0)
        hopeful = np.flatnonzero(result.chance[:, 0] > 1 - result.target + 1e-9)
        lost = int(hopeful[-1]) + 1 if len(hopeful) else 0
        result.lost_alone_from = result.rounds[lost] if failed and lost < len(result.rounds) else None


def _mean(each: Array, trials: Array, counts: Array) -> Array:
    """Over the episodes that have forks, each counted as often as `counts` says."""
    tried = (trials > 0) * 1.0
    return ratio(counts @ (each * tried), counts @ tried)
