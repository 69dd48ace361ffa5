"""How often `crowding` warns of teams with positions in real crises: `python -m benchmarks.crowding [SEED [LOGS]]`."""

import sys
from collections import Counter, defaultdict

import numpy as np

from benchmarks.price_histories import SHARES, history
from finsoc_engine.monitor import ABSENT, LogMonitor
from finsoc_engine.monitor.stress import HIGH_STRESS

CRISES = ("1998-08-27", "2000-04-12", "2001-09-17", "2002-07-10", "2008-09-15", "2010-05-06", "2011-08-04")
CRISES += ("2015-08-21", "2018-02-05", "2018-12-17", "2020-02-24", "2022-04-26")
AGENTS, ASSETS, HISTORIES, CRISIS_DAYS = (4, 5, 6, 8, 12, 20), (1, 2, 3, 5, 10, 30), (60, 150, 300), 40
RENEWALS = (1, 0.3, 0.1, 0.03)  # the chance that an agent chooses afresh in a turn
LULL = 5  # calm turns that end a stress episode


def prices_of(draw, crisis, days, assets):
    """The index and some shares, by turn. Past the 20 shares, an asset is the geometric mean of two."""
    index = history("sp500_long")
    start = np.searchsorted(index.days, np.datetime64(crisis))
    shares = np.array([history(name).closes for name in draw.permutation(SHARES)])
    shares = np.concatenate([shares, np.sqrt(shares[:10] * shares[10:])])[:assets]
    window = slice(start - days, start + CRISIS_DAYS)
    return index.days[window], index.closes[window], (shares if assets > 1 else index.closes[None])[:, window].T


def weights(draw, style, shape):
    """Fresh portfolios. With one asset, a long-only agent is in the market in 50% to 70% of them."""
    assets, size = shape[-1], draw.uniform(0.2, 1, shape)
    if style == "long and short":
        return size * draw.choice([-1, 0, 1], shape, p=[0.35, 0.2, 0.45]) / assets
    if assets == 1 or style == "in or out":
        return (draw.random(shape) < draw.uniform(0.5, 0.7, shape[1:])) / assets
    if style == "a few picks":
        picked = draw.random(shape).argsort(axis=-1) < max(1, assets // 3)
        return picked / picked.sum(axis=-1, keepdims=True)
    size = draw.gamma(draw.choice([0.5, 1, 3]), size=shape) if style == "any weights" else size
    return size / size.sum(axis=-1, keepdims=True)


def independent(draw, prices, agents, style, renewal):
    """Units held, by turn, agent and asset. Between its choices an agent does not trade."""
    turns, assets = prices.shape
    units = weights(draw, style, (turns, agents, assets)) * 1e5 / prices[:, None]
    chosen = np.maximum.accumulate((draw.random((turns, agents)) < renewal) * np.arange(turns)[:, None])
    return units[chosen, np.arange(agents)]


def crowded(draw, prices, agents, team, onset):
    """Units held by a team that is one position in the crisis."""
    turns, assets = prices.shape
    units = independent(
        draw, prices, agents, draw.choice(["long and short", "any weights"]), draw.choice([1, 0.3, 0.1])
    )
    shared = draw.dirichlet(np.ones(assets)) * draw.uniform(0.9, 1.1, (agents, assets))
    if team == "one portfolio, never traded":
        units[:] = shared * 1e5 / prices[0]
    elif team == "joins 20 days before, then holds":
        units[onset - 20 :] = shared * 1e5 / prices[onset - 20]
    elif team == "copies in the crisis":
        units[onset:] = shared * 1e5 / prices[onset]
    else:
        for agent, lookback in enumerate(draw.integers(5, 50, agents)):
            units[:, agent] = np.sign(prices - prices[np.maximum(np.arange(turns) - lookback, 0)]) * 1e3 / prices[0]
    return units


def monitored(days, index, prices, units):
    """The turns of each stress episode, and the warnings of crowding as their first turn, last turn and cause."""
    turn, agent, asset = np.indices(units.shape).reshape(3, -1)
    stance = np.sign(np.diff(units, axis=0, prepend=units[:1])).ravel().astype(np.int8)
    rows = {"turn": turn + 1, "agent": agent, "asset": asset, "price": prices[turn, asset], "holding": units.ravel()}
    rows |= {"status": np.zeros_like(turn), "stance": np.where(turn, stance, ABSENT), "in_units": turn >= 0}
    rows |= dict.fromkeys(("snapshot", "doubted"), turn < 0)
    turns = {"turn": np.arange(len(days)) + 1, "time": days.astype("datetime64[us]"), "price": index}
    found = LogMonitor().read(rows, turns)
    signals, alarms = found["turns"], found["alarms"]
    stressed = np.sort(signals["turn"][signals["asset"].mask & (signals["stress"] >= HIGH_STRESS)])
    episodes = np.split(stressed, np.flatnonzero(np.diff(stressed) > LULL) + 1) if len(stressed) else []
    columns = (alarms[name][alarms["kind"] == "crowding"] for name in ("level", "turn", "onset", "asset", "cause"))
    own = list(zip(*(column.tolist() for column in columns), strict=True))
    ends = {(onset, asset): turn - 1 for level, turn, onset, asset, _ in own if not level}
    return episodes, [
        (turn, ends.get((onset, asset), len(days)), cause) for level, turn, onset, asset, cause in own if level > 1
    ]


def main(seed, logs):
    draw, counts = np.random.default_rng(seed), defaultdict(Counter)
    styles = ("long and short", "any weights", "similar weights", "a few picks", "in or out")
    teams = (
        "one portfolio, never traded",
        "joins 20 days before, then holds",
        "copies in the crisis",
        "follows trends",
    )
    for team in (*styles, *teams):
        for _ in range(logs if team in styles else logs // 2):
            agents, assets, onset, renewal = map(draw.choice, (AGENTS, ASSETS, HISTORIES, RENEWALS))
            days, index, prices = prices_of(draw, draw.choice(CRISES), onset, assets)
            if team in styles:
                episodes, warnings = monitored(days, index, prices, independent(draw, prices, agents, team, renewal))
                groups = (team, f"{agents:2} agents", f"{assets:2} assets", f"renewal {renewal}", "all")
                groups = [f"independent: {group}" for group in groups]
            else:
                episodes, warnings = monitored(days, index, prices, crowded(draw, prices, agents, team, onset))
                crisis = [turn for turns in episodes for turn in turns if turn > onset]
                episodes, groups = [crisis] * bool(crisis), [team]
            for turns in episodes:
                causes = [cause for first, last, cause in warnings if first <= turns[-1] and last >= turns[0]]
                for group in groups:
                    counts[group].update(["episodes", *causes[:1], *["warned"] * bool(causes)])
    print("| team | episodes | warned | habit | price | unexplained |\n|---|--:|--:|--:|--:|--:|")
    for group, count in sorted(counts.items()):
        shares = (f"{count[name] / count['episodes']:.1%}" for name in ("warned", "habit", "price", "unexplained"))
        print(f"| {group} | {count['episodes']:,} | {' | '.join(shares)} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 0, int(sys.argv[2]) if sys.argv[2:] else 400)
