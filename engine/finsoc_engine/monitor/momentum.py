"""What an agent could have read from the public price: its momentum, its new highs and lows, and its volatility."""

import numpy as np

from finsoc_engine.arrays import Array

HORIZONS = (1, 2, 4, 8, 16, 32, 64, 128)  # in rows
BREAKOUTS = (8, 32)  # powers of two
VOLATILITY_ROWS = 32
TURBULENCE = (8, 32)  # in rows


def momentum(returns: Array) -> Array:
    """Return the momentum at each row and horizon, from -1 to 1, shaped (..., rows, horizons).

    `returns` holds log returns along its last axis, oldest first, and 0 where the price did not move or is unknown.
    A row's momentum uses its own return and earlier ones. It is relative to recent volatility, so assets compare.
    """
    rows, longest = returns.shape[-1], HORIZONS[-1]
    totals = np.zeros((2, *returns.shape[:-1], longest + rows), returns.dtype)
    np.cumsum([returns, returns * returns], axis=-1, out=totals[..., longest:])

    def trailing(total: Array, length: int, out: Array | None = None) -> Array:
        recent: Array = np.subtract(total[..., longest:], total[..., longest - length : -length], out=out)
        return recent

    scale = np.sqrt(VOLATILITY_ROWS / (trailing(totals[1], VOLATILITY_ROWS) + 1e-12)).astype(np.float32)
    scaled = np.empty((len(HORIZONS), *returns.shape), np.float32)
    for row, horizon in zip(scaled, HORIZONS, strict=True):
        trailing(totals[0], horizon, row)
        row *= scale / np.float32(horizon**0.5)
    return np.moveaxis(np.tanh(scaled, out=scaled), 0, -1)


def breakouts(returns: Array) -> Array:
    """Return 1 where the price is the highest of each of BREAKOUTS, and -1 where the lowest: (..., rows, breakouts).

    `returns` is as for `momentum`.
    """
    level = returns.cumsum(axis=-1)
    high, low, length, found = level.copy(), level.copy(), 1, []
    while length < BREAKOUTS[-1]:
        high[..., length:] = np.maximum(high[..., length:], high[..., :-length])
        low[..., length:] = np.minimum(low[..., length:], low[..., :-length])
        if (length := 2 * length) in BREAKOUTS:
            found.append(np.subtract(level == high, level == low, dtype=np.float32))
    return np.moveaxis(np.array(found), 0, -1)


def turbulence(returns: Array) -> Array:
    """Return how far the volatility over each of TURBULENCE is above that so far, from -1 to 1: (..., rows, lengths).

    `returns` is as for `momentum`.
    """
    squares, moves = (returns * returns).cumsum(axis=-1), (returns != 0).cumsum(axis=-1, dtype=np.float32)
    usual, found = squares / np.maximum(moves, 1) + 1e-12, []
    for length in TURBULENCE:
        recent, count = squares.copy(), moves.copy()
        recent[..., length:] -= squares[..., :-length]
        count[..., length:] -= moves[..., :-length]
        recent = (recent + usual) / (count + 1)
        found.append((recent - usual) / (recent + usual))
    return np.moveaxis(np.array(found, np.float32), 0, -1)
