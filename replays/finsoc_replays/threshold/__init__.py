"""How much commitment, by which round, brings success: as observed, and by experiment."""

from collections.abc import Sequence
from dataclasses import dataclass

from finsoc_replays.pages import Exhibit, Note, Page
from finsoc_replays.store import Run
from finsoc_replays.threshold.groups import groups_of
from finsoc_replays.threshold.observed import Observed, observe, observed_exhibits


@dataclass(frozen=True)
class Threshold:
    observed: list[Observed]


def threshold(runs: Sequence[Run], pool: bool = False) -> Threshold:
    return Threshold([observe(group) for group in groups_of(runs, pool)])


def threshold_page(result: Threshold) -> Page:
    exhibits: list[Exhibit] = []
    for one in result.observed:
        exhibits += [Note(f"{one.world}, mechanism {one.mechanism}, agents: {one.agents}", "strong")]
        exhibits += observed_exhibits(one)
    return Page("Early commitment and success", exhibits)
