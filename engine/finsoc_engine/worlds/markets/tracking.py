"""The dynamics that the market and billing share: agents push a level after a truth that jumps."""

from bisect import bisect
from typing import TypeVar

import numpy as np
import pydantic

from finsoc_engine.arrays import Array, Bools, State, as_column, filled, ratio, row_sum
from finsoc_engine.description import Chart, Description, EventKind, Frozen, Limit, Measure
from finsoc_engine.draws import Draws
from finsoc_engine.world import Event, Observation, World

TRUTH = {1: 100.0, 33: 120.0, 66: 90.0}  # from each round on
JUMPS = list(TRUTH)
SHOCKS = {33: "first", 66: "second"}
RECENT_LEVELS = 5
MIN_LEVEL = 0.01
NEAR = 0.05  # within this part of the truth, the level counts as on track
SHOCK_EXPLAINS = 15  # rounds; the default market needs about 8 after its larger shock


class TrackingParams(Frozen):
    rounds: int = pydantic.Field(100, ge=1, le=100_000)
    impact: float = pydantic.Field(0.25, gt=0, le=100)
    signal_noise: float = pydantic.Field(2.0, ge=0, le=1000)
    responsiveness: float = pydantic.Field(1.51, ge=0, le=1000)
    residual: float = pydantic.Field(2.0, ge=0, le=1000)


T = TypeVar("T", bound=TrackingParams)


def _last_jump(turn: int) -> int:
    return JUMPS[bisect(JUMPS, turn) - 1]


def truth(turn: int) -> float:
    """Return the true level in a turn."""
    return TRUTH[_last_jump(turn)]


def tracking_description(level: str, true_level: str, orders: str) -> Description:
    """The series, events, outcomes and alarm of any tracking world, in its own words."""
    recoveries = (
        Measure(
            name=f"recovery_{nth}",
            label=f"rounds to recover from the {nth} shock",
            meaning=f"Until the {level} is within {NEAR:.0%} and stays there. Unknown where it never is.",
        )
        for nth in SHOCKS.values()
    )
    dislocation = Limit(
        kind="dislocation",
        series="rounds_away",
        watch=SHOCK_EXPLAINS,
        warning=20,
        critical=30,
        message=f"The {level} has been over {NEAR:.0%} from the {true_level} for {{rounds_away:.0f}} rounds, longer "
        "than a shock explains: {price:.2f} against {fundamental:.2f}.",
    )
    return Description(
        title="",
        series=(
            Measure(name="price", label=level, meaning=f"The {level} that the agents faced in this round."),
            Measure(name="fundamental", label=true_level, meaning=f"What the {level} ought to be."),
            Measure(name="gap", label="gap", meaning=f"The {true_level} less the {level}."),
            Measure(
                name="corrective",
                label="corrective",
                meaning=f"The part of the agents' net {orders} that answers the gap: λ × gap, with λ as seen so far.",
            ),
            Measure(
                name="non_corrective",
                label="non-corrective",
                meaning=f"The rest of their net {orders}: shared bias, and noise that did not cancel.",
            ),
            Measure(
                name="rounds_away",
                label="rounds off track",
                unit="count",
                meaning=f"Rounds in a row with the {level} over {NEAR:.0%} from the {true_level}.",
            ),
        ),
        charts=(
            Chart(title=f"{level.capitalize()} against {true_level}", series=("price", "fundamental")),
            Chart(title=f"Net {orders}", series=("corrective", "non_corrective")),
        ),
        events=(EventKind(name="shock", label=f"the {true_level} jumped", landmark=True),),
        outcomes=(
            Measure(name="tracking_error", label="tracking error", meaning=f"Mean |{level} − {true_level}|."),
            Measure(name="volatility", label="volatility", meaning="Standard deviation of log changes."),
            *recoveries,
            Measure(name="recovered", label="shocks recovered from", unit="share"),
        ),
        habits=(0.42, 0.16, 0.42),
        calm_volatility=0.003,
        limits=(dislocation,),
    )


