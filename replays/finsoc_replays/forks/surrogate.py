"""A statistical model that answers in place of language models, fitted to a run's recorded decisions alone."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, sqrt
from typing import Any

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.description import Frozen, Phase
from finsoc_engine.policy import Policy, Request
from finsoc_engine.simulation import PolicyGroup, Simulation
from finsoc_engine.world import Decisions
from finsoc_engine.worlds.funding.base import FundingWorld
from finsoc_engine.worlds.funding.rule_agents import logistic
from finsoc_replays.forks.rollout import chances
from finsoc_replays.forks.snapshots import Snapshots, funding_world
from finsoc_replays.stats.logistic import LogisticFit, TrainingRows, fit

MIN_EPISODES = 5
MIN_WITNESSES = 3  # episodes in which an agent saw the commitment change
MAX_EPISODES = 300
WORST_ERROR = 0.2
FOLDS = 5
CHECK_FORKS = 500
CLOSE_ENOUGH = 0.1  # between its success rate and the record's
DOUBTFUL, WRONG = 2, 3.3  # a wider gap, in standard errors
ASK_THEM = "To ask the models themselves, add --live."
COMMITMENT = 3  # its place among the features

Key = tuple[str, str, str]
"""Who answers, in which phase, and which value of the reply."""


@dataclass(frozen=True)
class SurrogateCheck:
    """Errors are mean absolute ones, on later rounds of held-out episodes of which only the first was shown."""

    episodes: int
    reports: int
    error: float | None
    error_of_the_mean: float | None
    most_commitment_seen: float
    witnesses: int
    recorded_success: float
    success: float | None  # its own, when it plays the same episodes from their start with nothing locked

    @property
    def straying(self) -> float:
        """How far its success rate is from the record's, in standard errors; 0 if it is close."""
        if self.success is None or abs(self.success - self.recorded_success) <= CLOSE_ENOUGH:
            return 0.0
        between = (self.success + self.recorded_success) / 2
        return abs(self.success - self.recorded_success) / sqrt(between * (1 - between) / self.episodes)

    @property
    def success_rates(self) -> str:
        return (
            f"With nothing locked the surrogate succeeds in {self.success:.0%} of these episodes, and the record "
            f"in {self.recorded_success:.0%}"
        )


def _features(world: FundingWorld[Any], request: Request) -> list[Array]:
    cues = world.cues(request.view)
    features = [np.ones((1, 1)), cues.outflow, cues.danger, cues.commitment]
    if request.phase.signals:  # commitment grows with time, and would take the blame for a deadline
        features.append(np.full((1, 1), request.turn / world.context.rounds))
    if request.phase.name == "accept":
        rate = request.view["payment_offered"] * (world.context.funders / world.context.funding)
        features.append(10 * np.nan_to_num(rate))
    return features


def _choices(phase: Phase) -> list[str]:
    """The values that are fitted. An offer's terms are not: they are the recorded medians."""
    flags = [item.name for item in phase.fields if item.kind == "flag"]
    return ["probability"] if phase.signals else ["action", *flags]


def _player(group: PolicyGroup) -> str:
    return group.policy.model or type(group.policy).__name__


