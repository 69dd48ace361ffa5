"""The detector of an alarm that a world declares on one of its own series."""

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.description import Limit
from finsoc_engine.monitor.detector import Detector, Signals
from finsoc_engine.monitor.intervals import Detection


class LimitDetector(Detector):
    def __init__(self, limit: Limit) -> None:
        self.kind, self._limit = limit.kind, limit

    def detect(self, signals: Signals) -> Detection:
        limit, own = self._limit, _reached(self._limit, signals)
        if not limit.fallback:
            return own
        unknown, other = np.isnan(signals[limit.series]), _reached(limit.fallback, signals)

        def explain(rows: Array, lasted: Array) -> list[str]:
            messages = np.empty(len(rows), object)
            for detection, some in ((own, ~unknown[rows]), (other, unknown[rows])):
                if some.any():
                    messages[some] = detection.explain(rows[some], lasted[some])
            return list(messages)

        return Detection(own.scan, np.where(unknown, other.level, own.level), explain)


def _reached(limit: Limit, signals: Signals) -> Detection:
    values, bounds = signals[limit.series], (limit.watch, limit.warning, limit.critical)
    return signals.alarm(limit.message, *(None if bound is None else values >= bound for bound in bounds))
