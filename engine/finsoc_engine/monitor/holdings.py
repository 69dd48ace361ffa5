"""What a log's agents hold in each turn, carried forward, and how alike their portfolios are.

A turn costs in proportion to the holdings that are open in it, whatever the numbers of agents and assets.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from finsoc_engine.arrays import Array, Rows, State, ratio, take
from finsoc_engine.description import Measure
from finsoc_engine.monitor.grouped_scan import GroupedScan
from finsoc_engine.monitor.quotes import Jump

CROWDING = Measure(
    name="crowding",
    label="crowding",
    meaning="Mean cosine similarity of the agents' portfolios: 1 when all hold the same, 0 when they are unrelated.",
)
MIN_AGENTS = 3
MAIN_WEIGHT, MAIN_OF_LARGEST = 0.15, 0.75  # a main holding has this much of a portfolio, and of its largest holding
MIN_NET = 0.002  # of the mean portfolio: a smaller net holding is on neither side
_NEVER = np.iinfo(np.int64).max
_DIGITS = 9  # sums are rounded, so that they do not depend on the order of their terms


@dataclass(frozen=True)
class Holdings:
    """The team's holdings in some turns. Pairs of columns are for short and long."""

    # Per turn:
    agents: Array  # whose holdings are known; 0 if that is too few for a signal
    invested: Array  # those who hold anything
    ever_invested: Array
    assets: Array  # that anybody holds
    crowding: Array  # the signal
    distance: Array  # 1 less the mean similarity of those who hold anything
    shuffled_distance: Array  # what that would be if each portfolio's weights were dealt to the assets at random
    turnover: Array  # the mean distance of a portfolio from its own of the turn before
    main_holdings: Array  # (turns, 2)
    side: Array  # 1 if the team is long in all that it holds, -1 if short in all, and else 0
    # Per row of `scan`, which has group 0 in every turn, and an asset's group while anybody holds it and one turn more:
    scan: GroupedScan
    place: Array  # the row's turn, from 0
    holders: Array  # (rows, 2): for how many agents it is a main holding
    joined: Array  # (rows, 2): those of them for whom it was none in the turn before
    weight: Array  # its mean share of the portfolios


