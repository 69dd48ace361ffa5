"""Writing a log's run: rows are stored as they come, and scored once their turn is final."""

from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from time import time_ns
from typing import Any

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array, Bools, Rows, sliced, take
from finsoc_engine.description import Chart, Description, Measure, Phase, Seats
from finsoc_engine.monitor import LogMonitor
from finsoc_engine.monitor.holdings import CROWDING
from finsoc_engine.monitor.quotes import seconds
from finsoc_replays.logs.actions import NO_OPINION, CallOutcome
from finsoc_replays.logs.amounts import AMOUNTS, PACKED, Beside, no_amounts
from finsoc_replays.logs.calls import calls_of
from finsoc_replays.logs.decision_rows import corrections_of, decisions_of, status_and_stance
from finsoc_replays.logs.normalize import RowNormalizer
from finsoc_replays.logs.parsing.limits import MAX_AGENTS, MAX_ASSETS
from finsoc_replays.logs.parsing.times import NO_TIME
from finsoc_replays.logs.price_feed import PriceFeed
from finsoc_replays.logs.price_lookup import PriceLookup
from finsoc_replays.logs.turns.pending import SCORED_COLUMNS, PendingRows
from finsoc_replays.store import Cell, Manifest, Store
from finsoc_replays.store.columns import to_arrow
from finsoc_replays.store.feed import Commit
from finsoc_replays.store.writer import Writer

_PHASE = Phase(name="decide", role="agent", actions=("sell", "hold", "buy"), signals=True)
_PRICE = Measure(name="price", label="price", meaning="The price that the log or its price file gives for the turn.")


@dataclass(frozen=True)
class Scored:
    """Rows of the tables `turns` and `alarms`, and all that is to be stored with them."""

    turns: Rows = field(default_factory=dict)
    alarms: list[dict[str, Any]] = field(default_factory=list)
    commit: Commit = field(default_factory=list)


