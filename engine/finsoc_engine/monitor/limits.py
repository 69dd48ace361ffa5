"""The detector of an alarm that a world declares on one of its own series."""

from finsoc_engine.description import Limit
from finsoc_engine.monitor.detector import Detector, Signals
from finsoc_engine.monitor.intervals import Detection


class LimitDetector(Detector):
    def __init__(self, limit: Limit) -> None:
        self.kind, self._limit = limit.kind, limit

    def detect(self, signals: Signals) -> Detection:
        limit, values = self._limit, signals[self._limit.series]
        bounds = (limit.watch, limit.warning, limit.critical)
        return signals.alarm(limit.message, *(None if bound is None else values >= bound for bound in bounds))
