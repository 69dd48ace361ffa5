"""Time zones by the names that people give them, and the hour that a zone's clocks repeat."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from finsoc_engine.arrays import Array
from finsoc_engine.errors import InputError
from finsoc_replays.logs.parsing.advice import OptionSpeller
from finsoc_replays.logs.parsing.cells import quoted, tidy

MINUTE = 60 * 10**6
MAX_STEP = 180 * MINUTE  # rows further than this from a repeated hour say nothing about it
MAX_OWN_DISORDER, MAX_FILE_DISORDER = MINUTE, 10 * MINUTE  # going back by less is no change of the clocks

# Hours ahead of UTC. CST, IST and the like are left out, since each stands for several zones.
_ALL_YEAR = {"z": 0, "utc": 0, "gmt": 0, "hkt": 8, "sgt": 8, "jst": 9, "kst": 9, "msk": 3}
_SEASONAL = {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "bst": 1, "cet": 1}
_SEASONAL |= {"cest": 2, "eet": 2, "eest": 3, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13}
_REGIONS = {"et": "America/New_York", "eastern": "America/New_York", "ct": "America/Chicago"}
_REGIONS |= {"pt": "America/Los_Angeles", "pacific": "America/Los_Angeles", "beijing": "Asia/Shanghai"}
_OFFSET = re.compile(r"(?:utc|gmt)? ?([-+−]) ?([01]?\d)(?::?([0-5]\d))?")
_IN_HEADER = re.compile(r"[(\[]([^)\]]+)|[ _]((?:utc|gmt)?[-+]\d[\d:]*|[a-z]+/[\w/]+|[a-z]+)$", re.IGNORECASE)
_ZONE_LIKE = re.compile(r"(?i:\b(?:[a-z]{1,2}[sd]t|(?:utc|gmt)\W*\d.*)\b|(?<!local)(?<!unix)(?<!epoch) time$)")
_NO_ZONES = {"at", "date", "time", "timestamp", "ts", "last", "cast", "test", "post", "list"}


@cache
def _regions() -> dict[str, str]:
    """IANA names by their lower case, and by their cities."""
    names = sorted(name for name in available_timezones() if "/" in name)
    cities = {
        name.rpartition("/")[2].replace("_", " ").lower(): name for name in names if name.startswith(("A", "Eur"))
    }
    return cities | {name.lower(): name for name in names} | _REGIONS


@cache
def _abbreviations(zone: str) -> dict[str, int]:
    seasons = (datetime(2025, month, 15, tzinfo=ZoneInfo(zone)) for month in (1, 7))
    return {
        f"{day:%Z}".lower(): int((day.replace(tzinfo=ZoneInfo("UTC")) - day).total_seconds()) // 60 for day in seasons
    }


def zone_named(name: str, given: str | None = None) -> int | str | None:
    """Minutes ahead of UTC, or an IANA name, or None. The user's zone, `given`, settles its own abbreviations."""
    name = name.strip().lower()
    if found := _OFFSET.fullmatch(name):
        return (int(found[2]) * 60 + int(found[3] or 0)) * (1 if found[1] == "+" else -1)
    if given and name in _abbreviations(given):
        return _abbreviations(given)[name]
    if (hours := (_ALL_YEAR | _SEASONAL).get(name)) is not None:
        return hours * 60
    return _regions().get(name.removesuffix(" time"))


def zone_of_header(header: str, given: str | None, where: str, spell: OptionSpeller | None) -> str | None:
    """The zone that a column's header names, as Arrow spells it. One that is unclear needs `given`."""
    for found in _IN_HEADER.finditer(tidy(header[:200])):
        if (text := found[1] or found[2]).lower() in _NO_ZONES:
            continue
        for name in text, *re.split(r"[,;] ?| ", text):
            # A header that says EST often stands above summer times too.
            if name.lower() not in _SEASONAL and (zone := zone_named(name)) is not None:
                return zone if isinstance(zone, str) else _offset_name(zone)
        unclear = text.lower() in _SEASONAL or _ZONE_LIKE.search(text)
        if unclear and not given:
            example = spell("timezone", "America/New_York") if spell else "the header 'time [America/New_York]'"
            raise InputError(
                f"In {where}, the header {quoted(header)} does not settle the time zone. Name it, as in {example}."
            )
    return None


