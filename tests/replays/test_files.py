"""Dates, numbers and price files as people write them."""

import numpy as np
import pyarrow as pa
import pytest

from finsoc_engine import InputError
from finsoc_replays.logs.parsing.numbers import NumberReader
from finsoc_replays.logs.parsing.price_file import read_prices
from finsoc_replays.logs.parsing.times import NO_TIME, TimeReader, moment


def times(*texts, **how):
    read = TimeReader(**how).read(pa.array(texts), "the log")
    return [None if one == NO_TIME else str(moment(one)) for one in read]


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-13T14:30:00",
        "2026-03-13 14:30",
        "2026-03-13T14:30:00.000000000Z",
        "2026-03-13T20:00:00+05:30",
        "2026-03-13 09:30:00 -0500",
        "2026-03-13 10:30:00 EDT",
        "2026-03-13 14:30:00,000",
        "2026/3/13 14:30:00 UTC",
        "13.03.2026 14:30",
        "13/03/26 14:30",
        "3/13/2026 2:30:00 PM",
        "March 13th, 2026 at 2:30 p.m.",
        "Fri, 13 Mar 2026 14:30:00 GMT",
        "Fri Mar 13 2026 15:30:00 GMT+0100 (Central European Time)",
        "13-Mar-26 14:30",
        "2026年3月13日 14:30",
        "20260313T143000Z",
        "20260313143000",
        "20260313-1430Z",
        "20260313-14:30:00.000",
        "2026-03-13-14:30:00",
        "2026-03-13_14-30-00",
        "13/Mar/2026:15:30:00 +0100",
        "Fri Mar 13 14:30:00 2026",
        "Fri 13 Mar 10:30:00 AM EDT 2026",
        "1773412200",
        "1773412200000",
        " 1773412200.0 ",
        "46094.604166667",
    ],
)
def test_every_spelling_is_the_same_instant(text):
    assert times(text) == ["2026-03-13 14:30:00"]
    assert times("2026-01-01", text, None, "soon") == ["2026-01-01 00:00:00", "2026-03-13 14:30:00", None, None]


@pytest.mark.parametrize("text", ["2026-02-30", "14:30", "7", "2026-03-13 25:00", "2026-03-13 14:30 IST", "13/13/26"])
def test_what_is_no_time_is_not_guessed(text):
    assert times(text) == [None]


@pytest.mark.parametrize(
    "text",
    ["13.03.2026 14:30:07,25", "3/13/2026 2:30:07.2500000 PM", "20260313T153007.25+0100", "2026-03-13T14:30:07.25"],
)
def test_a_fraction_of_a_second_is_kept(text):
    assert times(text, "N/A") == ["2026-03-13 14:30:07.250000", None]


def test_midnight_and_noon():
    assert times("3/13/2026 12:05 AM", "3/13/2026 12:05 PM") == ["2026-03-13 00:05:00", "2026-03-13 12:05:00"]


def test_day_and_month_are_settled_by_another_date_or_by_the_user():
    assert times("01/02/2026", "13/02/2026")[0] == "2026-02-01 00:00:00"
    assert times("01/02/2026", "02/13/2026")[0] == times("01/02/2026", order="mdy")[0] == "2026-01-02 00:00:00"
    assert times("01.04.2026", "03/13/2026", "01/04/2026", "14.04.2026")[::2] == [
        "2026-04-01 00:00:00",
        "2026-01-04 00:00:00",
    ]
    with pytest.raises(InputError, match="may have the day or the month first"):
        times("03/13/2026", "01.04.2026")
    with pytest.raises(InputError, match="'01/02/2026' may have the day or the month first"):
        times("01/02/2026")


@pytest.mark.parametrize("dates", [("03/13/2026", "14/03/2026"), ("14/03/2026", "03/13/2026")])
def test_dates_in_both_orders_are_refused_unless_the_user_chooses_one(dates):
    with pytest.raises(InputError, match=f"'{dates[1]}' has the (day|month) first, and other dates have the"):
        times("03/04/2026", *dates)
    assert times("03/04/2026", *dates, order="dmy").count(None) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2026-03-13,100\n2026-03-14,101\n", "no header .* looks like data"),
        ("date close\n2026-03-13 100\n", "'date close' is a single cell"),
        ("<!DOCTYPE html>\n<p>Not found</p>\n", "is a single cell"),
        ("{'date': '2026-03-13', 'close': 100}\n", "is not plain JSON"),
        ("Export, March\nTag,Erster,Letzter\n2026-03-13,1,2\n", "Its columns are: 'Tag', 'Erster'"),
    ],
)
def test_a_file_without_a_header_is_not_said_to_lack_one_column(tmp_path, text, cause):
    (tmp_path / "prices.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_prices(tmp_path / "prices.csv")


def test_invisible_characters_in_a_header_do_not_matter(tmp_path):
    (tmp_path / "prices.csv").write_text("\ufeff\ufeffdate,close\u200b\n2026-03-13,100\n")
    assert read_prices(tmp_path / "prices.csv").series[""][1].tolist() == [100]


def test_a_time_zone_applies_only_to_times_without_one():
    read = times("2026-01-05 09:30", "2026-07-06 09:30", "2026-07-06 09:30Z", zone="America/New_York")
    assert [text[11:16] for text in read] == ["14:30", "13:30", "09:30"]


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1,234.5", "$1,234", "12 USD", "-3", "1e3"], [1234.5, 1234, 12, -3, 1000]),
        (["1.234,5", "1.234", "0,5", "1 234,5 €", "1,234"], [1234.5, 1234, 0.5, 1234.5, 1.234]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["80%", "8/10", "1'234.5", "１２"], [0.8, 0.8, 1234.5, 12]),
        (["n/a", "", "about 3", "1.2.3", "inf"], [np.nan] * 5),
    ],
)
def test_numbers(texts, values):
    np.testing.assert_allclose(NumberReader().read(pa.array(texts), "the log").values, values)


def test_a_number_that_reads_two_ways_is_not_guessed():
    with pytest.raises(InputError, match="'1,234' may have a decimal mark or a thousands mark"):
        NumberReader().read(pa.array(["1,234", "17"]), "the log")


def test_a_downloaded_price_file(tmp_path):
    file = tmp_path / "prices.csv"
    file.write_text("Export\n\nDate;Open;Close\n14.03.2026;1;1.010,5\n13.03.2026;1;1.000\n15.03.2026;1;null\n;;\n")
    prices = read_prices(file)
    assert prices.series[""][1].tolist() == [1000, 1010.5]
    assert (prices.skipped, prices.first_skipped) == (1, 6)


def test_two_prices_for_one_time_are_refused(tmp_path):
    file = tmp_path / "prices.csv"
    file.write_text("date,name,price\n2026-03-13,a,1\n2026-03-13,b,2\n")
    with pytest.raises(InputError, match="two different prices"):
        read_prices(file)