class LogRunWriter:
    """Stores a log's rows and runs the monitor. A row's turn is corrected if it changes.

    `target` is the store in which to create the run, or the writer of one that is carried on.
    """

    UNSAVED = ("normalizer", "price_lookup", "writer", "_shape", "_bars")

    def __init__(
        self,
        target: Store | Writer,
        name: str,
        kind: str,
        normalizer: RowNormalizer,
        price_lookup: PriceLookup,
        detectors: tuple[str, ...],
        *,
        bulk: bool = False,
        **details: Any,
    ) -> None:
        self.normalizer, self.price_lookup, self._name = normalizer, price_lookup, name
        self._shape: tuple[int, int, bool, int] | None = None
        self.monitor = LogMonitor(detectors)
        self._price_monitor = LogMonitor()  # finds the splits that trades are read by, before `monitor` gets those
        self._feed = PriceFeed()
        self._bars: Rows | None = None  # of the turns that are being scored
        manifest = Manifest(name=name, kind=kind, episodes=1, cells=self._cells(), details=details)
        self.writer = target if isinstance(target, Writer) else target.create(manifest, bulk)
        self._calls: list[pa.Table] = []  # of pending rows
        self.scored = 0  # turns
        self.late = self.repeats = self.priced_turns = 0
        self.outcomes = np.zeros((MAX_AGENTS, len(CallOutcome)), np.int64)
        self.agent_turns = np.zeros(MAX_AGENTS, np.int64)
        self.turn_sizes: Counter[int] = Counter()
        self.last_began = NO_TIME  # the time of the last scored turn
        self.span: tuple[int, int] | None = None

    def _current_shape(self) -> tuple[int, int, bool, int]:
        return (
            len(self.normalizer.agents),
            len(self.normalizer.assets),
            self.normalizer.priced or bool(self.price_lookup),
            len(self.normalizer.amounts.found),
        )

    def _cells(self) -> tuple[Cell]:
        self._shape = agents, _, priced, amounts = self._current_shape()
        series = (_PRICE, CROWDING) if self.normalizer.amounts.has_holdings else (_PRICE,)
        charted = series if priced else series[1:]
        description = Description(
            title=self._name,
            turn_word="turn",
            series=series,
            charts=tuple(Chart(title=shown.label.title(), series=(shown.name,)) for shown in charted),
            stances=("bearish", "holding" if CROWDING in series else "neutral", "bullish"),
            phases=(_PHASE.model_copy(update={"fields": AMOUNTS}) if amounts else _PHASE,),
            seats=(Seats(role="agent", count=agents, kind="logged", names=tuple(self.normalizer.agents.listed)),),
            assets=tuple(self.normalizer.assets.listed),
            detectors=self.monitor.description.detectors,
        )
        return (Cell(description=description),)

    def note(self, **details: Any) -> None:
        """Add to the details in the run's manifest."""
        self.writer.update_soon(details=self.writer.run.manifest.details | details)

    def write(
        self, pending: PendingRows, new: pa.Table | None, through: int | None, extra: Commit | None = None
    ) -> Scored:
        """Store the entries that were just added to the pending rows, and score the turns up to `through`, if given.

        Rows of a turn that was scored before are late: they are stored, but count in no signal. `extra` is
        committed together with the rows.
        """
        self._update_description()
        scored = self.apply(pending, new, through)
        self._note_splits()
        if commit := scored.commit + (extra or []):
            self.writer.write(commit, pending.rows["row"][0] if len(pending) else pending.added)
        return scored

    def _update_description(self) -> None:
        if self._shape != self._current_shape():
            self.writer.update_soon(cells=self._cells())

    def _note_splits(self) -> None:
        """Keep the splits in the manifest, for those who value the stored positions and prices."""
        splits = [jump for jump in self.monitor.jumps if jump.is_split]
        if len(splits) > len(self.writer.run.manifest.details.get("splits", ())):
            self.note(splits=list(map(asdict, splits)))

    def apply(self, pending: PendingRows, new: pa.Table | None, through: int | None) -> Scored:
        """As `write`, but only return what would be stored."""
        rows, turn = pending.rows | {"turn": pending.numbering.turn}, pending.numbering.turn
        first_new = len(turn) - (0 if new is None else len(new))
        through = through and max(through, self.scored)
        final = turn <= (through or 0)
        timely = pending.in_order(self.scored + 1, through or 0)
        ready = {name: rows[name][timely] for name in (*SCORED_COLUMNS, "turn")}
        conviction = np.full(len(turn), np.nan)
        conviction[:first_new] = rows["stored_conviction"][:first_new]
        guessed = first_new + np.flatnonzero(~final[first_new:] | (turn[first_new:] <= self.scored))
        conviction[timely] = ready["conviction"] = self.normalizer.confidence.read(ready)
        conviction[guessed] = self.normalizer.confidence.guess(take(rows, guessed))

        rows["conviction"] = conviction
        turns = self._priced_turns(ready, through) if through and len(ready["turn"]) else {}
        if self.normalizer.amounts.found:
            rows = rows if "beside" in rows else rows | no_amounts(len(turn))
            rows |= self._settle(rows, final, timely, ready, turns)

        commit = corrections_of(sliced(rows, slice(first_new)))
        if new is not None:
            fresh = sliced(rows, slice(first_new, None))
            commit.append(("decisions", decisions_of(new, fresh)))
            if "calls" in new.column_names:
                self._calls.append(calls_of(new, fresh))
        pending.rows |= {"stored_turn": turn, "stored_conviction": conviction}
        scored = Scored()
        if through:
            commit += self._final_calls(rows, final)
            self.late += int(final.sum()) - len(ready["turn"])
            np.add.at(self.outcomes.reshape(-1), (rows["agent"] * len(CallOutcome) + rows["outcome"])[final], 1)
            if turns:
                scored = self._score(ready, turns, commit)
            pending.finish(through)
        return replace(scored, commit=commit)

    def _settle(self, rows: Rows, final: Bools, timely: Array | slice, ready: Rows, turns: Rows) -> Rows:
        """Return the pending rows' `outcome`, `position`, `weight` and `cause` by their holdings; add to `ready`."""
        positions, unstated = self.normalizer.positions, final & (rows["beside"] == Beside.NO_ACTION)
        outcome, weight = rows["outcome"].copy(), positions.guess_weights(rows)
        position = rows["position"].copy()
        cause = np.where(unstated, np.array(NO_OPINION.cause, object), np.array(None))
        if turns and self.normalizer.amounts.has_holdings:
            price = ready["price"]
            if "price" in turns:
                market = turns["price"].take(ready["turn"] - self.scored - 1)
                price = np.where(np.isnan(price) & (ready["asset"] < 0), market, price)
            own = ready | {name: rows[name][timely] for name in PACKED}
            priced: Rows = {key: ready[key] for key in ("turn", "agent", "asset", "price", "from_bars") if key in ready}
            priced["status"], priced["stance"] = status_and_stance(ready["outcome"])
            own["clock"] = seconds(turns["time"]).take(ready["turn"] - self.scored - 1)
            ready |= (resized := positions.resized(own))
            self._price_monitor.read_jumps(priced | resized, {key: turns[key] for key in ("turn", "time")}, self._bars)
            held = positions.read(own, price, self.normalizer.assets.listed, self._price_monitor.jumps)
            outcome[timely], weight[timely], cause[timely] = held.outcome, held.weight, held.cause
            position[timely] = held.position
            ready |= held.monitored | {"outcome": held.outcome}
        self.normalizer.outcomes.recount(cause[unstated])
        settled = unstated | (final & (~np.isnan(weight) | (position < rows["position"])))
        return {"outcome": outcome, "position": position, "weight": weight, "cause": cause, "settled": settled}

    def _final_calls(self, rows: Rows, final: Bools) -> Commit:
        """Calls are stored only once their turn is final."""
        if not self._calls:
            return []
        calls = pa.concat_tables(self._calls)
        places = np.searchsorted(rows["row"], calls["row"].to_numpy())
        calls = calls.set_column(calls.column_names.index("turn"), "turn", pa.array(rows["turn"][places]))
        self._calls = [calls.filter(~final[places])]
        return [("calls", calls.filter(final[places]).drop_columns("row"))]

    def _priced_turns(self, rows: Rows, through: int) -> Rows:
        """Return the next whole turns with their times and prices, and give their rows their own prices."""
        numbers = np.arange(self.scored + 1, through + 1, dtype=np.int32)
        starts, time = np.searchsorted(rows["turn"], numbers), rows.pop("time")
        begun, ended = np.minimum.reduceat(time, starts), np.maximum.reduceat(time, starts)
        turns = {"turn": numbers, "time": begun.view("datetime64[us]")}
        rows["price"] = np.where(rows["price"] > 0, rows["price"], np.nan)
        if self.price_lookup:
            assets, timed_from = self.normalizer.assets.listed, self.normalizer.times.timed_from
            self._bars = self._feed.fill(self.price_lookup, rows, turns, assets, timed_from)
        self._count(rows, turns, starts)
        if begun.min() != NO_TIME:
            self.span = (self.span[0] if self.span else int(begun.min()), int(ended.max()))
        self.last_began = int(begun[-1])
        return turns

    def _score(self, rows: Rows, turns: Rows, commit: Commit) -> Scored:
        """Run the monitor over whole turns, and add its rows to the commit."""
        rows["status"], rows["stance"] = status_and_stance(rows["outcome"])
        rows["stress"] = self.normalizer.stress.multiples(rows)
        for name in ("price", "stress", "conviction"):
            if np.isnan(rows[name]).all():
                del rows[name]
        tables = self.monitor.read(rows, turns, self._bars, self.normalizer.agents.listed)
        if self.writer.run.manifest.kind != "import":
            tables["alarms"]["time"] = np.full(len(tables["alarms"]["turn"]), time_ns() // 1000)
        commit += [
            (name, to_arrow(table, self.writer.schema[name])) for name, table in tables.items() if len(table["turn"])
        ]
        self.scored = int(turns["turn"][-1])
        columns = {name: values.tolist() for name, values in tables["alarms"].items()}
        alarms = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return Scored(tables["turns"], alarms)

    def write_alarm(self, row: dict[str, Any]) -> None:
        """Store a row of `alarms` that the monitor did not give."""
        kinds = self.writer.schema["alarms"]
        alarm = {name: np.array([value], kinds[name]) for name, value in row.items()}
        self.writer.write([("alarms", alarm)], final=0)  # no part may close, since pending rows may yet be corrected
        self.writer.commit()

    def _count(self, rows: Rows, turns: Rows, starts: Array) -> None:
        turn = (rows["turn"] - self.scored - 1).astype(np.int64)
        cells = np.sort((turn * MAX_AGENTS + rows["agent"]) * (MAX_ASSETS + 1) + rows["asset"] + 1)
        self.repeats += int((np.diff(cells) == 0).sum())
        seats = cells // (MAX_ASSETS + 1)
        turn, agent = np.divmod(seats[np.diff(seats, prepend=-1) != 0], MAX_AGENTS)
        np.add.at(self.agent_turns, agent, 1)
        self.turn_sizes.update({size: int(n) for size, n in enumerate(np.bincount(np.bincount(turn))) if n})
        priced = np.logical_or.reduceat(rows["price"] > 0, starts) | (turns.get("price", 0) > 0)
        self.priced_turns += int(priced.sum())

    def end(self, pending: PendingRows | None = None) -> Scored:
        """Score any pending rows, and write the episode's row in the same commit."""
        self._update_description()
        scored = self.apply(pending, None, pending.numbering.count) if pending else Scored()
        self._note_splits()
        totals = {"replies": self.outcomes.sum(), "failed": self.outcomes[:, CallOutcome.FAILED :].sum()}
        row = {"episode": 0, "turns": self.scored, "valid": True, **totals}
        episode = to_arrow({name: np.array([value]) for name, value in row.items()}, self.writer.schema["episodes"])
        self.writer.write([*scored.commit, ("episodes", episode)])
        return scored
