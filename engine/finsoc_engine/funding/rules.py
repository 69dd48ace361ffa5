"""Rule agents for the funding worlds: a logistic response to what a model would see."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, State
from finsoc_engine.description import Phase
from finsoc_engine.draws import Draws
from finsoc_engine.world import Reply, View

NOTE = (
    "Rule agents write no reasons. The chance of leaving rises with last round's outflow, with the "
    "nearness of failure and with the agent's nerves, and falls with the commitment it can see."
)


@dataclass(frozen=True)
class Coefficients:
    """One set per world, for all mechanisms, so that a mechanism's effect comes from its rules."""

    base: float
    outflow: float
    danger: float
    commitment: float
    shared_nerves: float
    own_nerves: float
    joining: float


def temperament(draws: Draws, funders: int, weights: Coefficients) -> State:
    shared = weights.shared_nerves * draws.normal(0, "shared nerves")
    return {"nerves": shared + weights.own_nerves * draws.normal(0, "own nerves", funders)}


def reply(
    phase: Phase,
    view: View,
    outflow: Array,
    danger: Array,
    traits: State,
    turn: int,
    draws: Draws,
    weights: Coefficients,
) -> Reply:
    """`outflow` and `danger` are 0 when calm and about 1 at their worst."""
    fear = traits["nerves"] + (weights.outflow * outflow + weights.danger * danger)
    if "committed_share" in view:
        fear = fear - weights.commitment * np.nan_to_num(view["committed_share"])
    if phase.signals:
        return {"probability": np.rint(100 * _logistic(weights.base + fear)).astype(np.int8)}
    chance = draws.uniform(turn, phase.name, fear.shape[1])
    if phase.name == "join":
        return {"action": (chance < _logistic(weights.joining - fear)).view(np.int8)}
    gives_notice = chance < _logistic(weights.base + fear - 1)
    return {"action": gives_notice.view(np.int8), "disclose": view["committed_share"] >= 0.25}


def _logistic(x: Array) -> Array:
    result: Array = 1 / (1 + np.exp(-x))
    return result
