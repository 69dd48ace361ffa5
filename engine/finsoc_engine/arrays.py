"""Names for the arrays that flow through the engine."""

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
    return {name: values.take(rows, axis=0) for name, values in state.items()}


def row_sum(values: Array) -> Array:
    """Sum over the last axis; several times faster than `sum` when that axis is short."""
    if values.dtype.kind == "b":
        values = values.view(np.uint8)
    wide = np.int32 if values.dtype.itemsize < 4 else values.dtype
    total: Array = np.einsum("...i->...", values, dtype=wide)
    return total


def ratio(top: Array, bottom: Array, otherwise: float = np.nan) -> Array:
    """`top / bottom`, and `otherwise` where the bottom is not positive."""
    result = np.full(np.broadcast_shapes(np.shape(top), np.shape(bottom)), otherwise, float)
    np.divide(top, bottom, out=result, where=bottom > 0)
    return result
