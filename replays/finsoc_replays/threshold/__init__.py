"""How much commitment, by which round, brings success: as observed, and by experiment."""

from finsoc_replays.threshold.experiment import Question
from finsoc_replays.threshold.result import Threshold, point_of_no_return, threshold

__all__ = ["Question", "Threshold", "point_of_no_return", "threshold"]
