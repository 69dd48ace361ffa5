"""Which kinds of alarm the monitor could judge in a run. No alarm is good news only for those."""

from finsoc_replays.judged.index import JudgedIndex
from finsoc_replays.judged.kinds import Judgement, Reason, chosen_kinds, judge, main_kinds
from finsoc_replays.judged.wording import caveats, explain, unjudged_warnings

__all__ = [
    "JudgedIndex",
    "Judgement",
    "Reason",
    "caveats",
    "chosen_kinds",
    "explain",
    "judge",
    "main_kinds",
    "unjudged_warnings",
]
