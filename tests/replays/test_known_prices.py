"""A turn gets only prices that were known when it began."""

import json
import random

import numpy as np
import pyarrow as pa
import pytest

from finsoc_replays.logs.importing import import_log
from finsoc_replays.logs.parsing.price_file import prices_in, prices_of, read_prices
from finsoc_replays.logs.price_feed import PriceFeed
from finsoc_replays.logs.price_lookup import PriceLookup


@pytest.fixture
def priced(imported, store, tmp_path):
    def prices_of_turns(times, prices, **how):
        (tmp_path / "prices.csv").write_text(prices)
        log = "turn,time,agent,action\n" + "".join(f"{turn},{time},a,buy\n" for turn, time in enumerate(times))
        run = imported(log, prices=tmp_path / "prices.csv", **how).run
        return store.sql("FROM turns WHERE run = ? ORDER BY turn", [run])["price"].to_pylist()

    return prices_of_turns


@pytest.mark.parametrize("clock", ["", " 00:00:00", " 00:00:00+02:00"])
def test_a_days_close_is_known_to_a_time_of_day_only_after_that_day(priced, clock):
    closes = "date,close\n" + "".join(f"2026-06-0{day}{clock},{day}\n" for day in (1, 2, 3))
    times = ["2026-06-01 15:00", "2026-06-02 00:00", "2026-06-02 15:00", "2026-06-03 09:00", "2026-06-04 09:00"]
    assert priced(times, closes) == [None, 1, 1, 2, 3]
    assert priced(["2026-06-01", "2026-06-02"], closes) == [1, 2]


@pytest.mark.parametrize(
    ("clock", "waits"),
    [(clock, True) for clock in ("05:00:00+00:00", "14:30Z", "15:00Z", "22:00Z", "09:30-04:00", "12:00 AM -04:00")]
    + [(clock, False) for clock in ("16:00-04:00", "20:00Z", "15:00+09:00", "4:00 PM", "23:59:59")],
)
def test_a_daily_close_waits_a_day_unless_its_time_can_be_a_sessions_end(clock, waits):
    text = "date,close\n" + "".join(f"2026-06-0{day} {clock},{day}\n" for day in (1, 2, 3))
    series = PriceLookup(prices_in(text.encode(), "the prices", None, None)).of("")
    assert series.at(series.time[1:] + 1, True).tolist() == ([1, 2] if waits else [2, 3])


def test_closes_on_sunday_evening_are_mondays_and_hourly_ones_never_wait():
    def daily(*times):
        text = "date,close\n" + "".join(f"2026-06-{time}:00Z,1\n" for time in times)
        return prices_in(text.encode(), "the prices", None, None).daily[""].tolist()

    assert daily("07 16", "08 16") == [True, True]
    assert daily("01 09", "01 10", "02 09") == [False] * 3


@pytest.mark.parametrize("by_ticker", [False, True])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_the_layout_of_yfinance_is_read(tmp_path, by_ticker, end):
    headers = ["Price,Close,Close,Open,Open,Volume", "Ticker,X,Y,X,Y,X"][:: -1 if by_ticker else 1]
    (file := tmp_path / "y.csv").write_text(
        end.join([*headers, "Date,,,,,", "2026-06-01,1,,9,,7", "2026-06-02,2,3,9,9,7"])
    )
    prices = read_prices(file)
    assert ({name: price.tolist() for name, (_, price) in prices.series.items()}, prices.skipped) == (
        {"X": [1, 2], "Y": [3]},
        0,
    )


@pytest.mark.parametrize(
    "text",
    [
        "Price;Close;Open\nTicker;X;X\nDate;;\n2026-06-01;1200,5;9\n",
        '\ufeff"Price","Close","Open"\n"Ticker","X","X"\n"Date","",""\n"2026-06-01","1,200.50","9"\n',
        "Prices of X\n\nPrice \tClose \tOpen\n\t\t\nTicker\t X\t X\nDate\n2026-06-01\t1200.5\t9",
    ],
)
def test_the_layout_of_yfinance_is_read_as_a_spreadsheet_saves_it(tmp_path, text):
    (file := tmp_path / "y.csv").write_text(text, "utf-8")
    assert {name: price.tolist() for name, (_, price) in read_prices(file).series.items()} == {"X": [1200.5]}


def test_a_bar_within_a_day_gives_its_open(priced):
    bars = "time,open,close\n2026-06-01 10:00,20,21\n2026-06-01 11:00,21.5,9\n"
    assert priced(["2026-06-01 10:00", "2026-06-01 11:30"], bars) == [20, 21.5]


