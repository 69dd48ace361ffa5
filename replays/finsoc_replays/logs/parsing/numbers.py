"""Numbers as people write them: 1,234.5 and 1.234,5, $12, 80% and 8/10."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from finsoc_engine.arrays import Array, Bools
from finsoc_replays.logs.parsing.advice import OptionSpeller
from finsoc_replays.logs.parsing.cells import NOTHING, Column, UndecidedError, cast_or_none, distinct, quoted, tidy

MARKS = {"point": ".", "comma": ","}
_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩]|[A-Z]{3})"
_NUMBER = re.compile(
    rf"{_CURRENCY}? ?(?P<sign>[-+−]?)(?P<digits>[\d.,' ’]*\d[.,]?)(?P<power>[eE][-+]?\d{{1,3}})?"
    rf" ?(?:{_CURRENCY}|[x×]|(?P<percent>%)|/ ?(?P<out_of>[1-9]\d{{0,3}}))?"
)
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}([^\d{mark}]\d\d\d?)*[^\d{mark}]\d{{3}})([{mark}]\d*)?") for mark in ".,"
}


@dataclass(frozen=True)
class Numbers:
    """The numbers parsed from a column, one for each cell."""

    values: Array  # NaN where missing or unreadable
    shares: Bools  # written with their own scale, as 80% is, and already divided by it
    unreadable: Bools


class NumberReader:
    """Learns a column's decimal mark from its numbers that read only one way, or else from another column's.

    Columns are told apart by `where`, their name in messages.
    """

    UNSAVED = ("_given", "_spell")

    def __init__(self, decimal: str | None = None, spell: OptionSpeller | None = None) -> None:
        self.mark = self._given = MARKS[decimal] if decimal else None
        self._own: dict[str, str] = {}
        self._separator = ","
        self._learnt: dict[str, tuple[str | None, dict[str, str]]] = {}  # `mark` and `_own`, of other separators
        self._spell = spell

    def expect(self, rows: pa.Table) -> None:
        """Go on to these rows' file. Files with another separator may have another mark, so they settle nothing."""
        self._learnt[self._separator] = self.mark, self._own
        self._separator = (rows.schema.metadata or {}).get(b"separator", b",").decode()
        self.mark, self._own = self._learnt.pop(self._separator, (self._given, {}))

    @property
    def _point_is_likely(self) -> bool:
        """In a file with semicolons, 1.234 may well be over a thousand."""
        return self._separator != ";"

    def learn(self, column: Column, where: str) -> None:
        """Look for a cell that shows which decimal mark the column uses."""
        if not self._given and where not in self._own and pa.types.is_string(column.type):
            for text in distinct(column)[0]:
                if (found := _matched(text)) and not _EITHER.fullmatch(digits := found["digits"]):
                    marks = [mark for mark, form in _GROUPED.items() if form.fullmatch(digits)]
                    if len(marks) == 1:
                        self._own[where], self.mark = marks[0], self.mark or marks[0]
                        return

    def read(self, column: Column, where: str, or_unknown: bool = False) -> Numbers:
        """Parse a column. A cell with an ambiguous decimal mark raises UndecidedError, `or_unknown` is unreadable."""
        self.learn(column[:200], where)
        if (plain := self._plain(column, self._mark(where))) is not None:
            endless = np.isinf(plain)
            values = np.where(endless, np.nan, plain) if endless.any() else plain
            return Numbers(values, np.zeros(len(plain), bool), endless)
        self.learn(column, where)
        texts, codes = distinct(column)
        read = np.array([self._one(text, where, or_unknown) for text in texts], float).reshape(-1, 2)
        unreadable = ~np.isfinite(read[:, 0]) & np.array([tidy(text).lower() not in NOTHING for text in texts], bool)
        return Numbers(np.where(unreadable, np.nan, read[:, 0])[codes], (read[:, 1] > 0)[codes], unreadable[codes])

    def _mark(self, where: str) -> str | None:
        """With semicolons, another column's point settles nothing: programs write 0.8 beside a typed 3.000."""
        borrowed = None if self.mark == "." and not self._point_is_likely else self.mark
        return self._given or self._own.get(where, borrowed)

    def _plain(self, column: Column, mark: str | None) -> Array | None:
        if column.null_count == len(column):
            return np.full(len(column), np.nan)
        if pa.types.is_string(column.type):
            if mark == "," and not pc.any(pc.match_substring(column, ".")).as_py():
                column = pc.replace_substring(column, ",", ".")
            elif mark == "," or not (mark or self._point_is_likely):
                return None
        cast = cast_or_none(column, pa.float64())
        return None if cast is None else np.asarray(cast)

    def _one(self, text: str, where: str, or_unknown: bool) -> tuple[float, bool]:
        if not (found := _matched(text)):
            return np.nan, False
        digits = found["digits"]
        settled = self.mark if "," in digits else self._mark(where) or self._point_is_likely
        if not settled and _EITHER.fullmatch(digits):
            if or_unknown:
                return np.nan, False
            advice = "Write the numbers without a thousands mark."
            if spell := self._spell:
                advice = f"Name the decimal mark with {spell('decimal', 'comma')} or {spell('decimal', 'point')}."
            raise UndecidedError(f"In {where}, {quoted(text)} may have a decimal mark or a thousands mark. {advice}")
        for mark in ",." if self._own.get(where, self.mark) == "," else ".,":
            if _GROUPED[mark].fullmatch(digits):
                bare = re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".")
                value = float(found["sign"].replace("−", "-") + bare + (found["power"] or ""))
                scale = 100 if found["percent"] else int(found["out_of"] or 0)
                return value / (scale or 1), bool(scale)
        return np.nan, False


def _matched(text: str) -> re.Match[str] | None:
    return _NUMBER.fullmatch(tidy(text)) if len(text) < 100 else None
