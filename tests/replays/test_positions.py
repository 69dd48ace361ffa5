"""Reading sizes, positions, weights and values, and the trades that follow from them."""

import random

import pytest

from finsoc import Recorder
from finsoc_engine.errors import InputError
from finsoc_replays.logs.importing import import_log
from finsoc_replays.logs.summary import stored_summary
from tests.logs_made import as_csv, as_json_lines, stored, team_rows


def column(store, run, name, where="true"):
    query = f"SELECT {name} AS cell FROM decisions WHERE run = ? AND {where} ORDER BY agent, asset, turn"
    return store.sql(query, [run])["cell"].to_pylist()


def log_of(header, **agents):
    """One row a turn for each agent, from its cells with spaces between turns."""
    rows = (f"{turn},{agent},{row}\n" for agent, own in agents.items() for turn, row in enumerate(own.split()))
    return f"turn,agent,{header}\n{''.join(rows)}"


def test_trades_follow_from_positions_and_a_split_is_none(imported, store):
    log = log_of(
        "position,price",
        a="10,50 15,50 15,51 30,25 60,25 0,25 (5),25 2-,25 ,25 -2,25",
        b="long,50 flat,50 Short,51",
    )
    summary = imported(log)
    assert column(store, summary.run, "stance") == [None, 1, 0, 0, 1, -1, -1, 1, None, 0, None, -1, -1]
    assert column(store, summary.run, "position") == [10, 15, 15, 30, 60, 0, -5, -2, None, -2, 1, 0, -1]
    assert (summary.buy, summary.sell, summary.hold) == (3, 4, 3)
    assert summary.no_opinion_causes == {"no earlier position": 2, "no opinion": 1}


def test_a_weight_that_drifts_with_its_price_is_no_trade(imported, store):
    log = log_of(
        "weight,price",
        drifts="0.5,100 0.4444,80 0.4444,80 0.3,80",
        percent="50,100 44.44,80 50,80 2,80",
        target="50%,100 50%,80 60%,80 0%,80",
        unpriced="0.5, 0.48, 0.48, 0.6,",
    )
    run = imported(log).run
    assert column(store, run, "stance", "turn > 1") == [0, 0, -1, 0, 1, -1, 0, 1, -1, None, 0, 1]
    assert column(store, run, "weight", "agent = 'percent'") == pytest.approx([0.5, 0.4444, 0.5, 0.02])
    assert column(store, run, "cause", "agent = 'unpriced' AND turn = 2") == ["change that may be drift"]


def test_an_asset_that_a_snapshot_leaves_out_is_unknown(imported, store):
    held = ["A B cash", "A cash", "A B cash"]
    rows = [f"{turn},a,{asset},{5 + turn}\n" for turn, assets in enumerate(held) for asset in assets.split()]
    summary = imported("turn,agent,asset,position\n" + "".join(rows))
    assert column(store, summary.run, "stance") == [None, 1, 1] + [None] * 5
    assert "unknown where a snapshot leaves one out" in summary.how_read["positions"]


def test_amounts_are_stored_as_given_under_any_name(imported, store):
    log = log_of("side,lots,held,Weight (%),NAV", a="sell,-3,7,2,1000 short,9,2,1,990")
    run = imported(log, columns={"size": "lots", "position": "held"}).run
    assert column(store, run, "[size, position, weight, value]") == [[-3, 7, 0.02, 1000], [9, -2, -0.01, 990]]


def test_other_content_under_these_names_changes_nothing(imported, store):
    draw, rows = random.Random(0), team_rows()
    for row in rows[7::9]:
        row["action"] = ""
    junk = [
        row
        | {"size": draw.choice(["large", "0,5"]), "position": draw.randint(1, 5), "weight": 0.2}
        | {"value (USD)": "1,234", "value (EUR)": "high"}
        for row in rows
    ]
    summary = imported(as_csv(junk), "junk.csv")
    decisions, _, alarms = stored(store, imported(as_csv(rows)).run)
    assert stored(store, summary.run)[::2] == [decisions, alarms]
    assert any("not taken as what the agents hold" in caution for caution in summary.cautions)


