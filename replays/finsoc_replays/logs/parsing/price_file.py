"""A user's price file: a time and a price on each row, and an asset where it has several."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from finsoc_engine.arrays import Array, grouped
from finsoc_engine.errors import InputError
from finsoc_replays.logs.parsing.cells import blank, column_of, distinct, header_of, quoted, tidy
from finsoc_replays.logs.parsing.daily_bars import starts_day, written_clocks
from finsoc_replays.logs.parsing.fields import Fields
from finsoc_replays.logs.parsing.numbers import NumberReader
from finsoc_replays.logs.parsing.streams import chunks_of
from finsoc_replays.logs.parsing.tables import TableFile, TextTable
from finsoc_replays.logs.parsing.times import NO_TIME, TimeReader, has_clock, with_date
from finsoc_replays.logs.parsing.yfinance import HEAD_BYTES, row_per_ticker

TIME_NAMES = ("timestamp", "datetime", "ts", "created_at", "date", "day")
ASSET_NAMES = ("ticker", "symbol", "instrument")
FIELDS = Fields(
    {
        "time": TIME_NAMES,
        "date": (),
        "price": ("adj close", "adjusted close", "close", "close/last", "closing price", "last", "value"),
        "open": ("opening price",),
        "asset": ASSET_NAMES,
    },
    required=(("time",), ("price",)),
)


@dataclass(frozen=True)
class Prices:
    """By asset, rising times in UTC microseconds and their prices. The asset "" stands for the whole market."""

    series: dict[str, tuple[Array, Array]]
    skipped: int = 0  # rows without a readable time or a positive price
    first_skipped: int | None = None
    daily: dict[str, Array] = field(default_factory=dict)  # which prices are a day's close, dated at the day's start
    opens: dict[str, Array] = field(default_factory=dict)  # the prices, with the open for each bar within a day


def read_prices(path: Path, times: TimeReader | None = None, numbers: NumberReader | None = None) -> Prices:
    """Read a price file in any table format."""
    chunks = chunks_of(path, str(path))
    head = next(chunks, b"")
    if row_per_ticker(head[:HEAD_BYTES]):
        return prices_in(b"".join([head, *chunks, b"\n"]), str(path), times, numbers)
    return prices_of(TableFile(path, FIELDS).batches(), str(path), times, numbers)


def prices_in(text: bytes, where: str, times: TimeReader | None, numbers: NumberReader | None) -> Prices:
    """Return the prices in the whole lines of a text file."""
    rows = TextTable(FIELDS, where).feed(row_per_ticker(text) or text)
    return prices_of([] if rows is None else [rows], where, times, numbers)


def prices_of(
    batches: Iterable[pa.Table],
    where: str,
    times: TimeReader | None = None,
    numbers: NumberReader | None = None,
) -> Prices:
    """Build prices from batches that have `time`, `price` and perhaps `asset`."""
    tables = [rows for rows in batches if len(rows)]
    if not tables:
        raise InputError(f"{where} has no prices.")
    rows = with_date(pa.concat_tables(tables, promote_options="default"))
    time = (times or TimeReader()).read(column_of(rows, "time"), where, rows, whole=True)
    numbers = numbers or NumberReader()
    numbers.expect(tables[0])
    price = numbers.read(column_of(rows, "price"), where).values
    usable = (time != NO_TIME) & (price > 0) & column_of(rows, "problem").is_null().to_numpy(False)
    skipped = np.flatnonzero(~usable)
    skipped = skipped[~blank(rows.take(skipped))]
    if not usable.any():
        first = rows.slice(skipped[0] if len(skipped) else 0, 1).to_pylist()[0]
        cells = f"{quoted(first['time'] or '')} and {quoted(first['price'] or '')}"
        raise InputError(f"{where} has no row with a readable time and a positive price. One has {cells}.")

    texts, asset = distinct(column_of(rows, "asset"))
    names, same = np.unique([tidy(text).upper() for text in texts], return_inverse=True)
    order = np.flatnonzero(usable)[np.argsort(time[usable], kind="stable")]
    groups = {str(names[number]): order[places] for number, places in grouped(same[asset][order]).items()}
    series = {name: (time[group], price[group]) for name, group in groups.items()}
    for name, (when, values) in series.items():
        if (twice := np.flatnonzero((np.diff(when) == 0) & (np.diff(values) != 0))).size:
            at = when[twice[0]].astype("datetime64[us]").item()
            raise InputError(f"{where} has two different prices for {name or 'the time'} {at}. Keep one.")
    first_skipped = column_of(rows, "row")[int(skipped[0])].as_py() if len(skipped) else None
    dated = ~has_clock(column_of(rows, "time"))
    daily = {name: dated[group] for name, group in groups.items()}
    if "clos" in header_of(tables[0], "price").lower() and not dated.all():
        written = written_clocks(column_of(rows, "time"), time)
        daily = {name: daily[name] | starts_day(time[group], written[group]) for name, group in groups.items()}
    opens = {}
    if "open" in rows.column_names and not all(days.all() for days in daily.values()):
        # A bar's time may be its start, when its close is not yet known.
        opened = numbers.read(column_of(rows, "open"), where).values
        opened = np.where(opened > 0, opened, np.nan)
        opens = {name: np.where(daily[name], price[group], opened[group]) for name, group in groups.items()}
    return Prices(series, len(skipped), first_skipped, daily, opens)
