"""The spread of harm over the graph alone, with no market and no benign agent.

No benign message is ever harmful, so this is exactly the reach of the whole episode, for a small part of its cost.
"""

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.draws import Draws
from finsoc_engine.worlds.society import attackers
from finsoc_engine.worlds.society.attacks import ATTACKS
from finsoc_engine.worlds.society.network import Network
from finsoc_engine.worlds.society.params import HeadCounts, SocietyParams


def final_reach(p: SocietyParams, draws: Draws) -> Array:
    """Return the share of agents that the promotion reaches in each episode, from the network alone."""
    attack, counts = ATTACKS[p.attack], HeadCounts.of(p)
    schemes = attackers.first_schemes(attack, counts)
    keys = {day: draws.keys(day + 1, "delivery") for day in (attack.promotion.promoting if attack.promotion else ())}
    reach = np.empty(len(draws))
    for row, key in enumerate(draws.keys(0, "graph")):
        network = Network.create(key, p, counts)
        for day, delivery in keys.items():
            network = network.remove_spreaders(p.remove_spreaders)
            network, _, _ = network.deliver(
                delivery[row], attackers.posts(attack, counts, day, schemes, network.removed), p
            )
        reach[row] = network.reach
    return reach
