"""Reading the cells of `size`, `position`, `weight` and `value`.

A log may use these names for something else, so nothing in them stops a log that has actions.
"""

import re
from collections import Counter
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from finsoc_engine.arrays import Array, Bools, Rows
from finsoc_engine.description import Field
from finsoc_engine.reading.vocabulary import plain_word
from finsoc_replays.logs.actions import CANCELLED, NO_OPINION, CallOutcome
from finsoc_replays.logs.options import AMOUNT_NAMES, LogOptions
from finsoc_replays.logs.parsing.cells import Column, UndecidedError, column_of, distinct, header_of
from finsoc_replays.logs.parsing.numbers import NumberReader, Numbers

MAX_AMOUNT = 1e30
AMOUNTS = tuple(
    Field(name=name, meaning=meaning, kind="number", low=-MAX_AMOUNT, high=MAX_AMOUNT)
    for name, meaning in (
        ("size", "The size of the order."),
        ("position", "The units of the asset that the agent holds after the decision."),
        ("weight", "The share of the agent's portfolio in the asset after the decision."),
        ("value", "The value of the agent's portfolio."),
    )
)
# A row's numbers are one list, which is null in a log without them and then costs nothing to sort or spill.
PACKED = (*AMOUNT_NAMES, "beside", "in_units", "bare_weight", "side")
_LIST = pa.list_(pa.float64())
_NEGATIVE = r"^\s*(?:\([$€£¥]?(.+)\)|[$€£¥]?(.*[\d%])-|-[$€£¥](.+))\s*$"  # (100), 100- and -$100
_SIDES = {"long": "100%", "short": "-100%", "flat": "0%"}
_SHORTING = re.compile(r"^((go|open|enter|entry|sell|sold|s)?short(sell|sale|entry|exempt)?|s(ell|old)toopen|sto)$")
_COVERING = re.compile(r"cover|short|close|back|btc")


class Beside(IntEnum):
    """What stands beside a row's position or weight."""

    NO_ACTION = 0
    ACTION = 1
    SIDE = 2  # `long` or `short`, which may describe the holding and no trade
    CAUSE = 3  # an importer's reason why the row has no action
    FAILURE = 4  # a failed call or a cancelled order, so the holding may never have come about


