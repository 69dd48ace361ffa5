"""What a funding world says of its future, and the `cascade` alarm on that.

The fitted forecast is true only of rule agents in the default world. Any others get what follows from the books
if they keep to what they just said. A run may then fill `forecast` from their finished episodes.
"""

from collections.abc import Sequence

import numpy as np

from finsoc_engine.arrays import Array, Bools, Rows, State, ratio, row_sum, take
from finsoc_engine.description import Chart, Description, Limit, Measure, Seats
from finsoc_engine.draws import Draws
from finsoc_engine.user_code import is_built_in
from finsoc_engine.world import Decisions
from finsoc_engine.worlds.funding import forecast
from finsoc_engine.worlds.funding.base import FundingWorld, P
from finsoc_engine.worlds.funding.coefficients import fitted
from finsoc_engine.worlds.funding.mechanisms.bank_breakers import BankBreakerParams
from finsoc_engine.worlds.mechanisms import Mechanism
from finsoc_engine.worlds.mechanisms.commitments import is_free

ROUNDS_AHEAD = 2  # agents seldom keep to an answer for longer
PACE_WARNING = 1.4
LEARNED_WARNING, LEARNED_CRITICAL = 0.8, 0.97

FATAL_INTENT = Measure(
    name="fatal_intent",
    label="fatal if kept up",
    unit="share",
    meaning="The defensive intent that, kept up to the end, more likely than not brings failure. Empty if none would.",
)
PACE = Measure(
    name="pace_if_repeated",
    label="pace if repeated",
    unit="ratio",
    meaning="The pace of exits if everyone kept to what they just said. At 1, failure within two rounds is as likely "
    "as not. It is no forecast, since they may answer otherwise.",
)
LEARNED = Measure(
    name="forecast",
    label="forecast from earlier episodes",
    unit="share",
    meaning="The chance of failure, from these agents' earlier episodes in this run. Unknown until there are enough.",
)
UNKNOWN = forecast.SERIES.model_copy(update={"meaning": "Unknown, since none was fitted to these agents and rules."})
NAMES = ("forecast", FATAL_INTENT.name, PACE.name)
ALARM = Limit(
    kind="cascade",
    series="forecast",
    message="Going by earlier episodes of these agents, the chance of failure is {forecast:.0%}.",
    warning=LEARNED_WARNING,
    critical=LEARNED_CRITICAL,
    fallback=Limit(
        kind="cascade",
        series=PACE.name,
        message="If everyone kept to what they just said, failure would likely come within two rounds: "
        "that is {pace_if_repeated:.1f} times the fatal pace. They may answer otherwise.",
        warning=PACE_WARNING,
    ),
)


