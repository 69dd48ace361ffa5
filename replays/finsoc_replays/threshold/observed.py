"""Success against early commitment, as it happened: an association, and no experiment."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from finsoc_replays.forks.episode_groups import EpisodeGroup
from finsoc_replays.output.pages import Curve, Note, PageBlock, Plot, Table, interval, number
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


def observed_blocks(observed: Observed) -> list[PageBlock]:
    rows = [
        (
            f"{one.start:.0%} to {one.end:.0%}",
            f"{one.episodes:,}",
            f"{one.successes:,}",
            number(one.rate, "share"),
            interval(one.low, one.high, "share"),
        )
        for one in observed.bins
        if one.episodes
    ]
    columns = ("early commitment", "episodes", "successes", "rate", "95% interval")
    blocks: list[PageBlock] = [
        Note(f"Successes: {observed.success}"),
        Table("Observed: an association, since calm agents may both commit and stay", columns, rows),
    ]
    filled = [one for one in observed.bins if one.episodes]
    if len(filled) > 1:
        rate, low, high = np.array([(one.rate, one.low, one.high) for one in filled]).T
        curve = Curve("observed", [(one.start + one.end) / 2 for one in filled], rate, low, high, "points")
        title = f"Observed success ({observed.mechanism}, {observed.agents})"
        blocks.append(Plot(title, [curve], "early commitment", "success", x_range=(0, 1), y_range=(0, 1)))
        if filled[0].launch_round is not None:
            curve = Curve("observed", curve.x, [one.launch_round or np.nan for one in filled], style="points")
            title = f"Observed launch round; none counts as the last + 1 ({observed.mechanism}, {observed.agents})"
            blocks.append(Plot(title, [curve], "early commitment", "mean launch round", x_range=(0, 1)))
    return blocks