class Surrogate:
    """Replaces the seats that take time to answer, or with `everyone` all, as if they were a black box."""

    def __init__(self, sample: Snapshots, everyone: bool = False) -> None:
        self._sample, self._everyone = sample, everyone
        self._seats = max(funding_world(setup.simulation).context.funders for setup in sample.setups)
        pieces: dict[Key, list[tuple[Array, ...]]] = {}
        offers: dict[Key, list[Array]] = {}
        for setup in sample.setups:
            for request, decisions in setup.answers:
                features = np.broadcast_arrays(*_features(funding_world(setup.simulation), request), request.who)[:-1]
                for group in setup.simulation.groups:
                    if group.role != request.phase.role or not self.replaces(group):
                        continue
                    row, seat = np.nonzero(decisions.own[:, group.seats])
                    cells = row, seat + group.seats.start
                    seen = np.column_stack([feature[cells] for feature in features])
                    for name in _choices(request.phase) if len(row) else ():
                        value = decisions.values[name][cells] / (100 if request.phase.signals else 1)
                        piece = request.episodes[row], cells[1], np.full(len(row), request.turn), seen, value
                        pieces.setdefault((_player(group), request.phase.name, name), []).append(piece)
                    for name in ("amount", "lock_until") if request.phase.name == "offer" else ():
                        made = decisions.values[name][cells][decisions.values["action"][cells] == 1]
                        offers.setdefault((_player(group), "offer", name), []).append(made)
        self.answers = {
            key: TrainingRows(*map(np.concatenate, zip(*rows, strict=True))) for key, rows in pieces.items()
        }
        made_by = {key: np.concatenate(values) for key, values in offers.items()}
        self._terms = {key: float(np.median(values)) for key, values in made_by.items() if len(values)}
        self.check = self._checked()

    def replaces(self, group: PolicyGroup) -> bool:
        return self._everyone or not group.policy.batched

    def _checked(self) -> SurrogateCheck:
        episodes, errors, misses = len(self._sample), [], []
        reports = [answers for key, answers in self.answers.items() if key[2] == "probability"]
        witnesses = np.zeros(episodes, bool)
        for answers in reports:
            seen, cells = answers.features[:, COMMITMENT], (answers.episode, answers.seat)
            least = np.full((episodes, self._seats), np.inf)
            np.minimum.at(least, cells, seen)
            witnesses[answers.episode[seen > least[cells] + 1e-9]] = True
            for fold in range(FOLDS if episodes >= MIN_EPISODES else 0):
                kept = np.arange(episodes) % FOLDS != fold
                shown = kept[answers.episode] | (answers.turn == 1)
                if shown.any():
                    hidden, known = answers.take(~shown), answers.take(shown)
                    errors.append(fit(known, kept * 1.0, self._seats, True).predict(hidden) - hidden.value)
                    misses.append(known.value.mean() - hidden.value)
        error, miss = (
            float(abs(np.concatenate(gaps)).mean()) if sum(map(len, gaps)) else None for gaps in (errors, misses)
        )
        most = max((float(answers.features[:, COMMITMENT].max()) for answers in reports), default=0.0)
        count, recorded = sum(len(answers.value) for answers in reports), float(self._sample.success.mean())
        success = None if error is None else self._success_rate()
        return SurrogateCheck(episodes, count, error, miss, most, int(witnesses.sum()), recorded, success)

    def _success_rate(self) -> float:
        """Small errors in each report can add up to another outcome, which only playing shows."""
        forks = np.full(len(self._sample), ceil(CHECK_FORKS / len(self._sample)))
        return float(chances(self._sample, self.simulations(self.fits), 1, np.zeros(1), forks).mean())

    def too_few(self) -> str | None:
        if self.check.episodes >= MIN_EPISODES:
            return None
        return f"A surrogate needs {MIN_EPISODES} valid episodes, and this set-up has {self.check.episodes}."

    def unfit(self, for_commitment: bool) -> str | None:
        """Why the record cannot support an answer, if it cannot."""
        check = self.check
        if not any(self.replaces(group) and group.role == _funder(self._sample) for group in _groups(self._sample)):
            return None
        if for_commitment and not check.most_commitment_seen:
            return "No uncommitted agent ever saw a commitment, so the record cannot say how they would answer one."
        if for_commitment and check.witnesses < MIN_WITNESSES:
            return (
                f"Agents saw the committed share change in {check.witnesses} episode(s), and it takes "
                f"{MIN_WITNESSES} to tell their response from their temperament."
            )
        if check.error is None:
            return "No episode has reports after its first round, so a surrogate could not be tested."
        if check.error > WORST_ERROR:
            return (
                f"The surrogate misses held-out reports by {100 * check.error:.0f} points, which is too much to trust."
            )
        if check.straying > WRONG:
            return f"{check.success_rates}, so it does not behave as the agents did."
        return None

    def unseen(self, simulation: Simulation) -> list[str]:
        """The phases in which the record holds no answer from some replaced seats."""
        return [
            phase.name
            for phase in simulation.description.phases
            for group in simulation.groups
            if group.role == phase.role and self.replaces(group)
            if (_player(group), phase.name, _choices(phase)[0]) not in self.answers
        ]

    @cached_property
    def fits(self) -> dict[Key, LogisticFit]:
        return self.fitted(np.ones(len(self._sample)))

    def simulations(self, fits: dict[Key, LogisticFit]) -> list[Simulation]:
        """Return a simulation for each set-up of the sample."""
        return [self.cast(setup.simulation, fits, funding_world(setup.simulation)) for setup in self._sample.setups]

    def fitted(self, counts: Array) -> dict[Key, LogisticFit]:
        """A few yes-or-no choices say little of an episode's temperament, so they also lean on its reports' level."""
        reports = {key: answer for key, answer in self.answers.items() if key[2] == "probability"}
        fits = {key: fit(report, counts, self._seats, True) for key, report in reports.items()}
        nerves = sum((fit.levels.mean(axis=1) for fit in fits.values()), np.zeros(len(counts)))
        for key in self.answers.keys() - reports.keys():
            training_rows = self.answers[key]
            features = np.column_stack([training_rows.features, nerves[training_rows.episode]])
            found = fit(replace(training_rows, features=features), counts, self._seats, False)
            fits[key] = LogisticFit(found.slopes[:-1], found.levels + found.slopes[-1] * nerves[:, None])
        return fits

    def refitted(self, counts: Array) -> list[Simulation]:
        """Societies that play a fit for each row of counts at once, in as many copies of the sample."""
        each = [self.fitted(count) for count in counts]
        together = {
            key: LogisticFit(
                np.repeat([fits[key].slopes for fits in each], len(self._sample), axis=0),
                np.concatenate([fits[key].levels for fits in each]),
            )
            for key in each[0]
        }
        return self.simulations(together)

    def cast(
        self, simulation: Simulation, fits: dict[Key, LogisticFit], world: FundingWorld[Any], place: int | None = None
    ) -> Simulation:
        """With `place`, every episode played is that one of the sample."""
        groups = [
            replace(group, policy=_StandIn(_player(group), fits, self._terms, world, place))
            if self.replaces(group)
            else group
            for group in simulation.groups
        ]
        return replace(simulation, groups=tuple(groups))


