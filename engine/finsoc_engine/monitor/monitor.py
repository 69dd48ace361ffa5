"""The one monitor. It never looks ahead, and gives the same result however the blocks are cut."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from finsoc_engine.arrays import Array, Rows, State, stacked, take
from finsoc_engine.description import Description
from finsoc_engine.monitor import baseline, convergence, health, herding, independence, intervals, limits
from finsoc_engine.monitor.block import Block, Frame
from finsoc_engine.monitor.grouped_scan import GroupedScan
from finsoc_engine.monitor.intervals import Detection
from finsoc_engine.monitor.signals import stance_stats
from finsoc_engine.monitor.stress import price_stress

NO_ALARMS: Rows = {name: np.empty(0, np.int8) for name in ("stream", "turn", "onset", "level")}
NO_ALARMS |= {name: np.empty(0, object) for name in ("kind", "message")}


@dataclass(frozen=True)
class MonitorOutput:
    signals: dict[str, Array]  # those of SIGNALS that apply, each shaped (streams, turns)
    alarms: Rows  # rows of the `alarms` table, with `stream` in place of `episode`


@dataclass(frozen=True)
class Assessment:
    of_cells: Rows
    of_team: Rows
    findings: list[Detection]


class Monitor:
    def __init__(self, description: Description) -> None:
        self._description = description
        self._next_turn = 1
        self._memory: State = {}

    def read(self, block: Block) -> MonitorOutput:
        """Take the next turns of every stream."""
        first, (streams, turns, agents) = self._next_turn, block.stance.shape
        self._next_turn += turns
        signals, alarms = [], [NO_ALARMS]
        for span in spans(range(first, self._next_turn)):
            at, count = slice(span.start - first, span.stop - first), streams * len(span)
            lanes = GroupedScan.dense(self._memory, streams, span)
            series = {name: values[:, at].ravel() for name, values in block.series.items()}
            conviction = None if block.conviction is None else block.conviction[:, at].reshape(count, agents)
            stance = block.stance[:, at].reshape(count, agents)
            found = assess(
                Frame(lanes, block.failed[:, at].ravel(), series, lanes, stance, conviction), self._description
            )
            signals.append({name: one.reshape(streams, -1) for name, one in (found.of_cells | found.of_team).items()})
            alarms += filter(None, map(intervals.changes, found.findings))
        return MonitorOutput(stacked(signals, axis=1), stacked(alarms))

    def keep(self, streams: Array) -> None:
        """Go on with these streams only."""
        self._memory = take(self._memory, streams)


def spans(turns: range) -> Iterator[range]:
    """The turns, cut where habits fade."""
    start = turns.start
    while start < turns.stop:
        stop = min(start + 1 + -start % baseline.HALF_LIFE, turns.stop)
        yield range(start, stop)
        start = stop


def assess(cells: Frame, description: Description) -> Assessment:
    """Every signal and finding. A detector that cannot fire in this world, or within its horizon, is not run."""
    seen = stance_stats(cells)
    answers = seen.answers if cells.answers is None else cells.answers
    overall, stress = _stress(cells, description)
    learnt = baseline.learn(cells, seen, description)
    of_team = {"answers": answers, "stress": overall}
    findings = [
        convergence.detect(cells, seen, learnt, stress, description),
        health.outage(cells, answers),
        *(limits.detect(limit, cells) for limit in description.limits),
    ]
    # Where one side is a danger, stances are fears and not trades: all wavering is not being stuck.
    if not description.failing_stance:
        findings.append(health.stuck(cells, seen, answers, description))
        # Agents who all see a real gap are right to take one side; what they share beyond it is monoculture.
        if "fundamental" not in cells.series:
            findings.append(herding.detect(cells, seen, learnt, description))
    if (description.horizon or np.inf) >= independence.MIN_TURNS:
        if "gap" in cells.series:
            correlation = independence.of_residuals(cells, seen)
        else:
            correlation = independence.of_stances(cells, seen, learnt, answers)
        of_team["effective_agents"], monoculture = independence.detect(cells, correlation, description)
        findings.append(monoculture)
    of_cells = {"stances": seen.stances, "diversity": seen.diversity, "spread": seen.spread}
    return Assessment({**of_cells, "answers": seen.answers, "stress": stress}, of_team, findings)


def _stress(cells: Frame, description: Description) -> tuple[Array, Array]:
    """Of the team and of each cell. A stated stress goes before prices; an asset is at least as stressed as all."""
    clock, calm = cells.series.get("clock"), description.calm_volatility
    overall = cells.series.get("stress", np.full(len(cells.failed), np.nan))
    stated = np.fmax(cells.per_cell(overall), cells.own.get("stress", np.nan))
    if "price" in cells.series:
        of_price = price_stress(cells.team, cells.series["price"], clock, calm, cells.series_factor)
        overall = np.where(np.isnan(overall), of_price, overall)
    priced = cells.per_cell(overall)
    if "price" in cells.own:
        clock = None if clock is None else cells.per_cell(clock)
        priced = np.fmax(priced, price_stress(cells.lanes, cells.own["price"], clock, calm, cells.own_factor))
    return overall, np.where(np.isnan(stated), priced, stated)
