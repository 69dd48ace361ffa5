"""Finding torn rows, which a writer began and did not finish, and the whole rows that follow them.

Each verdict rests on the text up to a certain line, so it is the same however the file arrives.
"""

import csv
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

TORN = "cut short"
MAX_ROWS_IN_CELL = 20  # a quoted cell that holds this many rows of its own table was never closed
MAX_ROW_STARTS = 200  # the places in a torn line at which a whole row is looked for
LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)")

# What the cells of a row look like, as opposed to a line of prose or of another table. ANY is a cell's character.
_CELLS = {
    "time": r"(?:[A-Za-z]{3,9},? ){0,2}(?:\d{1,4}[-/. ]\w{1,9}[-/. ]\d|\d\d?:\d\d|\d{5}|(?<= )\d\d?,? \d{4})ANY{0,50}",
    "turn": r"(?:[A-Za-z_-]{1,20} ?)?\d[\w.:-]{0,40}",
    "agent": r"(?! )ANY{1,100}",
    "action": r"(?![-+]?\d[\d.]| )ANY*",
}
_OBJECT_START = re.compile(r'\{\s*"')
_VALUE_DUE = re.compile(r"[:,\[]\s*\Z")
_JSON_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*:)?|"')


def split_cells(record: str, separator: str, padded: bool = True) -> list[str]:
    """Return the cells of one CSV record, or none if it is malformed. `padded` skips spaces after a separator."""
    try:
        return next(csv.reader([record], delimiter=separator, skipinitialspace=padded), [])
    except csv.Error:
        return []


@dataclass
class Records:
    """CSV text in which each torn row has been replaced by an empty record."""

    text: bytes
    rest: bytes = b""  # the lines of a last record that may still be finished
    torn: list[int] = field(default_factory=list)  # places among the records
    joined: list[int] = field(default_factory=list)  # those of them whose line the next record shares


