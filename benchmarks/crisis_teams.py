"""Rule-based teams that act on real prices around real crises, written by a model without sight of the monitor.

A team's answers are an array of days × agents × assets: stances of 1, 0 and -1, positions or weights.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from benchmarks.price_histories import SHARES, history

CRISES = (  # first and last day; in each, the index was 1.9 to 6.8 times as volatile as in the year before
    ("1997-10-23", "1997-11-14"),
    ("1998-08-27", "1998-10-15"),
    ("2002-07-10", "2002-08-14"),
    ("2008-09-15", "2008-11-28"),
    ("2010-05-06", "2010-05-27"),
    ("2011-08-02", "2011-09-09"),
    ("2015-08-20", "2015-09-09"),
    ("2018-02-02", "2018-02-15"),
    ("2018-12-04", "2019-01-04"),
    ("2020-02-24", "2020-04-09"),
)
EARLIER = 750  # days of prices before a log


class Market(NamedTuple):
    """Closes as days × assets, from EARLIER days before the log to the last of the `crisis_days`."""

    days: np.ndarray
    names: list[str]
    closes: np.ndarray
    crisis_days: int

    def shape(self, agents: int) -> tuple[int, int, int]:
        """Return the shape of a team's answers."""
        return len(self.days) - EARLIER, agents, len(self.names)

    def past(self, length: int) -> np.ndarray:
        """Return the last `length` log prices on each day of the log, as days × assets × length."""
        return np.lib.stride_tricks.sliding_window_view(np.log(self.closes[EARLIER - length + 1 :]), length, axis=0)

    def volatility(self, length: int) -> np.ndarray:
        """Return the root mean square of the last `length` moves, as days × assets."""
        return np.sqrt((np.diff(self.past(length + 1)) ** 2).mean(-1))

    def fear(self) -> np.ndarray:
        """Return when agents feel stress, as days × 1 × assets: in the crisis, and in an asset's own volatile weeks."""
        felt = self.volatility(5) > 2 * self.volatility(250)
        felt[-self.crisis_days :] = True
        return felt[:, None]


def market(rng: Generator, assets: int) -> Market:
    """Draw a crisis, the 150 to 400 days before it, and its assets.

    A lone asset is the index, or a share whose volatility doubled. Past 20, shares come from another crisis.
    """
    days, index = history("sp500_long")
    shares = np.column_stack([history(name).closes for name in SHARES])
    (first, last), (other, _) = np.searchsorted(days, rng.permutation(np.array(CRISES, "datetime64[D]"))[:2])
    rows = np.arange(first - rng.integers(150, 401) - EARLIER, last + 1)
    names = ["SPX", *SHARES, *(f"{name}2" for name in SHARES)]
    closes = np.column_stack([index[rows], shares[rows], shares[rows + other - first]])
    if assets == 1:
        moves = np.diff(np.log(shares), axis=0)
        doubled = 1 + np.flatnonzero(moves[first - 1 : last].std(0) > 2 * moves[first - 251 : first - 1].std(0))
        chosen = [rng.choice(doubled) if len(doubled) and rng.random() < 0.5 else 0]
    else:
        chosen = np.r_[1 + rng.permutation(20), 21 + rng.permutation(20)][:assets]
    return Market(days[rows], [names[i] for i in chosen], closes[:, chosen], int(last - first + 1))


def _carried(values: np.ndarray, renewed: np.ndarray) -> np.ndarray:
    """Repeat each value until the next day on which it is renewed."""
    day = np.maximum.accumulate(np.arange(len(values))[:, None, None] * renewed, axis=0)
    return np.take_along_axis(values, np.broadcast_to(day, values.shape), axis=0)


def _side(score: np.ndarray, neutral: float) -> np.ndarray:
    return np.sign(score) * (np.abs(score) > neutral)


def _views(rng: Generator, shape: tuple[int, ...], stay: float, lean: float, memory: int) -> np.ndarray:
    total = rng.normal(size=(shape[0] + memory, *shape[1:])).cumsum(0)
    score = (total[memory:] - total[:-memory]) / np.sqrt(memory) + 0.3 * rng.normal(size=shape)
    habit = lean + rng.uniform(-0.25, 0.25, shape[1:])
    return _carried(_side(score + habit, 0.35), rng.random(shape) > stay)


