"""The threshold by experiment: lock a share from a round on, in many forks, and count the successes."""

import os
from bisect import bisect
from collections.abc import Iterator

import numpy as np

from finsoc_engine.arrays import Array, ratio
from finsoc_engine.cancellation import thread_map
from finsoc_engine.errors import InputError
from finsoc_engine.simulation import Simulation
from finsoc_replays.forks.emulator import MAX_EPISODES as MAX_FITTED
from finsoc_replays.forks.emulator import Emulator
from finsoc_replays.forks.episode_groups import EpisodeGroup
from finsoc_replays.forks.snapshots import funding_world, take_snapshots
from finsoc_replays.stats.intervals import effective_trials, wilson
from finsoc_replays.stats.resampling import INTERVAL_QUANTILES, resampled_clusters
from finsoc_replays.store import Reader
from finsoc_replays.threshold import defaults
from finsoc_replays.threshold.emulation import EmulatorReport
from finsoc_replays.threshold.experiment import SHORTFALL, Experiment, Question, RoundThreshold
from finsoc_replays.threshold.round_rollouts import EmulatorError, RolloutRunner, RoundChances

MAX_EPISODES = 2_000
PARALLEL_ROUNDS = min(os.cpu_count() or 1, 4)  # numpy holds the GIL too often for more to help
MIN_PARALLEL_CELLS = 1_000_000  # forks × shares × funders; smaller rounds lose more waiting for the GIL than they gain
RESAMPLES = 400


