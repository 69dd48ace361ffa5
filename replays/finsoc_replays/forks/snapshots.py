"""Stored episodes played back, and kept as they stood before each round."""

from dataclasses import dataclass, replace
from itertools import groupby, zip_longest
from math import ceil
from typing import Any, cast

import numpy as np

from finsoc_engine.arrays import Array, Bools, take
from finsoc_engine.description import Frozen
from finsoc_engine.loop import Batch, play, run_sync
from finsoc_engine.policy import Policy, Request
from finsoc_engine.simulation import Simulation
from finsoc_engine.world import Decisions
from finsoc_engine.worlds.funding.base import FundingWorld
from finsoc_replays.forks.episode_groups import CellEpisodes, EpisodeGroup
from finsoc_replays.forks.resimulate import resimulate
from finsoc_replays.store import Reader

MAX_CELLS = 3_000_000  # funders × rounds × episodes held at once


def funding_world(simulation: Simulation) -> FundingWorld[Any]:
    return cast(FundingWorld[Any], simulation.world)


@dataclass(frozen=True)
class SnapshotSeries:
    """Episodes of one set-up, whatever their seeds. Batches and requests number them by their place in the sample."""

    society: Simulation
    starts: list[Batch]  # those still running, before round 1, 2, ...
    answers: list[tuple[Request, Decisions]]


@dataclass(frozen=True)
class Snapshots:
    tracks: list[SnapshotSeries]
    episodes: Array  # their numbers in their runs
    success: Bools
    turns: Array
    draw_keys: Array  # equal for episodes that share their draws

    def __len__(self) -> int:
        return len(self.success)

    def place_of(self, episode: int) -> int:
        return int(np.flatnonzero(self.episodes == episode)[0])


def take_snapshots(
    group: EpisodeGroup, most: int, including: int | None = None, with_answers: bool = False
) -> Snapshots:
    """The first episodes of each part, in proportion: they are as random as any others."""
    total, simulations, parts = len(group.column("episode")), dict[str, Simulation](), list[CellEpisodes]()
    for part in group.parts:
        if part.set_up not in simulations:
            simulations[part.set_up] = Simulation.of(part.scenario)
        setting = funding_world(simulations[part.set_up]).setting
        room = min(most, ceil(MAX_CELLS / (setting.funders * setting.rounds)))
        rows = np.arange(len(part.episodes))
        rows = rows[(rows < ceil(len(rows) * room / total)) | (part.episodes == including)]
        if len(rows):
            parts.append(replace(part, outcomes=take(part.outcomes, rows)))
    alike: dict[str, list[SnapshotSeries]] = {}
    for part, track in zip(parts, run_sync(_played_back(parts, with_answers)), strict=True):
        alike.setdefault(part.set_up, []).append(track)
    chosen = replace(group, parts=parts)
    tracks = [_merged(simulations[set_up], some) for set_up, some in alike.items()]
    success = chosen.column("success").astype(bool)
    return Snapshots(tracks, chosen.column("episode"), success, chosen.column("turns"), chosen.column("draw_key"))


def _merged(simulation: Simulation, tracks: list[SnapshotSeries]) -> SnapshotSeries:
    rounds = zip_longest(*(track.starts for track in tracks))
    starts = [Batch.together([batch for batch in batches if batch is not None]) for batches in rounds]
    return SnapshotSeries(simulation, starts, [answer for track in tracks for answer in track.answers])


async def _played_back(parts: list[CellEpisodes], with_answers: bool) -> list[SnapshotSeries]:
    """A track for each part. The parts of one run stand together, in the order of their cells."""
    tracks, first = [], 0
    for run, some in groupby(parts, lambda part: part.run):
        with Reader([run]) as reader:
            played = resimulate(run, reader, np.sort(np.concatenate([part.episodes for part in some])))
        for simulation, batch in played:
            tracks.append(await _track(simulation, batch, first, with_answers))
            first += len(batch)
    return tracks


async def _track(simulation: Simulation, batch: Batch, first: int, with_answers: bool) -> SnapshotSeries:
    def places(episodes: Array) -> Array:
        found: Array = first + np.searchsorted(batch.episodes, episodes)
        return found

    heard = _Overheard(simulation.groups[0].policy, [])
    if with_answers:
        simulation = Simulation.played_by(heard, simulation.world, simulation.description)
    starts = [batch] + [turn.batch.take(np.flatnonzero(~turn.ended)) async for turn in play(simulation, batch)]
    return SnapshotSeries(
        simulation,
        [replace(start, episodes=places(start.episodes)) for start in starts[:-1]],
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
