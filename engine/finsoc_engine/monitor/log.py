"""The monitor over a log: decisions in long form, about any number of assets, from agents who come and go."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from finsoc_engine.arrays import Array, Rows, State, ratio, row_sum
from finsoc_engine.description import Description
from finsoc_engine.errors import InputError
from finsoc_engine.monitor import intervals
from finsoc_engine.monitor.block import ABSENT, Cells
from finsoc_engine.monitor.lanes import Lanes
from finsoc_engine.monitor.monitor import NO_ALARMS, Assessment, assess, joined, spans
from finsoc_engine.monitor.signals import FEWEST_ANSWERS

MOST_ANSWERS = 250_000  # cells times agents in hand at once, unless one turn has more
MOST_HABITS = 10_000_000  # agents times assets
_UNKNOWN = {"stance": ABSENT, "asset": -1, "conviction": np.nan, "price": np.nan, "stress": np.nan}
_OK, _FAILED = 0, 1


class LogMonitor:
    """Follows one log from its first turn. Its memory is a few numbers per asset and agent."""

    def __init__(self) -> None:
        self._description = Description(title="Log", turn_word="turn")
        self._team: State = {}
        self._assets: State = {}
        self._next_turn, self._lanes, self._agents = 1, 1, 1

    def read(self, decisions: Rows, turns: Rows) -> dict[str, Rows]:
        """Take the next whole turns, and give their rows of the tables `turns` and `alarms`.

        `turns` has `turn`, and perhaps `time` and an overall `price` or `stress`. `decisions` is sorted by turn, and
        has `turn`, `agent`, `status` and `stance`, and perhaps `asset`, `conviction` and its `price` or `stress`.
        """
        whole = range(self._next_turn, self._next_turn + len(turns["turn"]))
        if not np.array_equal(turns["turn"], np.arange(whole.start, whole.stop)):
            raise ValueError(f"The turns must be consecutive, from {whole.start}.")
        self._next_turn = whole.stop
        rows = {name: np.asarray(decisions[name]) for name in ("turn", "agent", "status")}
        rows |= {name: np.ma.filled(decisions[name], blank) for name, blank in _UNKNOWN.items() if name in decisions}
        series: Rows = {
            name: np.ma.filled(turns[name], np.nan).astype(float) for name in ("price", "stress") if name in turns
        }
        if "time" in turns:
            series["clock"] = (turns["time"] - np.datetime64(0, "us")) / np.timedelta64(1, "s")

        if "stress" in rows or "stress" in series:
            self._description = self._description.model_copy(update={"stress_word": "stress"})

        found, alarms = [], [{**NO_ALARMS, "asset": np.empty(0, int)}]
        for span, part in self._pieces(rows, whole):
            at = slice(span.start - whole.start, span.stop - whole.start)
            cells = self._cells(span, part, {name: values[at] for name, values in series.items()})
            assessment = assess(cells, self._description)
            found += _turn_rows(cells, assessment, "price" in series or "price" in rows)
            for finding in assessment.findings:
                if changed := intervals.changes(finding):
                    alarms.append({**changed, "asset": changed["stream"] - 1})
        signals = joined(found) if found else {"turn": np.empty(0, int), "asset": np.empty(0, int)}
        if "time" in turns:
            signals["time"] = turns["time"][signals["turn"] - whole.start]
        raised = joined(alarms)
        order = np.argsort(raised["turn"], kind="stable")
        raised = {name: values[order] for name, values in raised.items() if name != "stream"}
        return {"turns": _storable(signals), "alarms": _storable(raised)}

    def _pieces(self, rows: Rows, whole: range) -> Iterator[tuple[range, Rows]]:
        self._agents = max(self._agents, int(rows["agent"].max(initial=0)) + 1)
        if "asset" in rows:
            self._lanes = max(self._lanes, int(rows["asset"].max(initial=-1)) + 2)
        if self._lanes * self._agents > MOST_HABITS:
            raise InputError(
                f"The log has {self._agents:,} agents and {self._lanes - 1:,} assets, and the monitor follows at most "
                f"{MOST_HABITS:,} pairs of the two. Check that those columns hold names, not ids of single decisions."
            )
        for span in spans(whole):
            bounds = np.searchsorted(rows["turn"], np.arange(span.start, span.stop + 1, dtype=rows["turn"].dtype))
            size = np.cumsum(np.clip(np.diff(bounds), 1, self._lanes) * self._agents) // MOST_ANSWERS
            cuts = [0, *(np.flatnonzero(np.diff(size)) + 1).tolist(), len(span)]
            for start, stop in pairwise(cuts):
                yield span[start:stop], {name: values[bounds[start] : bounds[stop]] for name, values in rows.items()}

    def _cells(self, span: range, rows: Rows, series: Rows) -> Cells:
        team, agents = Lanes.dense(self._team, 1, span), self._agents
        at = rows["turn"].astype(np.intp) - span.start
        key = (rows["asset"].astype(np.intp) + 1) * len(span) + at if "asset" in rows else at
        keys, cell = distinct(key, self._lanes * len(span))
        lane, place = np.divmod(keys, len(span))
        valid = (rows["status"] == _OK) & (rows["stance"] != ABSENT)
        slot, seat = (cell * agents + rows["agent"])[valid], at * agents + rows["agent"]
        stated = rows["stance"][valid].astype(np.int8)
        stance, conviction = stance_grid(slot, stated, (len(keys), agents)), None
        if "conviction" in rows:
            conviction = np.full(stance.shape, np.nan)
            stands = stance.take(slot) == stated
            conviction.reshape(-1)[slot[stands]] = rows["conviction"][valid][stands]
        own: Rows = {name: np.full(len(keys), np.nan) for name in ("price", "stress") if name in rows}
        for name, values in own.items():
            known = ~np.isnan(rows[name])
            values[cell[known]] = rows[name][known]

        answered, failed = np.zeros((2, len(span), agents), bool)
        answered.reshape(-1)[seat[valid]], failed.reshape(-1)[seat[rows["status"] == _FAILED]] = True, True
        lanes = Lanes(self._assets, self._lanes, lane, place + span.start, span)
        opening = opening_turns(answered, seat[valid], stated, team.carried("begun", bool, (agents,))[0])
        answers, failures = row_sum(answered), row_sum(failed & ~answered)
        opens = None if opening is None else opening[place]
        return Cells(team, failures, series, lanes, stance, conviction, place, answers, own, opens)


def distinct(key: Array, bound: int) -> tuple[Array, Array]:
    """The distinct keys below a bound, in order, and each key's place among them."""
    if bound > 8 * len(key):
        return np.unique(key, return_inverse=True)
    used = np.zeros(bound, bool)
    used[key] = True
    return np.flatnonzero(used), (used.cumsum() - 1).take(key)


