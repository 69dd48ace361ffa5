"""The crowding signal and alarm, from a log's positions."""

from datetime import date, timedelta
from itertools import product

import numpy as np
import pytest

from finsoc import Recorder, veto
from finsoc_engine.monitor import ABSENT, LogMonitor
from finsoc_replays.logs.importing import import_log
from tests.logs_made import as_csv, stored

CALM, TURNS = 60, 75
DAYS = [date(2026, 1, 1) + timedelta(turn) for turn in range(TURNS)]
NOISE = np.random.default_rng(0).normal(size=(TURNS, 8))
PRICES = 100 * np.exp(np.cumsum(np.where(np.arange(TURNS)[:, None] < CALM, 0.005 * NOISE, 0.02 * NOISE - 0.05), axis=0))


def monitored(holdings, cuts=(), in_units=False, bars=False):
    """The signal and the crowding alarms, for holdings by turn, agent and asset. NaN is no row."""
    turn, agent, asset = np.nonzero(~np.isnan(holdings))
    change = np.sign(np.diff(holdings, axis=0, prepend=np.nan))[turn, agent, asset]
    rows = {"turn": turn + 1, "agent": agent, "asset": asset, "status": 0 * turn, "price": PRICES[turn, asset]}
    rows |= {"holding": holdings[turn, agent, asset], "stance": np.nan_to_num(change, nan=ABSENT).astype(np.int8)}
    rows |= {"in_units": np.full(len(turn), in_units), "snapshot": turn % 7 == 6, "doubted": turn < 0}
    rows["from_bars"] = 0 * turn + bars
    when, what = np.indices((TURNS, holdings.shape[2])).reshape(2, -1)
    filed = {"turn": when + 1, "asset": what, "clock": 86400.0 * when, "price": PRICES[when, what]}
    filed |= {"delay": 0.0 * when, "source": 0 * when + 1}
    monitor, signal, alarms = LogMonitor(), [], []
    for turns in np.split(np.arange(TURNS) + 1, cuts):
        own, known = ({name: cells[np.isin(of["turn"], turns)] for name, cells in of.items()} for of in (rows, filed))
        times = {"turn": turns, "time": (turns - 1).astype("datetime64[D]").astype("datetime64[us]")}
        found = monitor.read(own, times, known if bars else None)
        signal += found["turns"]["crowding"][found["turns"]["asset"].mask].round(9).tolist()
        columns = (found["alarms"][name].tolist() for name in ("kind", "turn", "level", "asset", "cause", "message"))
        alarms += [row[1:] for row in zip(*columns, strict=True) if row[0] == "crowding"]
    return signal, sorted(alarms, key=str)


def causes(holdings, **options):
    return {(asset, cause) for _, level, asset, cause, _ in monitored(holdings, **options)[1] if level > 1}


def long_only(agents=6, assets=8, seed=0):
    return np.random.default_rng(seed).dirichlet(np.ones(assets), (TURNS, agents))


def test_the_signal_is_the_mean_similarity_of_the_portfolios_at_their_prices():
    units = long_only(4, 3) - 0.2
    units[:, 3] = 0
    values = units[9, :3] * PRICES[9, :3]
    unit = values / np.linalg.norm(values, axis=1, keepdims=True)
    expected = max(((unit @ unit.T).sum() - 3) / 12, 0)
    assert monitored(units, in_units=True)[0][9] == pytest.approx(expected) != 0


def test_a_long_only_mandate_is_no_crowding_but_one_portfolio_is():
    weights = long_only()
    assert not causes(weights)
    assert not causes(np.broadcast_to(weights[0], weights.shape))
    assert causes(np.full_like(weights, 1 / 8)) == {(None, "habit")}
    weights[CALM + 2 :] = weights[0, 0]
    assert (None, "unexplained") in causes(weights)


def test_one_main_holding_is_crowding_in_that_asset():
    weights = long_only() ** 3
    weights[:, :, 5] = weights.max(axis=2)
    assert (5, "habit") in causes(weights)


def test_a_side_that_agents_share_by_luck_is_only_a_watch():
    sides = np.random.default_rng(3).choice([-1.0, 1.0], (TURNS, 4, 1))
    sides[CALM + 5] = -1
    assert {row[1] for row in monitored(sides)[1]} == {0, 1}
    sides[CALM + 5 :] = -1
    assert causes(sides) == {(0, "unexplained")}


def test_a_crowd_that_stops_trading_is_no_luck_although_its_agents_seldom_change_sides():
    sizes = np.random.default_rng(0).uniform(1, 2, (TURNS, 4, 1))
    sizes[: CALM - 2, :2] *= -1
    assert not causes(sizes)
    sizes[CALM:] = sizes[CALM]
    assert causes(sizes) == {(0, "unexplained")}


