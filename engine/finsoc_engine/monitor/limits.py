"""Alarms that a world declares on its own series."""

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.description import Limit
from finsoc_engine.monitor.block import Cells
from finsoc_engine.monitor.intervals import CRITICAL, WARNING, WATCH, Finding
from finsoc_engine.monitor.sentences import sentences


def find(limit: Limit, cells: Cells) -> Finding:
    values = cells.series[limit.series]
    level = np.zeros(values.shape, np.int8)
    for rank, bound in ((WATCH, limit.watch), (WARNING, limit.warning), (CRITICAL, limit.critical)):
        if bound is not None:
            level = np.maximum(level, (values >= bound) * np.int8(rank))

    def explain(rows: Array, lasted: Array) -> list[str]:
        named = {name: one[rows] for name, one in cells.series.items() if name in limit.message}
        return sentences(limit.message, named, len(rows))

    return Finding(limit.kind, cells.team, level, explain)
