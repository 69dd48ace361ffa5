"""A price file's bars from before and between the turns give the stress, in an import and in a live log alike."""

from itertools import pairwise

import numpy as np
import pytest

from benchmarks.price_histories import history
from benchmarks.stress_table import SESSION, minute_bars, stress_of
from finsoc_engine.arrays import stacked, take
from finsoc_engine.monitor import LogMonitor
from finsoc_replays import Recorder, import_log
from finsoc_replays.logs.parsing.price_file import Prices
from finsoc_replays.logs.price_feed import PriceFeed
from finsoc_replays.logs.price_lookup import PriceLookup
from logs_made import as_csv, stored

INDEX, BANK = history("sp500", "2004", "2009-04"), history("BAC", "2004", "2009-04")
CRISIS = INDEX.days >= np.datetime64("2008-09-12")


def answers(times, prices=None, **fields):
    return [
        {"turn": turn, "time": str(time), "agent": agent, "action": "sell", **fields}
        | ({} if prices is None else {"price": prices[turn]})
        for turn, time in enumerate(times)
        for agent in "abc"
    ]


@pytest.fixture
def price_file(tmp_path):
    def write(series):
        lines = [f"{time},{name},{price}\n" for name, one in series.items() for time, price in zip(*one, strict=True)]
        (tmp_path / "prices.csv").write_text("time,asset,price\n" + "".join(lines))
        return tmp_path / "prices.csv"

    return write


@pytest.fixture
def stress(imported, store, price_file):
    def of(rows, series, where="asset IS NULL"):
        run = imported(as_csv(rows), prices=price_file(series)).run
        return store.sql(f"FROM turns WHERE run = ? AND {where} ORDER BY turn", [run])["stress"].to_numpy()

    return of


def test_a_log_that_begins_on_the_eve_of_a_crash_has_the_stress_of_the_whole_history(stress):
    np.testing.assert_allclose(stress(answers(INDEX.days[CRISIS]), {"": INDEX}), stress_of(*INDEX)[CRISIS], rtol=1e-5)


def test_a_rarely_mentioned_asset_has_the_stress_of_its_own_bars(stress):
    days = np.flatnonzero(CRISIS)
    rows = answers(INDEX.days[days], asset="X")
    rows += [row for row in answers(INDEX.days[days], asset="BAC") if row["turn"] % 17 == 5]
    found = stress(rows, {"BAC": BANK, "X": INDEX}, "asset = 'BAC'")
    np.testing.assert_allclose(found, stress_of(*BANK)[days[5::17]], rtol=1e-5)


@pytest.mark.parametrize(("in_file", "in_log"), [("", {}), ("", {"asset": "SPX"}), ("SPX", {"asset": "SPX"})])
def test_a_logs_own_prices_continue_a_file_that_ends_before_it(stress, store, in_file, in_log):
    rows = answers(INDEX.days[CRISIS], INDEX.closes[CRISIS], **in_log)
    found = stress(rows, {in_file: (INDEX.days[~CRISIS], INDEX.closes[~CRISIS])})
    assert found[0] < 3.5 < found[1]
    assert (found >= 2).mean() > 0.95
    prices = store.sql("FROM turns WHERE asset IS NULL ORDER BY turn")["price"]
    np.testing.assert_allclose(prices, INDEX.closes[CRISIS], rtol=1e-6)


def test_daily_closes_give_hourly_turns_the_stress_of_the_day_before(stress):
    days = np.flatnonzero(CRISIS)[:8]
    hours = INDEX.days[days, None] + np.timedelta64(60, "m") * np.arange(14, 21)
    found = stress(answers(hours.ravel()), {"": INDEX})
    np.testing.assert_allclose(found, stress_of(*INDEX)[days - 1].repeat(7), rtol=1e-5)


def test_minute_bars_after_daily_ones_give_daily_turns_their_stress(stress):
    times, prices = minute_bars(0, 0.01, np.repeat([1, 1, 1, 5], SESSION).reshape(4, -1))
    calm = history("sp500", "2004", "2007")
    days = np.busday_offset("2026-01-05", np.arange(-len(calm.days), 0))
    bars = [*map(str, days), *map(str, times.ravel())], [*calm.closes * 100 / calm.closes[-1], *prices.ravel()]
    assert (stress(answers(times[:, 200]), {"": bars}) >= 2).tolist() == [False, False, False, True]


