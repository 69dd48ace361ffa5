"""What a log's positions and weights mean: their scale, the trades between them, and which rows are a snapshot.

Each turn is read by the rows up to it, and by none after.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, Bools, Rows, State, ratio, take
from finsoc_engine.monitor import Jump
from finsoc_engine.monitor.grouped_scan import GroupedScan
from finsoc_engine.monitor.log_monitor import RESIZED
from finsoc_engine.monitor.packing import stable_order
from finsoc_engine.monitor.splits import RATIOS
from finsoc_engine.monitor.stress import DAY
from finsoc_replays.logs.actions import NO_OPINION, CallOutcome
from finsoc_replays.logs.amounts import Beside
from finsoc_replays.logs.cash import CashFinder
from finsoc_replays.logs.parsing.limits import MAX_AGENTS
from finsoc_replays.logs.turns import pair

MAX_LEVERAGE = 5  # an agent whose weights add up to more in one turn writes percentages
MAX_DRIFT = 0.1  # the part of a weight that unknown price moves may explain
PRICE_ERROR = 0.002  # and the part that may be left where they are known
SPLIT_TOLERANCE = 0.1  # for the price's own move across a split
MIN_CONTRADICTIONS, MAX_CONTRADICTED = 2, 0.25  # from here on, the column holds no holdings
MIN_CONFIRMATIONS = 10
MAX_IDLE_TRADES = 2  # beside a holding that has never moved; more contradict it
FIRST, DRIFT, IN_CASH = "no earlier position", "change that may be drift", "cash balance"  # why no trade is known
MAY_BE_SPLIT = "change that may be a split"
_SIGNED, _CARRIED = ("position", "weight", "holding"), ("turn", "clock", "position", "weight", "price")


@dataclass(frozen=True)
class PositionUpdate:
    """What was learnt about some whole turns. Each array has a value for each of their rows."""

    position: Array  # below 0 for a short
    weight: Array  # likewise, as a fraction
    outcome: Array  # with the trades that follow from changes
    cause: Array  # for a row that had no action and still has none; else None
    monitored: Rows  # `holding`, `in_units`, `snapshot` and `doubted`, as `LogMonitor.read` takes them


class PositionReader:
    """Follows every agent's holdings through a log. `trusted` says that its column surely holds them."""

    UNSAVED = ("_trusted",)

    def __init__(self, trusted: bool) -> None:
        self._trusted = trusted
        self._cash = CashFinder()
        self._pairs: dict[int, int] = {}
        self._of_pairs: State = {}
        self._of_agents: State = {}
        self._in_percent = np.zeros(MAX_AGENTS, bool)
        self._totals = np.zeros(3, np.int64)  # of the holdings beside an action: all, confirmed, contradicted
        self.derived = 0  # stances
        self.doubted = self._has_gaps = False

    def describe(self) -> str:
        """Return how the holdings were read, as a phrase for the log's summary."""
        phrases = {
            "not used": self.doubted,
            "carried forward": not self.doubted,
            "unknown where a snapshot leaves one out": self._has_gaps,
            f"weights of {self._in_percent.sum():,} of the agents in percent": self._in_percent.any(),
            f"{self.derived:,} stances follow from their changes": self.derived,
        }
        return "; ".join(phrase for phrase, applies in phrases.items() if applies)

    def guess_weights(self, rows: Rows) -> Array:
        """Return the weights of rows outside the next whole turns as fractions, by the scales as they stand."""
        in_percent = self._in_percent.take(rows["agent"]) | (np.abs(rows["weight"]) > MAX_LEVERAGE)
        return np.where(in_percent & (rows["bare_weight"] > 0), rows["weight"] / 100, rows["weight"])

    def resized(self, rows: Rows) -> Rows:
        """Return the `RESIZED` columns for the rows that `read` gets next. They tell a split from a crash."""
        size, factors = np.abs(rows["position"]), np.full((len(rows["turn"]), 2), np.nan)
        # A position of 1 may only say which side the agent is on.
        at = np.flatnonzero((rows["in_units"] > 0) & (size >= 0) & (size != 1) & (rows["beside"] != Beside.FAILURE))
        if len(at):
            pairs = self._by_pair({name: rows[name][at] for name in ("agent", "asset", "turn")})
            factors[at] = ratio(size[at, None], pairs(_before_last_days, "units", size[at], rows["clock"][at] // DAY))
        return dict(zip(RESIZED, factors.T, strict=True))

    def read(self, rows: Rows, price: Array, assets: list[str], jumps: list[Jump]) -> PositionUpdate:
        """Take the rows of the next whole turns, in order of turn and time, with their `price` and its `jumps`."""
        size, outcome = len(price), rows["outcome"].copy()
        in_units = np.isnan(rows["weight"]) & (rows["in_units"] > 0)
        holding = np.where(np.isnan(rows["weight"]), rows["position"], rows["weight"])
        cash, position = self._cash.find(rows, price, assets), rows["position"].copy()
        at = np.flatnonzero(~np.isnan(holding))
        weight, cause, snapshot = rows["weight"].copy(), np.full(size, NO_OPINION.cause, object), np.zeros(size, bool)
        counts = np.zeros((3, size), np.int64)
        stance = np.full(size, np.nan)
        if len(at):
            names = (
                "turn",
                "clock",
                "agent",
                "asset",
                "position",
                "weight",
                "bare_weight",
                "beside",
                "outcome",
                "side",
            )
            own = take({name: rows[name] for name in names} | {"price": price, "cash": cash, "holding": holding}, at)
            own["from_bars"] = rows["from_bars"][at] > 0 if "from_bars" in rows else np.zeros(len(at), bool)
            found = self._follow(own, jumps)
            weight[at], snapshot[at], stance[at] = found["weight"], found["snapshot"], found["stance"]
            holding[at], cause[at], counts[:, at] = found["holding"], found["cause"], found["counts"]
            position[at] = found["position"]
        # Counted to the end of each row's turn, so that the order within a turn does not matter.
        totals = self._totals[:, None] + counts.cumsum(axis=1)
        stated, confirmed, contradicted = totals[:, np.searchsorted(rows["turn"], rows["turn"], "right") - 1]
        self._totals = totals[:, -1]
        doubted = (contradicted >= MIN_CONTRADICTIONS) & (contradicted >= MAX_CONTRADICTED * (confirmed + contradicted))
        doubted &= not self._trusted
        sure = self._trusted | (stated == 0) | ((confirmed >= MIN_CONFIRMATIONS) & (10 * contradicted <= confirmed))
        derived = sure & (rows["beside"] == Beside.NO_ACTION)
        traded = derived & ~np.isnan(stance)
        cause[~derived] = NO_OPINION.cause
        outcome[traded], cause[traded | (rows["beside"] != Beside.NO_ACTION)] = stance[traded] + 1, None
        self.derived, self.doubted = self.derived + int(traded.sum()), bool(doubted[-1])
        holding[cash] *= 0
        holding[rows["beside"] == Beside.FAILURE] = np.nan
        monitored = {"holding": holding, "in_units": in_units, "snapshot": snapshot, "doubted": doubted}
        return PositionUpdate(position, weight, outcome, cause, monitored)

    def _follow(self, rows: Rows, jumps: list[Jump]) -> Rows:
        """Read the rows that have a holding. `cause` says why there may be no `stance`; `counts` add to `_totals`."""
        seats, seat = np.unique(rows["agent"].astype(np.int64) << 32 | rows["turn"], return_inverse=True)
        agents = GroupedScan(self._of_agents, MAX_AGENTS, seats >> 32, seats & 0xFFFFFFFF, range(0))
        weighted, counts = ~np.isnan(rows["weight"]), rows["beside"] != Beside.FAILURE
        bare = np.bincount(seat, np.where(weighted & (rows["bare_weight"] > 0), np.abs(rows["weight"]), 0))
        in_percent = agents.total("in percent", bare > MAX_LEVERAGE) > 0
        self._in_percent[agents.group[in_percent]] = True
        scale = np.where(in_percent.take(seat) & (rows["bare_weight"] > 0), 100, 1)
        pairs = self._by_pair(rows)
        side = pairs(GroupedScan.latest, "side", rows["side"], counts & ~np.isnan(rows["side"]))
        is_short = np.where(np.isnan(rows["side"]), side, rows["side"]) < 0
        rows |= {name: np.where(is_short, 0 - np.abs(rows[name]), rows[name]) for name in _SIGNED}
        weight = rows["weight"] / scale

        values = np.stack([rows[name] for name in _CARRIED], axis=1)
        values = pairs(GroupedScan.previous, "row", values, np.broadcast_to(counts[:, None], values.shape))
        before = dict(zip(_CARRIED, values.T, strict=True))
        listed = counts & (before["turn"] != rows["turn"])
        snapshot = find_snapshots(agents, seat, listed, rows, np.where(listed & weighted, np.abs(weight), 0))
        assets = agents.total("assets", np.bincount(seat, listed & np.isnan(before["turn"])).astype(np.int64))
        self._has_gaps |= bool((snapshot & (np.bincount(seat, listed) < assets)).any())
        dropped = before["turn"] < agents.previous("snapshot", agents.turn, snapshot, 0).take(seat)
        position, earlier = (np.where(dropped, np.nan, before[name]) for name in ("position", "weight"))
        growth = np.where(rows["cash"], 1, rows["price"] / before["price"])
        # In a log that names no asset, its own price and a price file may both show one split.
        for jump in {(jump.asset, jump.since // DAY): jump for jump in jumps if jump.is_split}.values():
            if jump.turn > np.fmin.reduce(before["turn"]):
                crossed = (rows["asset"] == jump.asset) & (before["turn"] < jump.turn) & (jump.turn <= rows["turn"])
                growth[crossed] *= jump.units
                position[crossed & (before["clock"] < jump.since) & (position != rows["position"])] *= jump.units
        stance = _position_trades(rows["position"], position, growth)
        stance = np.where(np.isnan(stance), _weight_trades(weight, earlier / scale, growth, seat), stance)
        stance[rows["cash"]] = np.nan
        cause = np.where(rows["cash"], IN_CASH, np.where(np.isnan(earlier + weight), FIRST, DRIFT)).astype(object)
        unsure = _may_be_split(rows, position) & (stance != 0) & ~rows["cash"]
        stance[unsure], cause[unsure] = np.nan, MAY_BE_SPLIT

        # An order's weight, a vote's or a rank does not move as the orders beside it say.
        stated = counts & (rows["beside"] != Beside.NO_ACTION)
        side = np.select([rows["outcome"] == CallOutcome.BUY, rows["outcome"] == CallOutcome.SELL], [1, -1], 0)
        side *= rows["beside"] == Beside.ACTION
        unchanged = np.where(weighted, rows["weight"] == earlier, rows["position"] == position)
        contradicted = (side * stance < 0) | (unchanged & (side * rows["holding"] < 0))
        has_moved = counts & ~unchanged & ~np.isnan(before["turn"])
        moves, trades = pairs(GroupedScan.total, "trades", np.column_stack([has_moved, counts & (side != 0)])).T
        contradicted |= unchanged & (side != 0) & (moves == 0) & (trades > MAX_IDLE_TRADES)
        # Units cannot be compared with the weights that an agent gives for its other assets.
        gives_weights = agents.total("weights", np.bincount(seat, weighted) > 0).take(seat) > 0
        return {
            "position": rows["position"],
            "weight": weight,
            "holding": np.where(gives_weights & (rows["holding"] != 0), rows["weight"], rows["holding"]),
            "snapshot": snapshot.take(seat),
            "stance": stance,
            "cause": cause,
            "counts": np.array([stated, side * stance > 0, contradicted]),
        }

    def _by_pair(self, rows: Rows) -> Callable[..., Array]:
        """Return a function that applies a method of GroupedScan to columns of these rows, by agent and asset."""
        keys, place = np.unique(pair(rows["agent"], rows["asset"]), return_inverse=True)
        group = np.array([self._pairs.setdefault(key, len(self._pairs)) for key in keys.tolist()]).take(place)
        order = stable_order(group)
        scan = GroupedScan(self._of_pairs, len(self._pairs), group.take(order), rows["turn"].take(order), range(0))

        def apply(method: Callable[..., Array], name: str, *columns: Array) -> Array:
            found = method(scan, name, *(column.take(order, axis=0) for column in columns))
            found[order] = found.copy()
            return found

        return apply


def find_snapshots(agents: GroupedScan, seat: Array, listed: Bools, rows: Rows, weight: Array) -> Bools:
    """Return for each agent's turn whether it lists all holdings, so that those it leaves out are unknown."""
    count = np.bincount(seat, listed).astype(np.int64)
    widest, offset = agents.carried("widest", np.int64), agents.group << 32
    most = np.maximum.accumulate(offset + np.maximum(count, widest.take(agents.group))) - offset
    widest[agents.group] = most
    lists_exits = agents.total("exits", np.bincount(seat, listed & (rows["holding"] == 0)) > 0) > 0
    has_actions = np.bincount(seat, rows["beside"] != Beside.NO_ACTION) > 0
    is_whole = np.abs(np.bincount(seat, weight) - 1) < 0.015
    return np.asarray(~lists_exits & (is_whole | (~has_actions & (count >= 2) & (2 * count >= most))))


def _before_last_days(scan: GroupedScan, name: str, size: Array, day: Array) -> Array:
    """Two columns: the last size before each row's day, and the last before the previous day that had one."""
    always, found = np.ones(len(size), bool), []
    opens = day != scan.previous(f"{name} day", day, always)
    for back in 1, 2:
        size = scan.latest(f"{name} {back} days back", scan.previous(f"{name} {back}", size, always), opens)
        found.append(size)
    return np.column_stack(found)


def _may_be_split(rows: Rows, before: Array) -> Bools:
    """Where all of an asset's holders multiply their positions by one split's ratio, which a price file may not show.

    Its close comes a day later, or is adjusted. A doubling is too common a trade to doubt.
    """
    factor = ratio(rows["position"], before).round(6)
    unsure: Bools = (factor >= 3) & rows["from_bars"]
    if unsure.any():
        cell = np.unique(rows["turn"].astype(np.int64) << 32 | rows["asset"] + 1, return_inverse=True)[1]
        holders, total = np.bincount(cell, factor > 0)[cell], np.bincount(cell, np.where(factor > 0, factor, 0))[cell]
        unsure &= np.isin(factor, RATIOS) & (holders >= 2) & (total == factor * holders)
    return unsure


def _position_trades(now: Array, before: Array, growth: Array) -> Array:
    """The sign of each change. A position that moves by a split's ratio, against its price, is a hold."""
    with np.errstate(all="ignore"):
        factor = np.maximum(now / before, before / now)
        is_round = (factor > 1.4) & (np.abs(2 * factor - np.rint(2 * factor)) < 0.02 * factor)
        is_split = is_round & (np.abs(growth * now / before - 1) < SPLIT_TOLERANCE)
    return np.where(is_split | np.isclose(now, before, rtol=1e-9, atol=1e-12), 0, np.sign(now - before))


def _weight_trades(now: Array, before: Array, growth: Array, seat: Array) -> Array:
    """The sign of each change beyond drift, which is how a weight moves with prices alone. NaN where unknown."""
    portfolio = 1 + np.bincount(seat, np.nan_to_num(before * (growth - 1)))
    drifted = before * ratio(growth, portfolio.take(seat))
    tolerance = PRICE_ERROR * np.abs(before)
    for digits in (4, 3, 2):  # both weights may have been rounded
        is_rounded = (np.abs(now - now.round(digits)) + np.abs(before - before.round(digits))) < 1e-12
        tolerance = np.where(is_rounded, np.maximum(tolerance, 0.999 * 10.0**-digits), tolerance)
    stance = np.sign(now - before)
    is_drift = (stance * (now - drifted) <= tolerance) & (now * before > 0)
    is_unknown = np.isnan(drifted) & (now != before) & (np.abs(now - before) < 0.999 * MAX_DRIFT * np.abs(before))
    return np.where(is_unknown, np.nan, np.where(is_drift, 0, stance))