class Portfolios:
    """Follows one log's holdings. It keeps those that are not 0, and each asset's last price."""

    def __init__(self) -> None:
        self._open: Rows = {"key": np.empty(0, np.int64), "in_units": np.empty(0, bool)}
        self._open |= {"holding": np.empty(0), "clock": np.empty(0)}  # the clock of the turn that stated it
        self._of_agents: State = {}
        self._of_assets: State = {}
        self._first_turn = _NEVER  # with a holding

    def __len__(self) -> int:
        return len(self._open["key"])

    def with_price_rows(self, rows: Rows, bars: Rows, blanks: Mapping[str, float]) -> Rows:
        """Return the rows with one more for each asset that has a new bar in a turn, and no row.

        What is held then has a price and a stress although nobody trades it. An added row repeats the agent and
        status of its turn's first, so it changes no count, and has the `blanks` of those that it has no value for.
        """
        self._first_turn = int(
            rows["turn"].astype(np.int64).min(initial=self._first_turn, where=~np.isnan(rows["holding"]))
        )
        bars = take(bars, np.flatnonzero((bars["asset"] >= 0) & (bars["turn"] >= self._first_turn))[::-1])
        keys, latest = np.unique(bars["turn"] << 32 | bars["asset"] + 1, return_index=True)
        bars = take(bars, latest[~np.isin(keys, rows["turn"].astype(np.int64) << 32 | rows["asset"] + 1)])
        if not len(bars["turn"]):
            return rows
        at = rows["turn"].searchsorted(bars["turn"])
        added: dict[str, Any] = {**blanks, "holding": np.nan, "snapshot": False, "from_bars": 1}
        added |= {"asset": bars["asset"], "price": bars["price"]}
        rows = {"price": np.full(len(rows["turn"]), np.nan)} | rows
        return {name: np.insert(values, at, added.get(name, values.take(at))) for name, values in rows.items()}

    def read(self, rows: Rows, cells: GroupedScan, price: Array | None, agents: int, jumps: Sequence[Jump]) -> Holdings:
        """Take the rows of the turns that `cells` spans, as `LogMonitor.read` describes them and with their turns'
        `clock`, each cell's price, and the jumps of those prices.

        Arrays within have a column for the turn before the span, and one for each of its turns.
        """
        span, groups = cells.span, cells.count
        stated = take(rows, np.flatnonzero(~np.isnan(rows["holding"])))
        key, holding, in_units = self._carried_forward(stated, span, jumps)
        group, asset = np.unique(key >> 32, return_inverse=True)
        by_asset, by_agent = _Groups(asset), _Groups(np.unique(key & 0xFFFFFFFF, return_inverse=True)[1])
        exposure = _valued(holding, in_units, self._prices(cells, price, group), by_asset)

        share, is_main = _shares(exposure, by_agent)
        unit = ratio(share, np.sqrt(by_agent.sum(share * share))[by_agent.of], 0)
        is_invested, is_held = by_agent.sum(unit != 0) > 0, by_asset.sum(unit != 0) > 0
        invested, assets = is_invested.sum(axis=0), is_held.sum(axis=0)
        products = ((by_asset.sum(unit) ** 2).sum(axis=0) - invested).round(_DIGITS)
        net, pairs = by_agent.sum(unit), invested * (invested - 1.0)
        shuffled = ratio(net.sum(axis=0) ** 2 - (net**2).sum(axis=0), pairs * assets, 0)
        stayed = is_invested[:, 1:] & is_invested[:, :-1]
        moved = (stayed.sum(axis=0) - (unit[:, 1:] * unit[:, :-1]).sum(axis=0)).round(_DIGITS)

        size = np.abs(share)
        sides = np.stack([is_main & (share < 0), is_main & (share > 0)], axis=-1)
        net_share = ratio(by_asset.sum(share[:, 1:]), np.maximum(invested[1:], 1)[None]).round(_DIGITS)
        known = self._count_agents("known", stated["agent"], stated["turn"], span, agents)
        holds = take({name: stated[name] for name in ("agent", "turn")}, np.flatnonzero(stated["holding"]))
        ever_invested = self._count_agents("invested", holds["agent"], holds["turn"], span, agents)
        known[known < MIN_AGENTS] = 0
        known[rows["turn"][rows["doubted"]] - span.start] = 0

        # Group 0 stands for whole portfolios too, so it has a row in every turn.
        first = int(not len(group) or group[0] > 0)
        listed = np.concatenate([np.ones((1, len(span)), bool), (is_held[:, 1:] | is_held[:, :-1])[1 - first :]])
        at, place = listed.nonzero()

        def per_row(values: Array) -> Array:
            picked: Array = np.concatenate([np.zeros((first, *values.shape[1:]), values.dtype), values])[at, place]
            return picked

        return Holdings(
            known,
            invested[1:],
            ever_invested,
            assets[1:],
            np.clip(ratio(products[1:], known * (known - 1.0)), 0, 1),
            1 - ratio(products, pairs, 0)[1:],
            1 - shuffled[1:].round(_DIGITS),
            ratio(moved, invested[1:], 0),
            sides[:, 1:].sum(axis=0),
            (net_share > MIN_NET).any(axis=0).astype(int) - (net_share < -MIN_NET).any(axis=0),
            GroupedScan(
                self._of_assets, groups, np.append([0] * first, group).astype(int)[at], place + span.start, span
            ),
            place,
            per_row(by_asset.sum(sides[:, 1:])),
            per_row(by_asset.sum(sides[:, 1:] & ~sides[:, :-1])),
            ratio(per_row(by_asset.sum(size[:, 1:])), invested[1:].take(place), 0).round(_DIGITS),
        )

    def _carried_forward(self, stated: Rows, span: range, jumps: Sequence[Jump]) -> tuple[Array, Array, Array]:
        """Return the keys of the pairs of an asset's group and an agent, and their `holding` and `in_units` by turn."""
        group = stated["asset"].astype(np.int64) + 1 if "asset" in stated else np.zeros(len(stated["turn"]), np.int64)
        key, pair = np.unique(np.append(self._open["key"], group << 32 | stated["agent"]), return_inverse=True)
        turn = np.append(np.zeros(len(self), int), stated["turn"] - span.start + 1)
        # Each place points to the row that fills it, or to a 0 where a snapshot leaves the pair out.
        source = np.full((len(key), len(span) + 1), -1, np.int32)
        source[:, 0] = len(pair)
        if (snapshot := stated["snapshot"]).any():
            agents, agent = np.unique(key & 0xFFFFFFFF, return_inverse=True)
            cleared = np.zeros((len(agents), len(span) + 1), bool)
            cleared[agent[pair[len(self) :][snapshot]], turn[len(self) :][snapshot]] = True
            source[cleared[agent]] = len(pair)
        source[pair, turn] = np.arange(len(pair))
        source = _filled(source, source >= 0)
        holding, in_units, clock = (
            np.concatenate([self._open[name], stated[name], [False]]) for name in ("holding", "in_units", "clock")
        )
        holding, in_units = holding.take(source), in_units.take(source)
        for jump in jumps:
            after = key >> 32 == jump.asset + 1, slice(jump.turn - span.start + 1, None)
            holding[after] *= np.where(in_units[after] & (clock.take(source[after]) < jump.since), jump.units, 1)
        last = {"key": key, "holding": holding[:, -1], "in_units": in_units[:, -1], "clock": clock.take(source[:, -1])}
        self._open = take(last, np.flatnonzero(last["holding"]))
        return key, holding, in_units

    def _prices(self, cells: GroupedScan, price: Array | None, group: Array) -> Array:
        """Return the last known price of these groups' assets, by turn."""
        last = GroupedScan(self._of_assets, cells.count, cells.group, cells.turn, cells.span).carried("price", float)
        prices = np.zeros((len(group), len(cells.span) + 1))
        prices[:, 0] = last[group]
        if price is not None:
            last[cells.group[price > 0]] = price[price > 0]
            known = np.flatnonzero((price > 0) & np.isin(cells.group, group))
            prices[group.searchsorted(cells.group[known]), cells.turn[known] - cells.span.start + 1] = price[known]
        return _filled(prices, prices > 0)

    def _count_agents(self, name: str, agent: Array, turn: Array, span: range, agents: int) -> Array:
        """Return for each turn how many agents have been listed under this name so far."""
        since = GroupedScan(self._of_agents, agents, agent, turn, span).carried(name, np.int64, fill=_NEVER)
        np.minimum.at(since, agent, turn.astype(np.int64))
        return np.bincount(np.clip(since - span.start, 0, len(span)), minlength=len(span) + 1).cumsum()[:-1]


