"""Alarms that a world declares on its own series."""

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.description import Limit
from finsoc_engine.monitor.block import Block
from finsoc_engine.monitor.intervals import CRITICAL, WARNING, WATCH, Finding


def find(limit: Limit, block: Block) -> Finding:
    values = block.series[limit.series]
    level = np.zeros(values.shape, np.int8)
    for rank, bound in ((WATCH, limit.watch), (WARNING, limit.warning), (CRITICAL, limit.critical)):
        if bound is not None:
            level[values >= bound] = rank

    def explain(stream: Array, at: Array, lasted: Array) -> list[str]:
        named = {name: one[stream, at].tolist() for name, one in block.series.items() if name in limit.message}
        rows = ({name: values[row] for name, values in named.items()} for row in range(len(stream)))
        return [limit.message.format_map(row) for row in rows]

    return Finding(limit.kind, level, explain)