class TrackingWorld(World[T]):
    """Each agent gets a noisy signal of the truth. The level moves by impact × net push / population."""

    agents: int
    episode_params = frozenset({"impact", "signal_noise", "responsiveness", "residual"})

    def start(self, draws: Draws) -> State:
        sums = ("error", "changes", "squared_changes", "rounds_away", "answers", "response", "squared_noise")
        return {
            "levels": np.full((len(draws), RECENT_LEVELS), truth(1)),
            **{name: np.zeros(len(draws)) for name in sums},
            **{f"recovery_{nth}": np.full(len(draws), np.nan) for nth in SHOCKS.values()},
        }

    def open_turn(self, state: State, turn: int, draws: Draws) -> State:
        return {**state, "noise": draws.normal(turn, "signal", self.agents) * as_column(self.params.signal_noise)}

    def pushed(self, state: State, turn: int, orders: Array, answered: Bools, mean_push: Array) -> State:
        """The state after a round in which the agents gave `orders`, and `mean_push` took effect."""
        level, true_level = state["levels"][:, -1], truth(turn)
        gap = true_level - level
        closing = np.maximum(level + self.params.impact * mean_push, MIN_LEVEL)
        change = np.log(closing / level)
        error = np.abs(gap)
        away = error > NEAR * true_level
        after = {
            **state,
            **_split(state, orders, answered, gap),
            "levels": np.concatenate([state["levels"][:, 1:], closing[:, None]], axis=1),
            "gap": gap,
            "error": state["error"] + error,
            "changes": state["changes"] + change,
            "squared_changes": state["squared_changes"] + change * change,
            "rounds_away": (state["rounds_away"] + 1.0) * away,
        }
        if nth := SHOCKS.get(jump := _last_jump(turn)):
            after[f"recovery_{nth}"] = np.where(away, np.nan, np.fmin(state[f"recovery_{nth}"], turn - jump))
        return after

    def observe(self, state: State, turn: int) -> Observation:
        value = filled(len(state["gap"]), truth(turn))
        kept = {name: state[name] for name in ("gap", "corrective", "non_corrective", "rounds_away")}
        events = [Event("shock", np.ones(len(value), bool), value)] if turn in SHOCKS else []
        return Observation({"price": state["levels"][:, -2], "fundamental": value, **kept}, events)

    def outcomes(self, state: State, turn: int) -> dict[str, Array]:
        variance = state["squared_changes"] / turn - (state["changes"] / turn) ** 2
        recoveries = {f"recovery_{nth}": state[f"recovery_{nth}"] for nth in SHOCKS.values()}
        shocks = np.array(sum(start <= turn for start in SHOCKS))
        return {
            "tracking_error": state["error"] / turn,
            "volatility": np.sqrt(np.maximum(variance, 0)),
            **recoveries,
            "recovered": ratio(np.isfinite(list(recoveries.values())).sum(axis=0), shocks),
        }


def _split(state: State, orders: Array, answered: Bools, gap: Array) -> State:
    """Net orders as corrective and non-corrective, with no look ahead.

    λ is the slope of orders on the agents' own signals within each round, pooled over the rounds so far. A story
    that everyone believes cannot bend that slope, as it would bend a running fit on the gap.
    """
    noise, answers = state["noise"], filled(len(gap), float(answered.shape[1]))
    if np.count_nonzero(answered) < answered.size:
        noise, answers = noise * answered, row_sum(answered).astype(float)
    orders = orders.astype(float)
    net, summed = row_sum(orders), row_sum(noise)
    mean_noise = summed / np.maximum(answers, 1.0)
    response = state["response"] + np.vecdot(orders, noise) - net * mean_noise
    squared = state["squared_noise"] + (np.vecdot(noise, noise) - summed * mean_noise) * (answers > 1.0)
    corrective = np.where(answers, ratio(response, squared) * gap * answers, 0.0)
    return {
        "answers": state["answers"] + answers,
        "response": response,
        "squared_noise": squared,
        "corrective": corrective,
        "non_corrective": net - corrective,
    }