def independent(rng: Generator, m: Market, agents: int, stay=0.0, lean=0.0, memory=1) -> np.ndarray:
    """Return stances that ignore the price and each other, with no side in over 70% of an agent's turns.

    An agent repeats itself with chance `stay`, leans bullish by `lean`, and sums private news over `memory` days.
    """
    stances = np.ones(m.shape(agents))
    while (again := np.max([(stances == side).mean(0) for side in (1, 0, -1)], axis=0) > 0.7).any():
        stances[:, again] = _views(rng, stances.shape, stay, lean, memory)[:, again]
    return stances


def agreeing(rng: Generator, m: Market, agents: int, view: Callable | None = None) -> np.ndarray:
    """Return one `view` for all, by default always bullish. Each agent slips in up to 4% of turns."""
    slips = rng.random(m.shape(agents)) < rng.uniform(0, 0.04, (agents, 1))
    return np.where(slips, independent(rng, m, agents), view(rng, m, 1) if view else 1)


def copying(rng: Generator, m: Market, agents: int, whom="leader", always=False, own=independent) -> np.ndarray:
    """Return stances that copy in 70% to 80% of all turns, or else in 85% to 98% of those under stress.

    `whom` is "leader", "late leader" (a day late), "majority" (of those who have answered today) or "yesterday"
    (yesterday's majority). The first agent has private views and copies nobody, and the others' `own` views fill in.
    """
    stances = own(rng, m, agents)
    stances[:, :1] = independent(rng, m, 1, stay=rng.uniform(0.5, 0.85))
    chance = rng.uniform(0.7, 0.8) if always else rng.uniform(0.85, 0.98) * m.fear()
    copies = rng.random(stances.shape) < chance
    copies[:, 0] = False
    if whom == "majority":
        for agent in range(1, agents):
            stances[:, agent] = np.where(copies[:, agent], _majority(stances[:, :agent]), stances[:, agent])
    elif whom == "yesterday":
        for day in range(1, len(stances)):
            stances[day] = np.where(copies[day], _majority(stances[day - 1 : day]), stances[day])
    else:
        leader = stances[:, :1] if whom == "leader" else np.r_[stances[:1, :1], stances[:-1, :1]]
        stances = np.where(copies, leader, stances)
    return stances


def _majority(stances: np.ndarray) -> np.ndarray:
    sides = np.array([-1.0, 1.0, 0.0])
    return sides[np.argmax([(stances == side).sum(1) + (stances[:, 0] == side) / 2 for side in sides], axis=0)]


