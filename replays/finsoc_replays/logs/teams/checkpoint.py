"""A live log's state as a file of plain arrays. Loading it runs no code, and makes only the classes listed here.

An object is saved by its attributes, less those that its class names in `UNSAVED`, which come from the options.
"""

import io
import json
import logging
from array import array
from collections import Counter
from concurrent.futures import Future
from copy import copy
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array
from finsoc_engine.monitor import Jump, LogMonitor
from finsoc_engine.monitor.holdings import Portfolios
from finsoc_engine.schema import MONITOR_VERSION
from finsoc_replays.logs import amounts, call_outcomes, cash, names, normalize, notices, positions, scales, writer
from finsoc_replays.logs.notifications import events, feed_watch, schedule
from finsoc_replays.logs.parsing import numbers, times, zones
from finsoc_replays.logs.parsing.limits import MAX_AGENTS
from finsoc_replays.logs.price_feed import PriceFeed
from finsoc_replays.logs.teams.journal import from_bytes, to_bytes
from finsoc_replays.logs.teams.seen_rows import SeenRows
from finsoc_replays.logs.turns import by_label, by_time, cadence, numbering, pending, sessions, waiting
from finsoc_replays.store.files import read_file, replace_file
from finsoc_replays.store.run_folder import STATE_NAME, RunFolder
from finsoc_replays.store.summary import SummaryAccumulator

log = logging.getLogger("finsoc")

VERSION = f"5.{MONITOR_VERSION}"  # raise the first number when a saved attribute changes its name or meaning
MAX_BYTES = 4 << 30

_SAVED: tuple[type, ...] = (
    *(LogMonitor, Portfolios, Jump, PriceFeed, SeenRows, SummaryAccumulator, writer.LogRunWriter, notices.Notices),
    *(normalize.RowNormalizer, normalize.Skipped, names.Names, call_outcomes.CallOutcomeReader, amounts.AmountReader),
    *(scales.ConfidenceScales, scales.StressScale, positions.PositionReader, cash.CashFinder),
    *(times.TimeReader, zones.RepeatedHour, zones._Seen, numbers.NumberReader),
    *(pending.PendingRows, numbering.Numbering, waiting.TurnWaiter, by_label.LabelTurnAssigner, sessions.Sessions),
    *(by_time.TimeTurnAssigner, by_time._Stretch, by_time._Draft, cadence.Cadence),
    *(events.AlarmTracker, feed_watch.FeedWatch, schedule.Schedule),
)
_CLASSES = {kind.__name__: kind for kind in _SAVED}
_PLAIN = {str, int, float, bool, type(None)}
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "set": set}
_MAPPINGS: dict[str, Any] = {"dict": dict, "Counter": Counter}


def snapshot(state: dict[str, Any], turn: int) -> dict[str, Array]:
    """Return a copy of some values as named arrays, with the last turn that they cover."""
    arrays: list[Array] = []
    layout = np.frombuffer(json.dumps([VERSION, _encoded(state, arrays)]).encode(), np.uint8)
    return {"turn": np.array(turn), "layout": layout} | {str(number): part for number, part in enumerate(arrays)}


def save_if_committed(run: RunFolder, arrays: dict[str, Any], committed: Future[None]) -> None:
    """Write a snapshot into a run's folder, whole or not at all, unless the commit that it covers has failed."""
    if committed.exception():
        return
    np.savez(file := io.BytesIO(), **arrays)
    try:
        replace_file(run.folder / STATE_NAME, file.getvalue())
    except OSError as error:
        log.warning("Cannot save the state of %s, so its next start is slower: %s.", run.id, error.strerror)


def load(folder: Path) -> dict[str, Any] | None:
    """Return the values that were saved in a run's folder, or None if they are missing, damaged or outdated."""
    try:
        with np.load(io.BytesIO(read_file(folder / STATE_NAME, MAX_BYTES)), allow_pickle=False) as arrays:
            if arrays.zip.testzip():  # numpy may stop reading an array before its checksum
                return None
            version, layout = json.loads(arrays["layout"].tobytes())
            return dict(_decoded(layout, arrays)) if version == VERSION else None
    except Exception:  # zipfile and numpy raise many kinds for a damaged file
        return None


def restore(target: object, state: dict[str, Any]) -> None:
    """Set an object's attributes to loaded values. The objects that it has already keep their unsaved attributes."""
    for name, value in state.items():
        if type(value) in _SAVED and type(present := getattr(target, name, None)) is type(value):
            restore(present, vars(value))
        else:
            vars(target)[name] = value


def duplicate(value: Any) -> Any:
    """Return a copy that shares only what is unsaved or never changes."""
    if (kind := type(value)) in _SAVED:
        clone = copy(value)
        vars(clone).update({name: duplicate(part) for name, part in _attributes(value).items()})
        return clone
    if kind is dict:
        return {key: part if type(part) in _PLAIN else duplicate(part) for key, part in value.items()}
    return copy(value) if isinstance(value, np.ndarray | list | set | array | Counter) else value


def _attributes(value: object) -> dict[str, Any]:
    return {name: part for name, part in vars(value).items() if name not in getattr(value, "UNSAVED", ())}


def _encoded(value: Any, arrays: list[Array]) -> Any:
    """A plain value stands for itself in JSON. Any other is a list that begins with its kind."""
    if (kind := type(value)) in _PLAIN or isinstance(value, IntEnum):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if kind in _SEQUENCES.values():
        return [kind.__name__, *(_encoded(part, arrays) for part in value)]
    if kind in _MAPPINGS.values():
        return [kind.__name__, *(_encoded(part, arrays) for item in value.items() for part in item)]
    if kind in _SAVED:
        return [kind.__name__, _encoded(_attributes(value), arrays)]
    if kind is pa.Table:
        arrays.append(np.frombuffer(to_bytes(value), np.uint8))
        return ["table", len(arrays) - 1]
    if kind is array:
        arrays.append(np.array(value))
        return ["array", len(arrays) - 1, value.typecode]
    if kind is not np.ndarray or value.dtype.hasobject:
        raise TypeError(f"A checkpoint cannot hold a {kind.__name__}.")
    kept = len(value)
    if kept == MAX_AGENTS:  # the places of agents who do not exist are all alike
        kept = min(kept, (value != value[-1]).nonzero()[0].max(initial=0) + 2)
    arrays.append(value[:kept].copy())
    return ["ndarray", len(arrays) - 1, len(value)]


def _decoded(layout: Any, arrays: Any) -> Any:
    if not isinstance(layout, list):
        return layout
    kind, *parts = layout
    parts = [_decoded(part, arrays) for part in parts]
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](parts)
    if kind in _MAPPINGS:
        return _MAPPINGS[kind](dict(zip(parts[::2], parts[1::2], strict=True)))
    if kind in _CLASSES:
        instance: object = object.__new__(_CLASSES[kind])
        vars(instance).update(parts[0])
        return instance
    values = arrays[str(parts[0])]
    if kind == "table":
        return from_bytes(values.tobytes())
    if kind == "array":
        return array(parts[1], values.tobytes())
    return np.concatenate([values, values[-1:].repeat(parts[1] - len(values), axis=0)])
