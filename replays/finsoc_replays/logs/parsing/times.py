"""Times as people write them, read into UTC microseconds.

Arrow reads ISO 8601. Any other spelling is cut at its first colon: both halves repeat a great deal, so each
distinct half is read once. General date parsers do not serve, since they guess at what a cell leaves open.
"""

import re
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from finsoc_engine.arrays import Array
from finsoc_engine.errors import InputError, unknown
from finsoc_replays.logs.parsing.advice import OptionSpeller
from finsoc_replays.logs.parsing.cells import (
    Column,
    UndecidedError,
    as_text,
    cast_or_none,
    column_of,
    distinct,
    header_of,
    quoted,
    tidy,
)
from finsoc_replays.logs.parsing.zones import RepeatedHour, near_repeats, to_utc, zone_named, zone_of_header

NO_TIME = np.iinfo(np.int64).min  # numpy's NaT
SECOND, HOUR, DAY = 10**6, 3600 * 10**6, 86_400 * 10**6
_EARLIEST, _LATEST = -25_567 * DAY, 84_006 * DAY  # 1900 to 2200

_MONTHS = ("january february march april may june july august september october november december").split()  # noqa: SIM905
_FIRST = {"dmy": "day", "mdy": "month", "ymd": "year"}
_NOISE = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|\b(?:at|of)\b|[年月日]")
_DATE_AND_HOUR = re.compile(r"(.*?)(?:[\s,;_]+|(?<=\d)t)(\d\d?):")
_AFTER_HOUR = re.compile(
    r"(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)?)? ?(?:(?P<half>[ap])\.?m\b\.?)? ?"
    r"(?:(?P<offset>(?:(?:utc|gmt) ?)?[-+−]\d\d?:?(?:\d\d)?|z\b)(?: ?[(\[][^)\]]+[)\]]| [a-z][a-z_/]+)?"
    r"|(?P<zone>[a-z][\w/ +-]*?)? ?(?:[(\[](?P<aside>[^)\]]+)[)\]])?)"
)
_HAS_CLOCK = r":|\d{9}|\d{8}\D\d{4}|\d{5}\.\d*[1-9]|_\d\d-\d\d|-\d\d-\d\d-\d\d-"
_joined: Any = pc.binary_join_element_wise  # the last argument goes between the others
_RESPELLINGS = {
    r"(\d{8})[Tt _;-]?(\d\d)(\d\d)(\d\d(?:\.\d+)?)?([Zz]|[-+]\d{4})?\s*$": r"\1 \2:\3:\4\5",
    r"(\d{8}|\d{4}-\d\d-\d\d|\d\d/\w{3}/\d{4})[-:_](\d\d)[-:](\d\d)[-:](\d\d)": r"\1 \2:\3:\4",  # as in FIX
    r"([^:]+) (\d\d?:\d\d.*) (\d{4})\s*$": r"\1 \3 \2",  # ctime and `date`, with the year last
}
_FRACTION = r"^(?P<whole>\d\d:\d\d)[.,](?P<digits>\d{1,6})\d*(?P<rest>.*)"

_Clocks = tuple[Array, Array | int, list[str | None]]
"""Times as clocks show them, and each one's place in a list of zones. None is no zone, and "" a count since 1970."""