def test_a_price_from_between_a_turns_answers_is_not_used(imported, store, tmp_path):
    (tmp_path / "prices.csv").write_text("time,price\n2026-06-01 10:00,20\n2026-06-01 10:02,9\n")
    log = "turn,time,agent,action\n1,2026-06-01 10:01,a,buy\n1,2026-06-01 10:03,b,buy\n"
    imported(log, prices=tmp_path / "prices.csv")
    assert store.sql("FROM turns")["price"].to_pylist() == [20]


@pytest.mark.parametrize("seed", range(10))
def test_later_prices_change_no_earlier_turn(seed):
    chance = random.Random(seed)
    start, hour = np.datetime64("2026-06-01T00:00", "us"), np.timedelta64(1, "h")
    times = start + np.cumsum(chance.choices([1, 2, 5, 40], [8, 4, 2, 1], k=40)) * hour
    names = chance.sample(["", "X", "Y"], 3)
    assets = [chance.choice(names[: 1 + number // 12]) for number in range(40)]
    table = pa.table({"time": times, "asset": assets, "price": np.arange(40.0) + 1})

    def filled(count, until):
        turns = {"time": np.arange(start, until, hour)}
        turn = turns["turn"] = np.arange(len(turns["time"])) + 1
        rows = {"turn": turn, "asset": turn % 2, "price": np.full(len(turn), 0.5)}
        PriceFeed().fill(PriceLookup(prices_of([table[:count]], "the prices")), rows, turns, ["X", "Y"], 0)
        return turns["price"], rows["price"]

    for count in range(1, 40, 3):
        np.testing.assert_array_equal(filled(count, times[count]), filled(40, times[count]))
    assert np.nanmax(filled(40, times[-1])) > 30


def test_an_index_that_begins_later_than_a_share_is_no_crash(imported, store, tmp_path):
    days = [f"2026-06-{day:02}" for day in range(1, 29)]
    share = "".join(f"{day},X,{500 + number % 2}\n" for number, day in enumerate(days))
    index = "".join(f"{day},,{70 + number % 2 / 9}\n" for number, day in enumerate(days[16:]))
    (tmp_path / "prices.csv").write_text(f"date,asset,price\n{share}{index}")
    imported("time,agent,action\n" + "".join(f"{day},a,buy\n" for day in days), prices=tmp_path / "prices.csv")
    [found] = store.sql("SELECT min(price) AS price, max(stress) AS stress FROM turns").to_pylist()
    assert found["price"] == 70
    assert found["stress"] < 2


@pytest.fixture
def markets(tmp_path):
    """Two markets of AI-Trader, whose agents have the same names."""
    for folder, prices, symbol, date, action in (
        ("agent_data", "merged.jsonl", "ACME", "2026-01-06 11:00:00", "sell"),
        ("agent_data_crypto", "crypto/crypto_merged.jsonl", "AAA-USDT", "2026-01-06", "buy_crypto"),
    ):
        line = {"date": date, "this_action": {"action": action, "symbol": symbol}, "positions": {symbol: 1}}
        bars = {"Meta Data": {"2. Symbol": symbol}, "Time Series": {date: {"1. buy price": "7", "4. sell price": "9"}}}
        files = {f"{folder}/{agent}/position/position.jsonl": line for agent in "ab"} | {prices: bars}
        for name, content in files.items():
            (file := tmp_path / "project" / "data" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(content) + "\n")
    return tmp_path / "project"


def test_each_market_becomes_a_run_with_its_own_opening_prices(markets, finsoc, store):
    summaries = json.loads(finsoc("import", markets, "--json").out)
    found = [(store.find(summary["run"]).manifest.name, summary["buy"], summary["sell"]) for summary in summaries]
    assert found == [("ai_trader_us", 0, 2), ("ai_trader_crypto", 2, 0)]
    turns = store.sql("SELECT hour(time) AS hour, price FROM turns WHERE asset IS NULL ORDER BY time").to_pylist()
    assert turns == [{"hour": 0, "price": 7}, {"hour": 16, "price": 7}]
    assert finsoc("import", markets).out.count("already in the store") == 2


def test_import_log_never_merges_markets(markets, store):
    summary = import_log(markets, store)
    assert [(team.buy, team.sell) for team in (summary, *summary.other_teams)] == [(0, 2), (2, 0)]


@pytest.mark.parametrize(
    ("name", "counts", "causes"),
    [
        ("ai_trader_us", (167, 310, 229), {"no_trade filler": 781}),
        ("ai_trader_crypto", (14, 150, 52), {"no_trade filler": 34, "position without an order": 19}),
    ],
)
def test_the_other_markets_have_their_known_counts(shared_data, store, name, counts, causes):
    summary = import_log(shared_data / name, store)
    assert (summary.agents, summary.failed, summary.turns, summary.buy, summary.sell) == (6, 0, *counts)
    assert summary.no_opinion_causes == causes
    assert [skipped.rows for skipped in summary.unusable] == [6]
    assert f"{summary.turns} of {summary.turns} turns" in summary.how_read["prices"]
