"""A team's board: its numbers against the monitor's, and its screen."""

import random
import time

import numpy as np
import pytest

from finsoc_replays import Recorder, import_log
from finsoc_replays.api.analyses import alarms
from finsoc_replays.queries.board import history
from finsoc_replays.queries.board.evidence import asset_page, finding, side_notes
from finsoc_replays.queries.board.rows import Board
from finsoc_replays.queries.episode import LONG, SHORT, SILENT, Episode
from finsoc_replays.queries.narrative import read_narrative
from finsoc_replays.store import Reader
from finsoc_replays.store.alarm_state import alarm_state
from finsoc_tui.app.navigation import run_screen
from logs_made import as_csv, desk_rows, team_rows
from piloting import WIDE, using


def imported(store, tmp_path, rows):
    (tmp_path / "desk.csv").write_text(as_csv(rows))
    return store.find(import_log(tmp_path / "desk.csv", store).run)


def assert_portfolios_are_the_monitors(run, turns):
    """The similarity of the board's portfolios is the stored `crowding`, in whatever order the turns are visited."""
    with Reader([run]) as reader:
        episode, team = Episode(run, reader, 0), history.TeamHistory()
        for turn in turns:
            board = Board(episode, reader, team, turn)
            shares = np.array([board.row(asset).shares for asset in board.order])
            units, agents = shares / np.maximum(np.linalg.norm(shares, axis=0), 1e-300), board.row(0).agents
            similarity = ((units.sum(axis=1) ** 2).sum() - (units**2).sum()) / (agents * (agents - 1))
            assert max(similarity, 0) == pytest.approx(episode.series["crowding"][turn - 1], abs=1e-6), turn


