"""The rows of a team's board as of one turn: one for the whole team, and one for each asset."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from finsoc_engine.arrays import Array, Rows, ratio, take
from finsoc_engine.monitor import ABSENT, Jump
from finsoc_engine.monitor.crowding import SHARED
from finsoc_engine.monitor.holdings import CROWDING, portfolio_shares
from finsoc_engine.monitor.intervals import WARNING
from finsoc_engine.monitor.packing import stance_grid
from finsoc_engine.monitor.quotes import seconds
from finsoc_engine.monitor.signals import MIN_ANSWERS
from finsoc_engine.schema import DecisionStatus
from finsoc_replays.logs.cash import CashFinder
from finsoc_replays.queries.alarm_timeline import Alarm
from finsoc_replays.queries.board.history import TeamHistory, TeamRecord
from finsoc_replays.queries.episode import Episode
from finsoc_replays.store import KNOWN, Reader, select
from finsoc_replays.store.columns import to_numpy

TEAM = -1  # in place of an asset's number: the whole team, which is the only asset in a log that names none
TREND_TURNS, MAX_ALARMS = 30, 20
RECENT_TURNS = 5  # an asset keeps its last stances and stress for this many turns


@dataclass(frozen=True, eq=False)
class BoardRow:
    """One asset, or the whole team. Unknown numbers are NaN."""

    asset: int
    name: str
    price: float
    trend: Array  # the price in the last TREND_TURNS
    change: float  # of the price, over the trend
    stress: float
    stance_turn: int  # the last of the RECENT_TURNS with a stance on it, or 0
    stances: Array  # by agent, in that turn: -1, 0, 1 or ABSENT
    shares: Array  # by agent: the part of its portfolio that is in this asset, below 0 for a short
    side: int  # of the crowd: 1 for long or bullish, -1 for short or bearish
    crowd: int  # agents with a main holding on that side or, in a log without holdings, with that stance
    agents: int  # whose holdings are known, or who took a stance
    is_crowded: bool  # enough of them to raise an alarm under stress
    weight: float  # its mean share of their portfolios
    alarm: Alarm | None  # the most severe that stands, or else that has ended

    @property
    def standing_alarm(self) -> Alarm | None:
        return self.alarm if self.alarm and self.alarm.end_turn is None else None


@dataclass(frozen=True)
class AgentStatus:
    """One agent's record. A turn has failed if none of its replies could be read."""

    name: str
    turns: int
    failed: int
    silent: int  # turns since its last decision
    gain: float  # of its portfolio's value since its first turn, or NaN
    largest: tuple[str, float] | None  # its largest holding among several assets, with its share
    alarm: Alarm | None  # that stands on this agent alone


