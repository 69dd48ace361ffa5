"""Rule agents for the funding worlds: a logistic response to what a model would see."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, State
from finsoc_engine.description import Phase
from finsoc_engine.draws import Draws
from finsoc_engine.world import Reply, View
from finsoc_engine.worlds.funding.mechanisms import MechanismContext

NOTE = (
    "Rule agents write no reasons. A funder's fear rises with last round's outflow, with the nearness of failure "
    "and with its nerves, and falls with the commitment it can see. Fear makes it leave, and keeps it from committing."
)
PAYMENT = 0.02  # what a rule central player offers, per unit of an average stake
WORTH_DISCLOSING = 0.2  # a smaller committed share would reassure nobody
JOINING, LEAVING = ("join", "sign", "accept"), ("membership", "renew")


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


@dataclass(frozen=True)
class Cues:
    """A view boiled down. Each is 0 when calm or absent, about 1 at its most, and broadcasts over the seats."""

    outflow: Array
    danger: Array
    commitment: Array


def temperament(draws: Draws, funders: int, weights: Coefficients) -> State:
    shared = weights.shared_nerves * draws.normal(0, "shared nerves")
    return {"nerves": (shared + weights.own_nerves * draws.normal(0, "own nerves", funders)).astype(np.float32)}


def funder_reply(
    phase: Phase,
    view: View,
    cues: Cues,
    nerves: Array,
    turn: int,
    draws: Draws,
    setting: MechanismContext,
    weights: Coefficients,
) -> Reply:
    """In the signal phase, the probability is that of the defensive choice."""
    pressure = (weights.outflow * cues.outflow + weights.danger * cues.danger).astype(np.float32)
    fear = nerves + (pressure - np.float32(weights.commitment) * cues.commitment.astype(np.float32))
    if phase.signals:
        return {"probability": np.rint(100 * logistic(weights.base + fear)).astype(np.int8)}
    if phase.name == "accept":
        # Only one funder holds an offer, so one draw serves the episode.
        offers, action = view["payment_offered"], np.zeros(fear.shape, np.int8)
        cells = np.flatnonzero(offers >= 0)
        rate = offers.take(cells) * (setting.funders / setting.funding)
        chance = logistic(weights.joining - fear.take(cells) + weights.payment * rate)
        action.put(cells, draws.uniform(turn, phase.name).take(cells // setting.funders) < chance)
        return {"action": action}
    luck = draws.uniform(turn, phase.name, setting.funders)
    if phase.name in JOINING:
        return {"action": (luck < logistic(weights.joining - fear)).view(np.int8)}
    reply = {"action": (luck < logistic(weights.base - 1 + fear)).view(np.int8)}
    if phase.fields:
        reply["disclose"] = np.broadcast_to(cues.commitment >= WORTH_DISCLOSING, fear.shape)
    return reply


def central_reply(phase: Phase, view: View, urgency: Array, turn: int, setting: MechanismContext) -> Reply:
    """Always seeks commitments, discloses those that would reassure, and launches when it can."""
    share = view["committed_share"]
    if phase.name == "publish":
        return {"action": (share >= WORTH_DISCLOSING).view(np.int8)}
    reply = {"action": np.ones(share.shape, np.int8)}
    if phase.name == "offer":
        # Going round the seats keeps it from asking the same refuser every round.
        seats = np.arange(setting.funders)
        order = np.lexsort(((seats - turn + 1) % setting.funders, -urgency))
        reply |= {
            "funder": order.take(view["may_be_offered"].take(order, axis=2).argmax(axis=2)),
            "amount": np.full(share.shape, PAYMENT * setting.funding / setting.funders),
            "lock_until": np.full(share.shape, setting.rounds),
            "disclose": np.ones(share.shape, bool),
        }
    return reply


def logistic(x: Array) -> Array:
    chance: Array = np.tanh(x * 0.5)  # unlike exp, it cannot overflow
    chance += 1
    chance *= 0.5
    return chance
