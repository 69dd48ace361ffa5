"""Importing a log that the store already holds."""

from finsoc_replays.logs import dedup
from finsoc_replays.store.bookmarks import Bookmark, bookmarks, set_bookmark
from logs_made import HEADER, as_csv, team_rows


def test_importing_again_makes_no_duplicate(imported, store):
    first = imported(as_csv(team_rows(10)))
    again = imported(as_csv(team_rows(10)), "copy.csv")
    assert (again.run, again.already_imported, again.by_agent) == (first.run, True, first.by_agent)
    grown = imported(as_csv(team_rows(12)))
    reread = imported(as_csv(team_rows(12)), turn_window="1h")
    assert (grown.replaced, reread.replaced, reread.turns) == ([first.run], [grown.run], 3)
    rotated = imported(as_csv(team_rows(30)[60:]))
    assert {run.id for run in store.runs()} == {reread.run, rotated.run}


def test_a_newer_finsoc_reads_a_log_afresh(imported, monkeypatch):
    first = imported(as_csv(team_rows(3)))
    monkeypatch.setattr(dedup, "version", lambda name: "99")
    assert imported(as_csv(team_rows(3))).replaced == [first.run]


def test_bookmarks_follow_a_log_to_the_run_that_replaces_it(imported, store):
    rows = team_rows(10)
    first = store.find(imported(as_csv(rows)).run)
    for turn in (5, 6):
        set_bookmark(first, Bookmark(episode=0, turn=turn, agent=1, note=f"look at {turn}"))
    text = as_csv([*rows, {**rows[0], "agent": "abe", "time": "2026-03-12T09:30:00"}])
    assert imported(text).replaced == [first.id]
    assert [(bookmark.turn, bookmark.agent) for bookmark in bookmarks(store.find("latest"))] == [(6, 2), (7, 2)]
    imported(text, turn_window="1h")
    (run,) = store.runs()
    assert [(bookmark.turn, bookmark.note) for bookmark in bookmarks(run)] == [(3, "look at 5; look at 6")]


def test_a_run_that_holds_more_than_the_log_is_not_replaced(imported, store):
    first = store.find(imported(as_csv(team_rows(4))).run)
    assert imported(as_csv(team_rows(4)), "copy.csv", turn_window="1h").replaced == []
    (first.folder / "my notes.txt").touch()
    assert (imported(as_csv(team_rows(5))).replaced, len(store.runs())) == ([], 3)


def test_a_run_whose_prices_are_gone_is_not_replaced(imported, tmp_path):
    prices, log = tmp_path / "prices.csv", HEADER + "2026-03-13,a,buy\n2026-03-14,a,buy\n"
    runs = []
    for days in ([13], [13, 14], [14]):
        prices.write_text("date,close\n" + "".join(f"2026-03-{day},{day}\n" for day in days))
        runs.append(imported(log, prices=prices))
    assert [run.replaced for run in runs] == [[], [runs[0].run], []]
