"""Stored episodes played back, and kept as they stood before each round."""

from dataclasses import dataclass, field, replace
from math import ceil
from typing import Any, cast

import numpy as np

from finsoc_engine.arrays import Array, Bools
from finsoc_engine.description import Frozen
from finsoc_engine.funding.world import FundingWorld
from finsoc_engine.loop import Batch, finish, play
from finsoc_engine.policy import Policy, Request
from finsoc_engine.society import Society
from finsoc_engine.world import Decisions
from finsoc_replays.playback import played_back
from finsoc_replays.store import Reader
from finsoc_replays.threshold.groups import Group, Part

MOST_CELLS = 3_000_000  # funders × rounds × episodes held at once


def funding_world(society: Society) -> FundingWorld[Any]:
    return cast(FundingWorld[Any], society.world)


@dataclass(frozen=True)
class Track:
    """Episodes of one part. Within a sample, batches and requests number episodes by their place in it."""

    part: Part
    society: Society
    episodes: Array  # their numbers in the run
    first: int  # the place of the first
    starts: list[Batch] = field(default_factory=list)  # those still running, before round 1, 2, ...
    answers: list[tuple[Request, Decisions]] = field(default_factory=list)


@dataclass(frozen=True)
class Sample:
    tracks: list[Track]
    success: Bools
    turns: Array

    def __len__(self) -> int:
        return len(self.success)

    def place_of(self, episode: int) -> int:
        track = next(one for one in self.tracks if episode in one.episodes)
        return track.first + int(np.searchsorted(track.episodes, episode))


def sample_of(group: Group, most: int, including: int | None = None, with_answers: bool = False) -> Sample:
    """The first episodes of each part, in proportion: they are as random as any others."""
    total, tracks, success, turns = len(group.column("episode")), list[Track](), [], []
    for part in group.parts:
        society = Society.of(part.scenario)
        setting = funding_world(society).setting
        room = min(most, ceil(MOST_CELLS / (setting.funders * setting.rounds)))
        rows = np.arange(len(part.episodes))
        rows = rows[(rows < ceil(len(rows) * room / total)) | (part.episodes == including)]
        if len(rows):
            tracks.append(Track(part, society, part.episodes[rows], sum(len(one.episodes) for one in tracks)))
            finish(_play_back(tracks[-1], with_answers))
            success.append(part.outcomes["success"][rows].astype(bool))
            turns.append(part.outcomes["turns"][rows])
    return Sample(tracks, np.concatenate(success), np.concatenate(turns))


class _Overheard(Policy[Frozen]):
    def __init__(self, record: Policy[Any], track: Track) -> None:
        self._record, self._track = record, track

    async def decide(self, request: Request) -> Decisions:
        decisions = await self._record.decide(request)
        self._track.answers.append((replace(request, episodes=_places(self._track, request.episodes)), decisions))
        return decisions


def _places(track: Track, episodes: Array) -> Array:
    places: Array = track.first + np.searchsorted(track.episodes, episodes)
    return places


async def _play_back(track: Track, with_answers: bool) -> None:
    with Reader([track.part.run]) as reader:
        society, batch = played_back(track.part.run, reader, track.episodes)
    if with_answers:
        society = Society.played_by(_Overheard(society.groups[0].policy, track), society.world, society.description)
    starts = [batch] + [turn.batch.take(np.flatnonzero(~turn.ended)) async for turn in play(society, batch)]
    track.starts.extend(replace(one, episodes=_places(track, one.episodes)) for one in starts[:-1])
