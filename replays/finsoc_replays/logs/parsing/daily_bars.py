"""Which bars of a price file are a day's close that is dated at the day's start, and so not yet known then."""

import re

import numpy as np
import pyarrow.compute as pc

from finsoc_engine.arrays import Array, Bools
from finsoc_replays.logs.parsing.cells import Column, as_text, distinct
from finsoc_replays.logs.parsing.times import DAY, HOUR

MINUTE = HOUR // 60
MIN_GAP = 20 * HOUR  # between daily bars
LOCAL_CLOSE = 12 * HOUR  # on a market's own clock, no session ends earlier
UTC_CLOSE = 15 * HOUR  # until then a time in UTC may be midnight in America or Japan, or an open in New York
UTC_MIDNIGHTS = (37 * HOUR // 2, 22 * HOUR, 23 * HOUR)  # in India and Europe
SUNDAY = 3  # days from 1 January 1970
_CLOCK = r"(?i)(?:[ T]|^)(?P<clock>\d\d?:\d\d(?::\d\d)?(?: ?[AP]M)?)"


def written_clocks(column: Column, time: Array) -> Array:
    """Return each cell's time of day as it is written, or else that of its `time` in UTC, in microseconds."""
    found: Column = pc.extract_regex(as_text(column), _CLOCK)
    texts, places = distinct(pc.struct_field(found, "clock"))
    clocks = np.array([_clock(text) for text in texts], np.int64).take(places)
    return np.where(clocks < 0, time % DAY, clocks)


def starts_day(time: Array, written: Array) -> Bools:
    """Return which closes of a series are dated before they can be known, given rising times and `written_clocks`."""
    utc = time % DAY
    is_midnight = np.logical_and.accumulate((written == 0) | (utc == 0))
    gaps = np.diff(time)
    is_daily = np.logical_and.accumulate(np.append(gaps[:1] if len(gaps) else 0, gaps) >= MIN_GAP)
    # Midnight in Asia is the evening before in UTC, so Monday's falls on a Sunday.
    is_eve = np.logical_or.accumulate(time // DAY % 7 == SUNDAY) & (utc % HOUR == 0)
    in_utc = (utc <= UTC_CLOSE) | np.isin(utc, UTC_MIDNIGHTS) | is_eve
    is_early = np.where(written // MINUTE == utc // MINUTE, in_utc, written < LOCAL_CLOSE)
    return np.asarray(is_midnight | (is_daily & is_early))


def _clock(text: str) -> int:
    if not text:
        return -1
    hour, minute, second = [*map(int, re.findall(r"\d+", text)), 0][:3]
    if text[-1] in "mM":
        hour = hour % 12 + 12 * (text[-2] in "pP")
    return hour * HOUR + minute * MINUTE + second * MINUTE // 60
