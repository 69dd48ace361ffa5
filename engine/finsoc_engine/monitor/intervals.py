"""From a level per turn to alarms: intervals with an onset, a highest level and an end."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, Rows
from finsoc_engine.monitor.causes import CAUSES
from finsoc_engine.monitor.grouped_scan import GroupedScan

LEVELS = ("ended", "watch", "warning", "critical")
WATCH, WARNING, CRITICAL = 1, 2, 3
SIDES = ("short", None, "long")


@dataclass(frozen=True)
class Detection:
    """A detector's result for a block: a level for each row, and a function that words the alarms."""

    scan: GroupedScan
    level: Array  # per row of the scan: an index into LEVELS, or -1 for enough to keep an alarm but not to raise one
    explain: Callable[[Array, Array], list[str]]  # given rows, and the turns since their alarms began
    cause: Callable[[Array], Array] | None = None  # given the rows where alarms start or rise: indexes into CAUSES
    restarts: Array | None = None  # per row: an active alarm ends, and the row's level is that of a new one
    side: Array | None = None  # per row, for an alarm about holdings: 1 for long, -1 for short, and 0 for both
    gap: int = 0  # an alarm stands through this many turns in which its group has no row


def graded(*reached: Array, lingers: Array | None = None) -> Array:
    """Return levels from the masks of `watch`, `warning` and `critical`. Each level needs those before it."""
    level, still = reached[0].astype(np.int8), reached[0]
    for higher in reached[1:]:
        still = still & higher
        level += still
    if lingers is not None:
        level -= lingers & ~reached[0]
    return level


def changes(kind: str, detection: Detection) -> Rows | None:
    """Return a row for each turn in which an alarm starts, rises or ends, or None if none is active."""
    scan = detection.scan
    peaks, onsets = scan.carried(f"{kind} peak", np.int8), scan.carried(f"{kind} onset", np.int32)
    active, raised = (peaks != 0).nonzero()[0], (detection.level != 0).nonzero()[0]
    if not len(active) and not len(raised):
        return None
    # An active alarm goes in as a row of the turn before the block.
    group = np.concatenate([active, scan.group[raised]])
    order = np.argsort(group, kind="stable")
    group, new = group[order], order >= len(active)
    turn = np.concatenate([np.full(len(active), scan.span.start - 1), scan.turn[raised]])[order]
    level = np.concatenate([peaks[active], np.maximum(detection.level[raised], 0)])[order]

    untils = scan.carried(f"{kind} until", np.int32)
    until = _covered(scan, active, untils[active], raised, detection.gap)[order] if detection.gap else turn

    breaks = np.ones(len(group) + 1, bool)
    breaks[1:-1] = (group[1:] != group[:-1]) | (turn[1:] != until[:-1] + 1)
    if detection.restarts is not None:
        breaks[:-1] |= np.concatenate([np.zeros(len(active), bool), detection.restarts[raised]])[order]
    # A later stretch outranks any level, so one running maximum restarts with each.
    peak = (np.maximum.accumulate((breaks[:-1].cumsum() << 2) + level) & 3).astype(np.int8)
    before = np.concatenate([peak[:1], peak[:-1]]) * ~breaks[:-1]
    began = np.maximum.accumulate(np.arange(len(group)) * (before == 0))
    onset = np.where(new, turn, onsets[group])[began]

    rises, closes = np.flatnonzero((peak > before) & new), breaks[1:] & (peak > 0)
    ends, stays = (np.flatnonzero(closes & when) for when in (until < scan.span[-1], until >= scan.span[-1]))
    peaks[:] = 0
    peaks[group[stays]], onsets[group[stays]], untils[group[stays]] = peak[stays], onset[stays], until[stays]
    rows, ended = np.concatenate([rises, ends]), np.arange(len(rises) + len(ends)) >= len(rises)
    message, cause, side = np.empty((3, len(rows)), object)
    if len(rises):
        risen = raised[order[rises] - len(active)]
        message[: len(rises)] = detection.explain(risen, turn[rises] - onset[rises] + 1)
        if detection.cause:
            cause[: len(rises)] = np.array(CAUSES, object).take(detection.cause(risen))
        if detection.side is not None:
            side[: len(rises)] = np.array(SIDES, object).take(detection.side[risen].astype(int) + 1)
    return {
        "stream": group[rows],
        "turn": np.where(ended, until[rows] + 1, turn[rows]),
        "kind": np.array([kind], object).repeat(len(rows)),
        "onset": onset[rows],
        "level": peak[rows] * ~ended,
        "message": message,
        "cause": cause,
        "side": side,
    }


def _covered(scan: GroupedScan, active: Array, until: Array, raised: Array, gap: int) -> Array:
    """The last turn that each active alarm, then each raised row, speaks for. Its group's next row ends that."""
    never = np.iinfo(np.int32).max
    first, after = np.full(scan.count, never), np.minimum(raised + 1, len(scan.group) - 1)
    first[scan.group[scan.first]] = scan.turn[scan.first]
    following = np.where((after > raised) & (scan.group[after] == scan.group[raised]), scan.turn[after], never)
    return np.concatenate([np.minimum(until, first[active] - 1), np.minimum(scan.turn[raised] + gap, following - 1)])