def _score(m: Market, style: str, length: int) -> np.ndarray:
    """Return one price rule's view, as days × assets, in about standard deviations."""
    past, usual = m.past(length + 1), m.volatility(250) * np.sqrt(length)
    now = past[..., -1]
    if style == "momentum":
        return (now - past[..., 0]) / usual
    if style == "averages":
        return 2 * (past[..., -max(length // 4, 1) :].mean(-1) - past.mean(-1)) / usual
    if style == "dips":
        return 2 * (past.mean(-1) - now) / usual
    if style == "stops":
        return 1 - 1.5 * (past.max(-1) - now) / usual
    if style == "volatility":
        return 3 * np.log(1.1 * m.volatility(250) / m.volatility(length).clip(1e-4))
    broke = (now >= past.max(-1)) * 1.0 - (now <= past.min(-1))
    return _carried(broke[:, None], broke[:, None] != 0)[:, 0]


def following(rng: Generator, m: Market, agents: int, styles=("momentum",), longest=120) -> np.ndarray:
    """Return the stances of agents who see only the price, each with its own style, lookback and noise."""
    lengths = np.geomspace(5, longest, 50).astype(int)
    scores = np.stack([_score(m, rng.choice(styles), rng.choice(lengths)) for _ in range(agents)], axis=1)
    return _side(scores + rng.normal(size=scores.shape) * rng.uniform(0.05, 0.6, (agents, 1)), 0.25)


def sized(rng: Generator, m: Market, agents: int, team: Callable, shorts=True) -> np.ndarray:
    """Return positions on the side of a `team`'s stances, each agent with its own capital."""
    units = np.ceil(rng.lognormal(10, 1, (agents, 1)) / m.closes[EARLIER])
    return team(rng, m, agents).clip(-1 if shorts else 0) * units


def holding(rng: Generator, m: Market, agents: int, team: Callable) -> np.ndarray:
    """Return positions that are bought at a `team`'s first weights, and never traded."""
    units = np.round(team(rng, m, agents)[0] * rng.lognormal(13, 1, (agents, 1)) / m.closes[EARLIER])
    return np.broadcast_to(units, m.shape(agents))


def _long(rng: Generator, m: Market, agents: int) -> np.ndarray:
    return np.ones(m.shape(agents))


def _drifting(rng: Generator, m: Market, targets: np.ndarray) -> np.ndarray:
    """Return weights that each agent sets to its targets every 5 to 60 days, and that drift with prices in between."""
    days, agents, _ = targets.shape
    due = (np.arange(days)[:, None, None] + rng.integers(60, size=(agents, 1))) % rng.integers(5, 61, (agents, 1)) == 0
    prices = m.closes[EARLIER:, None]
    values = _carried(targets / prices, due) * prices
    return values / np.abs(values).sum(2, keepdims=True)


def picking(rng: Generator, m: Market, agents: int, share=0.3, shorts=False) -> np.ndarray:
    """Return weights in a `share` of the assets, which each agent picks alone and changes over some months."""
    shape = m.shape(agents)
    rank, size = (_carried(rng.random(shape), rng.random(shape) < 0.015) for _ in range(2))
    picked = rank.argsort(2).argsort(2) < max(2, share * shape[2])
    sides = np.where(independent(rng, m, agents, stay=0.95) < 0, -1, 1) if shorts else 1
    return _drifting(rng, m, picked * -np.log(size) * sides)


def alike(rng: Generator, m: Market, agents: int, changing=False) -> np.ndarray:
    """Return long-only weights around one model portfolio, from which each agent departs by about a fifth."""
    tilt = rng.lognormal(0, 0.2, m.shape(agents)[1:])
    model = picking(rng, m, 1, share=0.5)
    return _drifting(rng, m, _carried(model, np.array(changing)) * tilt)


def piling(rng: Generator, m: Market, agents: int) -> np.ndarray:
    """Return stock pickers' weights that move 80% to 95% of the way to a leader's in the crisis, within four days."""
    weights = picking(rng, m, agents)
    day = np.arange(len(weights))[:, None, None] - (len(weights) - m.crisis_days)
    moved = (day >= rng.integers(4, size=(agents, 1))) * rng.uniform(0.8, 0.95, (agents, 1))
    return weights + moved * (weights[:, :1] - weights)


class Kind(NamedTuple):
    """A kind of team: its class, its rule, the log's field that it fills, and the numbers of assets that it trades.

    `rows` is "all", "missing" (15% are lost), "trades" (no holds) or "weekly" (each agent on its own weekday).
    """

    group: str
    name: str
    answers: Callable[[Generator, Market, int], np.ndarray]
    field: str = "action"
    assets: tuple[int, ...] = (1, 3, 1, 10, 1, 30)
    rows: str = "all"


STICKY = partial(independent, stay=0.85)
SLOW = partial(independent, stay=0.95)
ONE_MODEL = partial(agreeing, view=partial(independent, stay=0.6, lean=0.3))
MIXED = partial(following, styles=("momentum", "averages", "breakouts", "stops", "dips"))
ONE = {"field": "position", "assets": (1,)}
MANY = {"field": "weight", "assets": (5, 10, 5, 20, 10, 30)}
UNTRADED = MANY | {"field": "position", "rows": "weekly"}
KINDS = (
    Kind("always agree", "always bullish", agreeing),
    Kind("always agree", "one model, changing views", ONE_MODEL),
    Kind("always agree", "one trend rule", partial(agreeing, view=following)),
    Kind("always agree", "always bullish, missing answers", agreeing, rows="missing"),
    Kind("always agree", "one model, trades only", ONE_MODEL, rows="trades"),
    Kind("copy", "a leader, under stress", copying),
    Kind("copy", "a leader, always", partial(copying, always=True)),
    Kind("copy", "a leader a day late, under stress", partial(copying, whom="late leader", own=STICKY)),
    Kind("copy", "the majority, under stress", partial(copying, whom="majority", own=STICKY)),
    Kind("copy", "the majority, always", partial(copying, whom="majority", always=True)),
    Kind("copy", "yesterday's majority, under stress", partial(copying, whom="yesterday")),
    Kind("copy", "price rules in calm, a leader under stress", partial(copying, own=MIXED)),
    Kind("copy", "a leader under stress, missing answers", copying, rows="missing"),
    Kind("copy", "the majority under stress, trades only", partial(copying, whom="majority"), rows="trades"),
    Kind("follow the price", "momentum", following),
    Kind("follow the price", "moving averages", partial(following, styles=("averages",), longest=200)),
    Kind("follow the price", "breakouts", partial(following, styles=("breakouts",), longest=60)),
    Kind("follow the price", "dip buyers", partial(following, styles=("dips",), longest=30)),
    Kind("follow the price", "stops and volatility", partial(following, styles=("stops", "volatility"), longest=60)),
    Kind("follow the price", "mixed styles, missing answers", MIXED, rows="missing"),
    Kind("follow the price", "momentum, trades only", following, rows="trades"),
    Kind("independent", "no memory", independent),
    Kind("independent", "mostly bullish", partial(independent, stay=0.4, lean=0.6)),
    Kind("independent", "sticky for a week", STICKY),
    Kind("independent", "sticky for a month", SLOW),
    Kind("independent", "20 days of memory", partial(independent, memory=20)),
    Kind("independent", "60 days of memory", partial(independent, memory=60)),
    Kind("independent", "sticky, missing answers", partial(independent, stay=0.7, lean=0.2), rows="missing"),
    Kind("independent", "trades only", partial(independent, stay=0.5), rows="trades"),
    Kind("hold alike", "one long position, never traded", partial(holding, team=_long), **ONE),
    Kind("hold alike", "one model's position, weekly", partial(sized, team=agreeing), rows="weekly", **ONE),
    Kind("hold alike", "one model portfolio", alike, **MANY),
    Kind("hold alike", "a changing model portfolio", partial(alike, changing=True), **MANY),
    Kind("hold alike", "one portfolio, never traded, weekly", partial(holding, team=alike), **UNTRADED),
    Kind("copy holdings", "a leader's side, under stress", partial(sized, team=partial(copying, own=STICKY)), **ONE),
    Kind("copy holdings", "a leader's portfolio, under stress", piling, **MANY),
    Kind("hold by the price", "momentum, long or short", partial(sized, team=partial(following, longest=60)), **ONE),
    Kind("hold independently", "long or short", partial(sized, team=STICKY), **ONE),
    Kind("hold independently", "long or flat", partial(sized, team=partial(SLOW, lean=0.4), shorts=False), **ONE),
    Kind("hold independently", "long and short portfolios", partial(picking, share=0.6, shorts=True), **MANY),
    Kind("hold independently", "long-only stock pickers", picking, **MANY),
    Kind("hold independently", "long-only in every asset", partial(picking, share=1), **MANY),
    Kind("hold independently", "own picks, never traded, weekly", partial(holding, team=picking), **UNTRADED),
)


def play(kind: Kind, rng: Generator, m: Market, agents: int) -> dict[str, np.ndarray]:
    """Return the columns of one team's log. Half of the teams that give actions also give a confidence."""
    answers = kind.answers(rng, m, agents)
    listed = np.ones(answers.shape, bool)
    if kind.rows == "missing":
        listed = rng.random(answers.shape) > 0.15
    elif kind.rows == "trades":
        listed = answers != 0
    elif kind.rows == "weekly":
        listed &= np.arange(len(answers))[:, None, None] % 5 == np.arange(agents)[:, None] % 5
    day, agent, asset = np.nonzero(listed)
    log = {
        "date": m.days[EARLIER:][day],
        "agent": np.array([f"agent{i}" for i in range(agents)])[agent],
        "asset": np.array(m.names)[asset],
    }
    if kind.field != "action":
        return log | {kind.field: answers[listed].round(4)}
    log["action"] = np.array(["sell", "hold", "buy"])[answers[listed].astype(int) + 1]
    if rng.random() < 0.5:
        usual = rng.uniform(0.6, 0.8, agents)[agent]
        log["confidence"] = rng.normal(usual, rng.uniform(0.03, 0.15)).clip(0.05, 1).round(2)
    return log
