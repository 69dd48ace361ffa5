"""The monitor over a log: decisions in long form, about any number of assets, from agents who come and go."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from finsoc_engine.arrays import Array, Rows, State, ratio, sliced, stacked
from finsoc_engine.description import Description
from finsoc_engine.monitor import intervals
from finsoc_engine.monitor.block import ABSENT, Frame, Packing
from finsoc_engine.monitor.grouped_scan import GroupedScan
from finsoc_engine.monitor.monitor import NO_ALARMS, Assessment, assess, spans
from finsoc_engine.monitor.packing import distinct, heads, opening_turns, stable_order, stance_grid
from finsoc_engine.monitor.signals import MIN_ANSWERS
from finsoc_engine.monitor.splits import Jump, find_splits

MAX_ANSWERS = 250_000  # places of the grid in hand at once, unless one turn has more
SPARSE = 3  # answers are packed where even the fullest cell holds under a third of the agents
MAX_JUMPS = 10_000  # kept for the summary
_UNKNOWN = {"stance": ABSENT, "asset": -1, "conviction": np.nan, "price": np.nan, "stress": np.nan}
_OK, _FAILED = 0, 1


class LogMonitor:
    """Follows one log from its first turn. Its memory is a few numbers per asset and agent."""

    def __init__(self) -> None:
        self._description = Description(title="Log", turn_word="turn")
        self._team: State = {}
        self._assets: State = {}
        self._next_turn, self._lanes, self._agents = 1, 1, 1
        self.jumps: list[Jump] = []  # prices that moved by about a split's ratio

    def read(self, decisions: Rows, turns: Rows) -> dict[str, Rows]:
        """Take the next whole turns, and give their rows of the tables `turns` and `alarms`.

        `turns` has `turn`, and perhaps `time` and an overall `price` or `stress`. Prices are compared only while
        its `price_source`, if it has one, stays the same. `decisions` is sorted by turn, and has `turn`, `agent`,
        `status` and `stance`, and perhaps `asset`, `conviction` and its `price` or `stress`.
        """
        whole = range(self._next_turn, self._next_turn + len(turns["turn"]))
        if not np.array_equal(turns["turn"], np.arange(whole.start, whole.stop)):
            raise ValueError(f"The turns must be consecutive, from {whole.start}.")
        self._next_turn = whole.stop
        rows = {name: np.asarray(decisions[name]) for name in ("turn", "agent", "status")}
        rows |= {name: np.ma.filled(decisions[name], blank) for name, blank in _UNKNOWN.items() if name in decisions}
        series: Rows = {
            name: np.ma.filled(turns[name], np.nan).astype(float)
            for name in ("price", "price_source", "stress")
            if name in turns
        }
        if "time" in turns:
            series["clock"] = (turns["time"] - np.datetime64(0, "us")) / np.timedelta64(1, "s")
        self._agents = max(self._agents, int(rows["agent"].max(initial=0)) + 1)
        if "asset" in rows:
            self._lanes = max(self._lanes, int(rows["asset"].max(initial=-1)) + 2)
        if "stress" in rows or "stress" in series:
            self._description = self._description.model_copy(update={"stress_word": "stress"})

        found, alarms = [], [{**NO_ALARMS, "asset": np.empty(0, int)}]
        for span in spans(whole):
            own = sliced(series, slice(span.start - whole.start, span.stop - whole.start))
            for cells in self._pieces(span, rows, own):
                assessment = assess(cells, self._description)
                found += _turn_rows(cells, assessment, "price" in series or "price" in rows)
                changes = filter(None, map(intervals.changes, assessment.findings))
                alarms += [{**changed, "asset": changed["stream"] - 1} for changed in changes]
        signals = stacked(found) if found else {"turn": np.empty(0, int), "asset": np.empty(0, int)}
        if "time" in turns:
            signals["time"] = turns["time"][signals["turn"] - whole.start]
        raised = stacked(alarms)
        order = np.argsort(raised["turn"], kind="stable")
        raised = {name: values[order] for name, values in raised.items() if name != "stream"}
        return {"turns": _storable(signals), "alarms": _storable(raised)}

    def _pieces(self, span: range, rows: Rows, series: Rows) -> Iterator[Frame]:
        """The span's cells, halved until they are few enough."""
        edges = np.array([span.start, span.stop], rows["turn"].dtype)
        rows = sliced(rows, slice(*np.searchsorted(rows["turn"], edges)))
        at = rows["turn"].astype(np.intp) - span.start
        key = (rows["asset"].astype(np.intp) + 1) * len(span) + at if "asset" in rows else at
        keys, cell = distinct(key, self._lanes * len(span))
        fullest = int(np.bincount(cell).max(initial=1))
        width = fullest if SPARSE * fullest < self._agents else self._agents
        if len(keys) * width > MAX_ANSWERS and (half := len(span) // 2):
            for part in slice(half), slice(half, None):
                yield from self._pieces(span[part], rows, sliced(series, part))
        else:
            yield self._with_splits(self._cells(span, rows, series, keys, cell, width))

    def _with_splits(self, cells: Frame) -> Frame:
        """The cells, with the factors that keep a split or a change of source from counting as a move."""
        clock = cells.series.get("clock", np.full(len(cells.failed), np.nan))
        overall, own, jumps = None, None, list[Jump]()
        if (price := cells.series.get("price")) is not None:
            overall, jumps = find_splits(cells.team, price, clock, lambda row: _stated(cells, cells.place == row))
            if (source := cells.series.get("price_source")) is not None:
                changed = source != cells.team.previous("price source", source, price > 0)
                overall[changed] = np.nan
                jumps = [jump for jump in jumps if not changed[jump.turn - cells.team.span.start]]
        if "price" in cells.own:
            own, of_assets = find_splits(
                cells.lanes, cells.own["price"], cells.per_cell(clock), partial(_stated, cells)
            )
            jumps += of_assets
        self.jumps += sorted(jumps, key=lambda jump: (jump.turn, jump.asset))[: MAX_JUMPS - len(self.jumps)]
        return replace(cells, series_factor=overall, own_factor=own)

    def _cells(self, span: range, rows: Rows, series: Rows, keys: Array, cell: Array, width: int) -> Frame:
        team, agents = GroupedScan.dense(self._team, 1, span), self._agents
        lane, place = np.divmod(keys, len(span))
        lanes, at = GroupedScan(self._assets, self._lanes, lane, place + span.start, span), place.take(cell)
        valid = (rows["status"] == _OK) & (rows["stance"] != ABSENT)
        slot, packing = (cell * agents + rows["agent"])[valid], None
        if width < agents:
            slot, packing = _packed(slot, lanes, agents, width)
        stated = rows["stance"][valid].astype(np.int8)
        stance, conviction = stance_grid(slot, stated, (len(keys), width)), None
        if "conviction" in rows:
            conviction = np.full(stance.shape, np.nan)
            stands = stance.take(slot) == stated
            conviction.reshape(-1)[slot[stands]] = rows["conviction"][valid][stands]
        own: Rows = {name: np.full(len(keys), np.nan) for name in ("price", "stress") if name in rows}
        for name, values in own.items():
            known = ~np.isnan(rows[name])
            values[cell[known]] = rows[name][known]

        who, shape, failed = (at[valid], rows["agent"][valid]), (len(span), agents), rows["status"] == _FAILED
        answers = working = replies = heads(*who, shape)
        if failed.any():
            working, replies = heads(at[~failed], rows["agent"][~failed], shape), heads(at, rows["agent"], shape)
        opening = opening_turns(*who, stated, len(span), team.carried("begun", bool, (agents,))[0])
        opens = None if opening is None else opening[place]
        failures, abstained = replies - working, working - answers
        return Frame(team, failures, series, lanes, stance, conviction, place, answers, own, opens, packing, abstained)


def _stated(cells: Frame, which: int | Array) -> Array:
    """The valid stances in some cells."""
    stances: Array = cells.stance[which]
    return stances.compress(stances.ravel() != ABSENT)


def _packed(slot: Array, lanes: GroupedScan, agents: int, width: int) -> tuple[Array, Packing]:
    """Move each cell's answers to the left of a narrower grid. Gives their new slots."""
    slots, which = distinct(slot, len(lanes.lane) * agents)
    cell, agent = np.divmod(slots, agents)
    count = np.bincount(cell)
    places = cell * width + np.arange(len(cell)) - (count.cumsum() - count).take(cell)
    pair = lanes.lane.take(cell) * agents + agent
    order = stable_order(pair)
    return places.take(which), Packing(agents, places.take(order), pair.take(order), lanes.turn.take(cell.take(order)))


def _turn_rows(cells: Frame, found: Assessment, priced: bool) -> list[Rows]:
    """The team's rows, whose signals are means over its assets, and the rows of assets with enough answers."""

    def mean(values: Array, known: Array) -> Array:
        return ratio(cells.pooled(np.where(known, values, 0)), cells.pooled(known))

    own, enough = dict(found.of_cells), found.of_cells["answers"] >= MIN_ANSWERS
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


def _is_new(cells: Frame) -> Array:
    """Whether each cell is the first of its asset."""
    lanes = cells.lanes
    met = lanes.carried("met", bool)
    new: Array = lanes.opens & ~met[lanes.lane] & (lanes.lane > 0)
    met[lanes.present] = True
    return new


def _storable(rows: Rows) -> Rows:
    asset = np.ma.array(rows["asset"].astype(np.int32), mask=rows["asset"] < 0)
    return {**rows, "episode": np.zeros(len(asset), np.int32), "turn": rows["turn"].astype(np.int32), "asset": asset}
