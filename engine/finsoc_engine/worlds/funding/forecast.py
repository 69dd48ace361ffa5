"""The rule agents' chance of failure, from what has been recorded so far: a small fitted network, and no rollouts."""

from typing import Any

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.description import Limit, Measure
from finsoc_engine.worlds.mechanisms.rule_funders import logistic

WATCH, WARNING, CRITICAL = 0.7, 0.85, 0.97
MAX_CHANCE = 0.99  # only an episode that has failed shows 100%

SERIES = Measure(
    name="forecast",
    label="forecast of failure",
    unit="share",
    meaning="The chance of failure, from the books and the reported probabilities; fitted on rule agents.",
)
ALARM = Limit(
    kind="cascade",
    series="forecast",
    message="The forecast chance of failure is {forecast:.0%}.",
    watch=WATCH,
    warning=WARNING,
    critical=CRITICAL,
)


class Forecast:
    """One hidden layer of rectified units. The last row of `hidden` and the last of `output` are biases."""

    def __init__(self, weights: dict[str, Any]) -> None:
        self._hidden, self._output = np.array(weights["hidden"]), np.array(weights["output"])

    def __call__(self, features: Array) -> Array:
        """Return each episode's chance of failure. `features` is shaped (features, episodes)."""
        units = self._hidden[:-1].T @ features
        units += self._hidden[-1][:, None]
        chance = logistic(self._output[:-1] @ np.maximum(units, 0, out=units) + self._output[-1])
        # Rounded, as the last bit of a matrix product depends on the size of the batch.
        return np.minimum(chance, MAX_CHANCE).round(4)
