"""Turning a plain log's cells into typed rows, and counting what could not be read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from finsoc_engine.arrays import Array, Bools
from finsoc_replays.logs.amounts import AmountReader
from finsoc_replays.logs.call_outcomes import CallOutcomeReader
from finsoc_replays.logs.calls import CALL_FIELDS, single_calls
from finsoc_replays.logs.names import Names, name_key
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.overlapping_files import OverlapFinder
from finsoc_replays.logs.parsing.cells import (
    FILE_NAME,
    NOTHING,
    Column,
    as_text,
    blank,
    cast_or_none,
    column_of,
    distinct,
    quoted,
)
from finsoc_replays.logs.parsing.limits import MAX_AGENTS, MAX_ASSETS, MAX_PAIRS, past_limit
from finsoc_replays.logs.parsing.nested import RecordExpander
from finsoc_replays.logs.parsing.numbers import Numbers
from finsoc_replays.logs.parsing.times import NO_TIME, with_date
from finsoc_replays.logs.positions import PositionReader
from finsoc_replays.logs.scales import ConfidenceScales, StressScale

UNTIMED, COPIED = "no readable time", "the same as a row of another file"  # why a row is left out
_NUMBERS = ("confidence", "price", "stress")
_FLAGS = {"true": "100%", "yes": "100%", "false": "0%", "no": "0%"}
_FIRST_LABEL = -1e15  # turn labels that are not numbers count up from here


@dataclass
class Skipped:
    """Rows left out for one reason, and the first of them."""

    reason: str
    rows: int
    first: str


class RowNormalizer:
    """Converts one log, batch by batch, and remembers its names, spellings and skipped rows."""

    UNSAVED = ("where", "records", "_overlap")

    def __init__(self, where: str, options: LogOptions) -> None:
        self.where = where
        self.times, self.numbers = options.times(), options.numbers()
        self.agents, self.assets = Names("agent", MAX_AGENTS), Names("asset", MAX_ASSETS)
        self.confidence, self.stress = ConfidenceScales(options.confidence_scale), StressScale(options.high_stress)
        self.records = RecordExpander(options.fields(), where)
        self._overlap = OverlapFinder()
        self.outcomes = CallOutcomeReader(options.words)
        self.amounts = AmountReader(where, options, self.numbers)
        self.positions = PositionReader(trusted="position" in options.columns)
        self.by_column: bool | None = False if options.turn_window else None  # whether turns come from a column
        self._labels: dict[str, float] = {}
        self.label_count = 0  # with those that are forgotten
        self.priced = False
        self.skipped: dict[str, Skipped] = {}
        self.bad_numbers: Counter[str] = Counter()

    def learnt(self, known_labels: int) -> dict[str, Any]:
        """Return as JSON what scoring and later rows depend on, with the turn labels after the first `known_labels`."""
        facts = {"by_column": self.by_column, "priced": self.priced, "amounts": sorted(self.amounts.found)}
        labels = list(islice(reversed(self._labels), self.label_count - known_labels))[::-1]
        return facts | {"labels": labels, "order": self.times.order, "timed_from": self.times.timed_from}

    def relearn(self, facts: dict[str, Any]) -> None:
        """Take what `learnt` returned in an earlier process."""
        self.by_column, self.priced = facts["by_column"], facts["priced"]
        self.amounts.found = set(facts["amounts"])
        self.times.order = self.times.order or facts["order"]
        self.times.timed_from = facts["timed_from"]
        for label in facts["labels"]:
            self._word_step(label)

    def resume(self, agents: Sequence[str], assets: Sequence[str], options: LogOptions) -> None:
        """Take the names that a stopped run has. What the options state overrides what was learnt."""
        for names, listed in (self.agents, agents), (self.assets, assets):
            unknown = list(listed[len(names) :])
            names.number(unknown, np.arange(len(unknown)), self.where)
        if options.dates:
            self.times.order, self.times.learnt = options.dates, {}
        self.numbers.mark = options.numbers().mark or self.numbers.mark

    def forget_labels(self, kept: int) -> None:
        """Keep only the last `kept` turn labels that are words."""
        self._labels = dict(list(self._labels.items())[-kept:])

    def learn(self, rows: pa.Table) -> None:
        """Look ahead for a cell that settles the order of dates or the decimal mark."""
        self.times.learn(column_of(with_date(rows), "time"))
        self.numbers.expect(rows)
        for name in _NUMBERS:
            self.numbers.learn(column_of(rows, name), self._place(name))
        self.amounts.learn(rows)

    def read(self, rows: pa.Table) -> pa.Table:
        """Return the usable rows, with typed values and numbered names. Repeat it after an UndecidedError."""
        rows = self.records.expand(rows)
        self.numbers.expect(rows)
        rows = with_date(rows)
        numbers = {name: self._numbers(rows, name) for name in _NUMBERS}
        amounts = self.amounts.parse(rows)
        time = self.times.read(column_of(rows, "time"), self.where, rows)  # after all that may raise UndecidedError
        step = self._steps(column_of(rows, "turn"))
        agents, places = distinct(column_of(rows, "agent"))
        named = np.array([bool(name_key(text)) for text in agents], bool).take(places)
        values = {name: read.values for name, read in (numbers | amounts).items()}
        copies = self._overlap.copies(rows, time, step, values)
        usable = self._usable(rows, time, step, named, copies)
        kept, used = (rows, slice(None)) if usable.all() else (rows.filter(usable), usable)
        agent = self.agents.number(agents, places[used], self.where)
        asset = self.assets.number(*distinct(column_of(kept, "asset")), self.where)
        if len(self.agents) * len(self.assets) > MAX_PAIRS:
            raise past_limit(self.where, MAX_PAIRS, "pairs of an agent and an asset")

        for name, read in numbers.items():
            unreadable = column_of(rows, name).take(np.flatnonzero(read.unreadable & usable))
            for text in unreadable.value_counts().to_pylist():
                if name == "confidence":
                    self.confidence.name_misfit(quoted(text["values"], 20), text["counts"])
                else:
                    self.bad_numbers[name] += text["counts"]
        confidence, price, stress = (numbers[name].values[used] for name in _NUMBERS)
        self.bad_numbers += Counter(price=int((price <= 0).sum()))
        self.priced |= bool((price > 0).any())
        outcome, cause = self.outcomes.read(kept)
        columns: dict[str, Column] = {
            "time": time[used],
            "step": step[used],
            "agent": agent,
            "asset": asset,
            "outcome": outcome,
        }
        columns |= {"confidence": confidence, "price": price, "stress": stress, "cause": cause}
        columns |= {"shares": numbers["confidence"].shares[used], "stress_shares": numbers["stress"].shares[used]}
        columns |= {name: as_text(column_of(kept, name)) for name in ("model", "reasoning")}
        columns["amounts"] = self.amounts.packed(amounts, used, kept, outcome, cause, self.bad_numbers)
        if "id" in rows.column_names:
            ids = as_text(column_of(kept, "id")).to_pylist()
            digests = (blake2b(text.encode(), digest_size=8).digest() if text else bytes(8) for text in ids)
            columns["id"] = np.frombuffer(b"".join(digests), "<u8")
        if "calls" in rows.column_names:
            columns["calls"] = kept["calls"].combine_chunks()
        elif "call" in rows.column_names:
            call = {name: self._numbers(kept, name).values for name in CALL_FIELDS}
            columns["calls"] = single_calls(column_of(kept, "call").is_valid(), columns, call)
        return pa.table(columns)

    def _numbers(self, rows: pa.Table, name: str) -> Numbers:
        column = column_of(rows, name)
        if name == "stress" and pa.types.is_boolean(column.type):
            column = as_text(column)
        if name == "stress" and pa.types.is_string(column.type) and column.null_count < len(column):
            flags = pc.index_in(pc.ascii_lower(pc.ascii_trim_whitespace(column)), pa.array(list(_FLAGS)))
            column = pc.coalesce(pa.array(list(_FLAGS.values())).take(flags), column)
        return self.numbers.read(column, self._place(name))

    def _place(self, name: str) -> str:
        return f"the {name} column of {self.where}"

    def _steps(self, column: Column) -> Array:
        """A number for each turn label, NaN where there is none."""
        if self.by_column is False or column.null_count == len(column):
            return np.full(len(column), np.nan)
        if (whole := cast_or_none(column, pa.uint32(), exact=True)) is not None:
            return np.asarray(whole.cast(pa.float64()))
        texts, places = distinct(column)
        return np.array([self._step(text) for text in texts])[places]

    def _step(self, text: str) -> float:
        if len(text) < 16 and text.strip().removesuffix(".0").isdecimal():
            return float(text)
        if (label := name_key(text)) in NOTHING:
            return np.nan
        return self._word_step(label)

    def _word_step(self, label: str) -> float:
        if label not in self._labels:
            self._labels[label] = _FIRST_LABEL + self.label_count
            self.label_count += 1
        return self._labels[label]

    def _usable(self, rows: pa.Table, time: Array, step: Array, named: Bools, copies: Bools) -> Bools:
        if self.by_column is None and named.any():
            self.by_column = not np.isnan(step[named]).all()
        problems = column_of(rows, "problem")
        checks = [
            (reason, "", np.asarray(pc.equal(problems, reason).fill_null(False)))
            for reason in problems.drop_null().unique().to_pylist()
        ]
        checks.append(("no agent", "", ~named))
        if "time" in rows.column_names or not self.by_column:
            checks.append((UNTIMED, "time", time == NO_TIME))
        if self.by_column:
            checks.append(("no turn", "", np.isnan(step)))
        checks.append((COPIED, "", copies))
        used = np.ones(len(rows), bool)
        for reason, field, fails in checks:
            places = np.flatnonzero(fails & used)
            used &= ~fails
            if len(places) and len(places := places[~blank(rows.take(places))]):
                row = rows.slice(places[0], 1)
                where = column_of(row, "row")[0].as_py()
                first = f"row {where}" if isinstance(where, int) else where or ""
                first = ", ".join(filter(None, (column_of(row, FILE_NAME)[0].as_py(), first)))
                cell = quoted(as_text(column_of(row, field))[0].as_py() or "") if field else ""
                first = ": ".join(filter(None, (first, cell)))
                self.skipped.setdefault(reason, Skipped(reason, 0, first)).rows += len(places)
        return used