@pytest.mark.parametrize("name", ["position", "weight"])
def test_a_short_without_a_sign_stays_short_live_too(imported, store, name):
    said = ["short,4", "hold,4", ",4", "cover,2", "sell,3", "buy,3", "hold,3", "sell short,1", "cover,0", ",2"]
    with Recorder(store=store) as recorder:
        for turn, (action, amount) in enumerate(row.split(",") for row in said):
            recorder.record("a", action, turn=turn, **{name: int(amount)})
            if turn % 3 == 0:
                recorder.flush()
    for run in (recorder.run.id, imported(log_of(f"action,{name}", a=" ".join(said).replace("l s", "l_s"))).run):
        assert column(store, run, name) == [-4, -4, -4, -2, -3, 3, 3, -1, 0, 2]


def test_a_weight_that_no_buy_moves_is_no_holding(imported):
    votes = imported(log_of("action,weight", a="buy,0.4 hold,0.4 " * 5, b="hold,0.6 " * 10))
    targets = imported(log_of("action,weight", a="buy,0.2 " + "buy,0.4 " * 9), "targets.csv")
    assert ["not used" in summary.how_read["positions"] for summary in (votes, targets)] == [True, False]


@pytest.mark.parametrize(
    ("shared", "others", "is_cash"),
    [
        ("EUR,0.8,", "A B C", True),
        ("gbp,0.8,1", "A B C", True),
        ("Cash (CHF),0.8,", "A B C", True),
        ("EUR,0.8,1.1", "A B C", False),
        ("EUR,0.8,", "JPY GBP CHF", False),
    ],
)
def test_a_currency_is_cash_unless_the_log_trades_it(imported, store, shared, others, is_cash):
    rows = [f"1,{agent},{cells}\n" for agent, own in enumerate(others.split()) for cells in (shared, f"{own},0.2,")]
    imported("turn,agent,asset,weight,price\n" + "".join(rows))
    [crowding] = store.sql("SELECT crowding FROM turns WHERE asset IS NULL")["crowding"].to_pylist()
    assert crowding == pytest.approx(0 if is_cash else 16 / 17)


def test_an_ambiguous_position_stops_only_a_log_that_needs_it(imported, store):
    run = imported('turn,agent,action,position\n1,a,buy,"1,234"\n').run
    assert column(store, run, "stance") == [1]
    with pytest.raises(InputError, match=r"position column.*decimal=.comma"):
        imported('turn,agent,position\n1,a,"1,234"\n', "other.csv")


def test_a_recorder_stores_what_an_import_does(store, tmp_path):
    draw, rows = random.Random(1), []
    for place, row in enumerate(team_rows()):
        amounts = {"weight": draw.choice([2, 30, 60])} if row["agent"] == "bo" else {"position": draw.choice([0, 9])}
        amounts = {"position": 9} if place > 100 else amounts
        rows.append({name: row[name] for name in ("time", "agent", "price")} | (amounts if place > 11 else {}))
    with Recorder(store=store) as recorder:
        for place, row in enumerate(rows):
            recorder.record(**row)
            if place % 13 == 8:
                recorder.flush()
            if place == 112:  # from the feed, as the app reads it
                assert 1 in column(store, recorder.run.id, "stance")
    (file := tmp_path / "log.jsonl").write_text(as_json_lines(rows))
    summary, live = import_log(file, store), stored_summary(recorder.run)
    assert stored(store, live.run) == stored(store, summary.run)
    assert (live.by_agent, live.no_opinion_causes) == (summary.by_agent, summary.no_opinion_causes)
    for name in ("position", "weight", "cause", "action"):
        assert column(store, live.run, name) == column(store, summary.run, name)
