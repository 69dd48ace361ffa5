"""Events, the webhook, acknowledgements and silences, and the alarms of a feed or an agent that has stopped."""

import json
import logging
import shutil
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import finsoc as api
from finsoc_engine.monitor.agent_health import agent_alarms
from finsoc_replays import Store
from finsoc_replays.logs import live
from finsoc_replays.logs.importer import table_of
from finsoc_replays.logs.live import LiveSetup
from finsoc_replays.logs.metrics import metrics_page
from finsoc_replays.logs.notifications import events, outbox
from finsoc_replays.logs.notifications.feed_watch import FeedWatch
from finsoc_replays.logs.notifications.notifier import Notifier
from finsoc_replays.logs.notifications.schedule import DAY, HOUR, MINUTE, Schedule
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.teams import Teams
from finsoc_replays.queries.health import feed_health
from processes import eventually

SECRET = "T000/dummy-secret"
ODD_NAME = "<!channel> @here https://evil.example"
AGENTS = (ODD_NAME, "b", "c", "d", "e")


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status == 200:
            self.server.posts.append(body)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook(monkeypatch):
    """A loopback webhook, named by the environment. It answers with `statuses` first, and then with 200."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.statuses = [], []
        monkeypatch.setenv("FINSOC_WEBHOOK", f"http://127.0.0.1:{server.server_port}/{SECRET}")
        monkeypatch.setattr(outbox, "FIRST_RETRY", 0.01)
        monkeypatch.setattr(events, "SILENCE_POLL_SECONDS", 0)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def decisions(turns, failing=0, began=datetime(2024, 1, 1), agents=AGENTS):
    """A turn a minute, in which the first so many agents fail."""
    return [
        {"agent": agent, "action": ("buy", "sell", "hold")[(turn + seat) % 3], "turn": turn}
        | {"time": began + timedelta(minutes=turn), "error": "timeout" if seat < failing else None}
        for turn in turns
        for seat, agent in enumerate(agents)
    ]


def desk(store):
    return Teams(LiveSetup(store, "desk", "record", "test", LogOptions(), notifier=Notifier()))


def send(teams, rows):
    (receipt := teams.add(table_of(rows))).wait()
    return receipt.alarms + teams.logs["desk"].wait(hurry=True)


def states(posts):
    return [(post["kind"], post["state"], post["level"]) for post in posts]


def test_the_webhook_gets_each_event_once_and_its_url_goes_nowhere(hook, store, finsoc, caplog):
    caplog.set_level(logging.DEBUG)
    hook.statuses, heard, paged = [500, 429, 302], [], []
    with api.Recorder("desk", store, paged.append, on_event=heard.append) as recorder:
        for row in decisions(range(1, 6), 1) + decisions([6], 2) + decisions([7], 5) + decisions(range(8, 20)):
            recorder.record(**row)
    assert [(post["agent"], post["state"], post["level"]) for post in hook.posts] == [
        (ODD_NAME, "raised", "warning"),
        (None, "raised", "watch"),
        (None, "risen", "critical"),
        (None, "resolved", "critical"),
        (ODD_NAME, "resolved", "warning"),
    ]
    assert ([{key: post[key] for key in heard[0]} for post in hook.posts], paged) == (heard, heard[:3])
    listed = json.loads(finsoc("alarms", "desk", "--kind", "outage", "--json").out)
    assert [(alarm["id"], alarm["time"]) for alarm in listed] == [(alarm["id"], alarm["time"]) for alarm in heard[:2]]
    shown = hook.posts[0]["text"]
    assert hook.posts[0]["blocks"][0]["text"] == {"type": "plain_text", "text": shown, "emoji": False}
    assert "&lt;!channel&gt;" in shown
    assert not any(part in shown for part in ("<", "@here", "://", "evil.example"))
    stored = b"".join(file.read_bytes() for file in store.path.rglob("*") if file.is_file())
    assert ("status 500" in caplog.text, SECRET in caplog.text, SECRET.encode() in stored) == (True, False, False)


@pytest.mark.parametrize(
    "url", [f"ftp://127.0.0.1/{SECRET}", f"http://127.0.0.1:x/{SECRET}", f"http://[{SECRET}", SECRET]
)
def test_a_bad_webhook_is_refused_without_being_shown(url):
    with pytest.raises(api.InputError, match="must be a URL") as caught:
        api.Recorder(webhook=url)
    assert SECRET not in str(caught.value)


def test_a_restart_sends_what_was_waiting_and_nothing_again(hook, store, monkeypatch):
    monkeypatch.setattr(outbox, "CLOSING_SECONDS", 0)
    hook.statuses = [503] * 1000
    teams = desk(store)
    [raised] = send(teams, decisions(range(1, 8), 1))
    teams.close()
    assert hook.posts == []
    hook.statuses.clear()
    teams = desk(store)
    eventually(lambda: hook.posts and not teams.logs["desk"].alarms.outbox.waiting)
    assert send(teams, decisions(range(8, 10), 1)) == []
    crashed = Store(shutil.copytree(store.path, "crashed"))  # the folder as a kill would leave it
    teams.close()
    teams = desk(crashed)
    assert states(send(teams, decisions(range(10, 22)))) == [("outage", "resolved", "warning")]
    eventually(lambda: len(hook.posts) > 1)
    teams.close()
    assert [(post["id"], post["state"]) for post in hook.posts] == [
        (raised["id"], "raised"),
        (raised["id"], "resolved"),
    ]


def test_an_alarm_of_a_turn_that_a_stop_cut_short_is_resolved(hook, store):
    rows = decisions(range(1, 6)) + decisions([6], 1)
    teams = desk(store)
    send(teams, rows[:-3])
    assert states(teams.close()) == [("outage", "raised", "warning")]
    teams = desk(store)
    assert states(send(teams, rows[-3:])) == [("outage", "resolved", "warning")]
    teams.close()
    assert [post["state"] for post in hook.posts] == ["raised", "resolved"]


def test_a_silence_holds_an_alarm_back_and_an_acknowledgement_its_rises(hook, store, finsoc):
    teams = desk(store)
    send(teams, decisions(range(1, 5)))
    assert "Outage is silenced until" in finsoc("alarms", "desk", "--silence", "Outage=2h").out
    unheard = send(teams, decisions([5], 2) + decisions([6]) + decisions([7], 2))
    assert [event["muted"] for event in unheard] == [True] * 3
    api.alarms("desk", silence={"outage": "0"})
    [raised] = teams.wait()
    assert (raised["id"], raised["muted"]) == (unheard[-1]["id"], False)
    assert "acknowledged" in finsoc("alarms", "desk", "--ack", raised["id"]).out
    metrics = metrics_page(teams.logs, {}, 0, 0).decode()
    for line in (
        'standing{kind="outage",level="watch",team="desk"} 1.0',
        'unattended{kind="outage",level="watch",team="desk"} 0.0',
    ):
        assert f"finsoc_alarms_{line}" in metrics
    assert 'finsoc_agent_failures_total{agent="b",team="desk"} 2.0' in metrics
    assert [event["muted"] for event in send(teams, decisions([8], 5) + decisions([9]))] == [True, False]
    teams.close()
    assert states(hook.posts) == [("outage", "raised", "watch"), ("outage", "resolved", "critical")]
    for option, value, cause in (("--ack", "nope", "no alarm 'nope'"), ("--silence", "outage", "KIND=DURATION")):
        done = finsoc("alarms", "desk", option, value)
        assert (done.status, cause in done.err) == (2, True)


@pytest.mark.parametrize("days_ago", [0, 30])
def test_a_feed_that_stops_is_stale_unless_it_is_a_back_test(days_ago, store, monkeypatch):
    now, began = time.time(), datetime.now(UTC) - timedelta(days_ago, minutes=43)
    teams = desk(store)
    send(teams, decisions(range(1, 21), began=began) + decisions(range(21, 44), began=began, agents=AGENTS[:4]))
    monkeypatch.setattr(live, "time", lambda: now + 2 * MINUTE)
    assert teams.wait() == []
    run = teams.logs["desk"].run
    assert feed_health(run).state == ("back-test" if days_ago else "live")
    monkeypatch.setattr(live, "time", lambda: now + HOUR)
    stale = teams.wait()
    teams.close()
    teams = desk(store)
    stale += teams.wait() + send(teams, decisions([100], began=began, agents=AGENTS[:4]))
    teams.close()
    assert states(stale) == ([] if days_ago else [("stale", "raised", "warning"), ("stale", "resolved", "warning")])
    stored = api.alarms(run, kinds=["stale"]).select(["agent", "turn"]).to_pylist()
    assert stored == [{"agent": "e", "turn": 26}, {"agent": None, "turn": 43}][: 1 if days_ago else 2]


def test_a_team_of_three_is_told_that_one_has_stopped(store, monkeypatch):
    teams = desk(store)
    send(teams, decisions(range(1, 31), agents="abc"))
    send(teams, decisions(range(31, 38), agents="ab"))
    later = time.monotonic() + HOUR
    monkeypatch.setattr(live, "monotonic", lambda: later)
    assert [event["message"] for event in teams.wait()] == ["c has not replied in the 5 turns since turn 30."]
    teams.close()


def test_nights_weekends_holidays_and_a_change_of_clocks_are_not_stale():
    days = [datetime(2025, 2, 3, 9, 30, tzinfo=ZoneInfo("America/New_York")) + timedelta(day) for day in range(40)]
    opens = [day.timestamp() for day in days if day.weekday() < 5 and f"{day:%m-%d}" != "02-17"]
    schedule = Schedule()
    for day, (today, tomorrow) in enumerate(pairwise(opens)):
        morning, afternoon = np.split(today + 5 * MINUTE * np.arange(78), 2)
        schedule.add(morning)
        assert schedule.allowed(morning[-1]) < 20 * MINUTE
        schedule.add(afternoon)
        assert not day or tomorrow - afternoon[-1] < schedule.allowed(afternoon[-1]) < 5 * DAY


def test_a_feed_that_dies_overnight_is_reported_after_the_opening_and_again_after_a_holiday(store):
    monday = datetime(2025, 2, 3, 14, 30, tzinfo=UTC).timestamp()
    teams = desk(store)
    feed = FeedWatch(teams.logs["desk"].run, None, monday)
    for day in (0, 1, 2, 3, 4, 7, 8):
        times = ((monday + day * DAY + 5 * MINUTE * np.arange(78)) * 1e6).astype(np.int64)
        feed.turns_scored(times.view("datetime64[us]"), last := times[-1] / 1e6)
    feed.rows_came(times, last)
    rows = [feed.check(9, monday + 9 * DAY + wait, True) for wait in (0, HOUR, 2 * HOUR, DAY + HOUR, 2 * DAY)]
    assert [row and (row["onset"], row["level"]) for row in rows] == [None, (9, 1), None, (9, 2), None]
    teams.close()


@given(st.integers(0, 1000), st.lists(st.integers(2, 199), unique=True))
def test_alarms_about_agents_do_not_depend_on_how_turns_are_cut(seed, cuts):
    rng = np.random.default_rng(seed)
    present, failing = (rng.random((2, 199, 6)) < 0.04).cumsum(axis=1) % 2 == 0
    turn, agent = np.nonzero(present)
    failed = failing[turn, agent] & (agent < 2) & (turn > 9) & (rng.random(len(turn)) < 0.8)

    def alarms(edges):
        memory, rows = {}, []
        for first, stop in pairwise(edges):
            own = (turn + 1 >= first) & (turn + 1 < stop)
            for part in agent_alarms(memory, range(first, stop), turn[own] + 1, agent[own], failed[own], "abcdef"):
                rows += zip(
                    *(part[name] for name in ("stream", "kind", "turn", "onset", "level", "message")), strict=True
                )
        return sorted(rows)

    assert alarms([1, *sorted(cuts), 200]) == alarms([1, 200]) != []
