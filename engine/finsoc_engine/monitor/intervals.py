"""From a level per turn to alarms: intervals with an onset, a highest level and an end."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, Rows, State

LEVELS = ("ended", "watch", "warning", "critical")
WATCH, WARNING, CRITICAL = 1, 2, 3


@dataclass(frozen=True)
class Finding:
    """What a detector saw in a block."""

    kind: str
    level: Array  # (streams, turns): an index into LEVELS
    explain: Callable[[Array, Array, Array], list[str]]  # given streams, turns and turns since onset


def start(streams: int) -> State:
    return {"peak": np.zeros((streams, 1), np.int64), "onset": np.zeros((streams, 1), np.int64)}


def changes(carried: State, finding: Finding, first_turn: int) -> tuple[Rows, State]:
    """A row for each turn in which an alarm starts, rises or ends."""
    turn = first_turn + np.arange(finding.level.shape[1])
    raised = np.concatenate([carried["peak"], finding.level], axis=1) > 0
    starts = np.concatenate([carried["onset"], np.where(raised[:, 1:] & ~raised[:, :-1], turn, 0)], axis=1)
    onset = np.maximum.accumulate(starts, axis=1)
    # A later onset outranks any level, so one running maximum restarts with each alarm.
    ranked = onset * len(LEVELS) + np.concatenate([carried["peak"], finding.level], axis=1)
    peak = np.maximum.accumulate(ranked, axis=1) % len(LEVELS) * raised

    stream, at = np.nonzero(peak[:, 1:] != peak[:, :-1])
    level, since = peak[stream, at + 1], onset[stream, at + 1]
    message = np.full(len(stream), None)
    rising = level > 0
    message[rising] = finding.explain(stream[rising], at[rising], (turn[at] - since + 1)[rising])
    rows = {
        "stream": stream,
        "turn": turn[at],
        "kind": np.full(len(stream), finding.kind, object),
        "onset": since,
        "level": level,
        "message": message,
    }
    return rows, {"peak": peak[:, -1:], "onset": onset[:, -1:]}
