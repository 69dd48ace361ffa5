"""Resimulating stored episodes of a funding world, to get their state before each round."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import groupby, zip_longest
from math import ceil
from typing import Any, cast

import numpy as np

from finsoc_engine.arrays import Array, Bools, take
from finsoc_engine.loop import Batch, play, run_sync
from finsoc_engine.policy import Request
from finsoc_engine.simulation import Simulation
from finsoc_engine.world import Decisions
from finsoc_engine.worlds.funding.base import FundingWorld
from finsoc_replays.forks.capturing import CapturingPolicy
from finsoc_replays.forks.episode_groups import CellEpisodes, EpisodeGroup
from finsoc_replays.forks.resimulate import resimulate
from finsoc_replays.store import Reader

MAX_CELLS = 3_000_000  # funders × rounds × episodes held at once


def funding_world(simulation: Simulation) -> FundingWorld[Any]:
    return cast(FundingWorld[Any], simulation.world)


@dataclass(frozen=True)
class SetupSnapshots:
    """Episodes of one set-up, whatever their seeds. Batches and requests number them by their place in the sample."""

    simulation: Simulation
    starts: list[Batch]  # those still running, before round 1, 2, ...
    answers: list[tuple[Request, Decisions]]
    parts: Sequence[CellEpisodes] = ()  # where the episodes are stored, in the order of their places


@dataclass(frozen=True)
class Snapshots:
    setups: list[SetupSnapshots]
    episodes: Array  # their numbers in their runs
    success: Bools
    turns: Array
    draw_keys: Array  # equal for episodes that share their draws

    def __len__(self) -> int:
        return len(self.success)

    def place_of(self, episode: int) -> int:
        return int(np.flatnonzero(self.episodes == episode)[0])


def take_snapshots(
    group: EpisodeGroup,
    most: int,
    including: int | None = None,
    with_answers: bool = False,
    reader: Reader | None = None,
) -> Snapshots:
    """Return snapshots of about `most` episodes: the first of each part, in proportion, and episode `including`.

    `reader` is used for the one run that it has open.
    """
    total, simulations, parts = len(group.column("episode")), dict[str, Simulation](), list[CellEpisodes]()
    for part in group.parts:
        if part.setup_key not in simulations:
            simulations[part.setup_key] = Simulation.of(part.scenario)
        setting = funding_world(simulations[part.setup_key]).context
        room = min(most, ceil(MAX_CELLS / (setting.funders * setting.rounds)))
        rows = np.arange(len(part.episodes))
        rows = rows[(rows < ceil(len(rows) * room / total)) | (part.episodes == including)]
        if len(rows):
            parts.append(replace(part, outcomes=take(part.outcomes, rows)))
    alike = run_sync(_resimulated(parts, with_answers, reader))
    chosen = replace(group, parts=parts)
    setups = [_merged(simulations[setup_key], some) for setup_key, some in alike.items()]
    success = chosen.column("success").astype(bool)
    return Snapshots(setups, chosen.column("episode"), success, chosen.column("turns"), chosen.column("draw_key"))


def _merged(simulation: Simulation, setups: list[SetupSnapshots]) -> SetupSnapshots:
    rounds = zip_longest(*(setup.starts for setup in setups))
    starts = [Batch.together([batch for batch in batches if batch is not None]) for batches in rounds]
    answers = [answer for setup in setups for answer in setup.answers]
    return SetupSnapshots(simulation, starts, answers, [part for setup in setups for part in setup.parts])


async def _resimulated(
    parts: list[CellEpisodes], with_answers: bool, opened: Reader | None
) -> dict[str, list[SetupSnapshots]]:
    """Return the snapshots of each part, by set-up. One run's parts must be adjacent, in the order of their cells."""
    played, first, alike = [], 0, dict[str, list[SetupSnapshots]]()
    for run, some in groupby(parts, lambda part: part.run):
        with nullcontext(opened) if opened and opened.runs[0].id == run.id else Reader([run]) as reader:
            played += resimulate(run, reader, np.sort(np.concatenate([part.episodes for part in some])))
    for part, (record, batch) in zip(parts, played, strict=True):
        capture = CapturingPolicy(record.groups[0].policy)
        record = Simulation.played_by(capture, record.world, record.description) if with_answers else record
        starts = [batch] + [turn.batch.take(np.flatnonzero(~turn.ended)) async for turn in play(record, batch)]
        starts = [replace(start, episodes=first + part.episodes.searchsorted(start.episodes)) for start in starts[:-1]]
        answers = [
            (replace(request, episodes=first + part.episodes.searchsorted(request.episodes)), decisions)
            for request, decisions in capture.answers
        ]
        alike.setdefault(part.setup_key, []).append(SetupSnapshots(record, starts, answers, [part]))
        first += len(batch)
    return alike
