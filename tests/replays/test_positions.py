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


def test_an_ambiguous_position_stops_only_a_log_that_needs_it(imported, store):
    run = imported('turn,agent,action,position\n1,a,buy,"1,234"\n').run
    assert column(store, run, "stance") == [1]
    with pytest.raises(InputError, match=r"position column.*--decimal"):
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
