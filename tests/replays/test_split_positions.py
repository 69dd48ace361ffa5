"""A share split changes neither what the agents hold nor what they trade."""

import numpy as np
import pytest

from finsoc import Recorder
from finsoc_replays.logs.importing import import_log
from finsoc_replays.queries.board.history import TeamHistory
from finsoc_replays.queries.board.rows import Board
from finsoc_replays.queries.episode import Episode
from finsoc_replays.store import Reader
from tests.logs_made import as_csv

SPLIT, CRASH, SALE, TURNS = 20, 34, 38, 40
DAYS = np.busday_offset("2026-01-05", np.arange(TURNS)).astype(str).tolist()
MOVES = np.random.default_rng(0).normal(0, 0.004, (TURNS, 5)) - 0.05 * (np.arange(TURNS) >= CRASH)[:, None]
PRICES = 1000 * np.exp(MOVES.cumsum(axis=0))


def team(ratio, column="position", restating="", hour="", daily=False):
    """The rows of four agents who mainly hold A, and sell some in a crash. Some restate it on the day of its split."""
    for turn, day in enumerate(DAYS):
        units = ratio if turn >= SPLIT else 1
        prices = dict(zip("ABCDE", (PRICES[turn] / [units, 1, 1, 1, 1]).tolist(), strict=True))
        for agent in "BCDE":
            held = {"A": (60 if turn >= SALE else 100) * units, agent: 30}
            worth = sum(position * prices[asset] for asset, position in held.items())
            for asset, position in held.items():
                amount = position if column == "position" else position * prices[asset] / worth
                stated = daily or turn in (0, SALE) or (turn == SPLIT and agent in restating)
                row = {"time": day + hour, "agent": agent, "asset": asset, "price": prices[asset]}
                yield row | {column: amount if stated else None}


def imported(store, rows, price_file=False):
    rows, log, prices = list(rows), store.path.parent / "log.csv", store.path.parent / "prices.csv"
    if price_file:
        closes = {(row["time"][:10], row["asset"]): row.pop("price") for row in rows}
        prices.write_text(as_csv([{"date": day, "asset": name, "close": at} for (day, name), at in closes.items()]))
    log.write_text(as_csv(rows))
    return store.find(import_log(log, store, prices=prices if price_file else None).run)


def findings(store, run, unless_turn=0):
    """The run's crowding signal, alarms and stances."""
    queries = (
        "round(crowding, 5) FROM turns WHERE asset IS NULL AND",
        "kind, level, asset, cause FROM alarms WHERE kind = 'crowding' AND",
        "agent, asset, stance FROM decisions WHERE stance IS NOT NULL AND",
    )
    own = f"run = '{run.id}' AND turn != {unless_turn} ORDER BY ALL"
    return [store.sql(f"SELECT turn, {query} {own}").to_pylist() for query in queries]


@pytest.mark.parametrize(
    ("ratio", "options", "price_file"),
    [
        (10, {}, False),
        (2, {"restating": "BC"}, True),
        (1 / 8, {"restating": "B"}, False),
        (10, {"column": "weight", "restating": "BCD"}, False),
        (10, {"restating": "BC", "hour": "T15:00"}, True),
        (1.5, {"restating": "BCDE"}, False),
        (25, {"daily": True}, False),
        (10, {"daily": True, "hour": "T15:00"}, True),
    ],
)
def test_a_split_changes_no_signal_alarm_or_trade(store, ratio, options, price_file):
    plain, split = (imported(store, team(units, **options), price_file) for units in (1, ratio))
    unseen = SPLIT + 1 if "hour" in options else 0  # that day's close is not known yet
    expected = findings(store, plain, unseen)
    assert findings(store, split, unseen) == expected
    assert "warning" in {alarm["level"] for alarm in expected[1]}
    assert {row["stance"] for row in expected[2] if (row["turn"], row["asset"]) == (SALE + 1, "A")} == {-1}
    with Reader([plain]) as first, Reader([split]) as second:
        for turn in SPLIT, CRASH:
            boards = [Board(Episode(*of, 0), of[1], TeamHistory(), turn) for of in ((plain, first), (split, second))]
            np.testing.assert_allclose(*(board.row(0).shares for board in boards), rtol=1e-5)


@pytest.mark.parametrize(("ratio", "options"), [(10, {}), (1.5, {"daily": True})])
def test_a_live_log_keeps_a_split_across_restarts(store, ratio, options):
    rows = list(team(ratio, **options))
    for part in slice(8 * SPLIT), slice(8 * SPLIT, 8 * CRASH), slice(8 * CRASH, None):
        with Recorder("desk", store) as recorder:
            for row in rows[part]:
                recorder.record(**row)
    assert findings(store, recorder.run) == findings(store, imported(store, team(1, **options)))
    assert len(store.find(recorder.run.id).manifest.details["splits"]) == 1


def test_a_crash_that_wipes_out_the_crowds_holding_in_one_turn_is_crowding(store):
    rows = [row for row in team(1) if row["time"] < DAYS[CRASH]]
    for row in rows[8 * SPLIT :]:
        row["price"] *= 0.06 if row["asset"] == "A" else 1
    alarms = findings(store, imported(store, rows))[1]
    assert (SPLIT + 1, "warning") in {(alarm["turn"], alarm["level"]) for alarm in alarms}


def test_a_fall_that_is_no_split_leaves_the_units_as_they_are(store):
    rows = [
        row | {"price": row["price"] / (1.2 if row["asset"] == "A" and row["time"] >= DAYS[SPLIT] else 1)}
        for row in team(2)
    ]
    run = imported(store, rows)
    with Reader([run]) as reader:
        shares = Board(Episode(run, reader, 0), reader, TeamHistory(), CRASH).row(0).shares
    np.testing.assert_allclose(shares, 100 / 2.4 / (100 / 2.4 + 30), atol=0.02)


@pytest.mark.parametrize(
    ("left", "bought", "hour"), [(1 / 2, 1, ""), (1 / 10, 1, ""), (1 / 2, 1.5, ""), (1 / 2, 1, "T15:00")]
)
def test_a_fall_by_a_splits_ratio_is_a_crash_if_the_positions_do_not_follow(store, left, bought, hour):
    rows = [row for row in team(1, hour=hour, daily=True) if row["time"] < DAYS[CRASH]]
    for row in rows[8 * SPLIT :: 2]:
        row |= {"price": row["price"] * left, "position": row["position"] * bought}
    run = imported(store, rows, price_file=bool(hour))
    _, alarms, stances = findings(store, run)
    assert (SPLIT + 1 + bool(hour), "warning") in {(alarm["turn"], alarm["level"]) for alarm in alarms}
    assert {row["stance"] for row in stances if (row["turn"], row["asset"]) == (SPLIT + 1, "A")} == {bought > 1}


def test_positions_that_a_split_restates_before_the_price_file_shows_it_are_no_purchase(store):
    run = imported(store, team(10, hour="T15:00", daily=True), price_file=True)
    found = store.sql(f"SELECT stance, cause FROM decisions WHERE asset = 'A' AND turn = {SPLIT + 1}", runs=[run])
    assert found.to_pylist() == [{"stance": None, "cause": "change that may be a split"}] * 4
