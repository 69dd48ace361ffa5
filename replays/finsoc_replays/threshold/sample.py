"""Stored episodes played back, and kept as they stood before each round."""

from dataclasses import dataclass, replace
from itertools import groupby, zip_longest
from math import ceil
from typing import Any, cast

import numpy as np

from finsoc_engine.arrays import Array, Bools, take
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
    """Episodes of one set-up, whatever their seeds. Batches and requests number them by their place in the sample."""

    society: Society
    starts: list[Batch]  # those still running, before round 1, 2, ...
    answers: list[tuple[Request, Decisions]]


@dataclass(frozen=True)
class Sample:
    tracks: list[Track]
    episodes: Array  # their numbers in their runs
    success: Bools
    turns: Array
    draw_keys: Array  # equal for episodes that share their draws

    def __len__(self) -> int:
        return len(self.success)

    def place_of(self, episode: int) -> int:
        return int(np.flatnonzero(self.episodes == episode)[0])


def sample_of(group: Group, most: int, including: int | None = None, with_answers: bool = False) -> Sample:
    """The first episodes of each part, in proportion: they are as random as any others."""
    total, societies, parts = len(group.column("episode")), dict[str, Society](), list[Part]()
    for part in group.parts:
        if part.set_up not in societies:
            societies[part.set_up] = Society.of(part.scenario)
        setting = funding_world(societies[part.set_up]).setting
        room = min(most, ceil(MOST_CELLS / (setting.funders * setting.rounds)))
        rows = np.arange(len(part.episodes))
        rows = rows[(rows < ceil(len(rows) * room / total)) | (part.episodes == including)]
        if len(rows):
            parts.append(replace(part, outcomes=take(part.outcomes, rows)))
    alike: dict[str, list[Track]] = {}
    for part, track in zip(parts, finish(_played_back(parts, with_answers)), strict=True):
        alike.setdefault(part.set_up, []).append(track)
    chosen = replace(group, parts=parts)
    tracks = [_merged(societies[set_up], some) for set_up, some in alike.items()]
    success = chosen.column("success").astype(bool)
    return Sample(tracks, chosen.column("episode"), success, chosen.column("turns"), chosen.column("draw_key"))


def _merged(society: Society, tracks: list[Track]) -> Track:
    rounds = zip_longest(*(track.starts for track in tracks))
    starts = [Batch.together([batch for batch in batches if batch is not None]) for batches in rounds]
    return Track(society, starts, [answer for track in tracks for answer in track.answers])


async def _played_back(parts: list[Part], with_answers: bool) -> list[Track]:
    """A track for each part. The parts of one run stand together, in the order of their cells."""
    tracks, first = [], 0
    for run, some in groupby(parts, lambda part: part.run):
        with Reader([run]) as reader:
            played = played_back(run, reader, np.sort(np.concatenate([part.episodes for part in some])))
        for society, batch in played:
            tracks.append(await _track(society, batch, first, with_answers))
            first += len(batch)
    return tracks


async def _track(society: Society, batch: Batch, first: int, with_answers: bool) -> Track:
    def places(episodes: Array) -> Array:
        found: Array = first + np.searchsorted(batch.episodes, episodes)
        return found

    heard = _Overheard(society.groups[0].policy, [])
    if with_answers:
        society = Society.played_by(heard, society.world, society.description)
    starts = [batch] + [turn.batch.take(np.flatnonzero(~turn.ended)) async for turn in play(society, batch)]
    return Track(
        society,
        [replace(one, episodes=places(one.episodes)) for one in starts[:-1]],
        [(replace(request, episodes=places(request.episodes)), decisions) for request, decisions in heard.answers],
    )


@dataclass
class _Overheard(Policy[Frozen]):
    record: Policy[Any]
    answers: list[tuple[Request, Decisions]]

    async def decide(self, request: Request) -> Decisions:
        decisions = await self.record.decide(request)
        self.answers.append((request, decisions))
        return decisions
