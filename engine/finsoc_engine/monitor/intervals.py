"""From a level per turn to alarms: intervals with an onset, a highest level and an end."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, Rows
from finsoc_engine.monitor.grouped_scan import GroupedScan

LEVELS = ("ended", "watch", "warning", "critical")
WATCH, WARNING, CRITICAL = 1, 2, 3


@dataclass(frozen=True)
class Detection:
    """What a detector saw in a block."""

    kind: str
    lanes: GroupedScan
    level: Array  # per row of the lanes: an index into LEVELS, or -1 for enough to keep an alarm but not to raise one
    explain: Callable[[Array, Array], list[str]]  # given rows, and the turns since their alarms began


def graded(*reached: Array, lingers: Array | None = None) -> Array:
    """Levels from where `watch`, then `warning`, then `critical` are reached. Each needs those before it."""
    level, still = reached[0].astype(np.int8), reached[0]
    for higher in reached[1:]:
        still = still & higher
        level += still
    if lingers is not None:
        level -= lingers & ~reached[0]
    return level


def changes(finding: Detection) -> Rows | None:
    """A row for each turn in which an alarm starts, rises or ends. Only raised rows are looked at."""
    lanes = finding.lanes
    peaks, onsets = lanes.carried(f"{finding.kind} peak", np.int8), lanes.carried(f"{finding.kind} onset", np.int32)
    standing, raised = (peaks != 0).nonzero()[0], (finding.level != 0).nonzero()[0]
    if not len(standing) and not len(raised):
        return None
    # A standing alarm goes in as a row of the turn before the block.
    lane = np.concatenate([standing, lanes.lane[raised]])
    order = np.argsort(lane, kind="stable")
    lane, new = lane[order], order >= len(standing)
    turn = np.concatenate([np.full(len(standing), lanes.span.start - 1), lanes.turn[raised]])[order]
    level = np.concatenate([peaks[standing], np.maximum(finding.level[raised], 0)])[order]

    breaks = np.ones(len(lane) + 1, bool)
    breaks[1:-1] = (lane[1:] != lane[:-1]) | (turn[1:] != turn[:-1] + 1)
    # A later stretch outranks any level, so one running maximum restarts with each.
    peak = (np.maximum.accumulate((breaks[:-1].cumsum() << 2) + level) & 3).astype(np.int8)
    before = np.concatenate([peak[:1], peak[:-1]]) * ~breaks[:-1]
    began = np.maximum.accumulate(np.arange(len(lane)) * (before == 0))
    onset = np.where(new, turn, onsets[lane])[began]

    rises, closes = np.flatnonzero((peak > before) & new), breaks[1:] & (peak > 0)
    ends, stays = (np.flatnonzero(closes & when) for when in (turn < lanes.span[-1], turn == lanes.span[-1]))
    peaks[:] = 0
    peaks[lane[stays]], onsets[lane[stays]] = peak[stays], onset[stays]
    rows, ended = np.concatenate([rises, ends]), np.arange(len(rises) + len(ends)) >= len(rises)
    message = np.empty(len(rows), object)
    if len(rises):
        message[: len(rises)] = finding.explain(raised[order[rises] - len(standing)], turn[rises] - onset[rises] + 1)
    return {
        "stream": lane[rows],
        "turn": turn[rows] + ended,
        "kind": np.array([finding.kind], object).repeat(len(rows)),
        "onset": onset[rows],
        "level": peak[rows] * ~ended,
        "message": message,
    }
