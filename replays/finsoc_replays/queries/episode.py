"""One stored episode, laid out for replay. Everything can be asked for as of a turn, and never looks ahead."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import numpy as np

from finsoc_engine.arrays import Array, Rows, take
from finsoc_engine.description import Chart, Description, EventKind, Measure, Standing
from finsoc_engine.monitor import SIGNALS
from finsoc_engine.schema import DecisionStatus
from finsoc_replays.queries.alarm_timeline import AlarmTimeline
from finsoc_replays.queries.conversation import MAX_SEAT_TURNS, EpisodeTalk, conversation_of, read_talk, seat_turns
from finsoc_replays.store import Reader, Run, Selection, at_least, at_most, select
from finsoc_replays.store.alarms import alarm_rises
from finsoc_replays.store.columns import to_numpy

STANDINGS: tuple[Standing, ...] = get_args(Standing)
SILENT, FAILED, MIXED, ANSWERED = 2, 3, 4, 5
"""In a grid, beside the stances: not asked; no readable reply; both sides, or as many buys as sells; no stance."""
LONG, SHORT = 9, 10
"""In the grid of one asset of a log: it is held, and was not traded."""
_RANKED = ("agent", "member", "text", "value")
# A larger episode is read a piece at a time, and fewer turns of a crowd, since all of a turn's rows are scanned.
GRID_TURNS, CROWD_TURNS, GRID_AGENTS, CROWD = 1000, 240, 200, 2000


@dataclass(frozen=True)
class EventGroup:
    """One kind of event in one turn, with all the agents that it happened to."""

    turn: int
    kind: EventKind
    agents: Array
    text: str | None


@dataclass(frozen=True, eq=False)
class Grid:
    """What some agents did in some turns. The arrays are by turn and agent."""

    turns: range
    agents: range
    stance: Array  # -1, 0, +1, SILENT, FAILED, MIXED or ANSWERED
    conviction: Array  # from 0 to 1, or NaN
    standing: Array  # indexes into STANDINGS
    leaves: Array  # by agent: the turn in which it went out, or 0


class Episode:
    """An episode's series, events and alarms, read once from the turns stored so far.

    In a log with several assets, `asset` is the index of the one whose series and decisions are read.
    """

    def __init__(self, run: Run, reader: Reader, number: int, asset: int | None = None) -> None:
        self.run, self.number, self.asset = run, number, asset
        self.description: Description = run.manifest.cell_of(number).description
        turns = select(reader, "turns", episode=number)
        series = to_numpy(turns.where(asset=None).read(exclude=["episode", "asset"]))
        self.series: Rows = take(series, np.argsort(series["turn"], kind="stable"))  # they come nearly in order
        self.turns = len(self.series["turn"])
        for name in self.measures.keys() - self.series.keys():  # a live log's description can run ahead of its rows
            self.series[name] = np.full(self.turns, np.nan)
        self.deciders = deciders(self.description)
        each_turn = self.deciders * (1 if asset is not None else max(1, len(self.description.assets)))
        self._grid_turns = GRID_TURNS if each_turn < CROWD else CROWD_TURNS
        self.has_several_assets = asset is None and len(self.description.assets) > 1
        self.borrowed: set[str] = set()  # series of the whole log, which stand in where the asset has none
        if asset is not None:
            self._narrow(to_numpy(turns.where(asset=asset, turn=at_most(self.turns)).read()))
        events = select(reader, "events", episode=number, turn=at_most(self.turns))
        missing = dict.fromkeys(("agent", "member", "text"), -1)
        self._events = to_numpy(events.read("turn", "kind", *_RANKED, fill=missing, order=["turn", "kind", "agent"]))
        self.alarm_timeline = AlarmTimeline(
            alarm_rises(reader, number), self.description.assets, self.description.agents
        )
        self.alarm_levels = self.alarm_timeline.active_levels(self.turns)
        [ending] = select(reader, "episodes", episode=number).read().to_pylist() or [{}]  # two would be damage
        self.outcome: dict[str, Any] | None = ending or None
        traced = conversation_of(run.manifest.cell_of(number)) and seat_turns(self.description) <= MAX_SEAT_TURNS
        self.talk: EpisodeTalk | None = next(read_talk(run, reader, [number])) if traced else None
        self.open_turns = {} if ending else self._open_turns(reader)

    def decisions(self, reader: Reader) -> Selection:
        """Select the episode's decisions, without those on other assets than its own."""
        rows = select(reader, "decisions", episode=self.number)
        return rows if self.asset is None else rows.where(asset=[self.asset, None])

    def answers(self, reader: Reader) -> Selection:
        """Select the decisions of the phase that has stances, or else of the first phase."""
        phases = enumerate(self.description.phases)
        return self.decisions(reader).where(phase=next((index for index, phase in phases if phase.signals), 0))

    def _narrow(self, own: Rows) -> None:
        """An asset has rows only for the turns in which it came up."""
        for name in self.measures.keys() & own.keys():
            if name in (measure.name for measure in self.description.series) and np.isnan(own[name]).all():
                self.borrowed.add(name)
            else:
                self.series[name] = np.full(self.turns, np.nan)
                self.series[name][own["turn"] - 1] = own[name]

    def _open_turns(self, reader: Reader) -> dict[int, list[str]]:
        """The answers in turns that are not over, as a watched log has them, newest first."""
        description, answers = self.description, dict[int, list[str]]()
        columns = "turn", "agent", "asset", "status", "stance", "cause"
        rows = self.decisions(reader).where(turn=at_least(self.turns + 1)).read(*columns)
        for row in reversed(rows.slice(max(0, len(rows) - 30)).to_pylist()):
            said = "no readable reply" if row["status"] == DecisionStatus.FAILED else row["cause"] or "no opinion"
            said = said if row["stance"] is None else description.stances[row["stance"] + 1]
            asset = (
                "" if row["asset"] is None or len(description.assets) < 2 else f" on {description.assets[row['asset']]}"
            )
            answers.setdefault(row["turn"], []).append(f"{description.agents[row['agent']][0]} {said}{asset}")
        return answers

    @cached_property
    def measures(self) -> dict[str, Measure]:
        return {measure.name: measure for measure in (*SIGNALS, *self.description.series)}

    @property
    def verdict(self) -> str | None:
        """How it ended, in a word; None until then."""
        if self.outcome is None:
            return None
        return verdict(self.description, self.outcome["valid"], self.outcome["success"])

    @property
    def valid(self) -> bool | None:
        """Whether enough replies were readable for it to count. None until it ends."""
        return self.outcome["valid"] if self.outcome else None

    @property
    def success(self) -> bool | None:
        """None until it ends, and where it is invalid or cannot fail."""
        return self.outcome["success"] if self.outcome and self.outcome["valid"] else None

    def lacks(self, chart: Chart) -> bool:
        """Whether the record has no value at all for a chart."""
        series = (self.series[name] for name in chart.series)
        return all(np.isnan(values[-1:]).all() and np.isnan(values).all() for values in series)

    def grid(self, reader: Reader, turn: int, agent: int) -> Grid:
        """The whole episode, or the piece around a turn and an agent."""
        turns = _around(turn, range(1, self.turns + 1), self._grid_turns)
        agents = _around(agent, range(self.deciders), GRID_AGENTS)
        answers = self.answers(reader).where(turn=turns, agent=agents)
        rows = self._net_stances(answers) if self.has_several_assets else self._stances(answers)
        row, column = rows["turn"] - turns.start, rows["agent"] - agents.start
        code = np.where(rows["status"] == DecisionStatus.FAILED, np.int8(FAILED), rows["stance"])
        stance = np.full((len(turns), len(agents)), SILENT, np.int8)
        for shown in (ANSWERED, FAILED, 0, MIXED, -1):
            stance[row[code == shown], column[code == shown]] = shown
        buying = row[code == 1], column[code == 1]
        stance[buying] = np.where(stance[buying] == -1, MIXED, 1)
        conviction = np.full(stance.shape, np.nan, np.float32)
        conviction[row, column] = rows["stated conviction"]

        standing, leaves = np.zeros(stance.shape, np.int8), np.zeros(len(agents), np.int64)
        for group in self.event_groups:
            if group.kind.standing:
                columns = group.agents[(group.agents >= agents.start) & (group.agents < agents.stop)] - agents.start
                standing[max(0, group.turn - turns.start) :, columns] = STANDINGS.index(group.kind.standing)
                if group.kind.standing == "out":
                    leaves[columns] = group.turn
        return Grid(turns, agents, stance, conviction, standing, leaves)

    def _stances(self, answers: Selection) -> Rows:
        columns = "turn", "agent", "asset", "status", "stance", "stated conviction"
        rows = to_numpy(answers.read(*columns, fill={"stance": ANSWERED, "asset": -1}))
        if self.asset is None:
            return rows
        # An answer that names no asset says nothing of this one, unless it failed or has a stance.
        return take(rows, np.flatnonzero((rows["asset"] >= 0) | (rows["status"] != 0) | (rows["stance"] != ANSWERED)))

    def _net_stances(self, answers: Selection) -> Rows:
        """One row for each agent and turn, with the side of most of its trades."""
        totals = answers.aggregate(
            "turn", "agent", status=("min", "status"), net=("sum", "stance"), trades=("count_if", "stance")
        )
        rows = to_numpy(totals)
        net = np.where((rows["net"] == 0) & (rows["trades"] > 0), MIXED, np.sign(rows["net"]))
        stance = np.nan_to_num(net, nan=ANSWERED).astype(np.int8)
        return rows | {"stance": stance, "stated conviction": np.full(len(stance), np.nan)}

    def holds(self, grid: Grid, turn: int, agent: int) -> bool:
        """Whether a grid still has all that lies near a turn and an agent."""
        turns = _around(turn, range(1, self.turns + 1), self._grid_turns // 2)
        agents = _around(agent, range(self.deciders), GRID_AGENTS // 2)
        pairs = ((turns, grid.turns), (agents, grid.agents))
        return all(held.start <= near.start and near.stop <= held.stop for near, held in pairs)

    @cached_property
    def event_groups(self) -> list[EventGroup]:
        turn, kind, agent, text = (self._events[name] for name in ("turn", "kind", "agent", "text"))
        starts = np.flatnonzero(np.diff(turn.astype(np.int64) * 128 + kind, prepend=-1)).tolist()
        return [
            EventGroup(
                int(turn[start]),
                self.description.events[kind[start]],
                agent[start:end][agent[start:end] >= 0],
                None if text[start] < 0 else self.description.texts[text[start]],
            )
            for start, end in zip(starts, [*starts[1:], len(turn)], strict=False)
            if not self.description.events[kind[start]].ranked
        ]

    @cached_property
    def landmarks(self) -> list[EventGroup]:
        return [group for group in self.event_groups if group.kind.landmark]

    def latest_text(self, turn: int) -> EventGroup | None:
        """The last thing that everyone was told, such as a round's commentary."""
        told = (
            group
            for group in reversed(self.event_groups)
            if group.text and group.turn <= turn and not group.kind.landmark
        )
        return next(told, None)

    def leaders(self, kind: EventKind, turn: int) -> list[tuple[str, float]]:
        """Agents by their value in the latest events of a kind, highest first."""
        events = self._events
        rows = np.flatnonzero((events["kind"] == self.description.events.index(kind)) & (events["turn"] <= turn))
        rows = rows[events["turn"][rows] == events["turn"][rows].max(initial=0)]
        rows = rows[np.argsort(-events["value"][rows], kind="stable")]
        description, leaders = self.description, []
        for agent, member, text, value in zip(*(events[name][rows].tolist() for name in _RANKED), strict=True):
            unseated = f"{description.texts[text] if text >= 0 else 'member'} {member}"
            leaders.append((description.agents[agent][0] if agent >= 0 else unseated, value))
        return leaders


def deciders(description: Description) -> int:
    """The number of agents, less any at the end whose role is never asked anything."""
    asked, seats = {phase.role for phase in description.phases}, list(description.seats)
    while seats and seats[-1].role not in asked:
        seats.pop()
    return sum(seat.count for seat in seats)


def verdict(description: Description, valid: bool | None, success: bool | None) -> str:
    """Return the word for how an episode ended: "invalid", the world's own word, or "ended"."""
    if valid is False:
        return "invalid"
    return description.verdicts[success] if description.verdicts and success is not None else "ended"


def _around(middle: int, whole: range, size: int) -> range:
    start = max(whole.start, min(middle - size // 2, whole.stop - size))
    return range(start, min(start + size, whole.stop))
