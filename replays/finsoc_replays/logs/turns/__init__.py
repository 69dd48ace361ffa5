"""Which turn each row of a log belongs to.

A row's turn follows from the rows' own labels or times, and never from when they arrive. The rows of the turns that
are not final are numbered afresh whenever more come, so an import and a live log number them alike.
"""

from finsoc_replays.logs.turns.by_label import LabelTurnAssigner
from finsoc_replays.logs.turns.by_time import TimeTurnAssigner
from finsoc_replays.logs.turns.numbering import Numbering, TurnAssigner, pair

__all__ = ["LabelTurnAssigner", "Numbering", "TimeTurnAssigner", "TurnAssigner", "pair"]
