"""A run's first episodes, and the forecast of failure that they give for its later ones.

Which episodes a forecast learns from goes by their numbers alone, so the order in which they finish changes nothing.
"""

from bisect import bisect_right
from collections import defaultdict
from functools import partial

import numpy as np

from finsoc_engine.arrays import Array, Rows, grouped, stacked, take
from finsoc_engine.description import Description
from finsoc_engine.recording import Forecaster
from finsoc_engine.rows import Chunks
from finsoc_engine.worlds.funding.learned_forecast import INPUTS, LearnedForecast
from finsoc_engine.worlds.funding.outlook import LEARNED
from finsoc_replays.store import Manifest, Reader, select
from finsoc_replays.store.columns import to_numpy

STAGES = (0, 10, 15, 22, 33, 50, 75, 112, 168, 250)  # how many of a cell's first episodes a forecast may learn from
MIN_LAG = 4
LAG_KEY = "forecast_lag"  # in a manifest's details; a run without it has no such forecast


def can_learn(description: Description) -> bool:
    """Return whether this description's `forecast` comes from earlier episodes."""
    return LEARNED in description.series


class EpisodeHistory:
    """A cell's episode k learns from the largest stage up to k less the run's lag, which keeps it from waiting."""

    def __init__(self, manifest: Manifest) -> None:
        lag, self._numbering = manifest.details.get(LAG_KEY), manifest.numbering
        self._lag = lag if isinstance(lag, int) else 0
        self._cells = {place for place, cell in enumerate(manifest.cells) if self._lag and can_learn(cell.description)}
        self._turns: dict[int, list[Rows]] = defaultdict(list)
        self._failed: dict[int, bool | None] = {}  # by finished episode; None where it is invalid
        self._fits: dict[tuple[int, int], LearnedForecast | None] = {}

    def load(self, reader: Reader) -> None:
        """Add the finished episodes that a run has stored."""
        if not self._cells:
            return
        first = range(STAGES[-1] * self._numbering.cells)
        ended = to_numpy(
            select(reader, "episodes", episode=first).read(
                "episode",
                "valid",
                "success",
            )
        )
        turns = to_numpy(select(reader, "turns", episode=first).read("episode", *INPUTS, order=["episode", "turn"]))
        finished = take(turns, np.flatnonzero(np.isin(turns["episode"], ended["episode"])))
        self.add([("turns", finished), ("episodes", ended)])

    def add(self, chunks: Chunks) -> None:
        """Keep what a forecast needs of some rows. Each episode's turns must come in order, from its first."""
        for table, rows in chunks if self._cells else ():
            for episode, own in grouped(rows["episode"]).items() if table in ("turns", "episodes") else ():
                if self._numbering.cell(episode) not in self._cells or self._numbering.replicate(episode) >= STAGES[-1]:
                    continue
                if table == "turns":
                    self._turns[episode].append({name: rows[name][own] for name in ("episode", *INPUTS)})
                else:
                    self._failed[episode] = not rows["success"][own[0]] if rows["valid"][own[0]] else None

    def is_ready(self, episode: int) -> bool:
        """Return whether all the episodes that this one learns from have finished."""
        return all(earlier in self._failed for earlier in self._episodes(*self._stage(episode)))

    def forecaster(self, episode: int) -> Forecaster | None:
        """Return what fills `forecast` for episodes of this one's cell, or None if nothing does."""
        cell = self._numbering.cell(episode)
        return partial(self._forecast, cell) if cell in self._cells else None

    def _stage(self, episode: int) -> tuple[int, int]:
        cell, usable = self._numbering.cell(episode), self._numbering.replicate(episode) - self._lag
        return cell, STAGES[bisect_right(STAGES, max(usable, 0)) - 1] if cell in self._cells else 0

    def _episodes(self, cell: int, stage: int) -> range:
        return self._numbering.of_cell(cell, stage * self._numbering.cells)

    def _fit(self, cell: int, stage: int) -> LearnedForecast | None:
        if (cell, stage) not in self._fits:
            valid = [episode for episode in self._episodes(cell, stage) if self._failed.get(episode) is not None]
            pieces = [piece for episode in valid for piece in self._turns[episode]]
            failed = np.array([self._failed[episode] for piece in pieces for episode in piece["episode"].tolist()])
            self._fits[cell, stage] = LearnedForecast.fit(stacked(pieces), failed) if pieces else None
        return self._fits[cell, stage]

    def _forecast(self, cell: int, turns: Rows) -> Array:
        chances = np.full(len(turns["episode"]), np.nan)
        stages = np.array([self._stage(episode)[1] for episode in turns["episode"].tolist()])
        for stage, rows in grouped(stages).items():
            if fit := self._fit(cell, stage):
                chances[rows] = fit({name: turns[name][rows] for name in INPUTS})
        return chances
