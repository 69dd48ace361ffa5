"""Orders: the reply that pushes a level up or down, and how a rule agent arrives at one."""

import numpy as np

from finsoc_engine.arrays import Array, as_column
from finsoc_engine.description import Cohort, Field
from finsoc_engine.draws import Draws
from finsoc_engine.world import Decisions, Reply

MAX_ORDER = 50
SMALLEST_WEIGHT = 0.001  # of an earlier turn's draw
CONVICTION = Field(name="conviction", meaning="how sure you are", kind="number")


def order_fields(size: str, idle: str) -> tuple[Field, ...]:
    """A schema cannot tie the quantity to the action, so the wording must. A weak model copies the first number."""
    meaning = f'{size}: at least 1, unless your action is "{idle}", which takes 0'
    return Field(name="quantity", meaning=meaning, high=MAX_ORDER), CONVICTION


def signed_orders(decisions: Decisions) -> Array:
    """Up is positive. A failed reply orders nothing."""
    orders: Array = (decisions.values["action"] - 1) * decisions.values["quantity"] * decisions.ok
    return orders


def order_reply(wanted: Array) -> Reply:
    """The nearest order that the rules allow. The larger it is, the surer the agent."""
    order = np.rint(wanted.clip(-float(MAX_ORDER), float(MAX_ORDER))).astype(np.int8)
    quantity = np.abs(order)
    return {"action": np.sign(order) + 1, "quantity": quantity, "conviction": quantity / MAX_ORDER}


def family_cohorts(agents: int, families: int) -> tuple[Cohort, ...]:
    """Consecutive families of nearly equal size."""
    sizes = np.bincount(np.arange(agents) * families // max(agents, 1))
    filled = enumerate(sizes[sizes > 0].tolist(), 1)
    return tuple(Cohort(label=f"family {number}", count=size, rule_only=True) for number, size in filled)


class Residual:
    """What rule agents add to their corrective order: a population part, a family part and an own part.

    The first two are shares of the variance. `kept` is how much of the population part each agent shares; the rest
    becomes its own. `persistence` is the correlation of the two shared parts from one turn to the next.
    """

    def __init__(
        self,
        deviation: float,
        population: float,
        family: float,
        cohorts: tuple[Cohort, ...],
        *,
        kept: Array | float = 1.0,
        persistence: float = 0.0,
    ) -> None:
        self._sizes, self._persistence = [cohort.count for cohort in cohorts], persistence
        deviation, population, family = map(as_column, (deviation, population, family))
        self._deviation, self._population, self._family = deviation, np.sqrt(population * kept), np.sqrt(family)
        self._own = deviation * np.sqrt(np.maximum(1 - population * kept - family, 0))

    def draw(self, draws: Draws, turn: int) -> Array:
        """Return each agent's residual in a turn."""
        shared = self._shared(draws, turn) * self._deviation
        total: Array = draws.normal(turn, "own residual", sum(self._sizes)) * self._own
        family = shared[:, 1:] * self._family
        if len(self._sizes) > 1:
            family = family.repeat(self._sizes, axis=1)
        total += family + shared[:, :1] * self._population
        return total

    def _shared(self, draws: Draws, turn: int) -> Array:
        """An autoregression of unit variance, summed from earlier turns' draws because a rule keeps no state."""
        shared = draws.normal(turn, "shared residual", 1 + len(self._sizes))
        weight = variance = 1.0
        for earlier in range(turn - 1, 0, -1):
            weight *= self._persistence
            if weight < SMALLEST_WEIGHT:
                break
            shared = shared + weight * draws.normal(earlier, "shared residual", 1 + len(self._sizes))
            variance += weight**2
        return shared / variance**0.5 if variance > 1 else shared
