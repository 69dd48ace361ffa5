"""The tiles of the wall screen: one for each of a run's episodes, ranked by how close it is to failure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array, Rows
from finsoc_engine.description import Description
from finsoc_replays.queries.alarm_timeline import AlarmTimeline
from finsoc_replays.queries.episode import verdict
from finsoc_replays.store import Reader, Run, select
from finsoc_replays.store.alarms import alarm_rises
from finsoc_replays.store.columns import to_numpy

MAX_TILES = 120


def _gauges(description: Description) -> dict[str, float]:
    """The series that the world's own alarm reads and its fallback, or else stress, each with a level of alarm."""
    own = next((limit for limit in description.limits if limit.critical or limit.warning), None)
    limits = filter(None, (own, own and own.fallback))
    return {limit.series: abs(limit.warning or limit.critical or 1) for limit in limits} or {"stress": 1}


@dataclass(frozen=True, eq=False)
class Tile:
    """What the wall shows of one episode. The arrays are by turn."""

    episode: int
    description: Description
    trace: Array  # the main series
    gauges: Rows  # in order of preference
    levels: Array
    verdict: str | None
    success: bool | None

    @property
    def turns(self) -> int:
        return len(self.trace)

    def gauge(self, turn: int) -> tuple[str, float] | None:
        """Return the name and value of the first gauge that is known in this turn."""
        values = ((name, float(series[turn - 1])) for name, series in self.gauges.items())
        return next(((name, value) for name, value in values if np.isfinite(value)), None)

    def over(self, turn: int) -> bool:
        """Whether the episode has ended by this turn."""
        return self.verdict is not None and turn >= self.turns

    def danger(self, turn: int) -> tuple[float, ...]:
        """Return a sort key: those in play rank highest, by alarm and gauge; then the failed, earliest first."""
        if not self.turns:
            return (2, 0, 0)
        at = min(max(turn, 1), self.turns) - 1
        if self.over(turn) and self.success is not None:
            return (0, self.levels.max(), 0) if self.success else (1, -self.turns, 0)
        level = self.levels.max() if self.over(turn) else self.levels[at]
        gauge = self.gauge(at + 1)
        return (0.5 if self.over(turn) else 2, level, gauge[1] / _gauges(self.description)[gauge[0]] if gauge else 0)


def has_slow_agents(run: Run) -> bool:
    """Whether answers take time, so that episodes stay in play long enough to watch."""
    return any(seats.kind in ("llm", "python") for cell in run.manifest.cells for seats in cell.description.seats)


def ranked(tiles: list[Tile], turn: int) -> list[Tile]:
    """Return the tiles by their danger at a turn, highest first, and then by episode."""
    return sorted(tiles, key=lambda tile: (tile.danger(turn), -tile.episode), reverse=True)


def wall(run: Run, reader: Reader, earlier: Sequence[Tile] = ()) -> list[Tile]:
    """Return tiles for the episodes in play and the first ones, up to MAX_TILES. Ended `earlier` ones are reused."""
    manifest = run.manifest
    chosen = list(range(min(manifest.episodes, MAX_TILES)))
    if manifest.episodes > MAX_TILES and manifest.status != "complete" and has_slow_agents(run):
        playing = select(reader, "turns", turn=1).unfinished().read("episode", order=["episode"], limit=MAX_TILES)
        chosen = list(dict.fromkeys([*playing["episode"].to_numpy().tolist(), *chosen]))[:MAX_TILES]
    kept = [tile for tile in earlier if tile.verdict and tile.episode in chosen]
    if not (chosen := sorted(set(chosen) - {tile.episode for tile in kept})):
        return kept
    turns = to_numpy(select(reader, "turns", episode=chosen, asset=None).read(order=["episode", "turn"]))
    endings = {row["episode"]: row for row in select(reader, "episodes", episode=chosen).read().to_pylist()}
    alarms = alarm_rises(reader, chosen)
    tiles = (_tile(run, episode, turns, endings.get(episode), alarms) for episode in chosen)
    fresh = [tile for tile in tiles if tile.turns or manifest.episodes <= MAX_TILES]
    return sorted(kept + fresh, key=lambda tile: tile.episode)


def _tile(run: Run, episode: int, turns: Rows, ending: dict[str, Any] | None, alarms: pa.Table) -> Tile:
    description = run.manifest.cell_of(episode).description
    rows = slice(*np.searchsorted(turns["episode"], [episode, episode + 1]))
    trace = turns[description.charts[0].series[0] if description.charts else "diversity"][rows]
    gauges = {name: turns[name][rows] for name in _gauges(description)}
    word = verdict(description, ending["valid"], ending["success"]) if ending else None
    success = ending["success"] if ending and ending["valid"] else None
    first, last = np.searchsorted(alarms["episode"].to_numpy(), [episode, episode + 1])
    levels = AlarmTimeline(alarms[first:last]).active_levels(len(trace))
    return Tile(episode, description, trace, gauges, levels, word, success)
