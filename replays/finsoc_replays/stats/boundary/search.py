"""Which episodes to play next, to find a grid's 50% point without playing the whole grid.

A grid's crossing and its interval depend only on the values next to the crossing, and on those whose side of one
half is in doubt. The search bisects to them on a few seeds, and gives only them all the seeds. It assumes that the
rate crosses one half at most once, apart from noise.
"""

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_replays.stats.boundary.crossing import Evidence

FIRST_SEEDS = 4
SURE = 3.0  # standard errors from one half


def next_plays(evidence: Evidence) -> list[tuple[int, Array]]:
    """Places in the grid, each with the seeds to play there; none once the search is over.

    It depends on the evidence alone, so a search can be stopped, resumed or split among workers.
    """
    played = evidence.played.sum(axis=1)
    plays = []
    for place in _wanted(evidence, played):
        fresh = np.flatnonzero(~evidence.played[place])[: max(FIRST_SEEDS, played[place] // 2)]
        if len(fresh):
            plays.append((place, fresh))
    return plays


def _wanted(evidence: Evidence, played: Array) -> list[int]:
    last, rates, counts = len(played) - 1, evidence.rates, evidence.counts
    if ends := sorted({end for end in (0, last) if not played[end]}):
        return ends
    wanted: set[int] = set()
    if not np.isnan(evidence.crossing()):
        before, after = evidence.bracket()
        if between := [place for place in range(before + 1, after) if not played[place]]:
            return [between[len(between) // 2]]
        wanted = {before, after}
    # A few unanimous episodes count as sure. Were they a fluke, the crossing would come to lie beside them.
    sure = (rates - 0.5) ** 2 * counts > SURE**2 * rates * (1 - rates)
    for place in np.flatnonzero((played > 0) & ~sure).tolist():
        wanted.add(place)
        if played[place] == evidence.seeds:
            wanted.update(near for near in (place - 1, place + 1) if 0 <= near <= last and not played[near])
    return sorted(wanted)
