"""One stored episode, laid out for replay. Everything can be asked for as of a turn, and never looks ahead."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import numpy as np

from finsoc_engine.arrays import Array, Rows
from finsoc_engine.description import Description, EventKind, Standing
from finsoc_engine.errors import InputError
from finsoc_engine.monitor import LEVELS
from finsoc_engine.tables import Reply
from finsoc_replays.store import Reader, Run
from finsoc_replays.store.columns import to_numpy

STANDINGS: tuple[Standing, ...] = get_args(Standing)
SILENT, FAILED, MIXED = 2, 3, 4
"""In a grid of stances, beside -1, 0 and +1: not asked; no readable reply; both sides, in different assets."""


@dataclass(frozen=True)
class Alarm:
    kind: str
    level: str
    turn: int
    end_turn: int | None  # None while it stands
    message: str
    asset: str | None


@dataclass(frozen=True)
class Happening:
    turn: int
    kind: EventKind
    agent: int | None
    value: float | None
    text: str | None


class Episode:
    """The turns committed so far. `asset` narrows a log with several to one of them."""

    def __init__(self, run: Run, reader: Reader, number: int, asset: int | None = None) -> None:
        self.run, self.number, self.asset = run, number, asset
        self.description: Description = run.manifest.cell_of(number).description
        here = f"episode = {int(number)}"
        own = "asset IS NULL" if asset is None else f"asset = {int(asset)}"
        within = here if asset is None else f"{here} AND ({own} OR asset IS NULL)"
        self.series: Rows = to_numpy(
            reader.sql(f"SELECT * EXCLUDE (run, episode, asset) FROM raw_turns WHERE {here} AND {own} ORDER BY turn")
        )
        self.turns = len(self.series["turn"])
        watched = [place for place, phase in enumerate(self.description.phases) if phase.signals] or [-1]
        self._stances = to_numpy(
            reader.sql(f"""
                SELECT turn, agent, CASE WHEN status = {Reply.FAILED:d} THEN {FAILED} ELSE stance END::TINYINT AS code
                FROM raw_decisions
                WHERE {within} AND phase = {watched[0]} AND turn <= {self.turns} AND code IS NOT NULL
            """)
        )
        self._events = reader.sql(f"FROM raw_events WHERE {here} ORDER BY turn, kind, agent")
        self._alarm_rows = reader.sql(f"FROM raw_alarms WHERE {within} ORDER BY turn, kind").to_pylist()
        ending = reader.sql(f"FROM raw_episodes WHERE {here}").to_pylist()
        self.outcome: dict[str, Any] | None = ending[0] if ending else None

    @cached_property
    def stances(self) -> Array:
        """A grid of (turns, agents): -1, 0, +1, SILENT, FAILED or MIXED."""
        grid = np.full((self.turns, len(self.description.agents)), SILENT, np.int8)
        turn, agent, code = self._stances["turn"] - 1, self._stances["agent"], self._stances["code"]
        for stance in (FAILED, 0, -1):
            grid[turn[code == stance], agent[code == stance]] = stance
        buying = turn[code == 1], agent[code == 1]
        grid[buying] = np.where(grid[buying] == -1, MIXED, 1)
        return grid

    @cached_property
    def happenings(self) -> list[Happening]:
        kinds, texts = self.description.events, self.description.texts
        return [
            Happening(
                row["turn"],
                kinds[row["kind"]],
                row["agent"],
                row["value"],
                None if row["text"] is None else texts[row["text"]],
            )
            for row in self._events.to_pylist()
        ]

    @cached_property
    def standings(self) -> Array:
        """A grid of (turns, agents): indexes into STANDINGS."""
        grid = np.zeros((self.turns, len(self.description.agents)), np.int8)
        for one in self.happenings:
            if one.kind.standing and one.agent is not None:
                grid[one.turn - 1 :, one.agent] = STANDINGS.index(one.kind.standing)
        return grid

    def alarms(self, turn: int | None = None) -> list[Alarm]:
        """The alarms as they stood after a turn, oldest first."""
        known: dict[tuple[str, int | None, int], Alarm] = {}
        for row in self._alarm_rows:
            if turn is not None and row["turn"] > turn:
                break
            key = row["kind"], row["asset"], row["onset"]
            asset = None if row["asset"] is None else self.description.assets[row["asset"]]
            if row["level"]:
                known[key] = Alarm(row["kind"], LEVELS[row["level"]], row["onset"], None, row["message"], asset)
            elif earlier := known.get(key):
                known[key] = Alarm(earlier.kind, earlier.level, earlier.turn, row["turn"] - 1, earlier.message, asset)
        return list(known.values())

    def next_alarm(self, turn: int, backward: bool = False) -> int | None:
        """The nearest other turn in which an alarm starts or rises."""
        turns = [row["turn"] for row in self._alarm_rows if row["level"]]
        if backward:
            return max((one for one in turns if one < turn), default=None)
        return min((one for one in turns if one > turn), default=None)


def answers(reader: Reader, episode: int, turn: int, agent: int, table: str = "decisions") -> list[dict[str, Any]]:
    """One agent's stored rows of `decisions` or `calls` in one turn. Text is read only when it is wanted."""
    place = f"episode = {int(episode)} AND turn = {int(turn)} AND agent = {int(agent)}"
    order = "phase, attempt" if table == "calls" else "phase, asset"
    return reader.sql(f"FROM raw_{table} WHERE {place} ORDER BY {order}").to_pylist()


def require_episode(run: Run, number: int) -> None:
    if not 0 <= number < run.manifest.episodes:
        raise InputError(f"Run {run.id} has no episode {number}: they go from 0 to {run.manifest.episodes - 1}.")
