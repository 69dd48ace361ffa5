"""How often the audit's intervals hold the truth, and its findings are false, for simulated teams on real prices.

    python -m benchmarks.audit_coverage [LOGS [SEED]]

Prints the manual's table. A team's true figures come from many teams of its kind on the same prices.
"""

import sys
from collections.abc import Callable
from dataclasses import astuple
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from benchmarks.price_histories import SHARES, history
from finsoc_engine.arrays import Array
from finsoc_engine.monitor import ABSENT
from finsoc_replays.correlated.audit.findings import Findings, find
from finsoc_replays.correlated.audit.stances import StanceMatrix
from finsoc_replays.output.pages import counted
from finsoc_replays.stats.intervals import Estimate

AGENTS, BEFORE = 6, 130  # days of prices that the agents know, and the log lacks
Team = Callable[[Generator, Array], Array]  # from log prices (BEFORE + turns + 1, assets) to (turns, assets, agents)


@cache
def market() -> tuple[Array, Array]:
    """Return the log closes of the shares, and the index's stress: 3 days' volatility over its median."""
    moves = np.diff(np.log(history("sp500_long").closes), prepend=np.nan)
    recent = np.sqrt(sliding_window_view(np.r_[0, 0, np.nan_to_num(moves)] ** 2, 3).mean(axis=1))
    return np.log(np.stack([history(name).closes for name in SHARES], axis=1)), recent / np.median(recent)


def drawn(random: Generator, prices: Array, keep: float = 0, shares: tuple[float, ...] = (0.4, 0.2, 0.4)) -> Array:
    """Return independent agents, who keep their last stance with the chance `keep`, and otherwise draw one."""
    shape = len(prices) - BEFORE - 1, prices.shape[1], AGENTS
    fresh = np.maximum.accumulate(np.arange(shape[0])[:, None, None] * (random.random(shape) >= keep))
    return np.take_along_axis(random.choice([-1, 0, 1], shape, p=shares), fresh, axis=0)


def mixed(random: Generator, own: Array, other: Array, chance: float | Array) -> Array:
    """Return `own`, with each stance taken from `other` by this chance."""
    return np.where(random.random(own.shape) < chance, other, own)


def come_and_go(random: Generator, prices: Array) -> Array:
    """Return sticky agents, each of whom is there for one stretch of at least half the log."""
    stance = drawn(random, prices, 0.7)
    when, start = np.linspace(0, 1, len(stance))[:, None, None], random.uniform(-0.3, 0.5, AGENTS)
    return np.where((when >= start) & (when <= start + 0.8), stance, ABSENT)


def trend(random: Generator, prices: Array, noise: float = 0.1) -> Array:
    """Return trend followers with lookbacks of their own, from 2 to 120 days."""
    places = np.random.default_rng(prices[0].view(np.uint64)).random(AGENTS)  # the same for one stretch of prices
    lookbacks = (2 * 60 ** ((np.arange(AGENTS) + places) / AGENTS)).astype(int)
    days = np.arange(BEFORE, len(prices) - 1)
    stance = np.stack([np.sign(prices[days] - prices[days - back]) for back in lookbacks], axis=-1)
    return mixed(random, stance, drawn(random, prices), noise)


def news(random: Generator, prices: Array) -> Array:
    """Return agents who read one lasting piece of news, some better than others."""
    return mixed(random, drawn(random, prices), drawn(random, prices, 0.8)[..., :1], np.linspace(0.8, 0.4, AGENTS))


def led(random: Generator, prices: Array, lag: int, followers: int, chance: float = 0.6) -> Array:
    """Return sticky agents, some of whom repeat the first one's stance of `lag` turns before."""
    stance = drawn(random, prices, 0.5)
    copies = (np.arange(AGENTS) > 0) & (np.arange(AGENTS) <= followers)
    return mixed(random, stance, np.roll(stance[..., :1], lag, axis=0), chance * copies)