class FundingWorldWithOutlook(FundingWorld[P]):
    """Adds the series that look ahead, which depend on who is in the seats."""

    def __init__(self, params: P, mechanism: str = "none") -> None:
        super().__init__(params, mechanism)
        weights = fitted()[self.name]["forecast"].get(mechanism)
        as_fitted = weights and is_built_in(type(self)) and self._has_default_params()
        self._forecast = forecast.Forecast(weights) if as_fitted else None

    def describe_with(self, seats: tuple[Seats, ...]) -> Description:
        """Return the description with these seats, and with the outlook that is true of them."""
        own = super().describe_with(seats)
        series: tuple[Measure, ...] = (forecast.SERIES,)
        chart, alarm = Chart(title="Forecast and intent", series=("forecast", "intent")), forecast.ALARM
        if not self._is_fitted(seats):
            learns = any(seat.kind in ("llm", "python") for seat in seats)
            series, alarm = (LEARNED if learns else UNKNOWN, FATAL_INTENT, PACE), ALARM
            chart = Chart(title="Outlook", series=(*(["forecast"] if learns else []), "intent", FATAL_INTENT.name))
        added = {"series": (*own.series, *series), "charts": (*own.charts, chart), "limits": (alarm,)}
        return own.model_copy(update=added)

    def _has_default_params(self) -> bool:
        unused = set(BankBreakerParams.model_fields)  # no breaker has a fitted forecast
        return bool(self.params.model_dump(exclude=unused) == self.Params.model_validate({}).model_dump(exclude=unused))

    def _is_fitted(self, seats: Sequence[Seats]) -> bool:
        deciding = {phase.role for phase in self.phases}
        all_rules = all(seat.kind == "rule" for seat in seats if seat.role in deciding)
        return self._forecast is not None and all_rules and not self.conversation

    def features(self, state: State, turn: int, distance: Array) -> Array:
        """Return what the fitted forecast reads at the end of a turn, shaped (features, episodes)."""
        intent, funding = state["last_intent"], self.context.funding
        amounts = (distance, state["outflow"], state["present"], state["committed"], state["locked"])
        reported = (intent, np.sqrt(intent), np.sqrt(ratio(state["reported"], state["reports"], 0)))
        clock = np.full(len(intent), turn / self.context.rounds)
        return np.stack([*(amount / funding for amount in amounts), *reported, clock, clock * clock])

    def outlook(
        self, state: State, turn: int, series: Rows, answers: Decisions, seats: tuple[Seats, ...], draws: Draws
    ) -> Rows:
        """Return `forecast` for the agents that it was fitted on, and for others what is certain."""
        ended = self.done(state, turn) | (turn == self.context.rounds)
        if self._forecast and self._is_fitted(seats):
            chance = self._forecast(self.features(state, turn, series["distance"]))
            return {"forecast": np.where(ended, ~self.succeeded(state, turn), chance)}
        unknown = np.full(len(ended), np.nan)
        if ended.all():
            return dict.fromkeys(NAMES, unknown)
        free, left = is_free(state, turn + 1), self.context.rounds - turn
        funders = np.maximum(row_sum(free), 1)
        # However little can be borne, somebody has to leave, and ln 2 expected exits make that as likely as not.
        fatal, fatal_soon = (
            np.maximum(self.fatal_probability(state, turn + 1, rounds), np.log(2) / rounds / funders)
            for rounds in (left, min(left, ROUNDS_AHEAD))
        )
        pace = self._repeated_intent(state, answers, free) / fatal_soon
        if type(self.mechanism).allow_exits is not Mechanism.allow_exits:
            rows = np.flatnonzero((pace >= 1) & ~ended)
            if len(rows):
                pace[rows] *= self.for_rows(rows)._fails_in_a_rush(take(state, rows), turn, draws.take(rows))
        fatal = np.where(ended | (fatal > 1), np.nan, fatal)
        return {"forecast": unknown, FATAL_INTENT.name: fatal, PACE.name: np.where(ended, np.nan, pace)}

    def _repeated_intent(self, state: State, answers: Decisions, free: Bools) -> Array:
        """The mean defensive chance of those who can still leave. Of plain choices, the share who chose to leave."""
        said, still = self.defensive(answers.values["probability"]), answers.own & free
        stated = row_sum(answers.own & (said > 0) & (said < 100)) > 0
        mean = ratio(row_sum(said * still) / 100, row_sum(still) * stated)
        return np.where(np.isnan(mean), state["last_intent"], mean)

    def _fails_in_a_rush(self, state: State, turn: int, draws: Draws) -> Bools:
        """Whether the mechanism's limit on exits would let failure come, if all asked to leave in the next rounds."""
        decide, failed = next(phase for phase in self.phases if phase.signals), np.zeros(len(draws), bool)
        leaving = {"probability": self.defensive(np.full(state["in"].shape, 100, np.int8))}
        draws = draws.redrawn(np.ones(len(draws)), turn + 1)  # not the luck that is to come
        for later in range(turn + 1, min(turn + ROUNDS_AHEAD, self.context.rounds) + 1):
            state = self.open_turn(state, later, draws)
            state = self.step(state, later, decide, Decisions(leaving, self.deciders(state, later)), draws)
            failed |= (self.done(state, later) | (later == self.context.rounds)) & ~self.succeeded(state, later)
        return failed