class TornCsv:
    """Tells a torn row of one table from a quoted cell that spans lines. `places` has each field's column."""

    def __init__(self, separator: str, width: int, places: Mapping[str, int], padded: bool) -> None:
        self._separator, self._width, self._padded = separator, width, padded
        key = "time" if "time" in places else "turn"
        self._key, self._first = places.get(key), next((name for name in places if places[name] == 0), "")
        forms = {places[name]: _CELLS[name] for name in (key, "agent", "action") if name in places}
        self._forms = {place: re.compile(form.replace("ANY", ".")) for place, form in forms.items()}
        sep, pad = re.escape(separator), " *" if padded else ""
        plain = rf'[^{sep}"\r\n]'
        cells = (
            rf"{pad}(?>{forms[place].replace('ANY', plain)})" if place in forms else rf'{pad}(?:""|{plain}*+)'
            for place in range(width)
        )
        self._rows = re.compile(rf"[\r\n](?:{sep.join(cells)}{sep}?[\r\n]++){{{MAX_ROWS_IN_CELL}}}".encode())
        # A quote opens a cell only at the cell's start.
        bare, inside, end = rf'(?!")[^{sep}\r\n]*+', r'(?:[^"\r\n]++|"")*+', r"(?:\r\n?|\n)"
        cell = rf'(?:"{inside}(?:[\r\n]{inside}){{0,{MAX_ROWS_IN_CELL - 1}}}+"|{bare})'  # too few lines to hold rows
        self._plain_records = re.compile(rf"(?:{cell}(?:{sep}{cell}){{0,{width - 1}}}+{end})*+".encode())
        self._line_cells = re.compile(rf'(?:(?:"{inside}"(?:(?<!{sep}"){bare})?|{bare})(?:{sep}|({end})))'.encode())
        self._open_cell = re.compile(rb'"(?:[^"]++|"")*+')
        self._cell_end = re.compile(rf'" *(?=[{sep}\r\n])'.encode())
        self._record = re.compile(rf'(?:(?:"(?:[^"]++|"")*+")?[^{sep}\r\n]*+{sep}?+)*?{end}'.encode())

    def is_well_quoted(self, lines: bytes) -> bool:
        """Whether each pair of quotes stands at a cell's edges and holds no rows. Far quicker than `records`."""
        if b'"' not in lines:
            return True
        text = np.frombuffer(lines, np.uint8)
        quotes, edges = np.flatnonzero(text == ord('"')), np.zeros(256, bool)
        edges[list(f'{self._separator}"\r\n'.encode())] = True
        if len(quotes) % 2:
            return False
        before, after = text.take(quotes[::2] - 1), text.take(quotes[1::2] + 1)
        if not (edges.take(before).all() and edges.take(after).all()):
            return False
        starts, ends = quotes[::2][before != ord('"')], quotes[1::2][after != ord('"')]
        if not (long := ends - starts > MAX_ROWS_IN_CELL * self._width).any():
            return True
        starts, ends, breaks = starts[long], ends[long], np.flatnonzero(text <= ord("\r"))
        tall = np.searchsorted(breaks, ends) - np.searchsorted(breaks, starts) > MAX_ROWS_IN_CELL
        cells = zip(starts[tall].tolist(), ends[tall].tolist(), strict=True)
        return not any(self._rows.search(lines, start, end) for start, end in cells)

    def last_open_record(self, lines: bytes) -> int:
        """Where the last record starts, if the lines end inside one of its quoted cells. Else their end."""
        end, odd = len(lines), lines.count(b'"') % 2
        while odd and end:
            quote = lines.rfind(b'"', 0, end)
            start = lines.rfind(b"\n", 0, quote) + 1
            end, odd = start, (odd + lines.count(b'"', start, end)) % 2
        return end

    def records(self, lines: bytes, last: bool) -> Records:
        """Take the torn rows out of some whole lines. `last` says that no more lines will come."""
        found, pieces = Records(b""), list[bytes]()
        at = kept = count = 0
        while (at := _end(self._plain_records, lines, at)) < len(lines):
            if (verdict := self._record_end(lines, at, last)) is None:
                break
            end, torn = verdict
            if torn:
                count += len(self._record.findall(lines, kept, at)) + 1
                found.torn.append(count - 1)
                if lines[end - 1] not in b"\r\n":
                    found.joined.append(count - 1)
                pieces += [lines[kept:at], b'""\n']
                kept = end
            at = end
        found.text, found.rest = b"".join([*pieces, lines[kept:at]]), lines[at:]
        return found

    def _record_end(self, lines: bytes, start: int, last: bool) -> tuple[int, bool] | None:
        """Where the record at `start` ends and whether it is torn, or None while later lines must tell."""
        at, count = start, 0
        while True:
            if cell := self._line_cells.match(lines, at):
                at, count = cell.end(), count + 1
                if cell[1]:
                    joined = self._joined_row(lines, start, start) if count > self._width else None
                    return (joined, True) if joined and lines.count(b'"', start, joined) % 2 == 0 else (at, False)
                continue
            stop = _end(self._open_cell, lines, at)
            closed = self._cell_end.match(lines, stop)
            rows = self._rows.search(lines, at, stop)
            if closed and not rows:
                at = closed.end()
            elif rows or last or stop < len(lines):
                return self._next_row(lines, start, rows.end() - 1 if rows else stop), True
            else:
                return None

    def _next_row(self, lines: bytes, start: int, stop: int) -> int:
        """Where rows go on after the torn row at `start`. Its cell's further lines, up to `stop`, belong to it."""
        own = self._cells(lines, start)
        key = self._key if self._key is not None and self._key < len(own) - 1 else None
        recognisable = key is None or self._forms[key].fullmatch(own[key])
        at = start
        while at <= stop and at < len(lines):
            if at > start and (not recognisable or self._is_row(self._cells(lines, at))):
                break
            if joined := self._joined_row(lines, start, at):
                return joined
            at = _end(LINE, lines, at)
        return at

    def _joined_row(self, lines: bytes, start: int, line: int) -> int | None:
        """Where in a line a whole row begins. It shows by a first cell like that of the torn row at `start`."""
        end = _end(LINE, lines, line)
        first = lines[start : start + 100].partition(self._separator.encode())[0]
        if self._first == "turn" and first.isdigit():
            # Names end in digits too, so the torn row must have got past its agent.
            form, fewest = b"%d|%d" % (int(first), int(first) + 1), max(self._forms) + 1
        elif self._first in ("time", "date") and (parts := re.fullmatch(rb"(\D*)(\d+)(.*)", first)):
            lead = rb"\d{%d}" % len(parts[2]) if len(parts[2]) > 1 else parts[2]
            form, fewest = re.escape(parts[1]) + lead + re.sub(rb"\d+", rb"\\d+", re.escape(parts[3])), 1
        else:
            return None
        starts = re.compile(b"(?:%b)%b" % (form, re.escape(self._separator.encode())))
        for found in islice(starts.finditer(lines, max(line, start + len(first)), end), MAX_ROW_STARTS):
            cells, unclosed = self._cells(lines, found.start()), lines.count(b'"', found.start(), end) % 2
            head = split_cells(lines[start : found.start()].decode(), self._separator, self._padded)
            if (len(cells) == self._width or unclosed) and fewest <= len(head) <= self._width and self._is_row(cells):
                return found.start()
        return None

    def _cells(self, lines: bytes, start: int) -> list[str]:
        line = lines[start : _end(LINE, lines, start)].decode().rstrip("\r\n")
        return split_cells(line, self._separator, self._padded)

    def _is_row(self, cells: list[str]) -> bool:
        fits = (place < len(cells) and form.fullmatch(cells[place]) for place, form in self._forms.items())
        return not any(cells[self._width :]) and all(fits)


def _end(pattern: re.Pattern[bytes], text: bytes, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start


def json_pieces(line: str) -> list[str]:
    """A line that is not valid JSON, cut into the whole objects at its start and end, and what lies between them."""
    pieces, line = list[str](), line.strip()
    with suppress(ValueError, RecursionError):
        while line.startswith("{") and len(pieces) < MAX_ROW_STARTS:
            end = json.JSONDecoder().raw_decode(line)[1]
            pieces.append(line[:end])
            line = line[end:].lstrip()
    for found in islice(_OBJECT_START.finditer(line, 1), MAX_ROW_STARTS):
        with suppress(ValueError, RecursionError):
            json.loads(tail := line[found.start() :])
            if not _is_nested(head := line[: found.start()], tail):
                return [*pieces, head, tail]
    return [*pieces, line] if line else pieces


def _is_nested(head: str, tail: str) -> bool:
    """Whether an object is a value of the torn row before it. A row of its own would have that value's key too."""
    tokens = _JSON_TOKEN.findall(head)
    if not _VALUE_DUE.search(head[-100:]) or ("", "") in tokens:
        return False
    keys = [text for text, colon in tokens if colon]
    bare = _JSON_TOKEN.sub("", head)
    between_keys = head.rstrip().endswith(",") and bare.count("[") == bare.count("]")
    return bool(keys) and not between_keys and keys[-1] not in tail
