"""What an agent could have read from the public price: its momentum over several horizons."""

import numpy as np

from finsoc_engine.arrays import Array

HORIZONS = (1, 2, 4, 8, 16, 32, 64, 128)  # in rows
VOLATILITY_ROWS = 32


def momentum(returns: Array) -> Array:
    """Return the momentum at each row and horizon, from -1 to 1, shaped (..., rows, horizons).

    `returns` holds log returns along its last axis, oldest first, and 0 where the price did not move or is unknown.
    A row's momentum uses its own return and earlier ones. It is relative to recent volatility, so assets compare.
    """
    rows = returns.shape[-1]

    def trailing(total: Array, length: int) -> Array:
        recent = total.copy()
        recent[..., length:] -= total[..., : max(rows - length, 0)]
        return recent

    level, squares = returns.cumsum(axis=-1, dtype=float), np.square(returns).cumsum(axis=-1, dtype=float)
    scale = np.sqrt(VOLATILITY_ROWS / (trailing(squares, VOLATILITY_ROWS) + 1e-12))
    scaled = [trailing(level, horizon) * scale / np.sqrt(horizon) for horizon in HORIZONS]
    squashed: Array = np.tanh(np.stack(scaled, axis=-1, dtype=np.float32))
    return squashed