def stance_grid(slot: Array, stance: Array, shape: tuple[int, int]) -> Array:
    """Stances laid out by cell and agent. Of two in one place a trade beats a hold, and both sides are no stance."""
    grid = np.full(shape[0] * shape[1], ABSENT, np.int8)
    grid[slot] = stance
    if (grid.take(slot) != stance).any():
        sells, buys = slot[stance == -1], slot[stance == 1]
        grid[sells] = -1
        grid[buys] = np.where(grid[buys] == -1, ABSENT, 1)
    return grid.reshape(shape)


def opening_turns(answered: Array, seat: Array, stance: Array, begun: Array) -> Array | None:
    """The turns in which most of the agents who trade have just begun, and are investing their cash.

    `answered` is by turn and agent, `seat` is each stance's place in it, and `begun` is brought up to date.
    """
    if begun.all():
        return None
    newcomers = np.flatnonzero(answered.any(axis=0) & ~begun)
    begun[newcomers] = True
    first = np.zeros_like(answered)
    first[answered[:, newcomers].argmax(axis=0), newcomers] = True
    buying, acting = np.zeros((2, *answered.shape), bool)
    buying.reshape(-1)[seat[stance == 1]], acting.reshape(-1)[seat[stance != 0]] = True, True
    opening: Array = 2 * row_sum(first & buying) > row_sum(acting)
    return opening


def _turn_rows(cells: Cells, found: Assessment, priced: bool) -> list[Rows]:
    """The team's rows, whose signals are means over its assets, and the rows of assets with enough answers."""

    def mean(values: Array, known: Array) -> Array:
        return ratio(cells.pooled(np.where(known, values, 0)), cells.pooled(known))

    own, enough = dict(found.of_cells), found.of_cells["answers"] >= FEWEST_ANSWERS
    team = {name: mean(own[name], ~np.isnan(own[name])) for name in ("diversity", "spread")}
    stances = mean(own["stances"], enough | (cells.per_cell(cells.pooled(enough)) == 0))
    team |= {**found.of_team, "stances": np.rint(np.fmax(stances, 0)).astype(np.int32)}
    team["stress"] = np.where(np.isnan(team["stress"]), mean(own["stress"], ~np.isnan(own["stress"])), team["stress"])
    if priced:
        own["price"] = cells.own.get("price", np.full(len(enough), np.nan))
        # Only while a log has had one asset is that asset's price the team's.
        sole = cells.team.total("assets", cells.pooled(_is_new(cells)).astype(np.int64)) <= 1
        team["price"] = cells.series.get("price", np.where(sole, mean(own["price"], ~np.isnan(own["price"])), np.nan))
    shown = np.flatnonzero(enough & (cells.lanes.lane > 0))
    assets = {name: own[name][shown] if name in own else np.full(len(shown), np.nan) for name in team}
    return [
        {"turn": cells.team.turn, "asset": np.full(len(cells.failed), -1), **team},
        {"turn": cells.lanes.turn[shown], "asset": cells.lanes.lane[shown] - 1, **assets},
    ]


def _is_new(cells: Cells) -> Array:
    """Whether each cell is the first of its asset."""
    lanes = cells.lanes
    met = lanes.carried("met", bool)
    new: Array = lanes.opens & ~met[lanes.lane] & (lanes.lane > 0)
    met[lanes.present] = True
    return new


def _storable(rows: Rows) -> Rows:
    asset = np.ma.array(rows["asset"].astype(np.int32), mask=rows["asset"] < 0)
    return {**rows, "episode": np.zeros(len(asset), np.int32), "turn": rows["turn"].astype(np.int32), "asset": asset}
