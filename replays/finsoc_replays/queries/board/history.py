"""What a log's rows add up to by some turn: the holdings and prices that stand, and each agent's record."""

from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np

from finsoc_engine.arrays import Array, Rows, State, stacked, take
from finsoc_engine.description import Description
from finsoc_engine.monitor.grouped_scan import GroupedScan
from finsoc_engine.monitor.holdings import CROWDING
from finsoc_engine.monitor.packing import distinct
from finsoc_engine.schema import DecisionStatus
from finsoc_replays.logs.amounts import Beside
from finsoc_replays.logs.positions import FIRST, find_snapshots
from finsoc_replays.queries.episode import ANSWERED, LONG, SHORT, SILENT, Episode, Grid
from finsoc_replays.store import KNOWN, Reader, Selection, select
from finsoc_replays.store.columns import to_numpy
from finsoc_replays.store.signal_counts import agent_turns

ROWS_AT_ONCE = 400_000  # where every row is read
COUNTED_STEPS = 5  # are taken at once where most rows are only counted
MAX_CHECKPOINTS = 64
MAX_STEPS, MAX_STEP_TURNS = 8, 20_000


@dataclass
class TeamRecord:
    """A log up to a turn. Assets are numbered from -1, which stands for rows that name none."""

    turn: int = 0
    holdings: Rows = field(default_factory=dict)  # the latest row of each agent on each asset, by asset and agent
    prices: Rows = field(default_factory=dict)  # the latest of each asset
    may_have_snapshots: bool = False  # an agent gives weights or no actions, so every row must be read
    _of_agents: State = field(default_factory=dict)

    def by_agent(self, name: str, agents: int) -> Array:
        """Return a writable array with one value for each agent, such as `turns` or `failed`. It starts at 0."""
        return GroupedScan.dense(self._of_agents, agents, range(0)).carried(name, float)

    def through(self, turn: int, reader: Reader, description: Description) -> "TeamRecord":
        """Return the record as of a later turn. Only the rows in between are read."""
        later = replace(self, turn=turn, _of_agents=deepcopy(self._of_agents))
        later._read(range(self.turn + 1, turn + 1), reader, description)
        return later

    def _read(self, turns: range, reader: Reader, description: Description) -> None:
        agents, decisions = len(description.agents), select(reader, "decisions", turn=turns)
        counts = agent_turns(reader, turns)
        for name in ("turns", "failed"):
            self.by_agent(name, agents)[counts["agent"]] += counts[name]
        self.by_agent("last_turn", agents)[counts["agent"]] = counts["last_turn"]
        if description.phases[0].fields:
            seats = to_numpy(decisions.where(value=KNOWN).aggregate("agent", "turn", value=("max", "value")))
            valued, first = take(seats, np.flatnonzero(seats["value"] > 0)), self.by_agent("first_value", agents)
            self.by_agent("value", agents)[valued["agent"]] = valued["value"]
            valued = take(valued, np.flatnonzero(first[valued["agent"]] == 0)[::-1])
            first[valued["agent"]] = valued["value"]
        priced = select(reader, "turns", turn=turns, price=KNOWN)
        prices = to_numpy(priced.aggregate("asset", last_turn=("max", "turn"), last_price=("arg_max", "price", "turn")))
        asset = np.nan_to_num(prices["asset"], nan=-1).astype(np.int32)
        latest = {"asset": asset, "turn": prices["last_turn"], "price": prices["last_price"]}
        self.prices = _latest(self.prices, latest, 1, description)
        if CROWDING in description.series:
            self._read_holdings(decisions, turns, description)

    def _read_holdings(self, decisions: Selection, turns: range, description: Description) -> None:
        agents, valid = len(description.agents), decisions.where(status=DecisionStatus.OK)
        lists_only = self.by_agent("lists_only", agents)
        lists_only[decisions.where(cause=FIRST).aggregate("agent")["agent"].to_numpy()] = 1
        self.may_have_snapshots |= bool(lists_only.any()) or valid.where(weight=KNOWN).exists()
        if not self.may_have_snapshots:  # only the latest rows count, and whether an agent has ever written a 0
            latest = valid.where(position=KNOWN).aggregate("agent", "asset", turn=("max", "turn"))
            zeros = valid.where(position=0).aggregate("agent", turn=("max", "turn"))
            valid = valid.where(turn=sorted({*latest["turn"].to_pylist(), *zeros["turn"].to_pylist()}))
        columns = "turn", "asset", "agent", "stance", "position", "weight"
        rows = to_numpy(valid.read(*columns, fill={"asset": -1, "stance": 0}))
        rows["holding"] = np.where(np.isnan(rows["weight"]), rows["position"], rows["weight"])
        if (is_unknown := np.isnan(rows["holding"])).any():
            rows = take(rows, np.flatnonzero(~is_unknown))
        self.holdings = _latest(self.holdings, rows, agents, description)
        self._find_snapshots(rows, turns, agents)

    def _find_snapshots(self, rows: Rows, turns: range, agents: int) -> None:
        """Record each agent's last turn that lists all its holdings.

        An agent whose first holding came without an action is assumed never to give actions.
        """
        if not len(rows["turn"]):
            return
        seats, seat = distinct(rows["agent"].astype(int) * len(turns) + rows["turn"] - turns.start, agents * len(turns))
        scan = GroupedScan(self._of_agents, agents, seats // len(turns), seats % len(turns) + turns.start, range(0))
        beside = np.where(self.by_agent("lists_only", agents)[rows["agent"]], Beside.NO_ACTION, Beside.ACTION)
        weight = np.abs(np.nan_to_num(rows["weight"]))
        whole = find_snapshots(scan, seat, np.ones(len(seat), bool), rows | {"beside": beside}, weight)
        self.by_agent("snapshot_turn", agents)[scan.group[whole]] = scan.turn[whole]


def _latest(earlier: Rows, rows: Rows, agents: int, description: Description) -> Rows:
    """The last row on each asset, for each agent if the rows name one. Within a turn, the one stored last."""
    rows = stacked([earlier, rows]) if earlier else rows
    key = (rows["asset"].astype(int) + 1) * agents + rows.get("agent", 0)
    keys, place = distinct(key, (len(description.assets) + 1) * agents)
    last = np.zeros(len(keys), int)  # the turn in the high 32 bits, and the row in the low ones
    np.maximum.at(last, place, rows["turn"].astype(int) << 32 | np.arange(len(key)))
    return take(rows, last & 0xFFFFFFFF)


class TeamHistory:
    """Gives a log's record at any turn, from the nearest earlier one that it has kept. One thread may use it."""

    def __init__(self) -> None:
        self._checkpoints = [TeamRecord()]
        self._last = self._before_grid = TeamRecord()

    def at(self, turn: int, reader: Reader, description: Description) -> TeamRecord:
        """Return the record as of a turn that has been scored."""
        self._last = self._read_to(turn, reader, description)
        return self._last

    def _read_to(self, turn: int, reader: Reader, description: Description) -> TeamRecord:
        kept = (record for record in (*self._checkpoints, self._last, self._before_grid) if record.turn <= turn)
        record = max(kept, key=lambda record: record.turn)
        short = max(1, ROWS_AT_ONCE // (max(1, len(description.assets)) * max(1, len(description.agents))))
        if turn - record.turn > MAX_STEPS * short:  # a log that names few of its assets in a turn takes longer steps
            rows = select(reader, "decisions", turn=range(record.turn + 1, turn + 1)).count()
            short = max(short, min(ROWS_AT_ONCE * (turn - record.turn) // max(1, rows), MAX_STEP_TURNS))
        while record.turn < turn:
            reads_all = record.may_have_snapshots or (CROWDING in description.series and not record.turn)
            step = short if reads_all else short * COUNTED_STEPS
            record = record.through(min(turn, (record.turn // step + 1) * step), reader, description)
            if record.turn % step == 0:
                self._checkpoints.append(record)
        if len(self._checkpoints) > MAX_CHECKPOINTS:
            self._checkpoints = self._checkpoints[::2]
        return record

    def with_holdings(self, grid: Grid, reader: Reader, episode: Episode) -> Grid:
        """Return one asset's grid with LONG or SHORT wherever an agent holds it and does not trade it.

        Nothing is carried forward for agents who list all their holdings, since what they leave out is unknown.
        """
        description = episode.description
        if CROWDING not in description.series or (episode.asset is None and description.assets) or not grid.turns:
            return grid
        own = select(reader, "decisions", asset=episode.asset, turn=grid.turns, agent=grid.agents)
        rows = to_numpy(own.where(status=DecisionStatus.OK).read("turn", "agent", "position", "weight"))
        self._before_grid = self._read_to(grid.turns.start - 1, reader, description)
        if earlier := self._before_grid.holdings:
            is_own = earlier["asset"] == (-1 if episode.asset is None else episode.asset)
            is_own &= np.isin(earlier["agent"], grid.agents)
            rows = stacked([{name: earlier[name][is_own] for name in rows}, rows])
        side = np.sign(np.where(np.isnan(rows["weight"]), rows["position"], rows["weight"]))
        order = np.flatnonzero(~np.isnan(side))
        order = order[np.argsort(rows["turn"][order], kind="stable")]
        source = np.zeros(grid.stance.shape, int)  # of each cell's holding, counted from 1 in `order`
        cells = np.maximum(rows["turn"][order] - grid.turns.start, 0), rows["agent"][order] - grid.agents.start
        np.maximum.at(source, cells, np.arange(1, len(order) + 1))
        held = np.append(0, side[order])[np.maximum.accumulate(source)]
        record = self._last if self._last.turn else self.at(episode.turns, reader, description)
        held *= (source > 0) | (record.by_agent("snapshot_turn", len(description.agents))[grid.agents] == 0)
        held *= ~np.isnan(episode.series[CROWDING.name][grid.turns.start - 1 : grid.turns.stop - 1, None])
        idle = np.isin(grid.stance, (0, SILENT, ANSWERED)) & (held != 0)
        return replace(grid, stance=np.where(idle, np.where(held > 0, LONG, SHORT), grid.stance).astype(np.int8))
