"""The monitor over a log: decisions in long form, about any number of assets, from agents who come and go."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from finsoc_engine.arrays import Array, Rows, State, ratio, sliced, stacked, take
from finsoc_engine.description import Description
from finsoc_engine.monitor.agent_health import agent_alarms
from finsoc_engine.monitor.block import ABSENT, Frame, Packing
from finsoc_engine.monitor.detectors import create_detectors, with_detectors
from finsoc_engine.monitor.grouped_scan import GroupedScan
from finsoc_engine.monitor.holdings import CROWDING, Portfolios
from finsoc_engine.monitor.monitor import NO_ALARMS, Assessment, assess, spans
from finsoc_engine.monitor.packing import agent_counts, distinct, opening_turns, stable_order, stance_grid
from finsoc_engine.monitor.quotes import MARKET, Jump, Quotes, seconds, with_bars
from finsoc_engine.monitor.signals import MIN_ANSWERS
from finsoc_engine.monitor.splits import find_splits
from finsoc_engine.monitor.stress import DAY, price_stress

MAX_ANSWERS = 250_000  # places of the grid in memory at once, unless one turn has more
SPARSE = 3  # answers are packed where even the fullest cell holds under a third of the agents
MAX_JUMPS = 10_000  # kept for the summary
_UNKNOWN = {"stance": ABSENT, "asset": -1, "conviction": np.nan, "price": np.nan, "stress": np.nan}
RESIZED = ("resized", "resized_in_two_days")
_UNKNOWN |= {"from_bars": 0} | dict.fromkeys(RESIZED, np.nan)
_AS_GIVEN = ("turn", "agent", "status", "holding", "in_units", "snapshot", "doubted")
_OK, _FAILED = 0, 1


class LogMonitor:
    """Follows one log from its first turn. Its memory is a few numbers per asset and agent."""

    UNSAVED = ("description", "_detectors")

    def __init__(self, detectors: Iterable[str] = ()) -> None:
        """`detectors` names those to run beside the built-in ones."""
        self.description = with_detectors(Description(title="Log", turn_word="turn", series=(CROWDING,)), detectors)
        self._detectors = create_detectors(self.description)
        self._team: State = {}
        self._assets: State = {}
        self._by_agent: State = {}
        self._portfolios = Portfolios()
        self._next_turn, self._groups, self._agents = 1, 1, 1
        self._has_asset_bars = self._has_stress = False
        self.jumps: list[Jump] = []  # prices that moved by about a split's ratio

    def read(
        self, decisions: Rows, turns: Rows, bars: Rows | None = None, names: Sequence[str] = ()
    ) -> dict[str, Rows]:
        """Take the next whole turns, and give their rows of the tables `turns` and `alarms`.

        `turns` has `turn`, and perhaps `time` and an overall `price` or `stress`. `decisions` is sorted by turn, and
        has `turn`, `agent`, `status` and `stance`, and perhaps `asset`, `conviction` and its `price` or `stress`.

        `bars` are a price file's, sorted by the `turn` that first knows them, with `asset` (or MARKET) and the columns
        `clock`, `price`, `delay` and `source` of `Quotes`. Stress then comes from them, and not from the overall
        `price`, nor from that of a decision whose `from_bars` is 1.

        From a log's first position on, every call's `decisions` have a `holding` (NaN for no news), which is `in_units`
        or else a weight. A row of a `snapshot` ends the agent's holdings that its turn does not list. In a turn with a
        `doubted` row, holdings give no signal. The `RESIZED` columns have each position over the agent's last before
        the row's day, and before its previous day. `names` are the agents', for the alarms about one of them.
        """
        whole, rows, series = self._admit(decisions, turns, bars)
        found, alarms = [], [{**NO_ALARMS, "asset": np.empty(0, int)}]
        for span in spans(whole):
            own = sliced(series, slice(span.start - whole.start, span.stop - whole.start))
            for frame in self._frames(span, rows, own, bars):
                assessment = assess(frame, self.description, self._detectors)
                found += _turn_rows(frame, assessment, "price" in series or "price" in rows)
                alarms += [{**changed, "asset": changed["stream"] - 1} for changed in assessment.alarms]
        alarms = [part | {"agent": np.full(len(part["turn"]), -1)} for part in alarms]
        names = [*names[: self._agents], *(f"Agent {seat}" for seat in range(len(names), self._agents))]
        for changed in agent_alarms(
            self._by_agent, whole, rows["turn"], rows["agent"], rows["status"] == _FAILED, names
        ):
            alarms.append(changed | {"asset": np.full(len(changed["turn"]), -1), "agent": changed["stream"]})
        signals = stacked(found) if found else {"turn": np.empty(0, int), "asset": np.empty(0, int)}
        if "time" in turns:
            signals["time"] = turns["time"][signals["turn"] - whole.start]
        raised = stacked(alarms)
        order = np.lexsort((raised["level"] > 0, raised["turn"]))  # one may end in the turn in which the next starts
        raised = {name: values[order] for name, values in raised.items() if name != "stream"}
        raised["agent"] = np.ma.masked_less(raised["agent"], 0)
        return {"turns": _storable(signals), "alarms": _storable(raised)}

    def read_jumps(self, decisions: Rows, turns: Rows, bars: Rows | None) -> None:
        """As `read`, but only add to `jumps`. A monitor must do one or the other, and may begin this in any turn."""
        self._next_turn = int(turns["turn"][0])
        for _ in self._frames(*self._admit(decisions, turns, bars), bars):
            pass

    def read_prices(self, asset: int, clock: Array, price: Array) -> Array:
        """Return the stress at the next prices of a known asset (-1 for none), which came at these times in seconds.

        It is for a copy that looks ahead: the monitor can read no more turns afterwards.
        """
        span = range(self._next_turn, self._next_turn + len(price))
        self._next_turn = span.stop
        scan = GroupedScan(
            self._assets, self._groups, np.full(len(span), asset + 1), np.arange(span.start, span.stop), span
        )
        return price_stress(Quotes(scan, price, clock))

    def _admit(self, decisions: Rows, turns: Rows, bars: Rows | None) -> tuple[range, Rows, Rows]:
        """Make room for the next turns. Return their range, their rows and their series."""
        whole = range(self._next_turn, self._next_turn + len(turns["turn"]))
        if not np.array_equal(turns["turn"], np.arange(whole.start, whole.stop)):
            raise ValueError(f"The turns must be consecutive, from {whole.start}.")
        self._next_turn = whole.stop
        rows = {name: np.asarray(decisions[name]) for name in _AS_GIVEN if name in decisions}
        rows |= {name: np.ma.filled(decisions[name], blank) for name, blank in _UNKNOWN.items() if name in decisions}
        if "holding" in rows and bars is not None:
            rows = self._portfolios.with_price_rows(rows, bars, _UNKNOWN)
        series: Rows = {
            name: np.ma.filled(turns[name], np.nan).astype(float) for name in ("price", "stress") if name in turns
        }
        if "time" in turns:
            series["clock"] = seconds(turns["time"])
        self._agents = max(self._agents, int(rows["agent"].max(initial=0)) + 1)
        if "asset" in rows:
            self._groups = max(self._groups, int(rows["asset"].max(initial=-1)) + 2)
        self._has_stress |= "stress" in rows or "stress" in series
        if self._has_stress:
            self.description = self.description.model_copy(update={"stress_word": "stress"})
        return whole, rows, series

    def _frames(self, span: range, rows: Rows, series: Rows, bars: Rows | None) -> Iterator[Frame]:
        """Yield the span's frames, halved until they are small enough."""
        edges = np.array([span.start, span.stop], rows["turn"].dtype)
        rows = sliced(rows, slice(*np.searchsorted(rows["turn"], edges)))
        at = rows["turn"].astype(np.intp) - span.start
        key = (rows["asset"].astype(np.intp) + 1) * len(span) + at if "asset" in rows else at
        keys, cell = distinct(key, self._groups * len(span))
        fullest = int(np.bincount(cell).max(initial=1))
        width = fullest if SPARSE * fullest < self._agents else self._agents
        pairs = min(len(self._portfolios) + len(at), self._agents * self._groups) if "holding" in rows else 0
        if max(len(keys) * width, pairs * len(span)) > MAX_ANSWERS and (half := len(span) // 2):
            for part in slice(half), slice(half, None):
                yield from self._frames(span[part], rows, sliced(series, part), bars)
            return
        frame, jumps = self._with_quotes(self._frame(span, rows, series, keys, cell, width), rows, bars)
        if "holding" in rows:
            rows["clock"] = series.get("clock", np.full(len(span), np.nan)).take(at)
            held = self._portfolios.read(rows, frame.scan, frame.own.get("price"), self._agents, jumps)
            frame = replace(frame, holdings=held, series={**series, CROWDING.name: held.crowding})
        yield frame

    def _with_quotes(self, frame: Frame, rows: Rows, bars: Rows | None) -> tuple[Frame, list[Jump]]:
        """Return the frame with its quotes, in which a split or a change of source is no move, and assets' jumps."""
        team, scan, jumps, of_assets = frame.team, frame.scan, list[Jump](), list[Jump]()
        clock, price = frame.series.get("clock", np.full(len(frame.failed), np.nan)), frame.series.get("price")
        market = None if price is None else Quotes(team, price, clock)
        own = Quotes(scan, frame.own["price"], frame.per_cell(clock)) if "price" in frame.own else None
        if bars is not None:
            bars = sliced(bars, slice(*np.searchsorted(bars["turn"], [team.span.start, team.span.stop])))
            overall, named = (take(bars, np.flatnonzero((bars["asset"] == MARKET) == side)) for side in (True, False))
            market = with_bars(team, np.full(len(clock), np.nan), clock, overall, overall["asset"] - MARKET)
            self._has_asset_bars |= len(named["turn"]) > 0
            if self._has_asset_bars:
                price = np.where(frame.own["from_bars"], np.nan, frame.own.get("price", np.nan))
                own = with_bars(scan, price, frame.per_cell(clock), named, named["asset"] + 1)
        resized = partial(_resized, frame, rows)
        if market:
            market, jumps = find_splits(market, lambda turn, _: _stated(frame, scan.turn == turn), resized)
        if own:
            own, of_assets = find_splits(
                own, lambda turn, group: _stated(frame, (scan.turn == turn) & (scan.group == group)), resized
            )
            jumps += of_assets
        self.jumps += sorted(jumps, key=lambda jump: (jump.turn, jump.asset))[: MAX_JUMPS - len(self.jumps)]
        return replace(frame, market_quotes=market, own_quotes=own), of_assets

    def _frame(self, span: range, rows: Rows, series: Rows, keys: Array, cell: Array, width: int) -> Frame:
        team, agents = GroupedScan.dense(self._team, 1, span), self._agents
        group, place = np.divmod(keys, len(span))
        scan, at = GroupedScan(self._assets, self._groups, group, place + span.start, span), place.take(cell)
        valid = (rows["status"] == _OK) & (rows["stance"] != ABSENT)
        slot, packing = (cell * agents + rows["agent"])[valid], None
        if width < agents:
            slot, packing = _packed(slot, scan, agents, width)
        stated = rows["stance"][valid].astype(np.int8)
        stance, conviction = stance_grid(slot, stated, (len(keys), width)), None
        if "conviction" in rows:
            conviction = np.full(stance.shape, np.nan)
            stands = stance.take(slot) == stated
            conviction.reshape(-1)[slot[stands]] = rows["conviction"][valid][stands]
        own: Rows = {name: np.full(len(keys), np.nan) for name in ("price", "from_bars", "stress") if name in rows}
        for name, values in own.items():
            known = ~np.isnan(rows[name])
            values[cell[known]] = rows[name][known]

        who, shape, failed = (at[valid], rows["agent"][valid]), (len(span), agents), rows["status"] == _FAILED
        answers = working = replies = agent_counts(*who, shape)
        if failed.any():
            working, replies = (
                agent_counts(at[~failed], rows["agent"][~failed], shape),
                agent_counts(at, rows["agent"], shape),
            )
        opening = opening_turns(*who, stated, len(span), team.carried("begun", bool, (agents,))[0])
        opens = None if opening is None else opening[place]
        failures, abstained = replies - working, working - answers
        return Frame(team, failures, series, scan, stance, conviction, place, answers, own, opens, packing, abstained)


def _stated(frame: Frame, which: Array) -> Array:
    """The valid stances in some cells."""
    stances: Array = frame.stance[which]
    return stances.compress(stances.ravel() != ABSENT)


def _resized(frame: Frame, rows: Rows, turn: int, group: int, since: float) -> Array:
    """The factors by which a turn's positions in a group's asset may have changed since a time."""
    if RESIZED[0] not in rows:
        return np.empty((0, 1))
    rows = sliced(rows, slice(*np.searchsorted(rows["turn"], np.array([turn, turn + 1], rows["turn"].dtype))))
    asset = rows.get("asset", np.full(len(rows["turn"]), -1))
    days = 1 + (since < frame.series["clock"][turn - frame.team.span.start] // DAY * DAY)
    # The overall price may be that of the only asset.
    own = (asset == group - 1) | (group == 0 and asset.min() == asset.max())
    return np.column_stack([rows[name][own] for name in RESIZED[:days]])


def _packed(slot: Array, scan: GroupedScan, agents: int, width: int) -> tuple[Array, Packing]:
    """Move each cell's answers to the left of a narrower grid. Gives their new slots."""
    slots, which = distinct(slot, len(scan.group) * agents)
    cell, agent = np.divmod(slots, agents)
    count = np.bincount(cell)
    places = cell * width + np.arange(len(cell)) - (count.cumsum() - count).take(cell)
    pair = scan.group.take(cell) * agents + agent
    order = stable_order(pair)
    return places.take(which), Packing(agents, places.take(order), pair.take(order), scan.turn.take(cell.take(order)))


def _turn_rows(frame: Frame, found: Assessment, priced: bool) -> list[Rows]:
    """The team's rows, with means over its assets as signals, and those of assets with enough answers or a price."""

    def mean(values: Array, known: Array) -> Array:
        return ratio(frame.pooled(np.where(known, values, 0)), frame.pooled(known))

    own, enough = dict(found.of_cells), found.of_cells["answers"] >= MIN_ANSWERS
    team = {name: mean(own[name], ~np.isnan(own[name])) for name in ("diversity", "spread")}
    stances = mean(own["stances"], enough | (frame.per_cell(frame.pooled(enough)) == 0))
    team |= {**found.of_team, "stances": np.rint(np.fmax(stances, 0)).astype(np.int32)}
    team["stress"] = np.where(np.isnan(team["stress"]), mean(own["stress"], ~np.isnan(own["stress"])), team["stress"])
    if priced:
        own["price"] = frame.own.get("price", np.full(len(enough), np.nan))
        # Only while a log has had one asset is that asset's price the team's.
        sole = frame.team.total("assets", frame.pooled(_is_new(frame)).astype(np.int64)) <= 1
        team["price"] = frame.series.get("price", np.where(sole, mean(own["price"], ~np.isnan(own["price"])), np.nan))
    if frame.holdings:
        team[CROWDING.name] = frame.holdings.crowding
    shown = np.flatnonzero((enough | (own.get("price", 0) > 0)) & (frame.scan.group > 0))
    assets = {name: own[name][shown] if name in own else np.full(len(shown), np.nan) for name in team}
    return [
        {"turn": frame.team.turn, "asset": np.full(len(frame.failed), -1), **team},
        {"turn": frame.scan.turn[shown], "asset": frame.scan.group[shown] - 1, **assets},
    ]


def _is_new(frame: Frame) -> Array:
    """Whether each cell is the first of its asset."""
    scan = frame.scan
    met = scan.carried("met", bool)
    new: Array = scan.opens & ~met[scan.group] & (scan.group > 0)
    met[scan.present] = True
    return new


def _storable(rows: Rows) -> Rows:
    asset = np.ma.array(rows["asset"].astype(np.int32), mask=rows["asset"] < 0)
    return {**rows, "episode": np.zeros(len(asset), np.int32), "turn": rows["turn"].astype(np.int32), "asset": asset}