class TimeReader:
    """Learns the order of day and month from the dates that allow only one, and remembers how it read."""

    UNSAVED = ("_zone", "_spell")

    def __init__(self, order: str | None = None, zone: str | None = None, spell: OptionSpeller | None = None) -> None:
        self.order, self._zone, self._spell = order, zone, spell
        self.learnt: dict[bool, str] = {}  # orders, by whether a date has dots: 03/13/2026 does not settle 01.04.2026
        self._ways: dict[str, None] = {}
        self._hours: dict[tuple[str, int], RepeatedHour] = {}
        self.timed_from = _LATEST  # the earliest time so far that was written with a time of day
        if zone and zone != "UTC":
            try:
                ZoneInfo(zone)
            except (KeyError, ValueError, OSError):
                raise unknown("time zone", zone, available_timezones()) from None

    def __str__(self) -> str:
        return "; ".join(self._ways) or "none given"

    def learn(self, column: Column) -> None:
        """Look for a date that shows the order of day and month."""
        if pa.types.is_string(column.type):
            self._learn(distinct(_halves(column)[0])[0])

    def _learn(self, heads: list[str]) -> None:
        if self.learnt or self.order is None:
            days = dict.fromkeys(_date_and_hour(text)[0] for text in heads)
            for has_dots in {False, True} - self.learnt.keys():
                if order := _order_shown([day for day in days if ("." in day) == has_dots]):
                    self.learnt[has_dots], self.order = order, self.order or order

    def read(self, column: Column, where: str, rows: pa.Table | None = None, whole: bool = False) -> Array:
        """Parse a column into UTC microseconds, with NO_TIME where a cell is empty or no time.

        `rows` is the table that the column is from. Its headers may name a zone, and the order of its rows settles
        the hour that clocks repeat, so give each row once. `whole` says that it has all the file's rows.
        """
        rows = pa.table({"time": column}) if rows is None else rows
        clocks, zone_of, zones = self._typed(column) or self._spelled(as_text(column), where)
        known = (clocks >= _EARLIEST) & (clocks < _LATEST)
        times = np.where(known, clocks, NO_TIME)
        for number, zone in enumerate(zones):
            if not (own := known & (zone_of == number)).any():
                continue
            if zone is None:
                headers = (header_of(rows, name) for name in ("time", "date"))
                named = (zone_of_header(header, self._zone, where, self._spell) for header in headers)
                zone = next(filter(None, named), self._zone or "UTC")
                self._ways[f"taken as {zone} where no time zone is named"] = None
            elif zone:
                self._ways["in the time zone that each names"] = None
            if zone not in ("", "UTC"):
                times[own] = self._in_utc(clocks[own], zone, rows, np.flatnonzero(own), whole)
        if len(earlier := np.flatnonzero(known & (times < self.timed_from))):
            first = earlier[times[earlier].argmin(0, keepdims=True)]
            timed = first if has_clock(column.take(first))[0] else earlier[has_clock(column.take(earlier))]
            self.timed_from = int(times[timed].min(initial=self.timed_from))
        return times

    def _in_utc(self, clocks: Array, zone: str, rows: pa.Table, places: Array, whole: bool) -> Array:
        times = to_utc(clocks, zone).copy()
        for (start, end), near in near_repeats(clocks, zone):
            direction = -1 if whole and np.sign(np.diff(clocks)).sum() < 0 else 1
            hour = self._hours.setdefault((zone, start), RepeatedHour(start, end, direction))
            series = zip(
                *(column_of(rows, name).take(places[near]).to_pylist() for name in ("agent", "asset")), strict=True
            )
            if len(later := near[hour.later(clocks[near].tolist(), series)]):
                times[later] += end - start
                self._ways["the hour that the clocks repeat by the order of the rows"] = None
        return times

    def _typed(self, column: Column) -> _Clocks | None:
        kind = column.type
        if column.null_count == len(column):
            return np.full(len(column), NO_TIME), 0, []
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            zone = getattr(kind, "tz", None)
            return _micros(column.cast(pa.timestamp("us", zone), safe=False)), 0, ["UTC" if zone else None]
        for form in (pa.timestamp("us", "UTC"), pa.timestamp("us"), pa.float64()):
            counts = pa.types.is_floating(form)
            if (counts or pa.types.is_string(kind)) and (cast := cast_or_none(column, form)) is not None:
                if counts:
                    return self._counted(np.asarray(cast))
                return _micros(cast), 0, ["UTC" if cast.type.tz else None]
        return None

    def _counted(self, values: Array) -> _Clocks | None:
        """A count since 1970, whose size gives its unit, or a spreadsheet's count of days. None for 20260113."""
        times = np.full(len(values), NO_TIME)
        if np.any((values > 19e6) & (values < 22e6) | (values > 19e12) & (values < 22e12)):
            return None
        for unit, micros in (("seconds", 1e6), ("milliseconds", 1e3), ("microseconds", 1), ("nanoseconds", 1e-3)):
            if (fits := (values >= 1e14 / micros) & (values < 1e16 / micros)).any():
                times[fits] = np.round(values[fits] * micros)
                self._ways[f"{unit} since 1970"] = None
        if (fits := (values > 25_569) & (values < 73_051)).any():
            self._ways["spreadsheet day numbers"] = None
            times[fits] = np.round((values[fits] - 25_569) * 86_400).astype(np.int64) * SECOND
        return times, fits, ["", None]

    def _spelled(self, column: Column, where: str) -> _Clocks:
        before, after = _halves(column)
        after, fraction = _fractions(after)
        (heads, head), (tails, tail) = distinct(before), distinct(after)
        self._learn(heads)
        dates, hour = zip(*map(_date_and_hour, heads), strict=True)
        days = {text: self._date(text, where) for text in dict.fromkeys(dates)}
        day, counted = np.array([days[text] for text in dates], np.int64).T
        read = [_tail(text, self._zone) for text in tails]
        zones = list(dict.fromkeys(["", *(zone for _, _, zone in read)]))
        rest, half, zone_of = np.array([(rest, half, zones.index(zone)) for rest, half, zone in read], np.int64).T
        hours, halves = np.take(hour, head), half[tail]
        known = (day != NO_TIME)[head] & (rest != NO_TIME)[tail] & (hours <= np.where(halves < 0, 23, 12))
        hours = np.where(halves < 0, hours, hours % 12 + halves)
        times = np.where(known, day[head] + hours * HOUR + rest[tail] + fraction, NO_TIME)
        return times, np.where(counted[head], 0, zone_of[tail]), zones

    def _date(self, day: str, where: str) -> tuple[int, bool]:
        """When a day starts, and whether it is a count since 1970, which is in UTC already."""
        if re.fullmatch(r"\d{5}(\.\d+)?|\d{9,19}(\.\d+)?", day, re.ASCII):
            counted = self._counted(np.array([float(day)]))
            return (NO_TIME, True) if counted is None else (int(counted[0][0]), not np.any(counted[1]))
        parts, order = _date_parts(day), self.learnt.get("." in day) if self.learnt else self.order
        if _needs_order(parts):
            order = order or ("dmy" if int(parts[0]) == int(parts[1]) else None)
            if order is None and _day(parts, "dmy") is not None:
                other, its_order = ("year", "ymd") if int(parts[0]) > 12 else ("month", "mdy")
                advice = "Write the dates as year-month-day."
                if spell := self._spell:
                    advice = f"Say which with {spell('dates', 'dmy')} or {spell('dates', its_order)}."
                raise UndecidedError(f"In {where}, {quoted(day)} may have the day or the {other} first. {advice}")
            if order:
                self._ways[f"{_FIRST[order]} first"] = None
        start = _day(parts, order)
        if start is None and self.learnt and order and (own := _order_shown([day])):
            advice = "Write them all as year-month-day."
            if spell := self._spell:
                advice += f" With {spell('dates', order)}, the rows that do not fit that order are left out."
            raise UndecidedError(
                f"In {where}, {quoted(day)} has the {_FIRST[own]} first, and other dates have the "
                f"{_FIRST[order]} first. So a date such as 03/04 could be either. {advice}"
            )
        return NO_TIME if start is None else start, False