@pytest.mark.parametrize("kind", ["changes", "snapshots"])
def test_holdings_are_the_monitors_with_cash_shorts_and_dropped_assets(store, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(history, "ROWS_AT_ONCE", 60)
    draw, rows = random.Random(1), []
    for turn in range(1, 13):
        for agent in "abcd":
            for asset in draw.sample(["A", "B", "C", "D", "cash"], 3):
                held = {"position": draw.choice([0, -20, 5, 40])} if kind == "changes" else {"weight": draw.random()}
                rows.append({"turn": turn, "agent": agent, "asset": asset, "price": ord(asset[0]) + turn, **held})
    assert_portfolios_are_the_monitors(imported(store, tmp_path, rows), (12, 3, 4, 11))


@pytest.mark.parametrize(("log", "turns"), [("ai_trader", (30, 9)), ("llm_trading_lab", (53, 20))])
def test_holdings_are_the_monitors_in_real_logs(shared_data, store, log, turns):
    assert_portfolios_are_the_monitors(store.find(import_log(shared_data / log, store).run), turns)


async def test_snapshots_of_the_board_and_its_answer(store, tmp_path, finsoc):
    run = imported(store, tmp_path, desk_rows())
    top = finsoc("replay", run.id, "--json").json["board"][0]
    assert (top["asset"], top["crowd"], top["kind"], len(top["long"])) == ("HOT", 5, "crowding", 5)
    async with using(store, run_screen(run), then=["Crowded in HOT", "ed failed 9 of 38"]) as user:
        await user.matches_at_both_sizes("board")
        await user.press("a", then=["paused", "Why · HOT", "▲ warning crowding"])
        assert "Turn " not in user.text.partition("▲ warning crowding")[2].splitlines()[1]
        await user.press("down", "home", then=["Why · DULL", "● 20.00", "turn 1/38"])
        await user.press("a", then=["Why · HOT", "HOT · desk", "turn 31/38", "With volatility 11.8× normal"])
        await user.press("w", then=["Each agent's last trade", "bo likes HOT"])


def test_an_old_message_names_its_turn_and_the_account_names_the_asset(store, tmp_path):
    run = imported(store, tmp_path, desk_rows())
    with Reader([run]) as reader:
        episode = Episode(run, reader, 0)
        first = next(alarm for alarm in episode.alarm_timeline if alarm.asset == "HOT")
        asset = episode.description.assets.index("HOT")
        boards = [Board(episode, reader, history.TeamHistory(), first.turn + later) for later in (0, 1)]
    said = [next(alarm.message for alarm in board.alarms(asset) if alarm.id == first.id) for board in boards]
    assert said == [first.message, f"Turn {first.turn}: {first.message}"]
    assert " on HOT): " in " ".join(getattr(block, "text", "") for block in read_narrative(run, 0)[1].blocks)


def test_an_agent_who_traded_both_ways_is_not_shown_on_one_side(store, tmp_path):
    trades = [("a", "buy"), ("b", "buy"), ("c", "buy"), ("d", "sell"), ("d", "buy")]
    run = imported(store, tmp_path, [{"turn": 1, "agent": who, "asset": "X", "action": side} for who, side in trades])
    with Reader([run]) as reader:
        board = Board(Episode(run, reader, 0), reader, history.TeamHistory(), 1)
        *_, reasons = asset_page(board, board.row(0), reader).blocks
    assert finding(board) == "Crowded in X: 3 of 3 agents bullish. No cause is known."
    assert side_notes(board, board.row(0))[-1].text == "Silent or both ways, so not counted: d."
    assert [row[1] for row in reasons.rows] == ["bullish"] * 3 + ["both ways"]


async def test_an_alarm_is_acknowledged_and_silenced_from_a_live_board(store):
    with Recorder("desk", store=store.path) as recorder:
        for turn, row in enumerate(team_rows()):
            recorder.record(row["agent"], row["action"], row["confidence"], turn=turn // 5, price=row["price"])
        recorder.flush()
        async with using(
            store, run_screen(recorder.run), WIDE, then=["feed live", "Why · the team", "▲ convergence"]
        ) as user:
            await user.press("K", then="✓ Acknowledged")
            assert True in alarms(recorder.run)["acknowledged"].to_pylist()
            await user.press("S", "enter", then=["convergence silenced", "Silenced until"])
            await user.press("S", "enter")
            await user.until(lambda: not alarm_state(recorder.run).silenced)


async def test_a_feed_that_goes_stale_shows_although_no_turn_ends(store, monkeypatch):
    with Recorder("desk", store=store.path, stale_after="1h") as recorder:
        for turn, row in enumerate(team_rows(4)):
            recorder.record(row["agent"], row["action"], turn=turn // 5, asset="HOT")
        recorder.flush()
        async with using(store, run_screen(recorder.run), then=["feed live", "Why · HOT"]) as user:
            monkeypatch.setattr("finsoc_replays.logs.live.time", lambda: time.time() + 7200)
            await user.sees("▲ stale", "No decision has come for 2")


def test_an_agents_turn_has_failed_only_if_all_its_replies_have(store, tmp_path, monkeypatch):
    monkeypatch.setattr(history, "ROWS_AT_ONCE", 3)
    failures = {("a", 2, "X"), ("a", 3, "X"), ("a", 3, "Y"), *(("c", 1, asset) for asset in "XY")}
    rows = [
        {"turn": turn, "agent": agent, "asset": asset, "price": turn if asset == "X" or turn < 3 else ""}
        | ({"action": "", "error": "timeout"} if (agent, turn, asset) in failures else {"action": "buy", "error": ""})
        for agent, turns in (("a", 7), ("b", 5), ("c", 1))
        for turn in range(1, turns + 1)
        for asset in "XY"
    ]
    run, team = imported(store, tmp_path, sorted(rows, key=lambda row: row["turn"])), history.TeamHistory()
    with Reader([run]) as reader:
        last, early = (Board(Episode(run, reader, 0), reader, team, turn) for turn in (7, 2))
    assert {agent.name: (agent.turns, agent.failed, agent.silent) for agent in last.agents} == {
        "a": (7, 1, 0),
        "b": (5, 0, 2),
        "c": (1, 1, 6),
    }
    assert [agent.failed for agent in early.agents] == [1, 0, 0]
    assert [board.row(asset).price for board in (last, early) for asset in (0, 1)] == [7, 2, 2, 2]


def test_a_grid_shows_a_holding_from_before_its_first_turn(store, tmp_path, monkeypatch):
    monkeypatch.setattr("finsoc_replays.queries.episode.GRID_TURNS", 2)
    trades = {(2, "a", "X"): 5, (3, "b", "X"): -5, (4, "c", "Y"): 5, (1, "d", "X"): 5, (5, "d", "X"): 0}
    rows = [{"turn": turn, "agent": "e", "asset": "Y", "action": "hold", "position": 1} for turn in range(1, 10)]
    rows += [
        {"turn": turn, "agent": agent, "asset": asset, "action": "buy" if held > 0 else "sell", "position": held}
        for (turn, agent, asset), held in trades.items()
    ]
    run = imported(store, tmp_path, [row | {"price": 10} for row in sorted(rows, key=lambda row: row["turn"])])
    with Reader([run]) as reader:
        episode = Episode(run, reader, 0, asset=0)
        grid = history.TeamHistory().with_holdings(episode.grid(reader, 9, 0), reader, episode)
    assert grid.turns == range(8, 10) and grid.stance.tolist() == [[LONG, SHORT, SILENT, SILENT, SILENT]] * 2


def test_an_agent_who_once_wrote_a_zero_keeps_its_holdings_when_it_turns_to_weights(store, tmp_path, monkeypatch):
    monkeypatch.setattr(history, "ROWS_AT_ONCE", 1)
    trades = [("buy", 2), ("sell", 0), ("buy", 4), ("buy", 6), ("hold", 6)]
    rows = [
        {"turn": turn, "agent": "a", "asset": "X", "action": action, "position": held, "weight": ""}
        for turn, (action, held) in enumerate(trades, 1)
    ]
    rows.append({"turn": 6, "agent": "a", "asset": "Y", "action": "buy", "position": "", "weight": 1})
    run, team = imported(store, tmp_path, rows), history.TeamHistory()
    with Reader([run]) as reader:
        early, last = (team.at(turn, reader, run.manifest.cells[0].description) for turn in (5, 6))
    assert not early.may_have_snapshots and early.holdings["holding"].tolist() == [6]
    assert last.holdings["holding"].tolist() == [6, 1] and not last.by_agent("snapshot_turn", 1).any()
