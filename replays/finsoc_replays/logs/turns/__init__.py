"""Which turn each row of a log belongs to.

A row's turn follows from the rows' own labels or times, and never from when they arrive. The rows of the turns that
are not final are numbered afresh whenever more come, so an import and a live log number them alike.
"""

from finsoc_replays.logs.turns.by_label import TurnsByLabel
from finsoc_replays.logs.turns.by_time import TurnsByTime
from finsoc_replays.logs.turns.numbering import Numbering, Turns, pair

__all__ = ["Numbering", "Turns", "TurnsByLabel", "TurnsByTime", "pair"]
