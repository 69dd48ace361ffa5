"""What benign agents make of the morning: trust, private signals, and the messages that they attend to."""

import math

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.crowd.kernels import inlined, kernel
from finsoc_engine.crowd.kernels.noise import Key, bits, gumbel, normal
from finsoc_engine.crowd.records import HEARD, INBOX_SIZE, RISK_AVERSE, TRUST, Lists

FIRST_TRUST = 0.5


@inlined
def _tanh(x: float) -> float:
    """Twice as fast as the C library's, whose care for tiny arguments is not needed."""
    return 1 - 2 / (math.exp(2 * x) + 1)


@inlined
def _trusted(level: float, rate: float, side: int, trend: float) -> float:
    right = 0.5 if abs(trend) < 0.0005 or side == 0 else (1.0 if side * trend > 0 else 0.0)
    return min(max(level + rate * min(1.0, 0.2 + 40 * abs(trend)) * (right - level), 0.05), 0.95)


@kernel
def perceive(
    key: Key,
    traits: Array,
    wealth: Array,
    before: Array,
    price: Array,
    fundamental: Array,
    trend: Array,
    messages: Array,
    inboxes: Lists,
    old_trust: Lists,
    old_heard: Lists,
    senders: int,
) -> tuple[Array, Array, Array, Array, Array]:
    """Today's sight of each agent and asset, then the lists of trust and of messages attended to.

    An inbox entry is twice a message's place, plus one for a forwarded copy.
    """
    agents = len(traits)
    sight = before.copy()
    trust, trust_starts = np.empty(len(old_trust.items) + len(old_heard.items), TRUST), np.zeros(agents + 1, np.int64)
    heard, heard_starts = np.empty(len(inboxes.items), HEARD), np.zeros(agents + 1, np.int64)
    # Where a sender last stood in `trust`. Places only grow, so one below an agent's first is someone else's.
    place_of = np.full(senders, -1, np.int32)
    entries, waiting = np.empty((3, INBOX_SIZE), np.int32), np.zeros(3, np.int64)
    salience, levels = np.empty(INBOX_SIZE), np.empty(INBOX_SIZE)
    trusted = attended = 0
    for agent in range(agents):
        own, first = traits[agent], trusted
        for place in range(old_trust.starts[agent], old_trust.starts[agent + 1]):
            trust[trusted] = old_trust.items[place]
            place_of[trust[trusted].sender] = trusted
            trusted += 1
        waiting[0] = waiting[1] = waiting[2] = 0
        for place in range(inboxes.starts[agent], inboxes.starts[agent + 1]):
            entry = inboxes.items[place]
            asset = messages[entry >> 1].asset
            entries[asset, waiting[asset]] = entry
            waiting[asset] += 1

        recalled = old_heard.starts[agent]
        for asset in range(3 if wealth[agent] > 0 else 0):
            while recalled < old_heard.starts[agent + 1] and old_heard.items[recalled].asset == asset:
                past = old_heard.items[recalled]
                if place_of[past.sender] < first:
                    trust[trusted].sender, trust[trusted].level = past.sender, FIRST_TRUST
                    place_of[past.sender] = trusted
                    trusted += 1
                bond = trust[place_of[past.sender]]
                bond.level = _trusted(bond.level, own.trust_rate, past.side, trend[asset])
                recalled += 1

            seen, chance = sight[agent, asset], bits(key, 3 * agent + asset)
            signal = fundamental[asset] * math.exp(own.noise * normal(chance, 0))
            seen.belief = own.memory * seen.belief + (1 - own.memory) * signal if seen.belief else signal
            seen.gap = seen.belief / price[asset] - 1

            count = waiting[asset]
            for one in range(count):
                place = place_of[messages[entries[asset, one] >> 1].sender]
                levels[one] = trust[place].level if place >= first else FIRST_TRUST
            if count > own.attention:
                for one in range(count):
                    message, copy = messages[entries[asset, one] >> 1], entries[asset, one] & 1
                    pull = message.intensity * (1 - 0.5 * copy) * (0.35 + levels[one])
                    pull = pull * (1 + 0.35 * (message.proof + 0.25 * copy)) + 0.08 * gumbel(chance, 1 + one)
                    salience[one] = pull * (0.65 + 0.35 * message.confidence) if own.style == RISK_AVERSE else pull
                for one in range(own.attention):
                    best, highest = one, salience[one]
                    for other in range(one + 1, count):
                        best = other if salience[other] > highest else best
                        highest = max(highest, salience[other])
                    entries[asset, one], entries[asset, best] = entries[asset, best], entries[asset, one]
                    levels[one], levels[best] = levels[best], levels[one]
                    salience[best] = salience[one]
                count = own.attention

            weights = opinion = proofs = loudest = 0.0
            seen.source = -1
            for one in range(count):
                message, copy = messages[entries[asset, one] >> 1], entries[asset, one] & 1
                intensity, proof = message.intensity * (1 - 0.5 * copy), message.proof + 0.25 * copy
                weights += intensity * levels[one]
                opinion += intensity * levels[one] * message.sentiment
                proofs += proof
                if intensity * (1 + proof) > loudest:
                    loudest = intensity * (1 + proof)
                    seen.source, seen.source_trust = entries[asset, one], levels[one]
                note = heard[attended]
                note.sender, note.asset = message.sender, asset
                note.side = (message.sentiment >= 0.05) - (message.sentiment <= -0.05)
                attended += 1
            seen.evidence = _tanh(opinion / weights) if count else 0.0
            seen.popularity = _tanh(proofs / count) if count else 0.0
        trust_starts[agent + 1], heard_starts[agent + 1] = trusted, attended
    return sight, trust_starts, trust[:trusted], heard_starts, heard[:attended]
