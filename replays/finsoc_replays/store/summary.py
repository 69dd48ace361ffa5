"""The totals of a run that its manifest keeps, so that a list of runs opens no part."""

from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from finsoc_engine.description import Description
from finsoc_engine.monitor import LEVELS
from finsoc_replays.store.columns import episodes_below
from finsoc_replays.store.feed import Commit
from finsoc_replays.store.manifest import Totals

SPARK_POINTS = 24
MAX_TRACE_POINTS = 4096


class SummaryAccumulator:
    """Adds up rows as they are committed. A resumed run first adds the rows that it already holds."""

    def __init__(self, description: Description) -> None:
        self._series = description.charts[0].series[0] if description.charts else None
        self._counts = dict.fromkeys(("episodes", "invalid", "judged", "successes", "alarms", "calls", "unpriced"), 0)
        self._level = 0
        self._cost = 0.0
        self._trace: list[float] = []

    def add(self, commit: Commit) -> None:
        """Add a commit's rows to the totals."""
        for table, rows in commit:
            if table == "episodes":
                self._add_episodes(rows)
            elif table == "alarms" and len(rows):
                self._counts["alarms"] += _total(pc.equal(rows["turn"], rows["onset"]))
                self._level = max(self._level, pc.max(rows["level"]).as_py())
            elif table == "calls":
                priced = rows["cost"].drop_null() if "cost" in rows.column_names else pa.array([], pa.float64())
                self._counts["calls"] += (
                    rows["reused_from"].null_count if "reused_from" in rows.column_names else len(rows)
                )
                self._counts["unpriced"] += len(rows) - len(priced)
                self._cost += _total(priced)
            elif table == "turns" and self._series in rows.column_names and len(self._trace) < MAX_TRACE_POINTS:
                first = episodes_below(rows, 1)
                whole = first.filter(first["asset"].is_null()) if "asset" in rows.column_names else first
                self._trace += whole[self._series].drop_null()[:MAX_TRACE_POINTS].to_numpy().tolist()

    def _add_episodes(self, rows: pa.Table) -> None:
        valid = rows.filter(rows["valid"])
        self._counts["episodes"] += len(rows)
        self._counts["invalid"] += len(rows) - len(valid)
        if "success" in rows.column_names:
            self._counts["judged"] += len(valid["success"].drop_null())
            self._counts["successes"] += _total(valid["success"])

    def summary(self) -> Totals:
        """Return the totals so far, as the manifest keeps them."""
        indexes = np.linspace(0, len(self._trace) - 1, min(SPARK_POINTS, len(self._trace))).round().astype(int)
        spark = [float(f"{self._trace[index]:.5g}") for index in indexes if np.isfinite(self._trace[index])]
        level = LEVELS[self._level] if self._level else None
        return cast(Totals, {**self._counts, "level": level, "cost": self._cost, "spark": spark})


def summary_rows(commit: Commit) -> Commit:
    """Return the few rows and columns that `SummaryAccumulator` needs of a commit without calls."""
    kept = [(table, rows) for table, rows in commit if table == "episodes"]
    kept += [(table, rows.select(["turn", "onset", "level"])) for table, rows in commit if table == "alarms"]
    turns = [rows for table, rows in commit if table == "turns"]
    return kept + [("turns", episodes_below(rows, 1)) for rows in turns]


def _total(values: Any) -> Any:
    return pc.sum(values).as_py() or 0
