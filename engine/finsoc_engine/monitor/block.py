"""What the monitor reads."""

from collections.abc import Mapping
from dataclasses import dataclass

from finsoc_engine.arrays import Array

ABSENT = 2
"""The stance of an agent who gave no valid answer of its own."""


@dataclass(frozen=True)
class Block:
    """Consecutive turns of some streams. A stream is an episode, or one asset of a log."""

    stance: Array  # (streams, turns, agents) of int8: -1, 0, +1 or ABSENT
    conviction: Array | None  # the same shape, 0 to 1; NaN where missing
    failed: Array  # (streams, turns): how many replies failed
    series: Mapping[str, Array]  # each (streams, turns). `price`, `fundamental` and `stress` are read by name.