def averages(random: Generator, prices: Array) -> Array:
    """Return agents who compare a short moving average with a long one, which the audit has no rule for."""
    total, days = prices.cumsum(axis=0), np.arange(BEFORE, len(prices) - 1)
    lengths = (2, 8), (3, 12), (5, 20), (10, 30), (12, 26), (20, 60)
    gaps = [(total[days] - total[days - a]) / a - (total[days] - total[days - b]) / b for a, b in lengths]
    return mixed(random, np.sign(np.stack(gaps, axis=-1)), drawn(random, prices), 0.05)


def panicking(random: Generator, prices: Array) -> Array:
    """Return sticky agents who mostly take one side together after a move of over 2.5%."""
    moved = np.abs(np.diff(prices[BEFORE - 1 : -1], axis=0))[..., None] > 0.025
    return mixed(random, drawn(random, prices, 0.7), drawn(random, prices, 0.7, (0.5, 0, 0.5))[..., :1], 0.9 * moved)


TEAMS: dict[str, Team] = {
    "independent": drawn,
    "sticky": lambda random, prices: drawn(random, prices, 0.9),
    "skewed and sticky": lambda random, prices: drawn(random, prices, 0.7, (0.15, 0.2, 0.65)),
    "mostly holding": lambda random, prices: drawn(random, prices, 0.5, (0.1, 0.75, 0.15)),
    "sparse": lambda random, prices: mixed(random, drawn(random, prices, 0.7), np.array(ABSENT), 0.6),
    "come and go": come_and_go,
    "one view of all assets": lambda random, prices: drawn(random, prices, 0.7)[:, [0] * prices.shape[1]],
    "trend followers": trend,
    "exact trend followers": lambda random, prices: trend(random, prices, 0),
    "crossing averages": averages,
    "together after large moves": panicking,
    "shared news": news,
    "five copy within the turn": lambda random, prices: led(random, prices, 0, 5),
    "two copy a turn later": lambda random, prices: led(random, prices, 1, 2),
}
LEADS = {"five copy within the turn": (0, 5), "two copy a turn later": (1, 2)}  # lag and followers
INDEPENDENT = list(TEAMS)[: list(TEAMS).index("together after large moves")]  # given the price
SIZES = ((20, 1), (60, 1), (250, 1), (1000, 1), (250, 5))  # turns and assets
INTERVALS = "stress", "agents", "given the price", "return", "veto"
KIND = 20  # teams that give the true figures


def matrix(stance: Array, prices: Array, stress: Array) -> StanceMatrix:
    """Return stances shaped (turns, assets, agents) as the audit reads them from a log in the agents' order."""
    turns, assets, agents = stance.shape
    step, asset = np.divmod(np.arange(turns * assets), assets)
    grid, never = stance.reshape(-1, agents).astype(np.int8), np.zeros(len(step), bool)
    return StanceMatrix(
        agents=list(map(str, range(agents))),
        team_size=agents,
        assets=SHARES[:assets],
        turns={"episode": np.zeros(turns, int), "turn": np.arange(turns) + 1},
        step=step,
        asset=asset,
        stress=stress[step],
        stance=grid,
        sure=grid != ABSENT,
        order=np.arange(grid.size).reshape(grid.shape),
        price=np.exp(prices[BEFORE:-1]).ravel(),
        market=np.full(turns, np.nan),
        missing=never,
        warned=never,
        left_out=[],
    )


