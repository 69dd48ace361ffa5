"""What a threshold experiment asks, and what it finds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.errors import InputError
from finsoc_replays.forks.episode_groups import EpisodeGroup, group_of_cell, group_with, groups_of
from finsoc_replays.forks.spec import AnsweredBy, check_share
from finsoc_replays.store import Run
from finsoc_replays.threshold.emulation import EmulatorReport

TARGET = 0.8
MAX_FORKS, MAX_CALLS = 100_000_000, 100_000
SHORTFALL = 0.1  # a share is not called enough if its chance may be further below the target than this

Method = Literal["direct", "emulator", "live", "declined"]


@dataclass(frozen=True)
class Question:
    """What `threshold` measures: one episode or all, the chance of success to reach, and the grid to try."""

    episode: int | None = None
    target: float = TARGET
    forks: int | None = None  # for each round and share; left out, 1,000 or what takes a few seconds
    rounds: Sequence[int] = ()
    shares: Sequence[float] = ()
    surrogate: bool = False  # emulate even rule agents, to see how well that works
    brief: bool = False  # only the shares 0 and 1, with no interval for an emulator: enough for the point of no return
    calls: int | None = None  # the most that a live threshold makes
    memory: bool | None = None  # whether the agents remember; left out, a live threshold checks Python functions
    cell: int | None = None  # only this cell of a sweep

    def __post_init__(self) -> None:
        if self.cell is not None and self.episode is not None:
            raise InputError("An episode lies in one cell already. Give --episode or --cell, and not both.")
        if not 0 < self.target <= 1:
            raise InputError(f"The target is a chance above 0 and up to 1, such as 0.8, and {self.target:g} is not.")
        if self.forks is not None and not 1 <= self.forks <= MAX_FORKS:
            raise InputError(f"The number of forks must be from 1 to {MAX_FORKS:,}.")
        if self.calls is not None and not 1 <= self.calls <= MAX_CALLS:
            raise InputError(f"The number of calls must be from 1 to {MAX_CALLS:,}.")
        for share in self.shares:
            check_share(share)

    def groups(self, runs: Sequence[Run], pool: bool = False) -> list[EpisodeGroup]:
        """Return the groups of episodes that it is about. Raises InputError if the runs have none."""
        if self.episode is None and self.cell is None:
            return groups_of(runs, pool)
        if len(runs) > 1:
            raise InputError("--episode and --cell take one run.")
        return [group_of_cell(runs[0], self.cell or 0) if self.episode is None else group_with(runs[0], self.episode)]


@dataclass(frozen=True)
class RoundThreshold:
    """The smallest share that reaches the target from one round. None: no share tried does, or it is unknown."""

    world: str
    agents: str
    mechanism: str
    method: Method
    answered_by: AnsweredBy
    round: int
    share: float | None
    estimate: float | None  # the best guess. Below `share` where too few answers show that it is enough
    low: float | None
    high: float | None
    guaranteed: float | None  # saves every episode still running, even if all who can ask to leave at once
    arithmetic: bool  # the share would reach the target against such a panic too
    outside_record: bool  # the interval is wider because forks meet views that no answer covers
    uncovered: list[float]  # the shares whose forks do
    running: int  # episodes that had not ended
    chance_low: list[float]  # for each share, the 95% interval of the chance of success
    chance_high: list[float]


@dataclass
class Experiment:
    """Filled a round at a time. `chance` is shaped (rounds, shares), and NaN where not known."""

    world: str
    agents: str
    mechanism: str
    settings: dict[str, Any]
    method: Method
    answered_by: AnsweredBy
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
    guarantees: dict[int, float] = field(default_factory=dict)  # by round, where only real forks can tell more
    emulator: EmulatorReport | None = None
    caveats: list[str] = field(default_factory=list)

    @classmethod
    def declined(cls, group: EpisodeGroup, question: Question, why: str) -> "Experiment":
        names, nothing = (group.world, group.agents, group.mechanism, group.settings), np.zeros(0)
        asked = question.episode, 0, 0, question.target
        return cls(*names, "declined", "agents", *asked, [], nothing, nothing, caveats=[why])
