"""Which kinds of alarm the monitor could judge in a run. No alarm is good news only for those."""

from finsoc_replays.queries.alarm_coverage.index import JudgedIndex
from finsoc_replays.queries.alarm_coverage.judgement import Judgement, UnjudgedReason, chosen_kinds, judge, main_kinds
from finsoc_replays.queries.alarm_coverage.messages import caveats, explain, unjudged_warnings

__all__ = [
    "JudgedIndex",
    "Judgement",
    "UnjudgedReason",
    "caveats",
    "chosen_kinds",
    "explain",
    "judge",
    "main_kinds",
    "unjudged_warnings",
]
