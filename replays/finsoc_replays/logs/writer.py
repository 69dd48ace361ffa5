"""Writing a log's run: rows are stored as they come, and scored once their turn is final."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array, Bools, Rows, sliced, take
from finsoc_engine.description import Chart, Description, Measure, Phase, Seats
from finsoc_engine.monitor import ABSENT, Jump, LogMonitor
from finsoc_replays.logs.actions import CallOutcome
from finsoc_replays.logs.normalize import CALL_FIELDS, RowNormalizer
from finsoc_replays.logs.parsing.limits import MAX_AGENTS, MAX_ASSETS
from finsoc_replays.logs.parsing.times import NO_TIME
from finsoc_replays.logs.price_lookup import PriceLookup
from finsoc_replays.logs.turns.pending import SCORED_COLUMNS, PendingRows
from finsoc_replays.store import Cell, Manifest, Store
from finsoc_replays.store.columns import to_arrow
from finsoc_replays.store.feed import CORRECTIONS, Commit

_PHASE = Phase(name="decide", role="agent", actions=("sell", "hold", "buy"), signals=True)
_PRICE = Measure(name="price", label="price", meaning="The price that the log or its price file gives for the turn.")


@dataclass(frozen=True)
class Scored:
    """Rows of the tables `turns` and `alarms`."""

    turns: Rows = field(default_factory=dict)
    alarms: list[dict[str, Any]] = field(default_factory=list)


class LogRunWriter:
    """Creates a log's run, stores its rows and runs the monitor. A row's turn is corrected if it changes."""

    def __init__(
        self,
        store: Store,
        name: str,
        kind: str,
        normalizer: RowNormalizer,
        price_lookup: PriceLookup,
        detectors: tuple[str, ...],
        bulk: bool = False,
        **details: Any,
    ) -> None:
        self.normalizer, self.price_lookup, self._name = normalizer, price_lookup, name
        self._shape: tuple[int, int, bool] | None = None
        self._monitor = LogMonitor(detectors)
        manifest = Manifest(name=name, kind=kind, episodes=1, cells=self._cells(), details=details)
        self.writer = store.create(manifest, bulk)
        self._calls: list[pa.Table] = []  # of pending rows
        self.scored = 0  # turns
        self.late = self.repeats = self.priced_turns = 0
        self.outcomes = np.zeros((MAX_AGENTS, len(CallOutcome)), np.int64)
        self.agent_turns = np.zeros(MAX_AGENTS, np.int64)
        self.turn_sizes: Counter[int] = Counter()
        self.last_began = NO_TIME  # the time of the last scored turn
        self.span: tuple[int, int] | None = None

    @property
    def jumps(self) -> list[Jump]:
        """The prices that have moved by about a split's ratio."""
        return self._monitor.jumps

    def _now(self) -> tuple[int, int, bool]:
        return (
            len(self.normalizer.agents),
            len(self.normalizer.assets),
            self.normalizer.priced or bool(self.price_lookup),
        )

    def _cells(self) -> tuple[Cell]:
        self._shape = agents, _, priced = self._now()
        description = Description(
            title=self._name,
            turn_word="turn",
            series=(_PRICE,),
            charts=(Chart(title="Price", series=("price",)),) if priced else (),
            phases=(_PHASE,),
            seats=(Seats(role="agent", count=agents, kind="logged", names=tuple(self.normalizer.agents.listed)),),
            assets=tuple(self.normalizer.assets.listed),
            detectors=self._monitor.description.detectors,
        )
        return (Cell(description=description),)

    def note(self, **details: Any) -> None:
        """Add to the details in the run's manifest."""
        self.writer.update(details=self.writer.run.manifest.details | details)

    def write(self, pending: PendingRows, new: pa.Table | None, through: int | None) -> Scored:
        """Store the entries that were just added to the pending rows, and score the turns up to `through`, if given.

        Rows of a turn that was scored before are late: they are stored, but count in no signal.
        """
        if self._shape != self._now():
            self.writer.update(cells=self._cells())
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

        commit = _corrections(sliced(rows | {"conviction": conviction}, slice(first_new)))
        if new is not None:
            commit.append(self._decisions(new, sliced(rows | {"conviction": conviction}, slice(first_new, None))))
        pending.rows |= {"stored_turn": turn, "stored_conviction": conviction}
        scored = Scored()
        if through:
            commit += self._final_calls(rows, final)
            self.late += int(final.sum()) - len(ready["turn"])
            if len(ready["turn"]):
                scored = self._score(ready, through, commit)
            pending.finish(through)
        if commit:
            self.writer.write(commit, pending.rows["row"][0] if len(pending) else pending.added)
        return scored

    def _decisions(self, entries: pa.Table, rows: Rows) -> tuple[str, pa.Table]:
        outcome = rows["outcome"]
        np.add.at(self.outcomes.reshape(-1), rows["agent"] * len(CallOutcome) + outcome, 1)
        status, stance = _status_and_stance(outcome)
        who: Rows = {"episode": np.zeros(len(entries), np.int32), "phase": np.zeros(len(entries), np.int8)}
        who |= {"turn": rows["turn"], "agent": rows["agent"]}
        if "call" in entries.column_names:
            self._calls.append(self._calls_of(entries, who | {"row": rows["row"]}, status))
        decisions = {
            **who,
            "asset": pa.array(rows["asset"], mask=rows["asset"] < 0),
            "status": status,
            "action": pa.array(outcome, mask=stance == ABSENT),
            "stance": pa.array(stance, mask=stance == ABSENT),
            "conviction": pa.array(rows["conviction"], from_pandas=True),
        }
        texts = {name: entries[name] for name in ("model", "reasoning", "cause")}
        return "decisions", pa.table(
            decisions | {name: text for name, text in texts.items() if text.null_count < len(text)}
        )

    def _calls_of(self, entries: pa.Table, who: Rows, failed: Array) -> pa.Table:
        kinds = self.writer.schema["calls"]
        costs = {
            name: pa.array(entries[name].to_numpy(), from_pandas=True).cast(
                pa.from_numpy_dtype(kinds[name]), safe=False
            )
            for name in CALL_FIELDS
        }
        error = pa.array(np.where(failed, entries["cause"].to_numpy(), np.array(None)), pa.string())
        time = pa.array(entries["time"].to_numpy().view("datetime64[us]"), from_pandas=True)
        return pa.table({**who, "model": entries["model"], "error": error, "time": time, **costs}).filter(
            entries["call"]
        )

    def _final_calls(self, rows: Rows, final: Bools) -> Commit:
        """Calls are stored only once their turn is final."""
        if not self._calls:
            return []
        calls = pa.concat_tables(self._calls)
        places = np.searchsorted(rows["row"], calls["row"].to_numpy())
        calls = calls.set_column(calls.column_names.index("turn"), "turn", pa.array(rows["turn"][places]))
        self._calls = [calls.filter(~final[places])]
        return [("calls", calls.filter(final[places]).drop_columns("row"))]

    def _score(self, rows: Rows, through: int, commit: Commit) -> Scored:
        """Run the monitor over whole turns, and add its rows to the commit."""
        numbers = np.arange(self.scored + 1, through + 1, dtype=np.int32)
        starts, time = np.searchsorted(rows["turn"], numbers), rows.pop("time")
        begun, ended = np.minimum.reduceat(time, starts), np.maximum.reduceat(time, starts)
        turns = {"turn": numbers, "time": begun.view("datetime64[us]")}
        rows["status"], rows["stance"] = _status_and_stance(rows["outcome"])
        rows["stress"] = self.normalizer.stress.multiples(rows)
        rows["price"] = np.where(rows["price"] > 0, rows["price"], np.nan)
        if self.price_lookup:
            self.price_lookup.fill(rows, turns, self.normalizer.assets.listed, self.normalizer.times.timed_from)
        self._count(rows, turns, starts)
        if begun.min() != NO_TIME:
            self.span = (self.span[0] if self.span else int(begun.min()), int(ended.max()))
        for name in ("price", "stress", "conviction"):
            if np.isnan(rows[name]).all():
                del rows[name]
        found = self._monitor.read(rows, turns)
        commit += [
            (name, to_arrow(table, self.writer.schema[name])) for name, table in found.items() if len(table["turn"])
        ]
        self.scored, self.last_began = through, int(begun[-1])
        columns = {name: values.tolist() for name, values in found["alarms"].items()}
        alarms = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return Scored(found["turns"], alarms)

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

    def end(self) -> None:
        """Write the episode's row, once every turn is scored."""
        totals = {"replies": self.outcomes.sum(), "failed": self.outcomes[:, CallOutcome.FAILED :].sum()}
        row = {"episode": 0, "turns": self.scored, "valid": True, **totals}
        self.writer.write([("episodes", {name: np.array([value]) for name, value in row.items()})])


def _status_and_stance(outcome: Array) -> tuple[Array, Array]:
    stance = np.where(outcome >= CallOutcome.NONE, np.int8(ABSENT), outcome - np.int8(1))
    return (outcome >= CallOutcome.FAILED).view(np.int8), stance


def _corrections(stored: Rows) -> Commit:
    """For the stored rows whose turn or conviction has changed."""
    now, before = (np.nan_to_num(stored[name], nan=-1) for name in ("conviction", "stored_conviction"))
    changed = take(stored, np.flatnonzero((stored["turn"] != stored["stored_turn"]) | (now != before)))
    if not len(changed["row"]):
        return []
    columns = {name: pa.array(changed[name], from_pandas=True) for name in ("row", "turn", "conviction")}
    return [(CORRECTIONS, pa.table({"episode": np.zeros(len(changed["row"]), np.int32), **columns}))]