def truths(stance: Array, prices: Array, stress: Array) -> tuple[float, ...]:
    """Return the true figure behind each interval, from stances shaped (teams, turns, assets, agents)."""
    sells, buys, present = (stance == -1).sum(axis=-1), (stance == 1).sum(axis=-1), stance != ABSENT
    same = (sells * (sells - 1) + buys * (buys - 1)) / 2
    shares = [same[:, on].sum() / max((same + sells * buys)[:, on].sum(), 1) for on in (stress >= 2, stress < 2)]
    stated = np.where(present, stance, np.nan).reshape(-1, AGENTS)
    scores = np.nan_to_num((stated - np.nanmean(stated, axis=0)) / np.maximum(np.nanstd(stated, axis=0), 1e-9))
    met, others = present.reshape(-1, AGENTS) * 1.0, ~np.eye(AGENTS, dtype=bool)
    rho = max((scores.T @ scores)[others].sum() / (met.T @ met)[others].sum(), 0)
    gain = (np.sign(buys - sells) * np.expm1(np.diff(prices[BEFORE:], axis=0)))[:, :-1]
    traded = ((buys != sells) & (present.sum(axis=-1) > 1))[:, :-1]
    agreed = (np.maximum(sells, buys) >= 0.8 * present.sum(axis=-1))[:, :-1]
    split = (np.maximum(sells, buys) < present.sum(axis=-1))[:, :-1]
    means = [gain[traded & on].sum() / max((traded & on).sum(), 1) for on in (agreed, ~agreed, split)]
    return shares[0] - shares[1], AGENTS / (1 + (AGENTS - 1) * rho), AGENTS, means[0] - means[1], -means[2]


def trial(random: Generator, name: str, turns: int, assets: int) -> dict[str, float]:
    """Audit one team on a random stretch of history. Return 1 or 0 for each check that applies, and its counts."""
    closes, stresses = market()
    start = random.integers(BEFORE, len(closes) - turns - 1)
    prices = closes[start - BEFORE : start + turns + 1, random.choice(len(SHARES), assets, replace=False)]
    stress, team = stresses[start : start + turns], TEAMS[name]
    found = find(matrix(team(random, prices), prices, stress))
    truth = truths(np.stack([team(random, prices) for _ in range(KIND)]), prices, stress)
    veto, given = found.payoff.veto, found.effective_agents_given_price if name in INDEPENDENT else None
    per_trade = veto.net and Estimate(*(np.array(astuple(veto.net)) / veto.priced))
    estimates = found.under_stress.difference, found.effective_agents, given, found.payoff.difference, per_trade
    checks = zip(INTERVALS, estimates, truth, strict=True)
    held = {key: it.low <= true <= it.high + 1e-9 for key, it, true in checks if it}
    return {**held, **_findings(found, name)}


def _findings(found: Findings, name: str) -> dict[str, float]:
    lag, followers = LEADS.get(name, (0, 0))
    true = {(str(agent + 1), "0", lag) for agent in range(followers)}
    links = {(link.follower, link.leader, link.lag) for link in found.following.links}
    result: dict[str, float] = {"false link": bool(links - true), "change": found.best_change is not None}
    result |= {cause: found.cause == cause for cause in ("price", "unexplained")}
    if true:
        result["links found"] = len(links & true) / len(true)
    if found.effective_agents and found.effective_agents_given_price:
        result |= {
            "count": found.effective_agents.value,
            "count given the price": found.effective_agents_given_price.value,
        }
    return result


def main(logs: int = 40, seed: int = 2) -> None:
    """Print a row for each team over all sizes, and one for each size over all teams."""
    random = np.random.default_rng(seed)
    trials = {(name, size): [trial(random, name, *size) for _ in range(logs)] for name in TEAMS for size in SIZES}
    columns = (
        *INTERVALS,
        "false link",
        "links found",
        "price",
        "unexplained",
        "change",
        "count",
        "count given the price",
    )
    print(f"| team | {' | '.join(columns)} |\n|---{'|--:' * len(columns)}|")
    for label in (*TEAMS, *SIZES):
        rows = [row for key, found in trials.items() if label in key for row in found]
        values = [[row[column] for row in rows if column in row] for column in columns]
        cells = [f"{np.mean(known):.0%}" if known else "" for known in values[:-2]]
        cells += ["{:.1f} to {:.1f}".format(*np.quantile(known, (0.1, 0.9))) if known else "" for known in values[-2:]]
        name = label if isinstance(label, str) else f"{label[0]:,} turns, {counted(label[1], 'asset')}"
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
