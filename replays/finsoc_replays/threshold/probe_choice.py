"""Choosing the next probes: views that forks visit, at the rounds and shares where the doubt is greatest."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.policy import Request
from finsoc_replays.forks.capturing import CapturingPolicy
from finsoc_replays.forks.emulator import Emulator
from finsoc_replays.forks.emulator.policy import EmulatorPolicy
from finsoc_replays.forks.emulator.probes import MEMORY_PAIRS, Probe
from finsoc_replays.forks.rollout import chances
from finsoc_replays.forks.snapshots import funding_world
from finsoc_replays.threshold import defaults
from finsoc_replays.threshold.causal import ExperimentRunner

LAP, MIN_PROBES = 200, 600
LATER_LAPS = 4  # for all the rounds after the first
SEARCH_FORKS, VISITING_FORKS = 300, 30
SETTLED = 0.06  # a chance that is known this closely needs no more answers
UNCOVERED_WEIGHT, DISAGREEMENT_WEIGHT, MECHANISM_WEIGHT = 8.0, 2.0, 0.5  # beside 1 for any main decision


class ProbeChooser:
    """Chooses the probes for an experiment with one set-up. `limit` is the user's cap on them, if there is one."""

    def __init__(self, runner: ExperimentRunner, limit: int | None = None) -> None:
        self._rollouts = replace(
            runner.rollout_runner, wanted_forks=min(SEARCH_FORKS, runner.rollout_runner.wanted_forks)
        )
        self._bounds = runner.bounds
        self._result, self._sample, self._limit = runner.result, runner.sample, limit
        [self._setup] = runner.sample.setups

    def next_lap(self, earlier: Sequence[Probe], own: Sequence[Probe]) -> list[Probe]:
        """Return the probes to ask next, given other runs' and this run's. None are left when the work is done.

        The first round is settled first. By default the others may then take twice as many probes as it did.
        """
        first, *later = self._result.rounds
        used = sum(probe.lock_turn <= first for probe in own)
        checks = sum(not probe.lock_turn for probe in own)
        room = checks + ceil((self._limit - checks) / (3 if later else 1)) if self._limit else defaults.CALLS
        room_later = (self._limit - used if self._limit else 2 * max(used, MIN_PROBES)) if later else 0
        stages = [([first], min(LAP, room - used) if used == len(own) else 0)]
        stages.append((later, min(ceil(room_later / LATER_LAPS), room_later + used - len(own))))
        known, random = [*earlier, *own], np.random.default_rng(len(earlier) + len(own))
        emulator = Emulator(self._sample, self._setup, known) if max(n for _, n in stages) > 0 else None
        for rounds, count in stages:
            if count > 0 and emulator and (doubts := self._doubts(emulator, rounds)):
                cells = random.multinomial(count, np.divide(list(doubts.values()), sum(doubts.values())))
                return [
                    probe
                    for (turn, share), wanted in zip(doubts, cells.tolist(), strict=True)
                    for probe in (self._probes_at(emulator, turn, share, wanted, random) if wanted else ())
                ]
        return []

    def _doubts(self, emulator: Emulator, rounds: list[int]) -> dict[tuple[int, float], float]:
        """Return a weight for each round and share whose side of the target more answers could change."""
        rollouts, target = self._rollouts.with_emulators([emulator]), self._result.target
        doubts = {}
        for turn in rounds:
            against_panic = rollouts.against_panic(turn)
            shares = rollouts.shares[against_panic < 1]
            if not len(shares) or not (rollouts.subjects & (self._sample.turns >= turn)).any():
                continue
            rolled = replace(rollouts, shares=shares).roll_out(turn)
            assert rolled.error
            (drop, rise, margin), (low, chance, high) = rolled.error, self._bounds(rolled, rolled.each.mean(axis=0))
            # Refits understate the doubt while answers are few, so the shares beside the threshold get some anyway.
            if emulator.probed < MIN_PROBES and chance[0] < target:
                crossing = np.append(chance >= target, True).argmax()
                margin[crossing - 1 : crossing + 1] += abs(chance - target)[crossing - 1 : crossing + 1] + SETTLED
            least = chance - np.hypot(chance - low, margin)
            most = chance + np.hypot(high - chance, margin) + 1.25 * rise
            # Beyond the first share that is enough once its views are covered, nothing matters.
            open_above = (np.cumsum(least >= target) - (least >= target) == 0) & (least - 1.25 * drop < target)
            spread = (drop + rise) / 2 + margin
            weights = spread * np.exp(-abs(chance - target) / np.maximum(spread, SETTLED))
            for at in np.flatnonzero(open_above & (most >= target) & (spread > SETTLED)):
                doubts[turn, float(shares[at])] = float(weights[at])
        return doubts

    def _visited(self, emulator: Emulator, turn: int, share: float, random: np.random.Generator) -> list[Request]:
        """Return what the emulator is asked in some forks. `who` marks only the seats that it takes."""
        seated = emulator.seated()
        emulated = [group for group in seated.groups if isinstance(group.policy, EmulatorPolicy)]
        visits = CapturingPolicy(emulated[0].policy)
        groups = tuple(
            replace(group, policy=visits) if isinstance(group.policy, EmulatorPolicy) else group
            for group in seated.groups
        )
        running = self._rollouts.subjects & (self._sample.turns >= turn)
        forks = random.multinomial(VISITING_FORKS, running / running.sum())
        chances(self._sample, [replace(seated, groups=groups)], turn, np.array([share]), forks)
        return [request for request, _ in visits.answers if request.who.any()]

    def _probes_at(
        self, emulator: Emulator, turn: int, share: float, count: int, random: np.random.Generator
    ) -> list[Probe]:
        """Draw views as often as forks visit them, and more often where answers are lacking or disagree."""
        requests = self._visited(emulator, turn, share, random)
        if not requests:
            return []
        weights = [_weights(emulator, request) for request in requests]
        owner = np.repeat(np.arange(len(requests)), [len(some) for some in weights])
        seats = np.concatenate([np.argwhere(request.who) for request in requests])
        chance = np.concatenate(weights)
        chosen = random.choice(len(chance), count, replace=count > len(chance), p=chance / chance.sum())
        return [self._probe(requests[owner[at]], *seats[at].tolist(), lock_turn=turn) for at in chosen]

    def _probe(self, request: Request, row: int, seat: int, *, lock_turn: int) -> Probe:
        phase = funding_world(self._setup.simulation).phases.index(request.phase)
        source, run = int(self._sample.episodes[request.episodes[row]]), self._setup.parts[0].run.id
        agent, view = request.first_agent + seat, request.view_of(row, seat)
        return Probe(source, request.turn, phase, agent, lock_turn, view, run=run)

    def memory_check(self, agents: Sequence[int], first_new: int) -> list[Probe]:
        """Return the probes that `shows_memory` reads, in their order, or none if forks never ask these `agents`.

        One view is a quiet one under a lock, and the other has the most outflow and danger that the record has.
        The agents are asked as those of new episodes, numbered from `first_new`.
        """
        emulator, turn = Emulator(self._sample, self._setup, []), self._result.rounds[0]
        unsure = self._rollouts.shares[self._rollouts.against_panic(turn) < 1]
        if not len(unsure) or not (self._rollouts.subjects & (self._sample.turns >= turn)).any():
            return []
        world, random = funding_world(self._setup.simulation), np.random.default_rng(0)
        visited = self._visited(emulator, turn, float(unsure[len(unsure) * 2 // 3]), random)
        views = []
        for requests, alarming in ((visited, False), ([request for request, _ in self._setup.answers], True)):
            options = []
            for request in (request for request in requests if request.phase.signals):
                asked = request.who & np.isin(request.first_agent + np.arange(request.who.shape[1]), agents)
                outflow, danger = world.pressure(request.view)
                # The quiet view shows some danger, since an agent may forget everything at an opening one.
                score = np.where(asked, outflow + danger if alarming else (danger > 1e-9) / 10 - outflow, -np.inf)
                options += [(score.max(), request, divmod(int(score.argmax()), score.shape[1]))] if asked.any() else []
            if not options:
                return []
            _, request, (row, seat) = max(options, key=lambda option: option[0])
            views.append(self._probe(request, row, seat, lock_turn=0))
        return [
            replace(views[(arm + (step == 2)) % 2], source=first_new + 2 * pair + arm, agent=views[0].agent)
            for step in range(3)
            for pair in range(MEMORY_PAIRS)
            for arm in range(2)
        ]


def _weights(emulator: Emulator, request: Request) -> Array:
    """Return how much an answer is wanted from each seat that is asked, in the order of `np.argwhere(request.who)`."""
    usual = np.full(np.count_nonzero(request.who), 1.0 if request.phase.signals else MECHANISM_WEIGHT)
    if not (model := emulator.models.get(request.phase.name)):
        return np.full(len(usual), UNCOVERED_WEIGHT)
    covered = np.broadcast_to(model.coverage.covers(request.view, request.turn), request.who.shape)[request.who]
    variants = np.zeros_like(request.episodes)
    drawn = [model.scores[model.draw(request, request.episodes, variants, f"doubt {k}")] for k in range(6)]
    disagreement = np.std(drawn, axis=0)
    weights: Array = usual * (
        1 + DISAGREEMENT_WEIGHT * disagreement / (disagreement.mean() + model.scores.std() / 4 + 1e-9)
    )
    return np.where(covered, weights, weights + UNCOVERED_WEIGHT)
