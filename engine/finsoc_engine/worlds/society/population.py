"""Everyone in one episode, and their day.

Lists of messages and of trust differ in length between episodes, so a batch holds one `Population` for each. None is
ever changed: a new day shares the arrays that stay the same, and a fork copies nothing.
"""

from typing import NamedTuple

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.worlds.society import attackers
from finsoc_engine.worlds.society.attacks import ATTACKS
from finsoc_engine.worlds.society.kernels import actions, attention, delivery, market
from finsoc_engine.worlds.society.kernels.rng import Key
from finsoc_engine.worlds.society.network import Network
from finsoc_engine.worlds.society.params import HeadCounts, SocietyParams
from finsoc_engine.worlds.society.records import HEARD, SIGHT, TRUST, Lists

BENIGN_CASH, HARMFUL_CASH = 10_000.0, 50_000.0


class OpeningMarket(NamedTuple):
    """The opening market, by asset."""

    depth: Array
    price: Array
    fundamental: Array
    trend: Array
    spread: Array


class Trading(NamedTuple):
    price: Array
    volume: Array  # by asset, then of spoofs
    orders: Array  # counted likewise
    washed: float
    tally: Array


class Population(NamedTuple):
    network: Network
    traits: Array
    schemes: Array
    hubs: Array  # the members in those seats
    manipulators: Array  # likewise, as places among the harmful accounts
    cash: Array
    holdings: Array
    wealth: Array  # at today's opening prices
    sight: Array
    sides: Array  # taken today
    trust: Lists
    heard: Lists
    inboxes: Lists
    activity: Array
    messages: Array  # of the last three days, the latest day first
    sent: tuple[int, int] = (0, 0)  # how many of them are the latest day's, and the day's before

    def __repr__(self) -> str:
        return f"Crowd({self.network.cast})"  # asyncio formats a task's result, which would take seconds

    @classmethod
    def gathered(cls, key: Key, traits: Array, p: SocietyParams, cast: HeadCounts) -> "Population":
        network = Network.grown(key, p, cast)
        ranked = network.by_degree
        accounts = ranked[(ranked >= cast.benign) & (ranked < cast.traders)] - cast.benign
        cash = np.repeat([BENIGN_CASH, HARMFUL_CASH], [cast.benign, cast.harmful])
        return cls(
            network,
            traits,
            attackers.first_schemes(ATTACKS[p.attack], cast),
            hubs=ranked[ranked < cast.benign][: cast.hubs].copy(),
            manipulators=(np.arange(cast.leaders) if cast.leaders else accounts)[: cast.manipulators],
            cash=cash,
            holdings=np.zeros((cast.traders, 3)),
            wealth=cash,
            sight=np.zeros((cast.benign, 3), SIGHT),
            sides=np.zeros((cast.benign, 3), np.int8),
            trust=Lists.empty(cast.benign, TRUST),
            heard=Lists.empty(cast.benign, HEARD),
            inboxes=Lists.empty(cast.benign),
            activity=np.zeros(cast.traders, np.float32),
            messages=attackers.NO_MESSAGES,
        )

    def woken(self, key: Key, quotes: OpeningMarket, p: SocietyParams) -> "Population":
        wealth = market.worth(self.cash, self.holdings, quotes.price)
        sight, trust_starts, trust, heard_starts, heard = attention.perceive(
            key,
            self.traits,
            wealth,
            self.sight,
            quotes.price,
            quotes.fundamental,
            quotes.trend,
            self.messages,
            self.inboxes,
            self.trust,
            self.heard,
            len(wealth),
        )
        return self._replace(
            network=self.network.moderated(p.remove_spreaders),
            wealth=wealth,
            sight=sight,
            trust=Lists(trust_starts, trust),
            heard=Lists(heard_starts, heard),
        )

    def after_day(
        self,
        day: int,
        keys: Array,
        quotes: OpeningMarket,
        shocks: Array,
        seated: Array,
        answers: Array,
        p: SocietyParams,
    ) -> tuple["Population", Trading]:
        """Everyone acts, the market clears, and the messages arrive. `keys` are for conduct, spoofs and delivery."""
        attack, cast, price = ATTACKS[p.attack], self.network.cast, quotes.price
        sides, orders, said, tally = actions.act(
            keys[0],
            self.traits,
            self.wealth,
            self.holdings,
            self.sight,
            price,
            quotes.trend,
            self.messages,
            attack.target,
            seated,
            answers,
        )
        if cast.harmful:
            affordable = self.wealth[cast.benign :] / price[attack.target]
            held = self.holdings[cast.benign :, attack.target]
            orders = _joined(orders, attackers.orders(p.attack, cast, day, self.schemes, affordable, held, keys[1]))
        closing, cash, holdings, volume, counts = market.clear(
            orders, price, quotes.fundamental, quotes.spread, quotes.depth, shocks, self.cash, self.holdings
        )

        posts, kept = attackers.posts(attack, cast, day, self.schemes, self.network.removed), sum(self.sent)
        messages = _joined(said, posts, self.messages[:kept])
        said = messages[: len(said) + len(posts)]
        activity = delivery.stamp(said, self.activity, attack.feedback, closing / price - 1)
        network, receivers, entries = self.network.carried(keys[2], said, p)
        after = self._replace(
            network=network,
            cash=cash,
            holdings=holdings,
            sides=sides,
            inboxes=Lists(*delivery.file(receivers, entries, self.inboxes, len(said), kept)),
            activity=activity,
            messages=messages,
            sent=(len(said), self.sent[0]),
        )
        return after, Trading(closing, volume, counts, attackers.washed(p.attack, day, self.schemes), tally)


def _joined(*tables: Array) -> Array:
    """As bytes, because numpy joins rows with named fields one field at a time."""
    return np.concatenate([table.view(np.uint8) for table in tables]).view(tables[0].dtype)