def test_a_split_in_the_history_is_no_stress_and_is_not_reported(imported, store, price_file):
    calm = history("sp500", "2005", "2005-07")
    prices = price_file({"X": (calm.days, calm.closes / np.where(np.arange(len(calm.days)) < 100, 1, 4))})
    summary = imported(as_csv(answers(calm.days[102:], asset="X")), prices=prices)
    assert max(store.sql("FROM turns")["stress"].to_pylist()) < 2
    assert "split" not in str(summary)


def test_a_recorder_stores_what_an_import_does(imported, store, price_file):
    days, prices = INDEX.days[CRISIS][:20] + np.timedelta64(900, "m"), price_file({"": INDEX, "BAC": BANK})
    rows = answers(days, BANK.closes[CRISIS], asset="BAC")[15::3] + answers(days, asset="X")
    rows.sort(key=lambda row: row["turn"])
    with Recorder("live", store=store, prices=prices) as recorder:
        for row in rows:
            recorder.record(**row)
            if row["agent"] == "c":
                recorder.flush()
    live = stored(store, store.find("latest").id)
    assert live == stored(store, imported(as_csv([{"price": None} | row for row in rows]), prices=prices).run)


@pytest.mark.parametrize("seed", range(3))
def test_turn_by_turn_with_a_growing_file_gives_what_all_at_once_does(seed):
    rng, hour, names = np.random.default_rng(seed), 3600 * 10**6, ["X", "Y", "Z"]
    begun, series = (500 + rng.choice([1, 3, 24], 30).cumsum()) * hour, {}
    for name in ("", "X", "Y"):
        time = (rng.choice([0, 200, 520]) + rng.choice([1, 2, 30], rng.choice([60, 150])).cumsum()) * hour
        series[name] = time, 100 * np.exp(rng.normal(0, 0.004, len(time)).cumsum())
    daily = {name: bool(rng.integers(2)) for name in series}
    turn, asset, agent = np.nonzero((rng.random((30, 3, 1)) < [[0.6], [0.3], [1]]).repeat(3, axis=2))
    own = 100 + rng.normal(size=(30, 3)).round()[turn, asset]
    rows = {"turn": turn + 1, "asset": asset, "agent": agent, "status": 0 * turn, "stance": agent - 1, "price": own}

    def read(edges):
        feed, monitor, found = PriceFeed(), LogMonitor(), []
        for start, stop in pairwise(edges):
            known = {name: (t[t <= begun[stop - 1]], p[t <= begun[stop - 1]]) for name, (t, p) in series.items()}
            known = {name: one for name, one in known.items() if len(one[0])} | {"far": ([2**60], [1.0])}
            known = {name: tuple(map(np.array, one)) for name, one in known.items()}
            days = {name: np.full(len(time), daily.get(name, False)) for name, (time, _) in known.items()}
            turns = {"turn": np.arange(start, stop) + 1, "time": begun[start:stop].view("datetime64[us]")}
            part = take(rows, np.flatnonzero((turn >= start) & (turn < stop)))
            bars = feed.fill(PriceLookup(Prices(known, daily=days)), part, turns, names, 0)
            found.append(monitor.read(part, turns, bars)["turns"])
        found = stacked(found)
        order = np.lexsort([np.ma.getdata(found["asset"]), found["turn"]])
        return found["stress"][order], found["price"][order]

    whole = read([0, 30])
    np.testing.assert_allclose(read(range(31)), whole, rtol=1e-12)
    assert not np.isnan(whole[0]).all()


def test_the_fall_of_10_october_2025_shows_in_the_real_hourly_log(shared_data, store):
    import_log(shared_data / "ai_trader_us", store)
    query = "SELECT avg((stress >= 2)::INT) AS high FROM turns WHERE asset IS NULL"
    days = store.sql(f"{query} GROUP BY time::DATE ORDER BY time::DATE")
    *_, day_before, fall = days["high"].to_pylist()[:8]
    assert day_before == 0
    assert fall >= 4 / 6