class ExperimentRunner:
    """Runs the experiment of one group of episodes. `fill` adds the rounds to `result`.

    An emulator takes the seats of models.
    """

    def __init__(self, group: EpisodeGroup, question: Question, reader: Reader | None = None) -> None:
        self._question = question
        scenarios = {part.setup_key: part.scenario for part in group.parts}.values()
        slow = any(not Simulation.of(scenario).batched for scenario in scenarios)
        fitting, episode = slow or question.surrogate, question.episode
        wanted = question.forks or min(defaults.default_forks(part.cell.description) for part in group.parts)
        most = MAX_FITTED if fitting else min(wanted, MAX_EPISODES) if episode is None else 0
        self.sample = sample = take_snapshots(group, most, episode, with_answers=fitting, reader=reader)
        self.subjects = np.ones(len(sample), bool) if episode is None else sample.episodes == episode
        rounds, shares = self._grid()
        self.rollout_runner = RolloutRunner(
            sample, self.subjects, shares, wanted, [setup.simulation for setup in sample.setups]
        )
        names = group.world, group.agents, group.mechanism, group.settings
        counts = int(self.subjects.sum()), int(self.rollout_runner.forks.sum())
        chance = np.full((len(rounds), len(shares)), np.nan)
        self.result = Experiment(*names, "direct", "agents", episode, *counts, question.target, rounds, shares, chance)
        self._emulating = fitting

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

    def seat_emulators(self, how_to_ask: str = "add --live", how_to_fork: str = "") -> None:
        """Fit an emulator to each set-up, where one is needed. Call it before `fill`.

        `how_to_ask` is the advice for a reader who wants the agents' own answers, and `how_to_fork` for one who wants
        real forks of agents that have shown no memory: by default, to add --memory to that.
        """
        if not self._emulating:
            return
        question, result = self._question, self.result
        emulators = [Emulator(self.sample, setup, everyone=question.surrogate) for setup in self.sample.setups]
        self.rollout_runner = self.rollout_runner.with_emulators(emulators, bounded=not question.brief)
        result.method, result.emulator = (
            "emulator",
            EmulatorReport.of(emulators, self.rollout_runner.simulations, how_to_ask),
        )
        result.answered_by = "both" if result.emulator.probes else "emulator"
        result.caveats += result.emulator.caveats(how_to_fork or f"{how_to_ask} --memory")

    def guarantees(self) -> dict[int, float]:
        """Return, by round, the smallest share that saves a failed episode even if everyone else runs."""
        rounds = [] if self.sample.success[self.subjects].all() else self.result.rounds
        saves = {turn: self.rollout_runner.against_panic(turn) >= 1 - 1e-9 for turn in rounds}
        return {turn: float(self.result.shares[saved.argmax()]) for turn, saved in saves.items() if saved.any()}

    def fill(self) -> Iterator[None]:
        """Roll out each round in turn. Where rounds were skipped, add those that the conclusions turn on."""
        result = self.result
        cells = result.forks * len(result.shares) * self.sample.setups[0].simulation.world.width()
        at_once = PARALLEL_ROUNDS if cells >= MIN_PARALLEL_CELLS else 1
        for first in range(0, len(result.rounds), at_once):
            for rolled in thread_map(self.rollout_runner.roll_out, result.rounds[first : first + at_once]):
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

    def add(self, rolled: RoundChances, bounds: tuple[Array, Array, Array] | None = None) -> None:
        """Add a round to the result. `bounds` holds each share's low, estimated and high chance, if they are known."""
        result, shares = self.result, self.result.shares
        turn, against_panic = rolled.turn, rolled.against_panic

        def first(chances: Array, level: float = result.target) -> float | None:
            reached = chances >= level - 1e-9
            return float(shares[reached.argmax()]) if reached.any() else None

        running = self.subjects & (self.sample.turns >= turn)
        chance = result.chance[result.rounds.index(turn)] = _mean(rolled.each, rolled.trials, np.ones(len(rolled.each)))
        least, chance, most = bounds or self.bounds(rolled, chance)
        safe, uncovered = (chance + least) / 2 if bounds else chance, np.zeros(len(shares), bool)
        if_covered = first(most), first(least)
        if error := self._emulator_error(rolled, chance):
            least, most = (
                chance - np.hypot(chance - least, error.margin),
                chance + np.hypot(most - chance, error.margin),
            )
            if_covered = first(most), first(least)
            least, most = least - error.drop, most + error.rise
            safe, uncovered = chance - error.drop - 0.75 * error.margin, error.drop + error.rise > SHORTFALL
        share = first(np.minimum(chance, safe + SHORTFALL))
        settled = self.sample.success[self.subjects & ~running].sum()
        enough = first((settled + running.sum() * against_panic) / result.episodes)
        low = first(most)  # a smaller share than `enough` may do unless this rules it out
        needed = RoundThreshold(
            *(result.world, result.agents, result.mechanism, result.method, result.answered_by, turn),
            share=share,
            estimate=first(chance),
            low=low,
            high=first(least),
            guaranteed=first(against_panic, 1) if running.any() else None,
            arithmetic=bool(share and enough is not None and (low or 0) >= enough),
            outside_record=bool(uncovered.any()) and (first(most), first(least)) != if_covered,
            uncovered=shares[uncovered].tolist(),
            running=int(running.sum()),
            chance_low=least.clip(0, 1).tolist(),
            chance_high=most.clip(0, 1).tolist(),
        )
        result.needed.insert(result.rounds.index(turn), needed)
        if len(result.needed) == len(result.rounds):
            self._conclude()

    def _emulator_error(self, rolled: RoundChances, chance: Array) -> EmulatorError | None:
        """An emulator that is known to be unlike the agents covers no view."""
        if not (rolled.error and self.result.emulator and self.result.emulator.unreliable):
            return rolled.error
        running = self.sample.turns[self.subjects] >= rolled.turn
        unsure, ended = rolled.against_panic < 1, (self.sample.success[self.subjects] & ~running).mean()
        return rolled.error._replace(drop=unsure * (chance - ended), rise=unsure * (ended + running.mean() - chance))

    def bounds(self, rolled: RoundChances, chance: Array) -> tuple[Array, Array, Array]:
        """Return `chance` between its 95% bounds: from resampled seeds, and never narrower than Wilson's."""
        keys, each, trials = self.sample.draw_keys[self.subjects], rolled.each, rolled.trials
        random = np.random.default_rng(rolled.turn)  # so that the other rounds that are asked for change nothing
        again = _mean(each, trials, resampled_clusters(keys, RESAMPLES, random))
        counts = trials.sum(axis=0)
        if len(keys) > 1 and not rolled.alike:
            effective = [effective_trials(*share, keys) for share in zip((each * trials).T, trials.T, strict=True)]
            # In round 1, a share that holds even against a panic would save any other episode too.
            counts = np.where((rolled.against_panic >= 1) & (rolled.turn == 1), counts, effective)
        least, most = np.array([wilson(p * n, n) for p, n in zip(np.nan_to_num(chance), counts, strict=True)]).T
        low, high = np.quantile(np.where(np.isnan(again), chance, again), INTERVAL_QUANTILES, axis=0)
        return np.fmin(least, low), chance, np.fmax(most, high)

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