class _Groups:
    """Reduces the rows of an array by the group that each is `of`. Groups are numbered from 0, with no gaps."""

    def __init__(self, of: Array) -> None:
        self.of, self._order = of, np.argsort(of, kind="stable")
        self._starts = np.flatnonzero(np.diff(of.take(self._order), prepend=-1))

    def sum(self, values: Array) -> Array:
        """Return each group's sum."""
        return np.add.reduceat(values.take(self._order, axis=0), self._starts)

    def max(self, values: Array) -> Array:
        """Return each group's maximum."""
        return np.maximum.reduceat(values.take(self._order, axis=0), self._starts)


def _shares(exposure: Array, by_agent: _Groups) -> tuple[Array, Array]:
    """Return each exposure's signed share of its agent's portfolio, and whether it is a main holding."""
    share = ratio(exposure, by_agent.sum(np.abs(exposure))[by_agent.of], 0)
    size = np.abs(share)
    return share, size + 1e-9 >= np.maximum(MAIN_WEIGHT, MAIN_OF_LARGEST * by_agent.max(size))[by_agent.of]


def portfolio_shares(rows: Rows) -> tuple[Array, Array]:
    """Return for each holding of one turn its signed share of its agent's portfolio, and whether it is a main one.

    `rows` have `asset`, `agent`, `holding`, `in_units` and `price`, which is 0 where unknown.
    """
    by_asset, by_agent = (_Groups(np.unique(rows[name], return_inverse=True)[1]) for name in ("asset", "agent"))
    prices = by_asset.max(rows["price"])[:, None]
    share, is_main = _shares(_valued(rows["holding"][:, None], rows["in_units"][:, None], prices, by_asset), by_agent)
    return share[:, 0], is_main[:, 0]


def _filled(values: Array, known: Array) -> Array:
    """Carry the known values of each row to the right."""
    return np.take_along_axis(values, np.maximum.accumulate(known * np.arange(known.shape[1]), axis=1), axis=1)


def _valued(holding: Array, in_units: Array, prices: Array, by_asset: _Groups) -> Array:
    """Return exposures that can be compared within a portfolio: weights, or units at their prices.

    In a turn in which a held asset has no price, each asset's units are measured by its holders' mean instead.
    """
    if not in_units.any():
        return holding
    units = np.abs(holding) * in_units
    holders = by_asset.sum(units > 0)
    if (unpriced := ((holders > 0) & (prices == 0)).any(axis=0)).any():
        prices = np.where(unpriced, ratio(holders, by_asset.sum(units), 0), prices)
    return np.where(in_units, holding * prices[by_asset.of], holding)
