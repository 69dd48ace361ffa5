"""How long a live log waits for an agent or a price, and what it says when it cannot judge."""

from datetime import timedelta

import pytest

from finsoc_replays import Recorder, import_log
from finsoc_replays.logs import live
from finsoc_replays.logs.importer import table_of
from finsoc_replays.logs.live import LiveSetup
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.summary import stored_summary
from finsoc_replays.logs.teams import Teams
from finsoc_replays.logs.turns import waiting
from finsoc_replays.store import Reader, part_writer
from logs_made import AGENTS, CALM_TURNS, START, as_csv, stored, team_rows
from watching import append, watched


def labelled(turns=CALM_TURNS + 8):
    return [{**row, "turn": place // 5 + 1} for place, row in enumerate(team_rows(turns))]


def scored(store):
    return len(store.sql("FROM turns"))


def record(recorder, rows):
    for row in rows:
        recorder.record(**row)
    return recorder.flush()


@pytest.mark.parametrize("laggard", [0, 2, 4])
@pytest.mark.parametrize(("rows", "lag"), [(labelled(), 10), (team_rows(), 3)], ids=["labels", "times"])
def test_an_agent_that_lags_from_the_start_makes_no_new_turns(rows, lag, laggard, store, clean):
    order = sorted(range(len(rows)), key=lambda place: place + 5 * lag * (place % 5 == laggard))
    with Recorder(store=store) as recorder:
        for start in range(0, len(rows), 5):
            record(recorder, [rows[place] for place in order[start : start + 5]])
    decisions, turns, alarms = stored(store, recorder.run.id)
    # Nobody could know of it before its first row, so only those first rows are late.
    assert recorder.late == stored_summary(recorder.run).late <= lag
    assert decisions == clean[0]
    assert sum(5 - turn["answers"] for turn in turns) == recorder.late
    assert [(alarm["turn"], alarm["level"]) for alarm in alarms if alarm["kind"] == "convergence"] == [(31, "warning")]


def test_agents_that_drift_far_apart_share_their_turns(store):
    rows = [{**row, "time": None} for row in labelled(120)]
    order = sorted(range(len(rows)), key=lambda place: (place // 5 + 1) * 1.1 ** (place % 5))
    with Recorder(store=store) as recorder:
        for start in range(0, len(rows), 20):
            record(recorder, [rows[place] for place in order[start : start + 20]])
    assert store.sql("FROM turns")["answers"].to_pylist() == [5] * 120


def test_an_old_row_that_is_sent_again_holds_up_no_later_turn(store):
    rows = team_rows()
    with Recorder(store=store) as recorder:
        record(recorder, rows[:150])
        record(recorder, [rows[2], *rows[150:]])
        assert (scored(store), recorder.late) == (38, 1)


def test_an_agent_that_has_stopped_is_waited_for_only_so_many_turns(store):
    rows = [row for row in labelled() if row["agent"] != "ed" or row["turn"] <= 5]
    with Recorder(store=store) as recorder:
        record(recorder, [row for row in rows if row["turn"] <= 5 + waiting.MAX_SILENT_TURNS])
        assert scored(store) == 5
        record(recorder, [row for row in rows if row["turn"] == 6 + waiting.MAX_SILENT_TURNS])
        assert scored(store) == 6 + waiting.MAX_SILENT_TURNS
        record(recorder, [{"agent": "ed", "action": "buy", "turn": 7}])
    assert recorder.late == 1
    assert store.sql("SELECT max(turn) AS turn FROM decisions WHERE agent = 'ed'")["turn"].to_pylist() == [7]


def test_an_agent_that_kept_up_and_then_stopped_holds_up_alarms_for_seconds(store, monkeypatch):
    rows = [row for row in labelled() if row["agent"] != "ed" or row["turn"] <= 25]
    with Recorder(store=store) as recorder:
        record(recorder, [row for row in rows if row["turn"] <= 30])
        later = live.monotonic() + waiting.MAX_WAIT_FOR_STOPPED
        monkeypatch.setattr(live, "monotonic", lambda: later)
        recorder.flush()
        alarms = record(recorder, [row for row in rows if row["turn"] > 30])
        assert (scored(store), "convergence" in [alarm["kind"] for alarm in alarms]) == (38, True)


@pytest.mark.parametrize("retries", [False, True])
def test_a_failed_call_is_waited_for_only_where_calls_are_made_again(retries, store, monkeypatch):
    monkeypatch.setattr(live, "monotonic", lambda: 0.0)
    rows = [row | {"action": None, "error": "429"} if row["agent"] == "ed" else row for row in labelled(10)]
    retried = [rows[4] | {"action": "buy", "error": None}] if retries else []
    teams = Teams(LiveSetup(store, "desk", "listen", "the test", LogOptions()))
    teams.add(table_of(rows[:5] + retried + rows[5:45]))
    (log := teams.logs["desk"]).wait(hurry=True)
    teams.add(table_of(rows[45:]))
    assert log.run_writer.scored == (9 if retries else 10)
    teams.close()


def test_an_agent_that_leaves_out_turns_holds_up_no_alarm_while_rows_come_in_order(store):
    rows = [row for place, row in enumerate(team_rows()) if place % 5 or place % 40 == 0]
    with Recorder(store=store) as recorder:
        record(recorder, rows[:-12])
        assert scored(store) == 34


@pytest.mark.parametrize("mistake", [{"time": "2099-01-01T00:00:00"}, {"turn": 5000}])
def test_one_row_from_the_future_makes_no_other_late(mistake, store, monkeypatch):
    rows = labelled(12) if "turn" in mistake else team_rows(12)
    rows[27] |= mistake
    with Recorder(store=store) as recorder:
        record(recorder, rows[:30])
        later = live.monotonic() + 4000
        monkeypatch.setattr(live, "monotonic", lambda: later)
        recorder.flush()
        assert scored(store) == 6
        record(recorder, rows[30:])
    assert (recorder.late, scored(store)) == (0, 13)


@pytest.mark.parametrize("part_bytes", [0, 10**9])
def test_stored_rows_move_when_an_earlier_turn_appears(part_bytes, store, monkeypatch):
    monkeypatch.setattr(part_writer, "PART_BYTES", part_bytes)
    monkeypatch.setattr(part_writer, "PART_SECONDS", 0)

    def turns():
        return store.sql("SELECT turn FROM decisions ORDER BY reasoning")["turn"].to_pylist()

    with Recorder(store=store) as recorder:
        for agent, turn in (("a", 1), ("b", 1), ("a", 4), ("a", 5), ("b", 3)):
            record(recorder, [{"agent": agent, "action": "buy", "turn": turn, "reasoning": f"{turn}{agent}"}])
        assert turns() == [1, 1, 2, 3, 4]
        record(recorder, [{"agent": "a", "action": "buy", "turn": 2, "reasoning": "2a"}])
        assert (turns(), len(recorder.run.parts()) > 1) == ([1, 1, 2, 3, 4, 5], not part_bytes)
    assert turns() == [1, 1, 2, 3, 4, 5]


@pytest.mark.slow
def test_a_price_file_that_grows_is_followed_and_waited_for(store, tmp_path, monkeypatch):
    monkeypatch.setattr(waiting, "MIN_WAIT", 0)
    file, prices, rows = tmp_path / "log.csv", tmp_path / "prices.csv", team_rows()
    quotes = as_csv([{"time": row["time"], "price": row["price"]} for row in rows[::5]]).splitlines(keepends=True)
    rows = [{**row, "price": None} for row in rows]
    file.write_text(as_csv(rows[:50]))
    prices.write_text("".join(quotes[:11]))

    def steps():
        for turn in range(10, 38):
            append(file, as_csv(rows[5 * turn : 5 * turn + 5], header=False))
            yield
            append(prices, quotes[turn + 1][:21])  # only the price's first digit
            yield
            append(prices, quotes[turn + 1][21:])
            yield

    live_run = stored(store, watched(file, store, steps(), prices=prices).id)
    assert live_run == stored(store, import_log(file, store, prices=prices).run)
    assert "convergence" in {alarm["kind"] for alarm in live_run[2]}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda row: row | {"price": None}, "no new price"),
        (lambda row: row | {"action": "hold" if row["agent"] in AGENTS[:2] else None}, "fewer than 3 agents"),
        (lambda row: row | {"agent": ""}, "cannot be used"),
        (lambda row: row | {"time": START - timedelta(days=1)}, "scored already"),
    ],
)
def test_a_live_log_says_when_it_goes_blind_and_when_it_sees_again(change, reason, store, caplog):
    rows = team_rows(30)
    with Recorder(store=store) as recorder:
        record(recorder, rows[:25])
        assert "until the price has changed" in recorder.blind
        record(recorder, rows[25:110])
        assert recorder.blind is None
        record(recorder, map(change, rows[110:135]))
        assert reason in recorder.blind
        assert recorder.blind in caplog.text
        assert store.find("latest").manifest.details["blind"] == recorder.blind
        caplog.clear()
        record(recorder, [*rows[135:], *team_rows(38)[150:]])
        assert (recorder.blind, "can be judged again" in caplog.text) == (None, True)


def test_prices_outlast_their_file_and_half_a_price_is_never_read(store, tmp_path):
    rows, prices = team_rows(), tmp_path / "prices.csv"
    quotes = [{"time": row["time"], "price": row["price"]} for row in rows[::5]]
    prices.write_text(as_csv(quotes[:21])[:-5])
    with Recorder(store=store, prices=prices) as recorder:
        record(recorder, [row | {"price": None} for row in rows[:105]])
        for part in (quotes[:36], quotes[36:]):
            prices.write_text(as_csv(part))
            recorder.flush()
        record(recorder, [row | {"price": None} for row in rows[105:]])
    assert store.sql("FROM turns ORDER BY turn")["price"].to_pylist() == [quote["price"] for quote in quotes]


def test_a_change_of_working_directory_loses_neither_the_store_nor_the_prices(tmp_path, monkeypatch):
    rows, prices = team_rows(), tmp_path / "prices.csv"
    quotes = [{"time": row["time"], "price": row["price"]} for row in rows[::5]]
    prices.write_text(as_csv(quotes[:5]))
    monkeypatch.chdir(tmp_path)
    with Recorder(store="runs", prices="prices.csv") as recorder:
        monkeypatch.chdir(tmp_path / "runs")
        prices.write_text(as_csv(quotes))
        record(recorder, [row | {"price": None} for row in rows])
    assert (recorder.error, recorder.run.status()) == (None, "complete")
    assert recorder.run.turns["price"].to_pylist() == [quote["price"] for quote in quotes]


@pytest.mark.parametrize(("label", "reason"), [(20, "scored already"), (21, "no longer changes")])
def test_a_turn_label_that_is_stuck_makes_a_live_log_blind(label, reason, store):
    rows = labelled()
    with Recorder(store=store) as recorder:
        record(recorder, rows[:100])
        for part in (rows[100:110], rows[110:]):
            record(recorder, [row | {"turn": label} for row in part])
        assert reason in recorder.blind


def test_a_reply_that_is_changed_after_it_was_recorded_is_stored_as_it_was(store):
    reply = {}
    with Recorder(store=store) as recorder:
        for turn, action in enumerate(["buy", "sell", "hold"]):
            reply["action"] = action
            recorder.record("ada", reply, turn=turn)
    assert store.sql("FROM decisions ORDER BY turn")["action"].to_pylist() == ["buy", "sell", "hold"]


def test_stored_rows_still_move_after_the_feed_was_stale(store, monkeypatch):
    monkeypatch.setattr(part_writer, "PART_BYTES", 0)
    teams = Teams(LiveSetup(store, "desk", "listen", "the test", LogOptions()))

    def send(*answers):
        rows = [
            {"agent": agent, "action": "buy", "turn": turn, "reasoning": f"{turn}{agent}"} for agent, turn in answers
        ]
        teams.add(table_of(rows)).wait()

    send(("a", 1), ("b", 1), ("a", 4), ("a", 5), ("b", 3))
    team = teams.logs["desk"]
    monkeypatch.setattr(team.feed, "_stale_after", 1e-3)
    monkeypatch.setattr(team.feed, "_status", None)
    monkeypatch.setattr(live, "time", lambda: team.feed.last_arrival + 1)
    assert [alarm["kind"] for alarm in team.wait()] == ["stale"]
    team.run_writer.writer.commit().result()
    send(("a", 2))
    teams.close()
    assert store.sql("SELECT turn FROM decisions ORDER BY reasoning")["turn"].to_pylist() == [1, 1, 2, 3, 4, 5]


def test_a_reader_gets_no_agent_or_asset_that_its_manifest_lacks(store):
    query = "SELECT agent, asset FROM decisions ORDER BY ALL"
    with Recorder("desk", store) as recorder:
        record(recorder, [{"agent": "a", "action": "buy", "turn": 1, "asset": "X"}])
        with Reader([store.find("desk")]) as reader:
            record(recorder, [{"agent": a, "action": "buy", "turn": 1, "asset": b} for a, b in ("bX", "aY")])
            assert reader.sql(query).to_pydict() == {"agent": ["a"], "asset": ["X"]}
            assert reader.refresh()
            assert reader.sql(query).to_pydict() == {"agent": ["a", "a", "b"], "asset": ["X", "Y", "X"]}
