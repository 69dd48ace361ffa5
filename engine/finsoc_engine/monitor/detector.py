"""The interface of a detector, which raises one kind of alarm, and the signals that it reads."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from string import Formatter

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_engine.description import Description
from finsoc_engine.errors import unknown
from finsoc_engine.monitor.agreement import AgreementHistory
from finsoc_engine.monitor.baseline import MarkovBaseline
from finsoc_engine.monitor.block import Frame
from finsoc_engine.monitor.causes import HABIT, PRICE, UNEXPLAINED
from finsoc_engine.monitor.comovement import per_turn
from finsoc_engine.monitor.independence import Correlation
from finsoc_engine.monitor.interim import Interim
from finsoc_engine.monitor.intervals import CRITICAL, WARNING, WATCH, Detection
from finsoc_engine.monitor.messages import format_messages
from finsoc_engine.monitor.price_response import PriceResponse
from finsoc_engine.monitor.signals import StanceStats


@dataclass(frozen=True)
class Signals:
    """What a detector reads: a row for each turn of each episode, or of each asset in a log.

    `signals[name]` is an array with a value for each row, NaN where it is unknown. The names are `turn`, `answers`,
    `stances` (how many different ones), `diversity`, `spread`, `stress`, `effective_agents`, `price`, the world's
    series, and `bearish`, `neutral` and `bullish`, which count the stances -1, 0 and +1.

    The fields serve the built-in detectors.
    """

    frame: Frame
    description: Description
    stats: StanceStats
    baseline: MarkovBaseline
    stress: Array
    team_answers: Array  # per row of `frame.team`, as are the next two
    team_stress: Array
    correlation: Correlation | None  # None where episodes are too short to measure it
    agreement: AgreementHistory
    response: PriceResponse | None  # None where agents see no price
    interim: Interim | None  # None without holdings

    def __getitem__(self, name: str) -> Array:
        frame, stats, correlation = self.frame, self.stats, self.correlation
        if name in frame.own and name != "stress":
            return frame.own[name]
        if name in frame.series and name != "stress":
            return frame.per_cell(frame.series[name])
        missing = np.full(len(self.stress), np.nan)
        known = {
            **{signal: getattr(stats, signal) for signal in ("answers", "stances", "diversity", "spread")},
            **dict(zip(("bearish", "neutral", "bullish"), stats.counts, strict=True)),
            **dict.fromkeys(("price", *(series.name for series in self.description.series)), missing),
            "turn": frame.scan.turn,
            "stress": self.stress,
            "effective_agents": frame.per_cell(correlation.effective_agents) if correlation else missing,
        }
        if name not in known:
            raise unknown("signal", name, known, "a detector")
        values: Array = known[name]
        return values

    @cached_property
    def comovement(self) -> Array:
        """What each row of the team adds to the fields of `Comovement`, as columns."""
        return per_turn(self.frame, self.stats, self.baseline)

    def cause(self, cells: Array) -> Array:
        """Return why the agents of some cells agree, as indexes into CAUSES."""
        habit = self.agreement.habit[cells]
        causes = np.where(habit | self.agreement.as_one[cells], HABIT, UNEXPLAINED)
        if self.response and len(rest := np.flatnonzero(~habit)):
            causes[rest[self.response.explains(cells[rest])]] = PRICE
        return causes

    def streak(self, name: str, holds: Array) -> Array:
        """Return for how many rows in a row `holds` has been true. `name` must be unique among a run's detectors."""
        return self.frame.scan.cusum(f"streak {name}", holds, ~holds)

    def alarm(
        self, message: str, watch: Array | None = None, warning: Array | None = None, critical: Array | None = None
    ) -> Detection:
        """Return an alarm that is active in the rows where a level's mask is true, at the highest such level.

        `message` is formatted with the row's signals, as in "Diversity fell to {diversity:.2f}."
        """
        level = np.zeros(len(self.stress), np.int8)
        for rank, reached in ((WATCH, watch), (WARNING, warning), (CRITICAL, critical)):
            if reached is not None:
                level = np.maximum(level, np.asarray(reached, bool) * np.int8(rank))

        def explain(rows: Array, lasted: Array) -> list[str]:
            names = (name for _, name, _, _ in Formatter().parse(message) if name is not None)
            return format_messages(message, {name: self[name][rows] for name in names}, len(rows))

        return Detection(self.frame.scan, level, explain)


class Detector(ABC):
    """Raises one kind of alarm. Subclass it, set `kind`, and write `detect`.

    Turns arrive in blocks of any length, so a row's result may depend only on that row and on `signals.streak`.
    """

    kind: str  # the alarm's name in `alarms` and after `--kind`

    def applies(self, description: Description) -> bool:
        """Whether the alarm can be raised in this world or log. If not, `detect` is never called."""
        return True

    @abstractmethod
    def detect(self, signals: Signals) -> Detection:
        """Return `signals.alarm(...)`, with the rows in which the alarm is active."""
