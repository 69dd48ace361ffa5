"""The one change of team that would add the most independent agents."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_replays.correlated.audit.effective import Correlations, Variety
from finsoc_replays.correlated.audit.following import Link

MIN_GAIN = 0.1  # effective agents
NEARLY = 0.9  # of the best gain


@dataclass(frozen=True)
class Change:
    """`replace` an agent with one unlike the rest, or `isolate` its followers from its answers.

    `before` and `after` are the effective agents by their stances, if those changed became independent.
    """

    action: Literal["replace", "isolate"]
    agent: str | None  # None: the followers follow the rest of the team
    followers: list[str]
    alternatives: list[str]  # replacing one of these would do about as well
    before: float
    after: float


def best_change(
    names: list[str], variety: Variety, stances: Correlations, alike: Array, links: list[Link]
) -> Change | None:
    """Return the change with the largest gain, or None. `alike` marks the pairs that are alike beyond chance."""
    now, changes, followers = stances.effective_if_independent([]), [], defaultdict(list)
    before = max(now, 1)
    for link in links:
        if not link.fixed_order:
            followers[link.leader].append(link.follower)
    for leader, led in followers.items():
        gain = stances.effective_if_independent([names.index(name) for name in led]) - now
        changes.append(Change("isolate", leader, led, [], before, before + max(gain, 0)))

    # Whoever took a leader's place would be followed in turn.
    leads = np.isin(names, [link.leader for link in links if link.leader])
    spare = np.flatnonzero((alike.any(axis=1) | variety.unvarying) & ~leads)
    gains = {names[agent]: stances.effective_if_independent([agent]) - now for agent in spare.tolist()}
    ranked = sorted(gains, key=lambda name: -round(gains[name], 6))
    if ranked and (gain := gains[ranked[0]]) >= MIN_GAIN / max(len(names) / 6, 1):
        others = [name for name in ranked[1:] if gains[name] >= NEARLY * gain]
        changes.append(Change("replace", ranked[0], [], others, before, before + gain))
    return max(changes, key=lambda change: round(change.after, 6), default=None)
