"""Experiments that the paper did not run: larger societies, and what makes the boundary fall."""

from dataclasses import dataclass

import numpy as np

from finsoc_replays.stats.resampling import BootstrapEstimate
from finsoc_replays.studies.society import published
from finsoc_replays.studies.society.experiments import CALIBRATED_GRID
from finsoc_replays.studies.society.runner import Params, SocietyRunner
from finsoc_replays.studies.society.scaling import Scaling, Sweep, by_search, exponents

KNEE = published.SIZES[-1]
LOWEST_PERCENT, HIGHEST_PERCENT = 0.5, 20
GRAPHS: dict[str, Params] = {
    "graph alone": {},
    "no leaders": {"leaders": 0},
    "always 2 leaders": {"leaders": 2},
    "no hubs": {"attachment": "uniform"},
    "no hubs, no leaders": {"attachment": "uniform", "leaders": 0},
}
CALIBRATED_UP_TO = 10_000  # its transition stays broad, so that every size needs most of the grid


@dataclass(frozen=True)
class Growth:
    """A boundary over many sizes. A power law has one exponent on both sides of the largest published size."""

    scaling: Scaling
    exponent_below: BootstrapEstimate
    exponent_above: BootstrapEstimate
    change: BootstrapEstimate

    @classmethod
    def of(cls, label: str, sweep: Sweep) -> "Growth":
        """Return a sweep's scaling exponents below and above KNEE agents, and their difference."""
        below = exponents({size: evidence for size, evidence in sweep.items() if size <= KNEE})
        above = exponents({size: evidence for size, evidence in sweep.items() if size >= KNEE})
        return cls(Scaling.of(label, sweep), *map(BootstrapEstimate.of, (below, above, above - below)))


def sizes_up_to(largest: int) -> list[int]:
    """Return the published sizes, then 1, 2 and 5 times each power of ten up to `largest`."""
    steps = (step * 10**power for power in range(3, len(str(largest))) for step in (1, 2, 5))
    return sorted({*published.SIZES, *(size for size in steps if KNEE < size < largest), largest})


def fine_grids(largest: int) -> dict[int, list[float]]:
    """Steps of about 8%, 4% or 2%: the larger a society, the sharper its transition."""
    counts = {size: 49 if size <= KNEE else 97 if size <= 10 * KNEE else 193 for size in sizes_up_to(largest)}
    return {
        size: np.geomspace(LOWEST_PERCENT, HIGHEST_PERCENT, count).round(3).tolist() for size, count in counts.items()
    }


def extension(runner: SocietyRunner, largest: int) -> Growth:
    """Search for the boundary at sizes up to `largest`."""
    return Growth.of("ours", by_search(runner, {}, fine_grids(largest)))


def drivers(runner: SocietyRunner, largest: int) -> list[Growth]:
    """The graph alone with one possible cause removed at a time, then the whole calibrated world."""
    grids = fine_grids(largest)
    found = [Growth.of(label, by_search(runner, params, grids, "graph")) for label, params in GRAPHS.items()]
    coarse = dict.fromkeys(sizes_up_to(min(largest, CALIBRATED_UP_TO)), CALIBRATED_GRID)
    return [*found, Growth.of("calibrated", by_search(runner, {"preset": "calibrated"}, coarse))]