class AmountReader:
    """Reads one log's amounts. They borrow the decimal mark of `others`, and never change it."""

    UNSAVED = ("_where", "_mapped", "_others")

    def __init__(self, where: str, options: LogOptions, others: NumberReader) -> None:
        self._where, self._mapped, self._others = where, options.columns, others
        self._numbers = options.numbers()
        self.found: set[str] = set()  # the amounts that some row has had

    @property
    def has_holdings(self) -> bool:
        """Whether some row has had a position or a weight."""
        return bool(self.found & {"position", "weight"})

    def learn(self, rows: pa.Table) -> None:
        """Look ahead for a cell that settles the decimal mark."""
        self._numbers.expect(rows)
        for name in AMOUNT_NAMES:
            self._numbers.learn(column_of(rows, name), self._place(name))

    def parse(self, rows: pa.Table) -> dict[str, Numbers]:
        """Return the numbers of each amount that the rows have. May raise UndecidedError."""
        self._numbers.expect(rows)
        self._numbers.mark = self._numbers.mark or self._others.mark
        return {name: self._column(rows, name) for name in AMOUNT_NAMES if column_of(rows, name).null_count < len(rows)}

    def packed(
        self,
        parsed: dict[str, Numbers],
        used: Bools | slice,
        kept: pa.Table,
        outcome: Array,
        cause: Column,
        unreadable: Counter[str],
    ) -> Column:
        """Return a list of PACKED for each of the `used` rows, and count their `unreadable` cells.

        `kept` holds those rows' cells, and `outcome` and `cause` are what `CallOutcomeReader` made of them.
        """
        values = dict.fromkeys(AMOUNT_NAMES, np.full(len(kept) if parsed else 0, np.nan))
        for name, numbers in parsed.items():
            read = numbers.values[used]
            values[name] = np.where(np.abs(read) <= MAX_AMOUNT, read, np.nan)
            unreadable += Counter({name: int((numbers.unreadable[used] | (np.abs(read) > MAX_AMOUNT)).sum())})
        if not (found := {name for name, column in values.items() if not np.isnan(column).all()}):
            return pa.nulls(len(kept), _LIST)
        self.found |= found
        texts, places = distinct(column_of(kept, "action"))
        plain = [plain_word(text[:20]) for text in texts]
        words = np.array(plain).take(places)
        shorts, covers = (
            np.array([bool(said.search(word.replace(" ", ""))) for word in plain]).take(places)
            for said in (_SHORTING, _COVERING)
        )
        # -1 where a short is written without its sign, which later rows then lack too. 1 where that ends.
        written = np.where(np.isnan(values["weight"]), values["position"], values["weight"])
        is_signed = (written <= 0) | ((outcome == CallOutcome.BUY) & ~covers)
        values["side"] = np.select([is_signed, shorts], [1, -1], np.nan)
        shorts |= values["position"] < 0
        for name in ("position", "weight"):
            values[name] = np.where(shorts, 0 - np.abs(values[name]), values[name])
        cancelled, silent = (
            np.asarray(pc.is_in(cause, pa.array([action.cause]))) for action in (CANCELLED, NO_OPINION)
        )
        values["beside"] = np.select(
            [
                (outcome == CallOutcome.FAILED) | cancelled,
                silent & (outcome == CallOutcome.NONE),
                (outcome == CallOutcome.NONE) & (words == ""),
                (words == "long") | (words == "short"),
            ],
            [Beside.FAILURE, Beside.NO_ACTION, Beside.CAUSE, Beside.SIDE],
            Beside.ACTION,
        )
        for flag, name in (("in_units", "position"), ("bare_weight", "weight")):
            values[flag] = ~parsed[name].shares[used] if name in parsed else np.ones(len(kept))
        flat: Column = pa.array(np.stack([values[name] for name in PACKED], axis=1).ravel())
        offsets: Column = pa.array(np.arange(len(kept) + 1, dtype=np.int32) * len(PACKED))
        return pa.ListArray.from_arrays(offsets, flat)

    def _column(self, rows: pa.Table, name: str) -> Numbers:
        column = column_of(rows, name)
        if pa.types.is_string(column.type) and pc.any(pc.match_substring_regex(column, r"(?i)[(lt]|-\s*$|-\D")).as_py():
            column = pc.replace_substring_regex(column, _NEGATIVE, r"-\1\2\3")
            if name == "position":
                side = pc.index_in(pc.ascii_lower(pc.ascii_trim_whitespace(column)), pa.array(list(_SIDES)))
                column = pc.coalesce(pa.array(list(_SIDES.values())).take(side), column)
        try:
            numbers = self._numbers.read(column, self._place(name))
        except UndecidedError:
            if name in self._mapped or column_of(rows, "action").null_count == len(rows):
                raise
            numbers = self._numbers.read(column, self._place(name), or_unknown=True)
        if name == "weight" and re.search(r"(?i)%|pct|percent", header_of(rows, name)):
            shares = np.where(numbers.shares, numbers.values, numbers.values / 100)
            return Numbers(shares, np.ones(len(rows), bool), numbers.unreadable)
        return numbers

    def _place(self, name: str) -> str:
        return f"the {name} column of {self._where}"


def no_amounts(rows: int) -> Rows:
    """Return the PACKED columns for so many rows that have none."""
    return {name: np.full(rows, np.nan) for name in PACKED}


def unpacked(amounts: Column) -> Rows:
    """Return the PACKED columns of what `AmountReader.packed` made, or none if no row has an amount."""
    if amounts.null_count == len(amounts):
        return {}
    columns = np.full((len(PACKED), len(amounts)), np.nan)
    columns[:, amounts.is_valid().to_numpy()] = np.asarray(pc.list_flatten(amounts)).reshape(-1, len(PACKED)).T
    return dict(zip(PACKED, columns, strict=True))