def _offset_name(minutes: int) -> str:
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}" if minutes else "UTC"


def to_utc(clocks: Array, zone: str, later: bool = False) -> Array:
    """Microseconds on a zone's clocks, in UTC. A time that the clocks show twice is the earlier, unless `later`."""
    local = pa.array(clocks, pa.timestamp("us"))
    times = pc.assume_timezone(local, zone, ambiguous="latest" if later else "earliest", nonexistent="latest")
    return np.asarray(times.cast(pa.int64()))


@cache
def _repeats(zone: str, year: int) -> list[tuple[int, int]]:
    """The start and end of each stretch that the zone's clocks show twice, in a year counted from 1970."""
    start, end = np.array([year, year + 1], "datetime64[Y]").astype("datetime64[us]").astype(np.int64)
    grid = np.arange(start, end, 15 * MINUTE)
    twice = to_utc(grid, zone, later=True) != to_utc(grid, zone)
    edges = start + np.flatnonzero(np.diff(twice, prepend=False, append=False)) * 15 * MINUTE
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


def near_repeats(clocks: Array, zone: str) -> list[tuple[tuple[int, int], Array]]:
    """Each repeated stretch that some of these times lie in or near, with their places."""
    first, last = np.array([clocks.min(), clocks.max()], "datetime64[us]").astype("datetime64[Y]").astype(int)
    repeats = (repeat for year in range(first, last + 1) for repeat in _repeats(zone, year))
    near = ((span, np.flatnonzero((clocks >= span[0] - MAX_STEP) & (clocks < span[1] + MAX_STEP))) for span in repeats)
    return [(span, places) for span, places in near if len(places)]


@dataclass(frozen=True)
class _Seen:
    clock: int
    direction: int  # 1 where the oldest row comes first, -1 where the newest does
    again: bool = False  # the file has reached the hour's other pass
    step: int | None = None  # the real time since the row before, of the same series


class RepeatedHour:
    """Tells the two passes of one repeated hour apart, from the rows above alone.

    A series is one agent's rows on one asset. Its own order and cadence decide where they can; else the file's order.
    """

    def __init__(self, start: int, end: int, direction: int = 1) -> None:
        self._start, self._end, self._direction = start, end, direction
        self._series: dict[Hashable, _Seen] = {}
        self._above: _Seen | None = None

    def later(self, clocks: Iterable[int], series: Iterable[Hashable]) -> list[bool]:
        """For each of the next rows, whether it lies in the second pass."""
        return [self._next(clock, key) for clock, key in zip(clocks, series, strict=True)]

    def _next(self, clock: int, key: Hashable) -> bool:
        own, inside = self._series.get(key), self._start <= clock < self._end
        if inside:
            direction = known.direction if (known := own or self._above) else self._direction
            again = self._is_again(clock, own, direction)
        else:
            direction, again = 1 if clock < self._start else -1, False
        step = own.step if own else None
        if own and (passed := (clock - own.clock) * direction + (again - own.again) * (self._end - self._start)) > 0:
            step = passed
        self._above = self._series[key] = _Seen(clock, direction, again, step)
        return inside and again == (direction > 0)

    def _is_again(self, clock: int, own: _Seen | None, direction: int) -> bool:
        length, above = self._end - self._start, self._above
        if own:
            ahead = (clock - own.clock) * direction
            if own.again or ahead < -MAX_OWN_DISORDER:
                return True
            if ahead <= 0:  # the same time twice: an hour later in an hourly series, else a second order
                return own.step is None or abs(own.step - length) < length / 4
            for again in False, True:
                if own.step and abs(ahead + again * length - own.step) <= own.step / 10:
                    return again
        if above is None or not self._start <= above.clock < self._end:
            return False
        went_back = (clock - above.clock) * direction < -MAX_FILE_DISORDER
        return not went_back if above.again else went_back and own is not None
