"""Rule agents for the funding worlds and their mechanisms: a logistic response to what a model would see."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, State
from finsoc_engine.description import Phase
from finsoc_engine.draws import Draws

NOTE = (
    "Rule agents write no reasons. A funder's fear rises with last round's outflow, with the nearness of failure "
    "and with its nerves, and falls with the commitment it can see. Fear makes it leave, and keeps it from committing."
)


@dataclass(frozen=True)
class Coefficients:
    """One set per world, for all mechanisms, so that a mechanism's effect comes from its rules."""

    base: float  # fitted, as is `joining`
    joining: float
    outflow: float = 0.8
    danger: float = 1.8
    commitment: float = 3.0
    shared_nerves: float = 1.1
    own_nerves: float = 0.4
    payment: float = 150.0
    worry: float = 6.0  # from messages and rumours


@dataclass(frozen=True)
class Cues:
    """What a rule agent reads from its view: each 0 when calm or absent, about 1 at most, and broadcast over seats."""

    outflow: Array
    danger: Array
    commitment: Array


def temperament(draws: Draws, funders: int, weights: Coefficients) -> State:
    """Draw each funder's `nerves`: a part that its whole episode shares, and a part of its own."""
    shared = weights.shared_nerves * draws.normal(0, "shared nerves")
    return {"nerves": (shared + weights.own_nerves * draws.normal(0, "own nerves", funders)).astype(np.float32)}


@dataclass(frozen=True)
class RuleFunders:
    """The rule funders in one phase of one round. Their choices are shaped (episodes, funders)."""

    phase: Phase
    turn: int
    draws: Draws
    weights: Coefficients
    cues: Cues
    fear: Array  # in log odds of leaving, less `weights.base`

    def probability(self) -> Array:
        """Return each funder's chance of taking or keeping its money out, in percent."""
        percent: Array = np.rint(100 * logistic(self.weights.base + self.fear))
        return percent.astype(np.int8)

    def joining(self) -> Array:
        """Return 1 for each funder who would commit, and 0 for the others. Fear makes that less likely."""
        return self._drawn(self.weights.joining - self.fear)

    def leaving(self) -> Array:
        """Return 1 for each funder who would end a commitment, and 0 for the others."""
        return self._drawn(self.weights.base - 1 + self.fear)

    def _drawn(self, log_odds: Array) -> Array:
        luck = self.draws.uniform(self.turn, self.phase.name, log_odds.shape[1])
        return (luck < logistic(log_odds)).view(np.int8)


def fear(cues: Cues, nerves: Array, weights: Coefficients, reassurance: Array | float) -> Array:
    """Return each funder's fear, from what it sees, its own nerves, and what the mechanism takes off."""
    pressure = (weights.outflow * cues.outflow + weights.danger * cues.danger - reassurance).astype(np.float32)
    total: Array = nerves + (pressure - np.float32(weights.commitment) * cues.commitment.astype(np.float32))
    return total


def logistic(x: Array) -> Array:
    chance: Array = np.tanh(x * 0.5)  # unlike exp, it cannot overflow
    chance += 1
    chance *= 0.5
    return chance
