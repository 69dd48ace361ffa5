"""Alarms that a world declares on its own series."""

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.description import Limit
from finsoc_engine.monitor.block import Frame
from finsoc_engine.monitor.intervals import CRITICAL, WARNING, WATCH, Detection
from finsoc_engine.monitor.messages import format_messages


def detect(limit: Limit, cells: Frame) -> Detection:
    values = cells.series[limit.series]
    level = np.zeros(values.shape, np.int8)
    for rank, bound in ((WATCH, limit.watch), (WARNING, limit.warning), (CRITICAL, limit.critical)):
        if bound is not None:
            level = np.maximum(level, (values >= bound) * np.int8(rank))

    def explain(rows: Array, lasted: Array) -> list[str]:
        named = {name: one[rows] for name, one in cells.series.items() if name in limit.message}
        return format_messages(limit.message, named, len(rows))

    return Detection(limit.kind, cells.team, level, explain)
