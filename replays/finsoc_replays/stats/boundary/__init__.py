"""Where a rate crosses one half along a swept value, and a search that spends its episodes there. For any world."""

from finsoc_replays.stats.boundary.crossing import Boundary, Evidence
from finsoc_replays.stats.boundary.search import next_plays

__all__ = ["Boundary", "Evidence", "next_plays"]