def has_clock(column: Column) -> Array:
    """Whether each cell gives more than a date."""
    if pa.types.is_floating(column.type):
        column = pa.array([f"{value:f}" for value in np.asarray(column)])
    found: Column = pc.match_substring_regex(as_text(column), _HAS_CLOCK)
    return np.asarray(found.fill_null(False))


def _micros(times: Column) -> Array:
    values: Array = times.cast(pa.int64()).fill_null(NO_TIME).to_numpy()
    return values


def _halves(column: Column) -> tuple[Column, Column]:
    """What stands before the first colon, with that colon if there is one, and what follows it."""
    text = column.fill_null("")
    if pc.any(pc.match_substring_regex(text, rf"^\s*(?:{'|'.join(_RESPELLINGS)})")).as_py():
        for spelling, plain in _RESPELLINGS.items():
            if pc.any(pc.match_substring_regex(text, pattern := rf"^\s*{spelling}")).as_py():
                text = pc.replace_substring_regex(text, pattern, plain)
    cut: Column = pc.split_pattern(_joined(text, "", ":"), ":", max_splits=1)
    head, tail = pc.list_element(cut, 0), pc.list_element(cut, 1)
    timed = pc.greater(pc.binary_length(tail), pa.scalar(0))
    return pc.if_else(timed, _joined(head, "", ":"), head), tail


def _fractions(tails: Column) -> tuple[Column, Array]:
    """Fractions of a second hardly ever repeat, so they are taken out, as microseconds."""
    coded = pc.dictionary_encode(tails)
    cut: Column = pc.extract_regex(coded.dictionary, _FRACTION)
    whole, digits, rest = cut.flatten()
    micros = pc.ascii_rpad(digits.fill_null(""), 6, "0").cast(pa.int64())
    without = pc.coalesce(_joined(whole, rest, ""), coded.dictionary)
    return without.take(coded.indices), micros.take(coded.indices).to_numpy()


def _date_and_hour(head: str) -> tuple[str, int]:
    text = tidy(head[:100]).lower()
    found = _DATE_AND_HOUR.fullmatch(text)
    return (found[1], int(found[2])) if found else (text, 0)


