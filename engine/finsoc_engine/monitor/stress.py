"""Stress from prices: recent volatility against a robust trailing baseline."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from finsoc_engine.arrays import Array, State, ratio

HIGH_STRESS = 2.0
RECENT_TURNS = 3
BASELINE_TURNS = 32
FEWEST_RETURNS = 8
SMALLEST_MOVE = 0.005  # below this, no multiple of a quiet baseline counts as stress
MEDIAN_TO_SD = 1.4826


def start(streams: int, calm_volatility: float | None) -> State:
    typical_move = np.nan if calm_volatility is None else calm_volatility / MEDIAN_TO_SD
    moves = np.full((streams, BASELINE_TURNS + RECENT_TURNS - 1), typical_move)
    return {"last_price": np.full((streams, 1), np.nan), "moves": moves}


def price_stress(carried: State, price: Array) -> tuple[Array, State]:
    """Stress per turn, NaN while it is unknown, and what to carry to the next block."""
    prices = np.concatenate([carried["last_price"], price], axis=1)
    fresh = np.abs(np.diff(np.log(np.where(prices > 0, prices, np.nan))))
    fresh[fresh == 0] = np.nan  # a closed market repeats its price, and says nothing of volatility
    moves = np.concatenate([carried["moves"], fresh], axis=1)
    windows = sliding_window_view(moves, BASELINE_TURNS + RECENT_TURNS, axis=1)
    earlier, latest = np.sort(windows[..., :BASELINE_TURNS]), windows[..., BASELINE_TURNS:]

    known = (~np.isnan(earlier)).sum(axis=-1)
    baseline = np.take_along_axis(earlier, (known // 2)[..., None], axis=-1)[..., 0] * MEDIAN_TO_SD
    recent = np.sqrt(ratio(np.nansum(latest**2, axis=-1), (~np.isnan(latest)).sum(axis=-1)))
    stress = recent / np.maximum(baseline, SMALLEST_MOVE / HIGH_STRESS)
    stress[known < FEWEST_RETURNS] = np.nan
    return stress, {"last_price": prices[:, -1:], "moves": moves[:, price.shape[1] :]}
