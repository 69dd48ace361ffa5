"""Coded depositors of many kinds, for measuring the threshold of agents that finsoc can only ask.

Each takes a `Seen` of numbers or of arrays, and gives the chance of withdrawing in percent. So one function serves as
a model's seat, and as a policy whose true threshold is cheap to roll out.
"""

import random
from types import SimpleNamespace as Seen

import numpy as np
from scipy.special import expit, ndtri

from finsoc_engine.policy import Policy
from finsoc_engine.world import Decisions


def _fixed(*keys):
    """A standard normal number that depends on the keys alone."""
    angle = 1 + sum(key * 12.9898 * (at + 1.7) for at, key in enumerate(keys))
    return ndtri(np.clip(np.sin(angle) * 43758.5 % 1, 1e-4, 1 - 1e-4))


def _logistic(s, shift=0.0):
    return 100 * expit(-2.1 + 0.45 * s.outflow + 0.12 * s.gone - 3 * s.committed + shift)


KINDS = {
    "smooth": _logistic,
    "steady": lambda s: 9 + 0 * s.outflow,
    "noisy": lambda s: _logistic(s, 1.2 * ndtri(s.luck) - 0.3),
    "all or nothing": lambda s: 100 * (100 * s.luck < _logistic(s)),
    "round numbers": lambda s: np.choose((s.luck * 3).astype(int), (0, 5, 10)) + 30 * (s.outflow > 1.5),
    "reassured from a fifth": lambda s: np.where(s.committed >= 0.2, 3, 35),
    "herding": lambda s: np.where(s.outflow > 1.5, 85, 7),
    "own balance": lambda s: np.where(s.balance > 1.05 + s.committed / 2, 40, 3) + 40 * (s.bearable < 3 * s.balance),
    "distrusts a lock": lambda s: np.where(s.locked > 0, 12 + 60 * s.locked, 6 + 4 * s.outflow),
    "calmed by a small lock only": lambda s: np.where((s.committed > 0.12) & (s.committed < 0.25), 3, 25),
    "does the arithmetic": lambda s: np.where(15 - s.gone - 15 * s.committed < s.bearable + 3.2, 3, 30),
    "counts rounds left": lambda s: np.where(s.bearable < 4 * s.outflow * (1 - s.committed), 70, 6),
    "seat thresholds": lambda s: np.where(s.gone + s.outflow - 8 * s.committed > s.agent * 0.9 - 2.5, 70, 2),
    "seat temperament": lambda s: _logistic(s, 1.3 * _fixed(s.agent)),
    "episode temperament": lambda s: _logistic(s, 0.9 * _fixed(s.episode) - 0.5),
    "own temperament": lambda s: _logistic(s, 1.3 * _fixed(s.episode, s.agent) - 0.4),
    "trusts a lock only while calm": lambda s: np.where((s.locked > 0.15) & (s.outflow < 1.5), 6, 28),
    "two camps": lambda s: np.where(s.agent % 3, _logistic(s, -1), np.where(s.committed > 0.3, 10, 60)),
    "own threshold": lambda s: np.where(s.gone / 3 - 4 * s.committed + _fixed(s.agent, s.episode) > 0.2, 60, 3),
    "remembers outflows": lambda s: 100 * expit(-2.6 + 0.9 * s.worst_outflow - 3 * s.committed),
    "loses patience": lambda s: np.clip(2.5 * s.rounds * (1 - 1.5 * s.committed), 1, 100) + 0 * s.outflow,
    "decides at first sight": lambda s: np.where(s.first_committed >= 0.25, 4, 30) + 0 * s.outflow,
}


def _seen(view, before, **known):
    committed, locked = (np.nan_to_num(view.get(name, 0.0)) for name in ("committed_share", "locked_share"))
    outflow = view["withdrawn_last_round"]
    return Seen(
        committed=committed,
        locked=locked,
        outflow=outflow,
        gone=15 - view["deposits_left"],
        balance=view["your_balance"],
        bearable=view["further_withdrawals_the_bank_can_bear"],
        worst_outflow=np.maximum(outflow, before.worst_outflow) if before else outflow,
        first_committed=before.first_committed if before else committed,
        rounds=before.rounds + 1 if before else np.ones_like(outflow),
        **known,
    )


def as_function(kind, seed=0, choosing=False):
    """Return a kind as a function of `situation`. It joins a coalition one time in twenty, and stays in it."""
    luck, memory = random.Random(seed), {}

    async def depositor(situation):
        if situation.phase != "decide":
            joins = situation.phase == "join" and luck.random() < 0.05
            return {"action": "join" if joins else {"join": "decline"}.get(situation.phase, "remain"), "disclose": True}
        who = situation.episode, situation.agent
        before = memory.get(who)
        seen = _seen(situation.view, before, episode=who[0], agent=who[1], luck=np.float64(luck.random()))
        memory[who] = seen
        chance = int(np.clip(np.rint(KINDS[kind](seen)), 0, 100))
        return (
            {"action": "withdraw" if 100 * luck.random() < chance else "stay"} if choosing else {"probability": chance}
        )

    return depositor


class VectorisedDepositors(Policy):
    """A kind as a policy. What it remembers is kept among a batch's traits, which follow its episodes."""

    def __init__(self, kind):
        self.kind = kind

    async def decide(self, request):
        values, shape, traits = request.blank_reply(), request.who.shape, request.traits
        luck = request.draws.uniform(request.turn, f"coded {request.phase.name}", shape[1]).clip(1e-9)
        if request.phase.name == "join":
            values["action"][:] = luck < 0.05
        elif request.phase.name == "membership":
            values["disclose"][:] = True
        else:
            who = {"episode": request.draws.episodes[:, None], "agent": np.arange(shape[1])}
            seen = _seen(request.view, Seen(**traits) if "worst_outflow" in traits else None, luck=luck, **who)
            traits.update(worst_outflow=seen.worst_outflow, first_committed=seen.first_committed, rounds=seen.rounds)
            values["probability"][:] = np.clip(np.rint(KINDS[self.kind](seen)), 0, 100)
        return Decisions(values, request.who)