def _date_parts(text: str) -> list[str]:
    if re.fullmatch(r"\d{8}", text):
        return [text[:4], text[4:6], text[6:]]
    return [] if ":" in text else re.findall(r"[0-9]+|[^\W\d]+", _NOISE.sub(" ", text))


def _needs_order(parts: list[str]) -> bool:
    return len(parts) == 3 and all(map(str.isdecimal, parts)) and len(parts[0]) <= 2


def _order_shown(days: list[str]) -> str | None:
    """The order of the first of these dates that allows only one."""
    dates = list(filter(_needs_order, map(_date_parts, days)))
    for parts in dates:
        if (over := [int(part) > 12 for part in parts[:2]]).count(True) == 1:
            order = "dmy" if over[0] else "mdy"
            if _day(parts, order) is not None:
                return None if over[0] and _may_be_year_first(dates) else order
    return None


def _may_be_year_first(dates: list[list[str]]) -> bool:
    """Whether dates such as 26/01/05 lie closer together with the year first than with the day first."""
    by_day, by_year = ([day for parts in dates if (day := _day(parts, order)) is not None] for order in ("dmy", "ymd"))
    return len(by_year) >= len(by_day) and max(by_year) - min(by_year) < max(by_day) - min(by_day)


def _day(parts: list[str], order: str | None) -> int | None:
    if len(parts) != 3:
        return None
    if len(parts[0]) == 4 and parts[0].isdecimal():
        order = "ymd"
    elif not all(map(str.isdecimal, parts)):
        order = "dmy" if parts[0].isdecimal() else "mdy"
    named = dict(zip(order or "dmy", parts, strict=True))
    months = [number for number, name in enumerate(_MONTHS, 1) if len(named["m"]) > 2 and name.startswith(named["m"])]
    try:
        year = int(named["y"])
        year += (1900 if year > 68 else 2000) * (len(named["y"]) == 2)
        return (date(year, months[0] if months else int(named["m"]), int(named["d"])) - date(1970, 1, 1)).days * DAY
    except (ValueError, OverflowError):
        return None


@lru_cache(1 << 14)
def _tail(text: str, given: str | None) -> tuple[int, int, str | None]:
    """Microseconds after the hour; 0 for a.m., 12 for p.m. or -1; and the zone. An offset is taken off, giving UTC."""
    if not text:
        return 0, -1, None
    if not (found := _AFTER_HOUR.fullmatch(tidy(text[:100]).lower().removesuffix(":").strip())):
        return NO_TIME, -1, None
    micros = (int(found["minute"]) * 60 + int(found["second"] or 0)) * SECOND
    half = {"a": 0, "p": 12}.get(found["half"], -1)
    if not (names := list(filter(None, found.group("offset", "zone", "aside")))):
        return micros, half, None
    for name in names:
        if (zone := zone_named(name.rstrip(":"), given)) is not None:
            return (micros, half, zone) if isinstance(zone, str) else (micros - zone * 60 * SECOND, half, "UTC")
    return NO_TIME, -1, None


def with_date(rows: pa.Table) -> pa.Table:
    """Join a `date` column to a `time` column that holds only the time of day."""
    if {"date", "time"} <= set(rows.column_names):
        clock = as_text(rows["time"])
        alone = pc.match_substring_regex(clock, r"^\s*\d\d?:")
        joined = pc.if_else(alone, _joined(as_text(rows["date"]), clock, " "), clock)
        if pc.any(alone).as_py():
            return rows.set_column(rows.column_names.index("time"), "time", joined)
    return rows


def duration(text: str) -> int:
    """Microseconds in `90s`, `5m`, `2 hours` or `1d`."""
    units = {"ms": 1000, "s": SECOND, "m": 60 * SECOND, "h": HOUR, "d": DAY, "w": 7 * DAY}
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?(ms|s|m|h|d|w)(?:ec|econd|in|inute|r|our|ay|eek)?s?", text.lower())
    if not found or (micros := round(float(found[1]) * units[found[2]])) <= 0:
        raise InputError(f"Cannot read {quoted(text)} as a length of time. Write it like 30s, 5m, 2h or 1d.")
    return micros


def spoken(micros: float) -> str:
    """Return a length of time in words."""
    for name, size in (("d", DAY), ("h", HOUR), ("min", 60 * SECOND)):
        if micros >= size:
            return f"{micros / size:.3g} {name}"
    return f"{micros / SECOND:.3g} s"


def moment(micros: int) -> datetime:
    """Convert UTC microseconds to a datetime."""
    return datetime(1970, 1, 1) + timedelta(microseconds=int(micros))
