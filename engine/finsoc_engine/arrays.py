"""Type names for the engine's arrays, and helpers for dicts of arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]

State = dict[str, Array]
"""Arrays whose first axis is the episode, so that a batch can be cut, thinned or repeated."""

Rows = dict[str, Array]
"""Equally long columns of one table. NaN, None and masked values are unknown."""


def take(state: State, rows: Array) -> State:
    """Return these rows of every array."""
    return {name: values.take(rows, axis=0) for name, values in state.items()}


def sliced(rows: Rows, part: slice) -> Rows:
    """Return the same slice of every column."""
    return {name: values[part] for name, values in rows.items()}


def grouped(keys: Array) -> dict[int, Array]:
    """Return the indexes of each distinct key, in rising order of key. Keys are integers from 0 up."""
    order = np.argsort(keys, kind="stable")
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    return dict(zip(keys[order[firsts]].tolist(), np.split(order, firsts)[1:], strict=True))


def stacked(states: Sequence[State], axis: int = 0) -> State:
    """Concatenate the arrays of each name."""
    return {name: np.concatenate([state[name] for state in states], axis) for name in states[0]}


def as_column(value: Array | float) -> Any:
    """Return a number, or an array with one for each episode, so that it broadcasts against (episodes, seats)."""
    return value[:, None] if isinstance(value, np.ndarray) else value


def row_sum(values: Array) -> Array:
    """Sum over the last axis; several times faster than `sum` when that axis is short."""
    if values.dtype.kind == "b":
        values = values.view(np.uint8)
    total: Array = np.einsum("...i->...", values, dtype=np.int32 if values.itemsize < 4 else None)
    return total


def filled(shape: int | tuple[int, ...], value: float) -> Array:
    """Like `np.full`, at half its fixed cost."""
    result = np.empty(shape, type(value))
    result.fill(value)
    return result


def ratio(top: Array, bottom: Array, otherwise: float = np.nan) -> Array:
    """`top / bottom`, and `otherwise` where the bottom is not positive."""
    result = np.empty(np.broadcast(top, bottom).shape)
    result.fill(otherwise)
    np.divide(top, bottom, out=result, where=bottom > 0)
    return result
