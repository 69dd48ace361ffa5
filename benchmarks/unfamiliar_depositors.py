"""Kinds of depositor that the rule agents are not, for judging the `cascade` alarm."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.description import Frozen
from finsoc_engine.policy import Policy, Request
from finsoc_engine.world import Decisions

BREAKING_POINT = 8.48


@dataclass(frozen=True)
class Seen:
    """What a depositor goes by. Each array broadcasts to (episodes, depositors)."""

    turn: int
    outflow: Array
    recent: Array  # outflow, with each earlier round's counting 0.6 of the next
    safety: Array  # the distance to failure, from 1 at the start to 0
    balance: Array
    trait: Array  # from 0 to 1, as are the next three: its own, for the whole episode
    mood: Array  # everyone's, for the whole episode
    whim: Array  # its own, for this round
    news: Array  # everyone's, for this round


Kind = Callable[[Seen], Array | float]
"""Gives the chance of withdrawing, in percent."""

TUNED_ON: dict[str, Kind] = {
    "steady 7%": lambda seen: 7,
    "steady 5%": lambda seen: 5,
    "jumpy at outflow": lambda seen: np.where(seen.outflow > 1.5, 30, 4),
    "jumpy at news": lambda seen: np.where(seen.news < 0.12, 45, 1),
    "threshold": lambda seen: np.where(seen.safety < 0.2 + 0.5 * seen.trait, 90, 3),
    "remembering": lambda seen: 2 + 6 * seen.recent,
    "contrarian": lambda seen: 2 + 14 * seen.safety,
    "first sight": lambda seen: np.where(seen.trait < 0.6 * seen.mood, 50, 2),
    "steady choice": lambda seen: 100 * (seen.whim < 0.08),
    "herding choice": lambda seen: 100 * (seen.whim < 0.03 + 0.4 * (1 - seen.safety) ** 2),
    "stops at the edge": lambda seen: np.where(seen.safety > 0.4, 14, 1),
    "calming": lambda seen: 1 + 25 * 0.6 ** (seen.turn - 1),
}
HELD_OUT: dict[str, Kind] = {
    "steady by mood": lambda seen: 1 + 14 * seen.mood,
    "erratic": lambda seen: np.where(seen.whim < 0.1, 70, 1),
    "weighs its balance": lambda seen: np.where(seen.safety * BREAKING_POINT < 3.5 * seen.balance, 60, 4),
    "wearies": lambda seen: 1.3 * seen.turn,
    "holds a grudge": lambda seen: np.where(seen.recent > 1 + 3 * seen.trait, 45, 3),
    "leaves in a lull": lambda seen: np.where(seen.outflow == 0, 16, 2),
    "rare panic": lambda seen: np.where((seen.mood < 0.15) & (seen.turn > 3), 65, 2),
    "choice by news": lambda seen: 100 * (seen.whim < 0.02 + 0.2 * seen.news**2),
}


def depositors(kind: Kind) -> type[Policy[Frozen]]:
    """Return a policy that answers as `kind` does, for a batch at once."""

    class Depositors(Policy[Frozen]):
        async def decide(self, request: Request) -> Decisions:
            view, draws, turn, seats = request.view, request.draws, request.turn, request.who.shape[1]
            if not request.phase.signals:
                return Decisions(request.blank_reply(), request.who)
            # A batch's traits follow it into forks, so they can hold a memory.
            recent = request.traits["recent"] = 0.6 * request.traits.get("recent", 0) + view["withdrawn_last_round"]
            safety = view["further_withdrawals_the_bank_can_bear"] / BREAKING_POINT
            lasting = draws.uniform(0, "trait", seats), draws.uniform(0, "mood")
            passing = draws.uniform(turn, "whim", seats), draws.uniform(turn, "news")
            seen = Seen(turn, view["withdrawn_last_round"], recent, safety, view["your_balance"], *lasting, *passing)
            chance = np.broadcast_to(np.clip(np.rint(kind(seen)), 0, 100), request.who.shape)
            return Decisions({"probability": chance.astype(np.int8)}, request.who)

    return Depositors
