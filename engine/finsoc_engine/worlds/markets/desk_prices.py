"""Where a desk's prices, and each analyst's own information, come from."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, State, as_column, ratio
from finsoc_engine.draws import Draws

HISTORY = 20  # prices that an analyst sees, today's among them
PERSONAS = ("technical", "fundamental", "sentiment", "risk", "execution")
DRIFT_MEMORY = 0.9
CALM_ENDS, TURBULENCE_ENDS = 0.02, 0.1  # chances per day
SPIKE_DAYS = 15


def _extended(prices: Array, latest: Array) -> Array:
    return np.concatenate([prices[:, 1:], latest[:, None]], axis=1)


@dataclass(frozen=True)
class GeneratedPrices:
    """Calm and turbulent regimes, around a slow drift of which each analyst has a noisy reading."""

    calm: float
    turbulent: float
    predictability: float  # the drift's standard deviation, as a part of the day's volatility
    reading_noise: float
    spike_at: int | None

    readings_mean = "your own research: a noisy reading of the price's drift, about -2 (falling) to 2 (rising)"

    def start(self, draws: Draws) -> State:
        """Return the opening state, with a random history of prices that ends at 100."""
        path = np.cumsum(self.calm * draws.normal(0, "history", HISTORY), axis=1, dtype=float)
        return {
            "prices": 100 * np.exp(path - path[:, -1:]),
            "drift": draws.normal(0, "drift")[:, 0].astype(float),
            "turbulent": np.zeros(len(draws), bool),
        }

    def readings(self, state: State, turn: int, draws: Draws) -> Array:
        """Return each analyst's noisy view of the hidden drift, scaled to a variance of 1."""
        noise = as_column(self.reading_noise)
        noisy = state["drift"][:, None] + noise * draws.normal(turn, "reading", len(PERSONAS))
        scaled: Array = noisy / np.hypot(1, noise)
        return scaled

    def tomorrow(self, state: State, turn: int, draws: Draws) -> State:
        """Return the next day's `prices`, a history with one day added, and its `drift` and `turbulent`."""
        if self.spike_at is None:
            chance = draws.uniform(turn, "regime")[:, 0]
            turbulent = np.where(state["turbulent"], chance >= TURBULENCE_ENDS, chance < CALM_ENDS)
        else:
            turbulent = np.full(len(draws), self.spike_at <= turn + 1 < self.spike_at + SPIKE_DAYS)
        luck, news = draws.normal(turn, "return", 2).T
        change = np.where(turbulent, self.turbulent, self.calm) * (self.predictability * state["drift"] + luck)
        return {
            "prices": _extended(state["prices"], state["prices"][:, -1] * np.exp(change)),
            "drift": DRIFT_MEMORY * state["drift"] + np.sqrt(1 - DRIFT_MEMORY**2) * news,
            "turbulent": turbulent,
        }


@dataclass(frozen=True)
class GivenPrices:
    """The user's prices. The state holds only those up to today, and readings come from the state alone."""

    prices: Array

    readings_mean = "your own indicator, from the recent prices alone, about -2 (bearish) to 2 (bullish)"

    def start(self, draws: Draws) -> State:
        """Return the opening state, whose history is the first of the user's prices."""
        return {"prices": np.tile(self.prices[:HISTORY], (len(draws), 1))}

    def readings(self, state: State, turn: int, draws: Draws) -> Array:
        """Return each analyst's indicator, computed from past prices alone."""
        logs = np.log(state["prices"])
        changes = np.diff(logs, axis=1)
        indicators = (
            changes[:, -10:].sum(axis=1) / np.sqrt(10),  # the trend goes on
            (logs.mean(axis=1) - logs[:, -1]) / np.sqrt(HISTORY / 3),  # the price returns to its mean
            changes[:, -2:].sum(axis=1) / np.sqrt(2),  # the mood follows the last two days
            (np.abs(changes).mean(axis=1) - np.abs(changes[:, -5:]).mean(axis=1)) * 4,  # calm is safe
            -changes[:, -1],  # buy after a dip, sell after a jump
        )
        return ratio(np.stack(indicators, axis=1), np.sqrt((changes**2).mean(axis=1, keepdims=True)), 0)

    def tomorrow(self, state: State, turn: int, draws: Draws) -> State:
        """Return the next day's `prices`, a history with the next of the user's prices added."""
        return {"prices": _extended(state["prices"], np.full(len(draws), self.prices[HISTORY + turn - 1]))}
