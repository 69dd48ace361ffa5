"""Success against early commitment, as it happened: an association, and no experiment."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from finsoc_replays.forks.episode_groups import EpisodeGroup
from finsoc_replays.stats.intervals import Rate

BINS = 5


@dataclass(frozen=True)
class Bin:
    """Early commitment from `start` up to, but not including, `end`; the last bin includes 1."""

    start: float
    end: float
    episodes: int
    successes: int
    rate: float | None
    low: float | None
    high: float | None
    launch_round: float | None  # in crowdfunding: the mean, with no launch counted as the settling round


@dataclass(frozen=True)
class Observed:
    world: str
    agents: str
    mechanism: str
    settings: dict[str, Any]
    success: Rate
    bins: list[Bin]


def observe(group: EpisodeGroup) -> Observed:
    success, keys = group.column("success").astype(bool), group.column("draw_key")
    # Three fifteenths of the funding must land in the bin that starts at 0.2, whatever its last bit.
    place = np.minimum((group.column("early_commitment") * BINS + 1e-9).astype(int), BINS - 1)
    bins = []
    for index in range(BINS):
        rate = Rate.pooled(success[place == index], keys[place == index])
        timed = group.world == "crowdfunding" and rate.episodes
        launch = float(group.column("launch_round")[place == index].mean()) if timed else None
        counts = rate.episodes, rate.successes, rate.rate, rate.low, rate.high
        bins.append(Bin(index / BINS, (index + 1) / BINS, *counts, launch))
    overall = Rate.pooled(success, keys, group.invalid)
    return Observed(group.world, group.agents, group.mechanism, group.settings, overall, bins)