def test_trend_followers_crowd_because_of_the_price():
    price, turns = PRICES[:, 0], np.arange(TURNS)
    sides = np.stack([np.sign(price - price[np.maximum(turns - back, 0)]) for back in (1, 2, 3, 5, 8, 13)], axis=1)
    assert causes(sides[:, :, None]) == {(0, "price")}


@pytest.mark.parametrize(("assets", "bars"), [(1, False), (4, False), (4, True)])
def test_cuts_change_no_signal_or_alarm(assets, bars):
    draw = np.random.default_rng(assets)
    units = long_only(5, assets) * draw.choice([-1, 0, 1, 1], (TURNS, 5, assets))
    units[CALM - 10 :] = np.arange(assets) ** 2 + 1
    units[:, 1:][draw.random((TURNS, 4, assets)) < 0.5 * (np.arange(TURNS) % 7 != 6)[:, None, None]] = np.nan
    units[: CALM - 10, :, 1:][draw.random(CALM - 10) < 0.5] = np.nan
    whole = monitored(units, in_units=True, bars=bars)
    assert any(row[1] > 1 for row in whole[1])
    for cuts in (range(1, TURNS), [3, 4, 40, CALM + 3]):
        np.testing.assert_equal(monitored(units, cuts, in_units=True, bars=bars), whole)


def test_a_team_that_holds_through_a_crash_is_warned_and_vetoed(finsoc, store, tmp_path):
    """Only the price file tells of the crash, and no row after the first turn names the asset."""
    rows = [{"time": DAYS[0], "agent": agent, "action": "buy", "asset": "X", "position": 9} for agent in "abcd"]
    rows += [{"time": day, "agent": agent, "action": "hold"} for day in DAYS[1:] for agent in "abcd"]
    prices = [{"time": day, "asset": "X", "price": price} for day, price in zip(DAYS, PRICES[:, 0], strict=True)]
    (log := tmp_path / "log.csv").write_text(as_csv(rows))
    (file := tmp_path / "prices.csv").write_text(as_csv(prices + [row | {"asset": "Y", "price": 5} for row in prices]))
    import_log(log, store, prices=file)
    assert store.sql("SELECT crowding FROM turns WHERE asset IS NULL")["crowding"].to_pylist() == [1] * TURNS
    [alarm] = finsoc("alarms", "latest", "--kind", "crowding", "--json").json
    assert (alarm["level"], alarm["cause"], alarm["asset"], alarm["end_turn"]) == ("warning", "habit", "X", TURNS)
    assert CALM < alarm["turn"] < CALM + 3
    listed = finsoc("alarms", "latest", "--fail-on", "warning")
    assert (listed.status, "neutral" in listed.out, "kept their positions" in listed.out) == (1, False, True)
    standing, verdicts = [alarm | {"end_turn": None}], {"a": "buy", "b": "buy"}
    assert "A crowding warning stands" in veto(verdicts, alarms=standing, asset="X").reason
    assert veto(verdicts, alarms=standing, asset="Y")


@pytest.fixture
def crowding_of(imported, finsoc, tmp_path):
    """The crowding alarms of rows of day, agent, asset and position, with prices for X and Y."""
    prices = [
        f"{day},{asset},{row[n]}\n" for day, row in zip(DAYS, PRICES, strict=True) for n, asset in enumerate("XY")
    ]
    (file := tmp_path / "prices.csv").write_text("time,asset,price\n" + "".join(prices))

    def alarms(rows):
        log = "".join(f"{DAYS[day]},{agent},{asset},{position}\n" for day, agent, asset, position in rows)
        run = imported("time,agent,asset,position\n" + log, f"{abs(hash(log))}.csv", prices=file).run
        return finsoc("alarms", run, "--kind", "crowding", "--json").json

    return alarms


@pytest.mark.parametrize(("assets", "named"), [("X", "X"), ("XY", None)])
def test_stress_between_two_turns_counts_against_what_was_carried_through_it(crowding_of, assets, named):
    def held(*changes):
        return crowding_of([(day, agent, asset, n) for day, n in changes for agent in "abcd" for asset in assets])

    [alarm] = held((CALM - 5, 100), (TURNS - 1, 0))
    assert (alarm["level"], alarm["cause"], alarm["turn"], alarm["asset"]) == ("warning", "habit", 2, named)
    assert "between this turn and the last" in alarm["message"]
    assert not held((20, 100), (CALM - 1, 110))  # the crash comes after the log
    assert not held((20, 100), (CALM - 1, 0), (TURNS - 1, 0))
    assert all(alarm["turn"] == 2 and "between" not in alarm["message"] for alarm in held((20, 0), (TURNS - 1, 100)))


