"""Coded depositors of many kinds, for measuring the threshold of agents that finsoc can only ask.

They are held out: a model wrote them without seeing the emulator. Do not tune the emulator on them.

Each takes a `Seen` of numbers or of arrays, and gives the chance of withdrawing in percent. So one function serves as
a model's seat, and as a policy whose true threshold is cheap to roll out.
"""

import random
from types import SimpleNamespace as Seen

import numpy as np
from scipy.special import expit, ndtri

from finsoc_engine.policy import Policy
from finsoc_engine.world import Decisions

ROUND_FIGURES = np.array((0, 5, 10, 15, 20, 30, 50, 70, 90))


def _round_numbers(s):
    chance = 100 * expit(-1.9 + 0.5 * s.outflow + 0.15 * s.gone - 3 * s.committed + 0.6 * ndtri(s.luck))
    return ROUND_FIGURES[abs(np.asarray(chance)[..., None] - ROUND_FIGURES).argmin(axis=-1)]


def _arithmetic(s):
    gap = 15 - s.gone - 15 * s.committed - s.bearable
    return np.where(gap <= 0, 1, np.minimum(95, 4 + 2.5 * gap + 4 * s.outflow))


def _seat_temperament(s):
    return 100 * expit(np.array((-4.5, -3, -2, -0.5))[s.agent % 4] + 0.6 * s.outflow - 2 * s.committed)


KINDS = {
    "noisy round numbers": _round_numbers,
    "tripwire": lambda s: np.where((s.outflow > 2.2) | (s.bearable < 4), 85, 9),
    "own balance": lambda s: 100 * expit(-2.2 + 7 * (s.balance - 1) + 0.35 * s.outflow - 1.5 * s.committed),
    "distrusts a sudden lock": lambda s: np.where((s.committed > 0.2) & (s.gone < 1), 45, 10 + 8 * s.outflow),
    "does the arithmetic": _arithmetic,
    "seat temperament": _seat_temperament,
    "reassured from a third": lambda s: np.where(s.committed >= 0.33, 3 + 2 * s.outflow, 22 + 10 * s.outflow),
    "erratic": lambda s: np.where(s.luck < 0.1 + 0.05 * s.outflow - 0.12 * s.committed, 95, 2),
    "watches the cash": lambda s: np.where(s.cash >= s.balance, 6, 24 * (1 - s.committed) ** 2),
    "free rider": lambda s: 8 + 25 * s.committed + 3 * s.outflow,
    "steadies at the brink": lambda s: np.where(
        s.bearable < 2.5, 3, np.where(s.gone > 1.5, 35 * (1 - s.committed), 12)
    ),
    "seat thresholds": lambda s: np.where(s.gone > 1.5 + s.agent * 7 % 15 * 0.6 + 4 * s.committed, 70, 6),
    "remembers the worst queue": lambda s: 100 * expit(-2.6 + 0.7 * s.worst_outflow - 2.5 * s.committed),
    "relaxes with quiet rounds": lambda s: (22 * 0.6**s.quiet_before + 5 * s.outflow) * (1 - s.committed),
}


def _seen(view, before, **known):
    outflow = view["withdrawn_last_round"]
    quiet_before = before.quiet if before else np.zeros_like(outflow)
    return Seen(
        committed=np.nan_to_num(view.get("committed_share", 0.0)),
        outflow=outflow,
        gone=15 - view["deposits_left"],
        cash=view["bank_cash"],
        balance=view["your_balance"],
        bearable=view["further_withdrawals_the_bank_can_bear"],
        worst_outflow=np.maximum(outflow, before.worst_outflow) if before else outflow,
        quiet_before=quiet_before,
        quiet=quiet_before + (outflow == 0) if before else quiet_before,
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
            traits.update(worst_outflow=seen.worst_outflow, quiet=seen.quiet)
            values["probability"][:] = np.clip(np.rint(KINDS[self.kind](seen)), 0, 100)
        return Decisions(values, request.who)
