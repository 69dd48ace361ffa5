"""The chance of failure of any agents, from how their own finished episodes went: a small logistic regression."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, Bools, Rows
from finsoc_engine.worlds.funding.forecast import MAX_CHANCE
from finsoc_engine.worlds.funding.outlook import FATAL_INTENT, PACE, PACE_WARNING
from finsoc_engine.worlds.mechanisms.rule_funders import logistic

INPUTS = ("turn", "distance", "outflow", "committed", "intent", FATAL_INTENT.name, PACE.name)
MIN_EPISODES = 8
MIN_ALARMING = 3  # episodes that reached the pace of a warning, to say what follows such a pace
PRIOR = np.array([0.0, 0.5, 0.3, 0.5, 0, 0, 0, 0, 0])  # what the weights are drawn to: failure rises with the pace
PENALTY = 3.0
STEPS = 30


@dataclass(frozen=True)
class LearnedForecast:
    """Gives the chance of failure at the end of a turn, from that turn's `INPUTS`."""

    weights: Array
    scales: dict[str, float]
    knows_alarming: bool

    @classmethod
    def fit(cls, turns: Rows, failed: Bools) -> "LearnedForecast | None":
        """Fit to rows with `episode` and `INPUTS`, given whether each row's episode failed. None if they are few."""
        if len(np.unique(turns["episode"])) < MIN_EPISODES:
            return None
        scales = {name: float(np.abs(turns[name]).max()) or 1.0 for name in ("turn", "distance", "outflow")}
        alarming = len(np.unique(turns["episode"][turns[PACE.name] >= PACE_WARNING]))
        running = np.isfinite(turns[PACE.name])
        features, failed, weights = _features(turns, scales)[running], failed[running], PRIOR
        for _ in range(STEPS):  # Newton's, each cut to a safe length
            chance = logistic(features @ weights)
            curvature = (features.T * (chance * (1 - chance))) @ features + PENALTY * np.eye(len(weights))
            step = np.linalg.solve(curvature, features.T @ (failed - chance) - PENALTY * (weights - PRIOR))
            weights = weights + step / max(1, np.abs(step).max())
        return cls(weights, scales, alarming >= MIN_ALARMING)

    def __call__(self, turns: Rows) -> Array:
        """Return each row's chance. It is NaN once an episode has ended, and at a pace that too few have reached."""
        chance = np.clip(logistic(_features(turns, self.scales) @ self.weights), 1 - MAX_CHANCE, MAX_CHANCE)
        return np.where(self.knows_alarming | (turns[PACE.name] < PACE_WARNING), chance, np.nan)


def _features(turns: Rows, scales: dict[str, float]) -> Array:
    """Shaped (rows, features), each of them from about -2 to 2."""
    intent, fatal = np.nan_to_num(turns["intent"]), np.nan_to_num(turns[FATAL_INTENT.name], nan=1)
    ratios = np.log(np.clip([turns[PACE.name], intent / fatal, 0.07 / fatal], 0.1, 5))
    sizes = [3 * np.minimum(turns[name] / scale, 1) - 1.5 for name, scale in scales.items()]
    committed = np.minimum(turns["committed"] / scales["distance"], 2)
    return np.column_stack([np.ones(len(intent)), *ratios, *sizes, committed, 2 * np.sqrt(intent) - 0.6])