def test_a_recorder_judges_the_stress_between_turns_as_an_import_does(crowding_of, store, tmp_path):
    days = [(30, 5), (31, 5), (CALM + 3, 0), (CALM + 4, -5), (CALM + 9, 0), (TURNS - 1, 0)]
    rows = [(day, agent, asset, n) for day, n in days for agent in "abcd" for asset in "XY"]
    alarms = crowding_of(rows)
    with Recorder(store=store, prices=tmp_path / "prices.csv") as recorder:
        for day, agent, asset, position in rows:
            recorder.record(agent, time=DAYS[day], asset=asset, position=position)
            if (agent, asset) == ("d", "Y"):
                recorder.flush()
    assert any("between" in alarm["message"] for alarm in alarms)
    assert stored(store, recorder.run.id) == stored(store, alarms[0]["run"])


def test_a_crowd_that_forms_late_and_logs_nothing_more_is_warned(crowding_of):
    sides = np.random.default_rng(3).choice([-1, 1], (CALM, 4))
    sides[-1] = 1
    rows = [(day, agent, "X", side) for (day, agent), side in np.ndenumerate(sides)]
    [alarm] = crowding_of([*rows, *((TURNS - 1, agent, "X", 0) for agent in range(4))])
    assert (alarm["level"], alarm["cause"], alarm["turn"]) == ("warning", "unexplained", CALM + 1)


@pytest.mark.parametrize("assets", ["X", "XY"])
def test_the_veto_lets_a_crowd_out_also_after_it_has_changed_sides(store, assets):
    with Recorder(store=store) as recorder:
        for turn, side in enumerate([1] * 9 + [-1] * 90):
            for agent, asset in product("abcd", assets):
                recorder.record(agent, "hold", turn=turn, asset=asset, position=side, stress=3)
            if turn in (8, 98):
                recorder.flush()
                standing = [alarm for alarm in recorder.standing if alarm["kind"] == "crowding"]
                rulings = [bool(veto(dict.fromkeys("ab", said), alarms=standing)) for said in ("sell", "buy")]
                assert rulings == [side > 0, side < 0]


@pytest.mark.parametrize(("action", "reasons"), [("sell", {}), ("buy", {"alarm": 1})])
def test_the_audit_lets_a_crowd_out_too(imported, finsoc, action, reasons):
    rows = [f"{turn},{agent},hold,9,3\n" for turn in range(9) for agent in "abc"]
    rows += [f"9,{agent},{action},,1.5\n" for agent in "abc"]
    imported("turn,agent,action,position,stress\n" + "".join(rows))
    assert finsoc("audit", "latest", "--json").json["payoff"]["veto"]["reasons"] == reasons


def test_eight_of_ten_who_never_change_sides_are_a_habit():
    assert causes(np.tile([1.0] * 8 + [-1] * 2, (TURNS, 1))[:, :, None]) == {(0, "habit")}


def test_a_snapshot_ends_the_holdings_that_it_leaves_out_and_a_single_row_does_not(imported, store):
    def signal(*later):
        rows = [f"1,{agent},{asset},50\n" for agent in "abc" for asset in "XY"] + [f"2,a,{row}\n" for row in later]
        run = imported("turn,agent,asset,weight\n" + "".join(rows), f"{len(later)}.csv").run
        return store.sql("SELECT crowding FROM turns WHERE run = ? AND turn = 2", [run])["crowding"][0].as_py()

    assert signal("Z,50") == pytest.approx((1 + 2 * (2 / 3) ** 0.5) / 3)
    assert signal("Z,50", "cash,50") == pytest.approx(1 / 3)


def test_crowding_is_judged_only_with_positions_and_stress(finsoc, imported):
    def gate(**cells):
        rows = [{"turn": 1, "agent": agent, "action": "hold", **cells} for agent in "abc"]
        run = imported(as_csv(rows), f"{len(cells)}.csv").run
        done = finsoc("alarms", run, "--kind", "crowding", "--fail-on", "watch")
        return done.status, " ".join((done.out + done.err).split())

    for cells, reason in (({}, "it takes the positions or weights of 3 agents"), ({"weight": 1}, "stress is unknown")):
        status, said = gate(**cells)
        assert (status, f"Crowding could not be judged: {reason}" in said) == (1, True)
    assert gate(weight=1, stress="10%")[0] == 0


@pytest.mark.parametrize("spelling", ["Nestle\u0301 SA", "NESTLÉ  SA", "Nestlé SA."])
def test_the_veto_blocks_on_an_asset_however_its_name_is_spelt(spelling):
    alarms = [{"kind": "crowding", "level": "warning", "asset": "Nestlé SA", "side": "long", "message": ""}]
    assert not veto({"a": "buy", "b": "buy"}, alarms=alarms, asset=spelling)
    assert veto({"a": "buy", "b": "buy"}, alarms=alarms, asset="Roche")
