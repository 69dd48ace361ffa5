"""The chance of failure, from what has been recorded so far: a small fitted network, and no rollouts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.description import Limit, Measure
from finsoc_engine.worlds.funding.rule_agents import logistic

WATCH, WARNING, CRITICAL = 0.7, 0.85, 0.97
MAX_CHANCE = 0.99  # only an episode that has failed shows 100%
UNKNOWN = Measure(
    name="forecast",
    label="forecast of failure (unknown)",
    unit="share",
    meaning="Unknown, since no forecast was fitted to this mechanism.",
)


class Forecast:
    """One hidden layer of rectified units. The last row of `hidden` and the last of `output` are biases."""

    def __init__(self, weights: dict[str, Any]) -> None:
        self._hidden, self._output = np.array(weights["hidden"]), np.array(weights["output"])

    def __call__(self, features: Array) -> Array:
        """`features` is shaped (features, episodes)."""
        units = self._hidden[:-1].T @ features
        units += self._hidden[-1][:, None]
        return logistic(self._output[:-1] @ np.maximum(units, 0, out=units) + self._output[-1])


def describe(differences: Sequence[str]) -> tuple[Measure, tuple[Limit, ...]]:
    """Return the series and its alarm. Both name whatever sets a run apart from those that the fit saw."""
    outside = f" Outside its fit, so not calibrated: {'; '.join(differences)}." if differences else ""
    meaning = "The chance of failure, from the books and the reported probabilities; fitted on rule agents."
    label = "forecast of failure (outside its fit)" if differences else "forecast of failure"
    message = "The forecast chance of failure is {forecast:.0%}." + outside
    alarm = Limit(kind="cascade", series="forecast", message=message, watch=WATCH, warning=WARNING, critical=CRITICAL)
    return Measure(name="forecast", label=label, unit="share", meaning=meaning + outside), (alarm,)
