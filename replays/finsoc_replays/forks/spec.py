"""A fork's origin and changes, as its manifest stores them: enough to resimulate it without the original run."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from finsoc_engine.arrays import Array
from finsoc_engine.description import Frozen
from finsoc_engine.draws import Draws
from finsoc_engine.errors import InputError
from finsoc_engine.forking import ForkedWorld, Segment
from finsoc_engine.loop import Batch
from finsoc_engine.scenario import Scenario
from finsoc_engine.simulation import build_world
from finsoc_engine.talk.settings import Mute
from finsoc_engine.world import World
from finsoc_replays.forks.seat_changes import SeatChange, reseated
from finsoc_replays.runner.stored_spec import StoredSpec
from finsoc_replays.scenarios.catalogue import changed, without_defaults
from finsoc_replays.store import EpisodeNumbering, Run

AnsweredBy = Literal["agents", "emulator", "both"]


class ForcedDecision(Frozen):
    agent: int
    phase: str
    values: dict[str, float]
    text: str  # as the user gave it
    as_recorded: bool = False  # the agent gave this answer anyway, so it is left as its own


class Told(Frozen):
    """A text that is added, in one turn, to the prompts of the agents from `first` up to `stop`.

    With a `phase`, it is their whole prompt in that phase instead.
    """

    who: str
    text: str
    first: int
    stop: int
    phase: str | None = None


class ForkChange(Frozen):
    """What a fork changes at one turn. `settings` are the world's: `mechanism` and `params.NAME`."""

    at: int = Field(ge=1)
    settings: dict[str, Any] = Field(default_factory=dict)
    commit: float | None = Field(None, ge=0, le=1)
    forced: tuple[ForcedDecision, ...] = ()
    seats: tuple[SeatChange, ...] = ()
    told: tuple[Told, ...] = ()
    muted: tuple[Mute, ...] = ()

    @property
    def changes_prompts(self) -> bool:
        """Whether an agent with the same view as before may be asked something else, or be another agent."""
        return bool(self.settings or self.seats or self.told or self.muted)

    @property
    def redrawn_from(self) -> int:
        """The first turn whose luck differs between replicates. Forced answers alone leave their turn as it was."""
        return self.at + (bool(self.forced) and not (self.changes_prompts or self.commit))

    def __str__(self) -> str:
        said = [f"{self.commit:.0%} of the funding locked"] if self.commit else []
        said += [f"{key} = {value}" for key, value in self.settings.items()]
        said += [f"{change.key} = {_short(change.value)}" for change in self.seats]
        said += [
            f"another prompt for {told.who}" if told.phase else f'told {told.who} "{_short(told.text)}"'
            for told in self.told
        ]
        said += [f"muted {mute.who}" for mute in self.muted]
        forced = [
            f"forced {decision.text}{' (as it answered anyway)' if decision.as_recorded else ''}"
            for decision in self.forced
        ]
        return ", ".join(said + forced) or "no change"


def _short(value: object) -> str:
    text = " ".join(str(value).split())
    return text if len(text) <= 80 else f"{text[:79]}…"


def check_share(share: float) -> None:
    """Raise InputError unless a committed share is from 0 to 1."""
    if not 0 <= share <= 1:
        raise InputError(f"A committed share lies between 0 and 1, such as 0.4 for 40%, and {share:g} does not.")


class Branch(Frozen):
    """One cell of a fork run. A fork of a fork has several changes, in the order of their turns."""

    changes: tuple[ForkChange, ...]
    redrawn_from: int = 1  # matters only to replicates other than 0
    control: int | None = Field(None, ge=0)  # the cell that it is compared with, replicate by replicate


class SourceEpisode(Frozen):
    episode: int  # in the run that was forked
    drawn_as: int = Field(ge=0)
    replicate: int = Field(0, ge=0)
    shown_as: int | None = None  # the episode number that a user's function sees, if not the fork's own


class ForkSpec(StoredSpec):
    """What a fork run plays: each branch is a cell, and each source episode is a replicate."""

    KEY = "fork"

    scenario: Scenario  # before any change
    sources: tuple[SourceEpisode, ...] = Field(min_length=1)
    branches: tuple[Branch, ...] = Field(min_length=1)

    @classmethod
    def read(cls, run: Run) -> Self:
        spec = super().read(run)
        cells = len(spec.branches)
        if len(spec.sources) * cells != run.manifest.episodes or any(
            (branch.control or 0) >= cells for branch in spec.branches
        ):
            raise InputError(f"The manifest of run {run.id} is damaged: its forks do not match its episodes.")
        return spec

    @property
    def numbering(self) -> EpisodeNumbering:
        return EpisodeNumbering(len(self.branches))

    def source_of(self, episode: int) -> SourceEpisode:
        return self.sources[self.numbering.replicate(episode)]

    def branch_of(self, episode: int) -> Branch:
        return self.branches[self.numbering.cell(episode)]

    def build(self, branch: Branch) -> tuple[Scenario, ForkedWorld]:
        """Return the scenario after all of a branch's changes, and the world that applies each at its turn."""
        scenario, world = self.scenario, build_world(self.scenario)
        segments = [Segment(1, world, scenario.mechanism)]
        for change in branch.changes:
            if change.settings:
                scenario = changed(without_defaults(scenario), change.settings)
                world = build_world(scenario)
            segments.append(Segment(change.at, world, scenario.mechanism, change.commit))
        seats = [seat_change for change in branch.changes for seat_change in change.seats]
        forked = ForkedWorld(segments).with_mutes([mute for change in branch.changes for mute in change.muted])
        return reseated(scenario, world, seats) if seats else scenario, forked

    def start(self, world: World[Any], episodes: Array) -> Batch:
        """Return some episodes of one branch as a batch, before their first turn."""
        draws = self.draws(episodes)
        return Batch(episodes, draws, world.start(draws), world.temperament(draws))

    def draws(self, episodes: Array) -> Draws:
        """Return the random draws of some episodes of one branch."""
        sources = [self.source_of(episode) for episode in episodes.tolist()]
        draws = Draws.of(self.scenario.seed, np.array([source.drawn_as for source in sources]))
        replicates = np.array([source.replicate for source in sources])
        return draws.redrawn(replicates, self.branch_of(int(episodes[0])).redrawn_from)
