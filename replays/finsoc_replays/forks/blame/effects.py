"""A pair of forks to compare, and the effect that their outcomes show."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_replays.forks.blame.branches import Replacement
from finsoc_replays.forks.blame.record import Moment
from finsoc_replays.stats.contrasts import means_margin, proportions_margin

SURE = 1.4  # margins of a 95% interval: nearly three standard errors, since many suspects are tried at several sizes

Contrast = tuple[Replacement, Replacement]


@dataclass(frozen=True)
class PairedEffect:
    """The mean outcome of one fork less that of another, with its 95% interval."""

    value: float = 0
    low: float = -inf
    high: float = inf
    replicates: int = 0

    @classmethod
    def of(cls, kept: Array, replaced: Array, binary: bool) -> "PairedEffect":
        """Return the effect from paired outcomes. A pair with an unknown outcome is left out."""
        known = np.isfinite(kept - replaced)
        kept, replaced, places = kept[known], replaced[known], np.arange(known.sum())
        if len(places) < 2:
            return cls()
        below, above = (proportions_margin if binary else means_margin)(replaced, kept, (places, places))
        value = float((kept - replaced).mean())
        return cls(value, float(value - below), float(value + above), len(places))

    @property
    def is_sure(self) -> bool:
        """Whether it is too far from zero to be chance."""
        return abs(self.value) > SURE * (self.value - self.low if self.value > 0 else self.high - self.value)


@dataclass(frozen=True)
class Finding:
    """A suspect's effect. With `others`, each of whom suffices too, it is that of replacing them all."""

    agent: int
    moment: Moment
    effect: PairedEffect
    forks: Contrast  # which were compared
    others: tuple[int, ...] = ()


def contrast(moment: Moment, *agents: int, given: Sequence[int] = (), onward: bool = True) -> Contrast:
    """Return the forks without and with the agents replaced. Those `given` are replaced in both."""
    return Replacement(moment, tuple(sorted(given))), Replacement(moment, tuple(sorted({*given, *agents})), onward)
