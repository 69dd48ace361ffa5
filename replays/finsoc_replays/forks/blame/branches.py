"""The forks that blame compares, the policy that plays them, and playing them unstored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from finsoc_engine.arrays import Array, Bools
from finsoc_engine.description import Frozen
from finsoc_engine.loop import Batch, Turn, batch_size, decide, play_to_end, run_sync
from finsoc_engine.policy import Policy, Request
from finsoc_engine.simulation import Simulation
from finsoc_engine.world import Decisions, Reply
from finsoc_replays.forks.blame.record import Moment, Record
from finsoc_replays.forks.blame.voices import mutes_of
from finsoc_replays.forks.capturing import played_turns

CELLS_A_BRANCH = 640_000  # array cells × turns, over its replicates
CELLS_A_FIRST_LOOK = 20_000_000  # likewise, over all suspects
CELLS_A_TURN = 25_000  # as costly as a turn of a batch of any size


class Replacement(NamedTuple):
    """A fork: decisions up to `moment` as recorded, luck redrawn from its turn, and some agents copying their peers.

    They copy at `moment` and, if `onward`, at every later one. With no agents, it is the control. A number
    past the seats is a voice, which is silenced instead.
    """

    moment: Moment
    agents: tuple[int, ...] = ()
    onward: bool = True


class Forks(Protocol):
    """Plays replacements. Replicate k has the same luck in all that begin in one turn."""

    sizes: Sequence[int]  # the numbers of replicates at which the search looks

    def has(self, branch: Replacement) -> bool:
        """Whether it can play this fork."""

    def outcomes(self, branches: Sequence[Replacement], size: int) -> list[Array]:
        """Return the outcome of each fork's first `size` replicates. NaN is unknown."""

    def turns(self, branch: Replacement) -> list[Turn]:
        """Return the turns of a fork's first few replicates, from the one in which it begins."""


@dataclass
class ReplacingPolicy(Policy[Frozen]):
    """Decides for every seat of some replacements that share a moment, with `agents` as the policies that play on.

    `branch_of` maps a request's episodes to their branches. With `shown_as`, the agents see that episode number.
    """

    record: Record
    agents: Simulation
    branches: Sequence[Replacement]
    branch_of: Array
    shown_as: int | None = None

    async def decide(self, request: Request) -> Decisions:
        names = [phase.name for phase in self.record.description.phases]
        now, who = Moment(request.turn, names.index(request.phase.name)), request.who
        if now.turn < self.branches[0].moment.turn:  # only a stored fork plays from the first turn
            return self.record.steps[now].decisions
        values, ok, forced, kept = request.blank_reply(), np.zeros_like(who), np.zeros_like(who), np.zeros_like(who)
        if step := self.record.steps.get(now):
            # An answer that an earlier fork forced is part of the set-up, so it stays.
            forced = who & (False if step.decisions.forced is None else step.decisions.forced)
            kept = who & step.asked if now <= self.branches[0].moment else forced
            ok = kept & step.decisions.ok
            for name, column in values.items():
                np.copyto(column, step.decisions.values[name], where=kept)
        replaced = who & self._replaced(now, request)
        shown = request.episodes if self.shown_as is None else np.full(len(who), self.shown_as)
        asked = who & ~kept & ~replaced
        groups = [group for group in self.agents.groups if group.role == request.phase.role]
        own = await decide(groups, replace(request, who=asked, episodes=shown))
        ok = (ok | (own.ok & asked)) & ~replaced
        for name, column in values.items():
            np.copyto(column, own.values[name], "unsafe", asked)
        if replaced.any():
            self._copy_peers(request, now, values, ok, replaced)
        reasoning, message = own.reasoning, own.message
        if step and self.agents.talks_or_remembers:  # a replaced agent still says what it said at the moment itself
            reasoning = _texts_where(kept & ~replaced, step.decisions.reasoning, _texts_where(asked, reasoning, None))
            message = _texts_where(kept, step.decisions.message, _texts_where(asked, message, None))
        elif message is not None:
            message = _texts_where(asked, message, None)
        return Decisions(values, ok | replaced, reasoning, own.cause, forced | replaced, message)

    def _replaced(self, now: Moment, request: Request) -> Bools:
        seats = np.zeros((len(self.branches), request.who.shape[1]), bool)
        for row, branch in zip(seats, self.branches, strict=True):
            if now == branch.moment or (branch.onward and now > branch.moment):
                own = (agent - request.first_agent for agent in branch.agents)
                row[[seat for seat in own if 0 <= seat < len(row)]] = True
        return seats[self.branch_of[request.episodes]]

    def _copy_peers(self, request: Request, now: Moment, values: Reply, peers: Bools, replaced: Bools) -> None:
        """Give each replaced seat the answer of a random peer: of this turn, else of the record, else a rule agent."""
        rows, seats = np.nonzero(replaced)
        luck = request.draws.uniform(now.turn, f"peer in {request.phase.name}")[:, 0]
        counts = np.cumsum(peers[rows], axis=1, dtype=np.int32)
        chosen = (counts > (luck[rows] * counts[:, -1])[:, None]).argmax(axis=1)
        for column in values.values():
            column[rows, seats] = column[rows, chosen]
        for seat in set(seats[counts[:, -1] == 0].tolist()):
            alone = np.flatnonzero(replaced[:, seat] & ~peers.any(axis=1))
            if recorded := self.record.nearest_peers(now, seat):
                for name, column in values.items():
                    column[alone, seat] = recorded[name][(luck[alone] * len(recorded[name])).astype(int)]
            else:
                rule = request.world.rule(request.phase, request.view, request.traits, now.turn, request.draws)
                for name, column in values.items():
                    column[alone, seat] = np.broadcast_to(rule[name], column.shape)[alone, seat]


