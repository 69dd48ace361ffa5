"""The tables of a record, and the columns that a description gives them.

Rows are lean: phases, agents, actions, assets and kinds of event are numbers that the description names.
"""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any

import numpy as np

from finsoc_engine.description import Description
from finsoc_engine.monitor import SIGNALS
from finsoc_engine.policy import reply_types

MONITOR_VERSION = "1"  # raise it when equal decisions would give other signals or alarms

Columns = dict[str, np.dtype[Any]]


class DecisionStatus(IntEnum):
    """A decision's `status`."""

    OK = 0
    FAILED = 1
    FORCED = 2  # set by a fork, and so no opinion of the agent's


_TEXT, _TIME = "O", "datetime64[us]"
_WHEN = {"episode": "i4", "turn": "i4"}
_WHO = {**_WHEN, "phase": "i1", "agent": "i4"}
_FIXED: dict[str, dict[str, str]] = {
    "episodes": {
        "episode": "i4",
        "turns": "i4",
        "valid": "?",
        "success": "?",
        "replies": "i8",
        "failed": "i8",
    },
    "turns": {**_WHEN, "asset": "i4", "time": _TIME},
    "decisions": {
        **_WHO,
        "asset": "i4",
        "status": "i1",
        "action": "i1",
        "stance": "i1",
        "probability": "i1",
        "conviction": "f8",
        "model": _TEXT,  # only where it differs from turn to turn, as in a log
        "reasoning": _TEXT,
        "cause": _TEXT,
    },
    "calls": {
        **_WHO,
        "attempt": "i4",
        "model": _TEXT,
        "prompt": _TEXT,
        "raw": _TEXT,
        "stop": _TEXT,
        "error": _TEXT,
        "input_tokens": "i8",
        "cached_tokens": "i8",
        "output_tokens": "i8",
        "reasoning_tokens": "i8",
        "cost": "f8",
        "latency": "f8",
        "time": _TIME,
    },
    "events": {**_WHEN, "kind": "i1", "agent": "i4", "member": "i4", "value": "f8", "text": "i4"},
    # One row each time an alarm starts, rises or ends (level 0). `onset` ties an alarm's rows together.
    "alarms": {**_WHEN, "kind": _TEXT, "asset": "i4", "onset": "i4", "level": "i1", "message": _TEXT},
}
TABLES = tuple(_FIXED)


def schema(descriptions: Iterable[Description] = ()) -> dict[str, Columns]:
    """The columns of every table, for a run whose cells have these descriptions."""
    tables = {name: {column: np.dtype(kind) for column, kind in fixed.items()} for name, fixed in _FIXED.items()}
    tables["turns"] |= {signal.name: np.dtype("i4" if signal.unit == "count" else "f8") for signal in SIGNALS}
    for description in descriptions:
        tables["turns"] |= {series.name: np.dtype("f8") for series in description.series}
        tables["episodes"] |= {outcome.name: np.dtype("f8") for outcome in description.outcomes}
        for phase in description.phases:
            for name, kind in reply_types(phase).items():
                tables["decisions"][name] = np.promote_types(tables["decisions"].get(name, kind), kind)
    return tables
