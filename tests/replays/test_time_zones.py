"""Named zones, zones in headers, and the hour that clocks repeat."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from finsoc_engine import InputError
from finsoc_replays.logs.parsing.price_file import read_prices
from finsoc_replays.logs.parsing.times import NO_TIME, TimeReader, moment


def stored_times(store):
    return [f"{time:%H:%M}" for time in store.sql("FROM turns WHERE asset IS NULL ORDER BY turn")["time"].to_pylist()]


@pytest.mark.parametrize(
    ("written", "utc"),
    [
        ("12:00:00 (CEST)", "10:00"),
        ("12:00:00.250[Asia/Kolkata]", "06:30"),
        ("12:00:00+09:00[Asia/Seoul]", "03:00"),
        ("12:00:00Z[UTC]", "12:00"),
        ("12:00 America/Argentina/Buenos_Aires", "15:00"),
        ("12:00 America/New_York", "16:00"),
        ("1:00 PM America/New_York", "17:00"),
        ("1:00 PM ET", "17:00"),
        ("12:00 (UTC+5:30)", "06:30"),
        ("12:00 GMT-3", "15:00"),
        ("12:00:00 +0800 CST", "04:00"),
        ("12:00 CST (Asia/Shanghai)", "04:00"),
        ("12:00 CST", None),
        ("12:00 (IST)", None),
        ("12:00 [Mars/Olympus]", None),
    ],
)
def test_a_cell_is_read_in_its_zone_or_not_at_all(written, utc):
    [time] = TimeReader(zone="Europe/London").read(pa.array([f"2026-08-12 {written}"]), "the log")
    assert (None if time == NO_TIME else f"{moment(time):%H:%M}") == utc


@pytest.mark.parametrize(("zone", "hour"), [("America/Chicago", 18), ("Asia/Shanghai", 4)])
def test_the_users_zone_settles_its_own_abbreviation(zone, hour):
    assert moment(TimeReader(zone=zone).read(pa.array(["2026-01-12 12:00 CST"]), "the log")[0]).hour == hour


@pytest.mark.parametrize("written", ["20260812;123000", "2026-08-12;12:30:00"])
def test_a_semicolon_may_part_date_and_time(written):
    assert str(moment(TimeReader().read(pa.array([written]), "the log")[0])) == "2026-08-12 12:30:00"


@pytest.mark.parametrize(
    ("header", "utc"),
    [("Time (UTC-3)", "15:00"), ("time [Europe/Berlin]", "10:00"), ("Date (ET)", "16:00"), ("time (local)", "03:00")],
)
def test_a_header_names_the_zone_of_a_log_and_of_prices(imported, store, tmp_path, header, utc):
    imported(f"{header},agent,action\n2026-08-12 12:00,a,buy\n", timezone="Asia/Tokyo")
    (tmp_path / "prices.csv").write_text(f"{header},price\n2026-08-12 12:00,5\n")
    times, _ = read_prices(tmp_path / "prices.csv", TimeReader(zone="Asia/Tokyo")).series[""]
    assert stored_times(store) == [f"{moment(times[0]):%H:%M}"] == [utc]


@pytest.mark.parametrize("header", ["Time (CST)", "Time (EST)", "Time (exchange time)"])
def test_an_unclear_header_asks_for_the_zone(imported, store, header):
    log = f"{header},agent,action\n2026-08-12 12:00,a,buy\n"
    with pytest.raises(InputError, match='timezone="America/New_York"'):
        imported(log)
    imported(log, timezone="America/Chicago")
    assert stored_times(store) == ["17:00"]


@pytest.mark.parametrize("order", ["time", "agent", "newest first", "one agent lags"])
@pytest.mark.parametrize("minutes", [1, 20, 30, 60, 90])
@pytest.mark.parametrize(("zone", "change"), [("Europe/Berlin", (10, 25, 1)), ("America/Denver", (11, 1, 8))])
def test_the_repeated_hour_is_told_from_the_order_of_rows_however_they_are_cut(zone, change, minutes, order):
    start = datetime(2026, *change, tzinfo=UTC) - timedelta(hours=5)
    rows = [
        (start + timedelta(minutes=step, seconds=7 * place), agent, asset)
        for step in range(0, 540, minutes)
        for place, agent in enumerate("abc")
        for asset in "XY"
    ]
    if order == "one agent lags":
        rows.sort(key=lambda row: row[0] + timedelta(minutes=3 * minutes if row[1] == "b" else 0))
    elif order != "time":
        rows = sorted(rows, key=lambda row: row[1]) if order == "agent" else rows[::-1]
    times, agents, assets = zip(*rows, strict=True)
    clocks = [f"{time.astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M:%S}" for time in times]
    table = pa.table({"time": clocks, "agent": agents, "asset": assets})
    for count in (0, 20):
        reader, edges = TimeReader(zone=zone), sorted(random.Random(minutes).sample(range(1, len(rows)), count))
        batches = (table[start:end] for start, end in zip([0, *edges], [*edges, len(rows)], strict=True))
        read = [time for rows in batches for time in reader.read(rows["time"].chunk(0), "the log", rows)]
        assert [moment(time).replace(tzinfo=UTC) for time in read] == list(times)


def test_a_second_order_at_the_same_time_is_not_an_hour_later():
    clocks = pa.array([f"2026-10-25 {clock}" for clock in ("01:45", "02:00", "02:00", "02:15")])
    read = TimeReader(zone="Europe/Berlin").read(clocks, "the log")
    assert [f"{moment(time):%H:%M}" for time in read] == ["23:45", "00:00", "00:00", "00:15"]


@pytest.mark.parametrize("step", [1, -1])
def test_a_log_and_its_prices_pass_through_the_repeated_hour(imported, store, tmp_path, step):
    clocks = [f"2026-10-25 {clock}" for clock in ("01:40", "02:00", "02:20", "02:40", "02:00", "02:20", "02:40")]
    prices = [f"{clock},{50 + number}\n" for number, clock in enumerate(clocks)]
    (tmp_path / "prices.csv").write_text("time,price\n" + "".join(prices[::step]))
    log = "time,agent,action\n" + "".join(f"{clock},{agent},buy\n" for clock in clocks for agent in "ab")
    imported(log, prices=tmp_path / "prices.csv", timezone="Europe/Berlin")
    assert store.sql("FROM turns ORDER BY turn")["price"].to_pylist() == list(range(50, 57))


def test_another_columns_point_does_not_settle_thousands_in_a_file_with_semicolons(imported, store):
    log = "turn;agent;action;confidence;price\n1;a;buy;0.65;42.500\n"
    with pytest.raises(InputError, match='decimal="comma"'):
        imported(log)
    imported(log, decimal="comma")
    assert store.sql("FROM turns")["price"].to_pylist() == [42_500]