def _groups(sample: Snapshots) -> list[PolicyGroup]:
    return [group for setup in sample.setups for group in setup.simulation.groups]


def _funder(sample: Snapshots) -> str:
    return funding_world(sample.setups[0].simulation).context.funder


@dataclass
class _StandIn(Policy[Frozen]):
    """In a phase that the record never reached, it answers as a rule agent."""

    player: str
    fits: dict[Key, LogisticFit]
    terms: dict[Key, float]
    world: FundingWorld[Any]
    place: int | None

    async def decide(self, request: Request) -> Decisions:
        phase, shape = request.phase, request.who.shape
        names = [name for name in _choices(phase) if (self.player, phase.name, name) in self.fits]
        values = {}
        if len(names) < len(phase.fields) + bool(phase.actions):
            values = request.world.rule(phase, request.view, request.traits, request.turn, request.draws)
        features = _features(self.world, request)
        places = request.episodes if self.place is None else np.full(shape[0], self.place)
        for name in names:
            found = self.fits[self.player, phase.name, name]
            slopes = found.slopes.tolist() if found.slopes.ndim == 1 else found.slopes[places].T[..., None]
            score = sum(slope * feature for slope, feature in zip(slopes, features, strict=True))
            chance = logistic((score + found.levels[places, : shape[1]]).astype(np.float32))
            if phase.signals:
                values[name] = np.rint(100 * chance).astype(np.int8)
            else:
                chosen = request.draws.uniform(request.turn, f"{phase.name} {name}", shape[1]) < chance
                values[name] = chosen.view(np.int8) if name == "action" else chosen
        for (player, made_in, name), value in self.terms.items():
            if (player, made_in) == (self.player, phase.name):
                values[name] = np.full(shape, value).astype(values[name].dtype)
        return Decisions(values, request.who)