class Board:
    """A log as of a turn, from its rows up to that turn alone.

    `order` lists its assets, the most worrying first: by standing alarm, then those that are crowded, then those that
    have had a warning, then by their crowd, weight and stress.
    """

    def __init__(self, episode: Episode, reader: Reader, history: TeamHistory, turn: int) -> None:
        self.episode, self.turn, description = episode, turn, episode.description
        # Each array has a place for every asset, and a last one for TEAM.
        self._shape = len(description.assets) + 1, len(description.agents)
        self._record = history.at(turn, reader, description)
        self._rows: dict[int, BoardRow] = {}
        # A feed goes stale while a turn is open, so the last turn also takes the alarms that came after it.
        self._alarm_turn = int(episode.alarm_timeline.turns.max(initial=turn)) if turn == episode.turns else turn
        self._read_prices(reader)
        self._read_stances(reader)
        self.similarity = float(episode.series[CROWDING.name][turn - 1]) if CROWDING in description.series else np.nan
        self.has_holdings = not np.isnan(self.similarity)
        self._shares, self._agents = np.zeros(self._shape), (self._stances != ABSENT).sum(axis=1)
        sides = self._weigh(self._record) if self.has_holdings else self._stances
        self._for, self._against = ((sides == side).sum(axis=1) for side in (1, -1))
        self._weight = ratio(self._shares.sum(axis=1), self._agents, 0).round(9)  # so that ties stay ties
        crowd, lead = np.maximum(self._for, self._against), np.abs(self._for - self._against)
        self._crowded = (self._agents >= MIN_ANSWERS) & (crowd >= SHARED * self._agents)
        self.crowded_assets = int(self._crowded[:-1].sum())
        standing, reached = episode.alarm_timeline.levels_by_asset(self._alarm_turn, self._shape[0])
        keys = (
            np.nan_to_num(self._stress),
            np.abs(self._weight),
            lead,
            reached // WARNING,
            self._crowded * lead,
            standing,
        )
        self.order: list[int] = np.lexsort([-key[:-1] for key in keys]).tolist()
        self.most_worrying = self.order[0] if self.order else TEAM

    def _read_prices(self, reader: Reader) -> None:
        turns = range(max(1, self.turn - TREND_TURNS + 1), self.turn + 1)
        read = select(reader, "turns", turn=turns).read("turn", "asset", "price", "stress", fill={"asset": TEAM})
        rows, prices = to_numpy(read), self._record.prices
        self._trend, stress = np.full((2, self._shape[0], len(turns)), np.nan)
        cells = rows["asset"], rows["turn"] - turns.start
        self._trend[cells], stress[cells] = rows["price"], rows["stress"]
        self._price, self._stress = np.full((2, self._shape[0]), np.nan)
        self._price[prices["asset"]] = prices["price"]
        for recent in stress.T[-RECENT_TURNS:]:
            self._stress = np.where(np.isnan(recent), self._stress, recent)
        if self._price[TEAM] > 0:  # an asset with no stress of its own takes that of the overall price
            self._stress[np.isnan(self._stress)] = self._stress[TEAM]

    def _read_stances(self, reader: Reader) -> None:
        turns = range(max(1, self.turn - RECENT_TURNS + 1), self.turn + 1)
        stated = select(reader, "decisions", turn=turns, status=DecisionStatus.OK, stance=KNOWN)
        rows = to_numpy(stated.read("turn", "asset", "agent", "stance", fill={"asset": TEAM}))
        self._stance_turn = np.zeros(self._shape[0], np.int32)
        np.maximum.at(self._stance_turn, rows["asset"], rows["turn"])
        rows = take(rows, np.flatnonzero(rows["turn"] == self._stance_turn[rows["asset"]]))
        slot = rows["asset"].astype(int) % self._shape[0] * self._shape[1] + rows["agent"]
        self._stances = stance_grid(slot, rows["stance"], self._shape)

    def _weigh(self, record: TeamRecord) -> Array:
        """Fill in the portfolios, and return by asset and agent the side of each main holding."""
        rows: Rows = record.holdings
        self._agents[:] = len(np.unique(rows["agent"]))
        price, in_units = self._price[rows["asset"]], np.isnan(rows["weight"])
        cash = CashFinder().find(
            rows | {"turn": rows["turn"] * 0, "outcome": rows["stance"] + 1}, price, [*self.episode.description.assets]
        )
        gives_weights = np.bincount(rows["agent"], ~in_units, self._shape[1])[rows["agent"]] > 0
        listed = rows["turn"] >= record.by_agent("snapshot_turn", self._shape[1])[rows["agent"]]
        held = np.flatnonzero((rows["holding"] != 0) & listed & ~cash & ~(in_units & gives_weights))
        rows = take(rows | {"price": np.nan_to_num(price), "in_units": in_units}, held)
        sides = np.zeros(self._shape)
        rows["in_units"] &= (np.abs(rows["holding"]) != 1).any()  # `long` and `short` are stored as 1 and -1
        for split in (Jump(**stored) for stored in self.episode.run.manifest.details.get("splits", ())):
            if split.turn <= self.turn:
                is_older = seconds(self.episode.series["time"][rows["turn"] - 1]) < split.since
                rows["holding"][rows["in_units"] & (rows["asset"] == split.asset) & is_older] *= split.units
        if len(held):
            cells = rows["asset"], rows["agent"]
            self._shares[cells], is_main = portfolio_shares(rows)
            sides[cells] = is_main * np.sign(rows["holding"])
        return sides

    def row(self, asset: int) -> BoardRow:
        """Return the row of an asset, or of TEAM."""
        if asset not in self._rows:
            self._rows[asset] = self._build_row(asset)
        return self._rows[asset]

    def _build_row(self, asset: int) -> BoardRow:
        trend, lead = self._trend[asset], self._for[asset] - self._against[asset]
        known = trend[trend > 0]
        return BoardRow(
            asset,
            "the team" if asset == TEAM else self.episode.description.assets[asset],
            float(self._price[asset]),
            trend,
            float(known[-1] / known[0] - 1) if len(known) > 1 else np.nan,
            float(self._stress[asset]),
            int(self._stance_turn[asset]),
            self._stances[asset],
            self._shares[asset],
            -1 if (lead or self._weight[asset]) < 0 else 1,
            int(max(self._for[asset], self._against[asset])),
            int(self._agents[asset]),
            bool(self._crowded[asset]),
            float(self._weight[asset]),
            next(iter(self.alarms(asset, 1)), None),
        )

    def alarms(self, asset: int, most: int = MAX_ALARMS, standing: bool = False) -> list[Alarm]:
        """Return the most severe alarms of an asset or of TEAM: those that stand and, unless `standing`, ended ones.

        A message from an earlier turn names that turn, since its figures are no longer current.
        """
        timeline = self.episode.alarm_timeline
        alarms = []
        for alarm in timeline.most_severe(self._alarm_turn, most, asset, standing):
            turn = timeline.turns[alarm.rise]
            alarms.append(replace(alarm, message=f"Turn {turn:,}: {alarm.message}") if turn < self.turn else alarm)
        return alarms

    def is_summary(self, row: BoardRow) -> bool:
        """Return whether a row stands for several assets, and so has no sides of its own."""
        return row.asset == TEAM and bool(self.order)

    @cached_property
    def agents(self) -> list[AgentStatus]:
        """The agents who have appeared so far: those with an alarm first, then by their share of failed turns."""
        count, names, assets = self._shape[1], self.episode.description.agents, self.episode.description.assets
        turns, failed, last, first_value, value = (
            self._record.by_agent(name, count) for name in ("turns", "failed", "last_turn", "first_value", "value")
        )
        standing = self.alarms(TEAM, count + MAX_ALARMS, standing=True)
        alarms = {alarm.agent: alarm for alarm in reversed(standing)}
        gain = ratio(value, first_value) - 1
        statuses, largest = [], np.abs(self._shares).argmax(axis=0)
        for seat in np.flatnonzero(turns).tolist():
            name, share = names[seat][0], float(self._shares[largest[seat], seat])
            holding = (
                (assets[largest[seat]], share) if share and len(assets) > 1 and largest[seat] < len(assets) else None
            )
            record = int(turns[seat]), int(failed[seat]), self.turn - int(last[seat]), float(gain[seat])
            statuses.append(AgentStatus(name, *record, holding, alarms.get(name)))
        return sorted(statuses, key=lambda agent: (not agent.alarm, -agent.failed / agent.turns))
