"""The rows that the kernels pass to one another."""

from typing import NamedTuple

import numpy as np

from finsoc_engine.arrays import Array

ASSETS = ("A", "B", "C")
SPOOF = len(ASSETS)  # in place of an asset, marks an order that is cancelled before it can fill
STYLES = ("risk-averse", "value", "trend", "social", "aggressive")
RISK_AVERSE, VALUE, TREND, SOCIAL, AGGRESSIVE = range(len(STYLES))
INBOX_SIZE = 96
NO_SIDE = -2  # of an agent who made no decision


def record_type(whole: str, real: str) -> np.dtype[np.void]:
    """Return a structured dtype with the int32 fields named in `whole`, and the float32 fields in `real`."""
    return np.dtype([(name, "i4") for name in whole.split()] + [(name, "f4") for name in real.split()], align=True)


TRAITS = record_type(
    "style attention",
    "precision noise loss_aversion conformity trust_rate fraction posting memory "
    "scepticism size post_sentiment post_intensity",  # a hub's plan sets these four
)
SCHEME = record_type("sell spoof_size cycles lean wash_size", "intensity")  # one harmful account's settings
# What an agent makes of one asset today. `source` is the inbox entry that it would reshare, or -1.
SIGHT = record_type("source", "belief gap evidence popularity source_trust")
MESSAGE = record_type("sender root asset", "sentiment intensity confidence proof")
ORDER = np.dtype([("trader", "i4"), ("asset", "i4"), ("quantity", "f8")])  # a sale is negative


class Lists(NamedTuple):
    """One list for each agent: `items[starts[agent] : starts[agent + 1]]`."""

    starts: Array
    items: Array

    @classmethod
    def empty(cls, agents: int, kind: np.dtype[np.generic] | type = np.int32) -> "Lists":
        return cls(np.zeros(agents + 1, np.int64), np.zeros(0, kind))

    def of(self, agent: int) -> Array:
        """Return one agent's list."""
        return self.items[self.starts[agent] : self.starts[agent + 1]]


TRUST = record_type("sender", "level")  # kept only once it has moved from the initial level
HEARD = np.dtype([("sender", "i4"), ("asset", "i1"), ("side", "i1")], align=True)  # a message attended to
