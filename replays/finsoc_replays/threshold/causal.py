"""The threshold by experiment: lock a share from a round on, in many forks, and count the successes."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import Any, Literal

import numpy as np

from finsoc_engine.arrays import Array, Bools, ratio
from finsoc_engine.errors import InputError
from finsoc_engine.society import Society
from finsoc_replays.statistics import wilson
from finsoc_replays.threshold import effort
from finsoc_replays.threshold.groups import Group
from finsoc_replays.threshold.rollouts import chances, in_panic
from finsoc_replays.threshold.sample import funding_world, sample_of
from finsoc_replays.threshold.surrogate import ASK_THEM, DOUBTFUL, Check, Surrogate
from finsoc_replays.threshold.surrogate import MOST_EPISODES as MOST_FITTED

TARGET = 0.8
MOST_FORKS = 100_000_000
MOST_EPISODES = 2_000
PANIC_FORKS = 200
RESAMPLES, REFITS = 400, 40

Method = Literal["direct", "surrogate", "live", "locking", "declined"]


@dataclass(frozen=True)
class Question:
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
        if self.forks is not None and not 1 <= self.forks <= MOST_FORKS:
            raise InputError(f"The number of forks must be from 1 to {MOST_FORKS:,}.")
        for share in self.shares:
            if not 0 <= share <= 1:
                raise InputError(
                    f"A committed share lies between 0 and 1, such as 0.4 for 40%, and {share:g} does not."
                )


@dataclass(frozen=True)
class Needed:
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
    needed: list[Needed] = field(default_factory=list)
    point_of_no_return: int | None = None  # the last round from which some share reaches the target; 0: none
    lost_alone_from: int | None = None  # from here on, left alone, the episode was as likely to fail as the target
    surrogate: Check | None = None
    caveats: list[str] = field(default_factory=list)

    @classmethod
    def declined(cls, group: Group, question: Question, why: str) -> "Experiment":
        names, nothing = (group.world, group.agents, group.mechanism, group.settings), np.zeros(0)
        return cls(*names, "declined", question.episode, 0, 0, question.target, [], nothing, nothing, caveats=[why])


class Study:
    """One group's experiment, and what it takes to fill it."""

    def __init__(self, group: Group, question: Question, live: bool = False) -> None:
        self._question = question
        slow = not live and any(
            not Society.of(one).batched for one in {p.set_up: p.scenario for p in group.parts}.values()
        )
        fitting, one = slow or question.surrogate, question.episode
        self._wanted = question.forks or min(effort.usual_forks(part.cell.description) for part in group.parts)
        most = MOST_FITTED if fitting else min(self._wanted, MOST_EPISODES) if one is None else 0
        self.sample = sample = sample_of(group, most, one, with_answers=fitting)
        self.subjects = np.ones(len(sample), bool) if one is None else np.arange(len(sample)) == sample.place_of(one)
        subjects = int(self.subjects.sum())
        rounds, shares = self._grid()
        self._forks = self.subjects * ceil(self._wanted / subjects)
        self.result = Experiment(
            *(group.world, group.agents, group.mechanism, group.settings, "live" if live else "direct", one, subjects),
            *(int(self._forks.sum()), question.target, rounds, shares, np.full((len(rounds), len(shares)), np.nan)),
        )
        self._societies = [track.society for track in sample.tracks]
        self._random = np.random.default_rng(0)
        self._refits: list[tuple[Array, list[Society]]] = []
        if fitting:
            self._stand_in(group, Surrogate(sample, question.surrogate))

    def _grid(self) -> tuple[list[int], Array]:
        settings = [funding_world(track.society).setting for track in self.sample.tracks]
        last = max(one.rounds for one in settings)
        if self._question.episode is not None:
            last = int(self.sample.turns[self.subjects][0])
        for turn in self._question.rounds:
            if not 1 <= turn <= last:
                raise InputError(f"Cannot fork at round {turn}: there are rounds 1 to {last}.")
        asked, funders = self._question, settings[0].funders
        rounds = sorted(set(asked.rounds)) or effort.usual_rounds(last)
        shares = np.unique(asked.shares) if asked.shares else effort.usual_shares(1 if asked.brief else funders)
        return rounds, shares

    def _stand_in(self, group: Group, surrogate: Surrogate) -> None:
        result, size = self.result, len(self.sample)
        if reason := surrogate.too_few():
            self.result = Experiment.declined(group, self._question, f"{reason} {ASK_THEM}")
            return
        if reason := surrogate.unfit(for_commitment=True):
            result.method = "locking"
            result.caveats.append(f"{reason} {ASK_THEM}")
            return
        result.method, result.surrogate = "surrogate", surrogate.check
        if unseen := sorted({name for society in self._societies for name in surrogate.unseen(society)}):
            result.caveats.append(
                f"The record has no answer in the phase {', '.join(unseen)}; rule agents stand in there."
            )
        if surrogate.check.straying > DOUBTFUL:
            result.caveats.append(f"{surrogate.check.success_rates}, so its threshold may be off. {ASK_THEM}")
        self._societies = surrogate.societies(surrogate.fits)
        if not self._question.brief:
            self._refits = [(one, surrogate.societies(surrogate.fitted(one))) for one in self._resampled(size, REFITS)]

    def _resampled(self, size: int, times: int) -> Array:
        return self._random.multinomial(size, np.full(size, 1 / size), times)

    def fill(self) -> Iterator[None]:
        """Roll out each round in turn. Where rounds were skipped, add those that the conclusions turn on."""
        result = self.result
        for turn in list(result.rounds):
            self._roll_out(turn)
            yield
        if result.lost_alone_from:
            hope = next(filter(self._hopeful_alone, range(result.rounds[-1], 0, -1)), 0)
            for turn in sorted({hope, hope + 1} - {0, *result.rounds}):
                self._insert(turn)
                yield
        while (last := result.point_of_no_return) and last != result.rounds[-1] and last + 1 not in result.rounds:
            self._insert((last + result.rounds[result.rounds.index(last) + 1]) // 2)
            yield

    def _hopeful_alone(self, turn: int) -> bool:
        """One episode's chance rises and falls, so no skipped round can be judged by its neighbours."""
        result = self.result
        if turn in result.rounds:
            chance = result.chance[result.rounds.index(turn), 0]
        else:
            chance = chances(self.sample, self._societies, turn, np.zeros(1), self._forks)[self.subjects].mean()
        return bool(chance > 1 - result.target + 1e-9)

    def _insert(self, turn: int) -> None:
        place = bisect(self.result.rounds, turn)
        self.result.rounds.insert(place, turn)
        self.result.chance = np.insert(self.result.chance, place, np.nan, axis=0)
        self._roll_out(turn)

    def _roll_out(self, turn: int) -> None:
        if self.result.method == "locking":
            self.add(turn, None)
        else:
            each = chances(self.sample, self._societies, turn, self.result.shares, self._forks)[self.subjects]
            self.add(turn, each, np.broadcast_to(self._forks[self.subjects, None], each.shape))

    def add(self, turn: int, each: Array | None, trials: Array | None = None) -> None:
        """Take a round's chances and numbers of forks, both shaped (episodes, shares)."""
        result, shares = self.result, self.result.shares

        def first(reached: Array) -> float | None:
            return float(shares[reached.argmax()]) if reached.any() else None

        running = self.subjects & (self.sample.turns >= turn)
        against_panic = self._against_panic(turn, running)
        guaranteed = first(against_panic >= 1) if running.any() else None
        share = low = high = None
        arithmetic = False
        if each is not None and trials is not None:
            chance = _mean(each, trials, np.ones(len(each)))
            result.chance[result.rounds.index(turn)] = chance
            least, most = self._bounds(turn, chance, each, trials, against_panic < 1)
            share, low, high = (first(one >= result.target - 1e-9) for one in (chance, most, least))
            settled = self.sample.success[self.subjects & ~running].sum()
            enough = first((settled + running.sum() * against_panic) / result.episodes >= result.target - 1e-9)
            arithmetic = bool(share and enough is not None and share >= enough)
        seen = result.surrogate.most_commitment_seen if result.surrogate else 1.0
        outside = share is not None and seen + 1e-9 < share
        names = result.world, result.agents, result.mechanism, result.method
        needed = Needed(*names, turn, share, low, high, guaranteed, arithmetic, outside, int(running.sum()))
        result.needed.insert(result.rounds.index(turn), needed)
        if len(result.needed) == len(result.rounds) and each is not None:
            self._conclude()

    def _against_panic(self, turn: int, running: Array) -> Array:
        chosen = running & (np.cumsum(running) <= PANIC_FORKS)
        if not chosen.any():
            return np.zeros(len(self.result.shares))
        societies = [in_panic(track.society) for track in self.sample.tracks]
        forks = chosen * ceil(PANIC_FORKS / chosen.sum())
        mean: Array = chances(self.sample, societies, turn, self.result.shares, forks)[chosen].mean(axis=0)
        return mean

    def _bounds(self, turn: int, chance: Array, each: Array, trials: Array, unsure: Bools) -> tuple[Array, Array]:
        """The 95% interval from resampled episodes, never narrower than the number of forks allows."""
        if self._refits:
            again = np.array([self._refitted(turn, each, unsure, *refit) for refit in self._refits])
            again += chance - again.mean(axis=0)  # refits share their few forks, and so one error
        else:
            again = _mean(each, trials, self._resampled(len(each), RESAMPLES))
        counts = trials.sum(axis=0)
        least, most = np.array([wilson(np.nan_to_num(p) * n, n) for p, n in zip(chance, counts, strict=True)]).T
        low, high = np.quantile(np.where(np.isnan(again), chance, again), [0.025, 0.975], axis=0)
        return np.fmin(least, low), np.fmax(most, high)

    def _refitted(self, turn: int, each: Array, unsure: Bools, counts: Array, societies: list[Society]) -> Array:
        """No refit is played for a share that holds even against a panic."""
        weights = counts if self._question.episode is None else self.subjects
        forks, again = (weights > 0) * ceil(self._wanted / 10 / np.count_nonzero(weights)), each.copy()
        again[:, unsure] = chances(self.sample, societies, turn, self.result.shares[unsure], forks)[self.subjects]
        chance: Array = weights[self.subjects] @ again / weights.sum()
        return chance

    def _conclude(self) -> None:
        result = self.result
        if self._question.rounds or self._question.shares:  # a part of the map cannot tell
            return
        saved = [one.round for one in result.needed if one.share is not None]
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