def _texts_where(mask: Bools, chosen: Array | None, others: Array | None) -> Array:
    return np.where(mask, np.asarray(chosen), np.asarray(others))


class Rollouts:
    """`Forks` that are played in batches and not stored. Larger worlds get fewer replicates and suspects.

    The agents see every fork as episode `shown_as`.
    """

    def __init__(self, record: Record, agents: Simulation, shown_as: int) -> None:
        self._record, self._agents, self._shown_as = record, agents, shown_as
        self._known: dict[Replacement, Array] = {}
        width, turns = record.world.width(), record.description.horizon or len(record.turns)
        most = int(np.clip(CELLS_A_BRANCH // (width * turns), 16, 2048))
        self.sizes: Sequence[int] = [size for size in (8, 32, 128, 512) if most / 20 <= size <= most / 2] + [most]
        first_look = turns * (width * self.sizes[0] + CELLS_A_TURN)
        self.most_suspects = int(np.clip(CELLS_A_FIRST_LOOK // first_look, 4, 32))

    def has(self, branch: Replacement) -> bool:
        """Always true."""
        return True

    def outcomes(self, branches: Sequence[Replacement], size: int) -> list[Array]:
        """Return the outcome of each fork's first `size` replicates, playing those that are new."""
        missing: dict[tuple[Moment, object, int], list[Replacement]] = {}
        for branch in dict.fromkeys(branches):
            if (known := len(self._known.setdefault(branch, np.zeros(0)))) < size:
                missing.setdefault((branch.moment, mutes_of(self._record, *branch), known), []).append(branch)
        for (*_, known), group in missing.items():
            played = run_sync(self._play(group, np.arange(known, size)))
            for branch, new in zip(group, played.reshape(len(group), -1), strict=True):
                self._known[branch] = np.concatenate([self._known[branch], new])
        return [self._known[branch][:size] for branch in branches]

    def turns(self, branch: Replacement) -> list[Turn]:
        """Return the turns of a fork's first few replicates."""
        count = min(self.sizes[0], 64)
        return played_turns(*self._start([branch], np.zeros(count, int), np.arange(count)))

    async def _play(self, branches: list[Replacement], replicates: Array) -> Array:
        total, size, ends = len(branches) * len(replicates), batch_size(self._agents), []
        for first in range(0, total, size):
            branch, place = np.divmod(np.arange(first, min(first + size, total)), len(replicates))
            ends.append(await play_to_end(*self._start(branches, branch, replicates[place]), self._record.measure))
        return np.concatenate([end["outcome"] for end in ends])

    def _start(self, branches: list[Replacement], branch_of: Array, replicates: Array) -> tuple[Simulation, Batch]:
        record, turn = self._record, branches[0].moment.turn
        batch = record.starts[turn - 1].take(np.zeros(len(replicates), int))
        batch = replace(batch, episodes=np.arange(len(replicates)), draws=batch.draws.redrawn(replicates + 1, turn))
        policy = ReplacingPolicy(record, self._agents, branches, branch_of, self._shown_as)
        world = record.world.with_mutes(mutes_of(record, *branches[0]))
        return Simulation.played_by(policy, world, record.description), batch
