"""A run's episodes at a glance: a wall ranked by danger, and a list to sort."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array, Rows
from finsoc_engine.description import Description, Limit
from finsoc_engine.monitor import LEVELS
from finsoc_replays.queries.alarm_timeline import AlarmTimeline
from finsoc_replays.queries.episode import verdict
from finsoc_replays.store import Reader, Run, select
from finsoc_replays.store.alarms import alarm_rises, alarm_totals
from finsoc_replays.store.columns import to_numpy

MAX_TILES, MAX_LISTED = 120, 2000
ORDERS = {
    "episode": "episode",
    "outcome": "status = 'complete' DESC, success, turns",
    "early commitment": "early_commitment DESC NULLS LAST",
    "alarm": "level DESC NULLS LAST, first_alarm",
}


def _gauge(description: Description) -> Limit | None:
    return next((limit for limit in description.limits if limit.critical or limit.warning), None)


@dataclass(frozen=True, eq=False)
class Tile:
    episode: int
    description: Description
    trace: Array  # the main series
    gauge: Array  # the series that the world's own alarm reads, or else stress
    levels: Array
    verdict: str | None
    success: bool | None

    @property
    def turns(self) -> int:
        return len(self.trace)

    @property
    def gauge_name(self) -> str:
        return limit.series if (limit := _gauge(self.description)) else "stress"

    def over(self, turn: int) -> bool:
        return self.verdict is not None and turn >= self.turns

    def danger(self, turn: int) -> tuple[float, ...]:
        """Those still in play come first, by alarm and then by gauge; then the failed, earliest first."""
        if not self.turns:
            return (2, 0, 0)
        at = min(max(turn, 1), self.turns) - 1
        if self.over(turn) and self.success is not None:
            return (0, self.levels.max(), 0) if self.success else (1, -self.turns, 0)
        level = self.levels.max() if self.over(turn) else self.levels[at]
        return (0.5 if self.over(turn) else 2, level, np.nan_to_num(self.gauge[at]))


def has_slow_agents(run: Run) -> bool:
    """Whether answers take time, so that episodes stay in play long enough to watch."""
    return any(seats.kind in ("llm", "python") for cell in run.manifest.cells for seats in cell.description.seats)


def ranked(tiles: list[Tile], turn: int) -> list[Tile]:
    return sorted(tiles, key=lambda tile: tile.danger(turn), reverse=True)


def wall(run: Run, reader: Reader, earlier: Sequence[Tile] = ()) -> list[Tile]:
    """Every episode in play, and as many of the first as there is room for. Ended ones are not read twice."""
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
    tiles = (_tile(run, one, turns, endings.get(one), alarms) for one in chosen)
    fresh = [tile for tile in tiles if tile.turns or manifest.episodes <= MAX_TILES]
    return sorted(kept + fresh, key=lambda tile: tile.episode)


def _tile(run: Run, episode: int, turns: Rows, ending: dict[str, Any] | None, alarms: pa.Table) -> Tile:
    description = run.manifest.cell_of(episode).description
    rows, limit = slice(*np.searchsorted(turns["episode"], [episode, episode + 1])), _gauge(description)
    trace = turns[description.charts[0].series[0] if description.charts else "diversity"][rows]
    gauge = turns[limit.series if limit else "stress"][rows]
    word = verdict(description, ending["valid"], ending["success"]) if ending else None
    success = ending["success"] if ending and ending["valid"] else None
    first, last = np.searchsorted(alarms["episode"].to_numpy(), [episode, episode + 1])
    return Tile(
        episode, description, trace, gauge, AlarmTimeline(alarms[first:last]).active_levels(len(trace)), word, success
    )


def episode_rows(run: Run, reader: Reader, order: str = "episode") -> list[dict[str, Any]]:
    """The first MAX_LISTED in that order, each with its outcomes, its verdict and its gravest alarm."""
    query = f"FROM episodes LEFT JOIN totals USING (episode) ORDER BY {ORDERS[order]}, episode LIMIT {MAX_LISTED}"
    rows = reader.sql(query, totals=alarm_totals(reader, "episode")).to_pylist()
    for row in rows:
        description, done = run.manifest.cell_of(row["episode"]).description, row["status"] == "complete"
        row["verdict"] = verdict(description, True, row["success"]) if done else row["status"]
        row["level"] = LEVELS[row["level"]] if row["level"] else None
    return rows
