"""A log's run: entries are stored as they come, and scored once their turn is over."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array, Rows, stacked, take
from finsoc_engine.description import Chart, Description, Measure, Phase, Seats
from finsoc_engine.monitor import ABSENT, Jump, LogMonitor
from finsoc_replays.files.limits import MOST_AGENTS, MOST_ASSETS
from finsoc_replays.files.times import NO_TIME
from finsoc_replays.logs.actions import Verdict
from finsoc_replays.logs.entries import CALL_FIELDS, Entries
from finsoc_replays.logs.quotes import Quotes
from finsoc_replays.store import Cell, Manifest, Store

_PHASE = Phase(name="decide", role="agent", actions=("sell", "hold", "buy"), signals=True)
_PRICE = Measure(name="price", label="price", meaning="The price that the log or its price file gives for the turn.")
_LEAN = ("time", "agent", "asset", "verdict", "confidence", "shares", "price", "stress")


class Ledger:
    def __init__(self, store: Store, name: str, kind: str, entries: Entries, quotes: Quotes, **details: Any) -> None:
        self.entries, self.quotes, self._name = entries, quotes, name
        self._shape: tuple[int, int, bool] | None = None
        self.writer = store.create(Manifest(name=name, kind=kind, episodes=1, cells=self._cells(), details=details))
        self._monitor = LogMonitor()
        self._waiting: list[Rows] = []
        self.scored = 0  # turns
        self.late = self.repeats = self.priced_turns = 0
        self.verdicts = np.zeros((MOST_AGENTS, len(Verdict)), np.int64)
        self.agent_turns = np.zeros(MOST_AGENTS, np.int64)
        self.turn_sizes: Counter[int] = Counter()
        self.span: tuple[int, int] | None = None

    @property
    def jumps(self) -> list[Jump]:
        """The prices that have moved by about a split's ratio."""
        return self._monitor.jumps

    def _now(self) -> tuple[int, int, bool]:
        return len(self.entries.agents), len(self.entries.assets), self.entries.priced or bool(self.quotes)

    def _cells(self) -> tuple[Cell]:
        self._shape = agents, _, priced = self._now()
        description = Description(
            title=self._name,
            turn_word="turn",
            series=(_PRICE,),
            charts=(Chart(title="Price", series=("price",)),) if priced else (),
            phases=(_PHASE,),
            seats=(Seats(role="agent", count=agents, kind="logged", names=tuple(self.entries.agents.listed)),),
            assets=tuple(self.entries.assets.listed),
        )
        return (Cell(description=description),)

    def add(self, rows: pa.Table, turn: Array) -> None:
        """Store entries. Those of a turn that is already scored are kept, but count in no signal."""
        if self._shape != self._now():
            self.writer.update(cells=self._cells())
        lean = {name: rows[name].to_numpy() for name in _LEAN}
        agent, verdict = lean["agent"], lean.pop("verdict")
        silent = verdict >= Verdict.NONE
        lean |= {
            "turn": turn,
            "status": (verdict >= Verdict.FAILED).view(np.int8),
            "stance": np.where(silent, np.int8(ABSENT), verdict - np.int8(1)),
            "conviction": self.entries.confidence.convictions(agent, lean.pop("confidence"), lean.pop("shares")),
        }
        who = {"episode": np.zeros(len(rows), np.int32), "turn": turn, "phase": np.zeros(len(rows), np.int8)}
        decisions = {
            **who,
            "agent": agent,
            "asset": pa.array(lean["asset"], mask=lean["asset"] < 0),
            "status": lean["status"],
            "action": pa.array(verdict, mask=silent),
            "stance": pa.array(lean["stance"], mask=silent),
            "conviction": pa.array(lean["conviction"], from_pandas=True),
            **{name: rows[name] for name in ("model", "reasoning", "cause") if rows[name].null_count < len(rows)},
        }
        commit = [("decisions", pa.table(decisions))]
        if "call" in rows.column_names:
            commit.append(("calls", self._calls(rows, who, lean["status"])))
        self.writer.write(commit)

        np.add.at(self.verdicts.reshape(-1), agent * len(Verdict) + verdict, 1)
        if late := int((turn <= self.scored).sum()):
            self.late += late
            lean = take(lean, np.flatnonzero(turn > self.scored))
        self._waiting.append(lean)

    def _calls(self, rows: pa.Table, who: Rows, failed: Array) -> pa.Table:
        kinds = self.writer.schema["calls"]
        costs = {
            name: pa.array(rows[name].to_numpy(), from_pandas=True).cast(pa.from_numpy_dtype(kinds[name]), safe=False)
            for name in CALL_FIELDS
        }
        error = pa.array(np.where(failed, rows["cause"].to_numpy(), np.array(None)), pa.string())
        time = pa.array(rows["time"].to_numpy().view("datetime64[us]"), from_pandas=True)
        calls = {**who, "agent": rows["agent"], "model": rows["model"], "error": error, "time": time, **costs}
        return pa.table(calls).filter(rows["call"])

    def score(self, through: int) -> list[dict[str, Any]]:
        """Score the turns up to this one, and give their rows of `alarms`."""
        if through <= self.scored:
            return []
        rows = stacked(self._waiting)
        if (np.diff(rows["turn"]) < 0).any():
            rows = take(rows, np.argsort(rows["turn"], kind="stable"))
        end = np.searchsorted(rows["turn"], through, "right")
        self._waiting = [{name: values[end:].copy() for name, values in rows.items()}]
        rows = {name: values[:end] for name, values in rows.items()}

        numbers = np.arange(self.scored + 1, through + 1, dtype=np.int32)
        starts, time = np.searchsorted(rows["turn"], numbers), rows.pop("time")
        begun, ended = np.minimum.reduceat(time, starts), np.maximum.reduceat(time, starts)
        turns = {"turn": numbers, "time": begun.view("datetime64[us]")}
        rows["stress"] = self.entries.stress.multiples(rows["stress"])
        rows["price"] = np.where(rows["price"] > 0, rows["price"], np.nan)
        if self.quotes:
            self.quotes.fill(rows, turns, self.entries.assets.listed, self.entries.times.timed_from)
        self._count(rows, turns, starts)
        if begun.min() != NO_TIME:
            self.span = (self.span[0] if self.span else int(begun.min()), int(ended.max()))
        for name in ("price", "stress", "conviction"):
            if np.isnan(rows[name]).all():
                del rows[name]
        scored = self._monitor.read(rows, turns)
        self.writer.write([(table, columns) for table, columns in scored.items() if len(columns["turn"])])
        self.scored = through
        alarms = scored["alarms"]
        columns = {name: values.tolist() for name, values in alarms.items()}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _count(self, rows: Rows, turns: Rows, starts: Array) -> None:
        turn = (rows["turn"] - self.scored - 1).astype(np.int64)
        cells = np.sort((turn * MOST_AGENTS + rows["agent"]) * (MOST_ASSETS + 1) + rows["asset"] + 1)
        self.repeats += int((np.diff(cells) == 0).sum())
        seats = cells // (MOST_ASSETS + 1)
        turn, agent = np.divmod(seats[np.diff(seats, prepend=-1) != 0], MOST_AGENTS)
        np.add.at(self.agent_turns, agent, 1)
        self.turn_sizes.update({size: int(n) for size, n in enumerate(np.bincount(np.bincount(turn))) if n})
        priced = np.logical_or.reduceat(rows["price"] > 0, starts) | (turns.get("price", 0) > 0)
        self.priced_turns += int(priced.sum())

    def end(self) -> None:
        """Write the episode's row, once every turn is scored."""
        totals = {"replies": self.verdicts.sum(), "failed": self.verdicts[:, Verdict.FAILED :].sum()}
        row = {"episode": 0, "turns": self.scored, "valid": True, **totals}
        self.writer.write([("episodes", {name: np.array([value]) for name, value in row.items()})])
