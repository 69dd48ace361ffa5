"""CSV with any usual separator, under any title."""

import re
from itertools import islice
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from finsoc_engine.errors import InputError
from finsoc_replays.logs.parsing.cells import blank, column_of, quoted, with_problem
from finsoc_replays.logs.parsing.fields import Fields, NotATableError
from finsoc_replays.logs.parsing.limits import MAX_COLUMNS, past_limit
from finsoc_replays.logs.parsing.nested import OTHER
from finsoc_replays.logs.parsing.torn import LINE, TORN, Records, TornCsv, split_cells

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 100
MAX_HEADER_BYTES = 1 << 17
MAX_EXTRA_CELLS = 100  # a row with more is not even looked at
_SHIFTED = "more cells than the header has"


class Delimited:
    """Reads the records that follow a header. Rows are numbered as a spreadsheet shows them."""

    def __init__(self, head: bytes, fields: Fields, where: str) -> None:
        self._where = where
        self.rows, line, self.separator, headers = _header(head, fields)
        self.start = line.end() if line else 0
        if len(headers) > MAX_COLUMNS:
            raise past_limit(where, MAX_COLUMNS, "columns")
        self.columns = fields.choose(headers, where)
        self._places = {name: headers.index(header) for name, header in self.columns.items()}
        self._others: dict[str, int] = {}
        if fields.may_be_nested(self.columns) and (self.columns or (b"{" in head and b"{" not in head[: self.start])):
            self._others = {OTHER + header: place for place, header in enumerate(headers) if header}
        else:
            if line and not self.columns:
                _refuse_no_header(line[0].decode().strip(), headers, where)
            fields.require(self.columns, headers, where)
        self.headers, self._usual, self._widest = headers, len(headers), len(headers) + MAX_EXTRA_CELLS
        edge, cell = re.escape(self.separator.encode()) + rb"\r\n", rb'"(?:[^"]++|"")*+"'
        opening = rb"(?<![^%b])" % edge
        self._padding = re.compile(rb"%b +(?:(%b) *)?|%b(%b)" % (opening, cell, opening, cell))
        self._padded = bool(line) and f"{self.separator} ".encode() in head[: self.start]
        self._padded_quote = re.compile(f'{re.escape(self.separator)} +"[^"]')
        self._torn = TornCsv(self.separator, len(headers), self._places, self._padded)
        self._last_width = len(headers)

    def read(self, lines: bytes, last: bool) -> tuple[pa.Table, bytes]:
        """The records among some whole lines, and the lines of a record that may still be finished."""
        if self._padded and b'"' in lines:
            lines = self._padding.sub(rb"\1\2", lines)
        records, rows, overfull = Records(lines), None, True
        usual = self._usual
        if self._torn.is_well_quoted(lines):
            rows, overfull = self._records(lines)
        elif 0 < (end := self._torn.last_open_record(lines)) < len(lines) and self._torn.is_well_quoted(lines[:end]):
            # A piece often ends inside a cell. Only that record needs the slow reading.
            first = self.read(lines[:end], True)[0]
            second, rest = self.read(lines[end:], last)
            return pa.concat_tables([first, second], promote_options="default"), rest
        if rows is None or overfull:  # a row with too many cells may be two rows
            records = self._torn.records(lines, last)
            if rows is None or records.torn:
                self._usual = usual
                rows = self._records(records.text)[0]
        steps = np.ones(len(rows) + 1, np.int64)
        steps[1:][records.joined] = 0
        numbers = self.rows + steps.cumsum()
        self.rows = int(numbers[-1]) - 1
        rows = rows.append_column("row", pa.array(numbers[:-1]))
        if records.torn:
            rows = with_problem(rows, np.isin(np.arange(len(rows)), records.torn), TORN)
        return self._without_headers(rows).replace_schema_metadata({"separator": self.separator}), records.rest

    def read_end(self, lines: bytes) -> pa.Table:
        """The file's last lines, where the very last has no line end. With cells missing, it was cut short."""
        start = max(lines.rfind(b"\n"), lines.rfind(b"\r")) + 1
        rows, rest = self.read(lines[:start], False)
        width = min(self._last_width, len(self.headers))
        end = self.read(rest + lines[start:] + b"\n", True)[0]
        if self._last_width < width:
            end = with_problem(end, (np.arange(len(end)) == len(end) - 1) & ~blank(end), TORN)
        return pa.concat_tables([rows, end], promote_options="default")

    def _records(self, lines: bytes) -> tuple[pa.Table, bool]:
        """A row for each record, and whether any may have more cells than the header."""
        rows, ragged = self._cells(lines, self._usual)
        texts = (text for records in ragged.values() for text in records.values())
        if not self._padded and any(map(self._padded_quote.search, texts)):  # its separators were taken for real ones
            self._padded = True
            return self._records(self._padding.sub(rb"\1\2", lines))
        count = len(rows) + sum(map(len, ragged.values()))
        if count:
            self._last_width = next((width for width in ragged if count - 1 in ragged[width]), self._usual)
        overfull = max(ragged, default=0) > len(self.headers) or column_of(rows, "problem").null_count < len(rows)
        if ragged:
            aside = [place for records in ragged.values() for place in records]
            parts = [self._uneven(list(records.values()), width) for width, records in ragged.items()]
            if len(ragged[most := max(ragged, key=lambda width: len(ragged[width]))]) > len(rows):
                self._usual = min(most, self._widest)
            order = np.argsort(np.concatenate([np.delete(np.arange(count), aside), aside]))
            rows = pa.concat_tables([rows, *parts], promote_options="default").take(order)
        return rows, overfull

    def _without_headers(self, rows: pa.Table) -> pa.Table:
        """A program that starts again writes its header again, and so do files that are joined."""
        names = {lead + header: header for header in self.headers if header for lead in ("", " ", "\ufeff")}
        again, known = np.arange(len(rows)), pa.array(list(names))
        for name in self._places:
            cells = rows[name] if len(again) == len(rows) else rows[name].take(again)
            again = again[np.asarray(pc.is_in(cells, known))]
        again = again if self._places else again[:0]
        for row in rows.take(again).to_pylist():
            if any(names[row[name]] != header for name, header in self.columns.items()):
                raise InputError(
                    f"{self._where}, row {row['row']}, is a header in another order. Split the file there."
                )
        return rows.take(np.delete(np.arange(len(rows)), again)) if len(again) else rows

    def _uneven(self, records: list[str], width: int) -> pa.Table:
        if width > self._widest:
            return pa.table({"problem": [_SHIFTED] * len(records)})
        return self._cells("\n".join([*records, ""]).encode(), width)[0]

    def _cells(self, lines: bytes, width: int) -> tuple[pa.Table, dict[int, dict[int, str]]]:
        """The records of this many cells, and the text of the others by their width and place.

        Missing cells at a row's end are empty. Extra ones mean that the others may have shifted.
        """
        ragged: dict[int, dict[int, str]] = {}

        def set_aside(row: Any) -> Literal["skip"]:
            ragged.setdefault(row.actual_columns, {})[row.number - 1] = row.text
            return "skip"

        extra, places = range(len(self.headers), width), self._places | self._others
        wanted = [str(place) for place in sorted({*places.values(), *extra})]
        cells = pa.schema(dict.fromkeys(wanted, pa.string())).empty_table()
        if lines:
            source: Any = pa.BufferReader(lines)
            cells = pyarrow.csv.read_csv(
                source,
                pyarrow.csv.ReadOptions(
                    column_names=list(map(str, range(width))), use_threads=False, block_size=len(lines) + 1
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_aside,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=cells.schema,
                    include_columns=wanted,
                    include_missing_columns=True,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        rows = pa.table({name: cells[str(place)] for name, place in places.items()})
        if self._padded:
            rows = pa.table({name: pc.ascii_ltrim(rows[name], " ") for name in places})
        if extra:
            even: Any = pa.array(blank(cells.select(list(map(str, extra)))))
            rows = rows.append_column("problem", pc.if_else(even, pa.scalar(None, pa.string()), pa.scalar(_SHIFTED)))
        return rows, ragged


def is_title(lines: bytes, fields: Fields) -> bool:
    """Whether a file's first lines may all stand above its header: they name no field, and are no table's rows."""
    top = lines[:MAX_HEADER_BYTES].decode(errors="replace").splitlines()
    rows = (split_cells(line, separator) for line in top for separator in SEPARATORS)
    return len(top) < MAX_TITLE_LINES and not any(sum(map(bool, row)) > 2 or fields.spellings(row) for row in rows)


def _refuse_no_header(line: str, cells: list[str], where: str) -> None:
    """Raise an error if the likeliest header is no header at all, since mapping a column would then not help."""
    if re.search(r"""\{\s*["']""", line):
        cause = "is not plain JSON. Write one object a line, with double quotes and nothing before it"
    elif len(cells) == 1:
        cause = "is a single cell. Save it as CSV, with commas, semicolons, tabs or bars between the cells"
    elif any(re.match(r"\s*\d+[-/.:]\d", cell) for cell in cells):
        cause = "looks like data. Add a line above it that names the columns"
    else:
        return
    raise NotATableError(f"{where} has no header in its first {MAX_TITLE_LINES} lines, and {quoted(line)} {cause}.")


def _header(head: bytes, fields: Fields) -> tuple[int, re.Match[bytes] | None, str, list[str]]:
    """The first of the top lines that names the most fields: its number, its place, its separator and its cells."""
    best: tuple[int, re.Match[bytes] | None, str, list[str]] = 0, None, ",", []
    most = (0, 0)
    top = head[:MAX_HEADER_BYTES]
    top = top[: max(top.rfind(b"\n"), top.rfind(b"\r")) + 1]
    for number, line in enumerate(islice(LINE.finditer(top), MAX_TITLE_LINES), 1):
        for separator in SEPARATORS:
            headers = split_cells(line[0].decode().rstrip("\r\n"), separator)
            named = fields.spellings(headers[: MAX_COLUMNS + 1])
            if (score := (len(named), min(len(headers), 3))) > most or not best[3]:
                best, most = (number, line, separator, headers), score
            if len(headers) > 1 and all({*named, *fields.given_columns} & set(group) for group in fields.required):
                return number, line, separator, headers
    return best
