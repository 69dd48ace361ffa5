import os
import sys

import pytest

from finsoc_replays import Catalogue, Job
from finsoc_replays.logs.sources.recorder import Recorder
from finsoc_tui.app.jobs import RunningJobs
from finsoc_tui.app.navigation import run_screen
from finsoc_tui.app.screens.home import HomeScreen
from model_runs import bank, count, hurry
from model_server import HANG, Fail, ModelServer, Say
from piloting import WIDE, using


@pytest.mark.slow
async def test_calls_in_flight_show_and_quitting_asks_and_keeps_what_was_paid(store, monkeypatch):
    hurry(monkeypatch)
    monkeypatch.setattr("finsoc_replays.runner.job.STOP_GRACE", 0.05)

    def script(seen):
        if seen.number == 1:
            return Fail(429, "slow down")
        return HANG if seen.number == 3 else Say({"probability": 0, "reasoning": "[b]calm"})

    with ModelServer(script) as server:
        job = Job(bank(server, depositors=1), store)
        async with using(store, run_screen(job.run), WIDE) as user:
            user.app.jobs.start(job)
            await user.sees("● live", "1 in flight", "awaiting depositor-0", "Calls in flight", "[b]calm", "2 calls")
            await user.press("enter", then=["slow down", "[system]", "How likely are you", '"probability": 0'])
            await user.press("escape", "q", then=["Stop and quit?", f"finsoc resume {job.run.id}"])
            await user.press("n")
            assert user.app.jobs.unfinished() and user.app.return_code is None
            await user.press("q", "y")
        assert job.run.status() == "interrupted" and count(store, "decisions") == 1

        async with using(store, HomeScreen(), then=["‖ interrupted", "R resume"]) as user:
            await user.press("R", then="Survived after 2 rounds")
            await user.until(lambda: not user.app.jobs.unfinished())
            await user.press("escape", then="✓ survived")
    assert job.run.reloaded().status() == "complete"


async def test_a_paid_run_shows_its_cost_and_asks_first(store, monkeypatch):
    with ModelServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "dummy")
        async with using(store, HomeScreen(), WIDE, then="Start a run") as user:
            await user.press("n", then="no model calls")
            await user.fill(model="openai:m", price="1,2")
            await user.sees("Estimated cost: $", "--model openai:m --price 1,2")
            await user.press("ctrl+s", then=["Start a paid run?", "No budget caps it"])
            await user.press("n", then="New run")
    assert not store.runs()


async def test_a_growing_log_shows_each_line_and_gains_its_chart(store):
    with Recorder("desk", store=store.path) as recorder:
        recorder.record("ada", "buy", turn=1)
        recorder.flush()
        async with using(store, run_screen(recorder.run), WIDE, then="● live") as user:
            recorder.record("bo", "sell", turn=2, price=10)
            await user.sees("Turn 2 so far  bo bearish")
            recorder.record("cy", "hold", turn=3, price=11)
            recorder.record("cy", "hold", turn=4, price=12)
            await user.sees("Turn 4 so far", "3 Price", "cy", "turn 2/")
            await user.press("home", "l", then="● 10.00")
            recorder.record("cy", "hold", turn=5, price=12)
            await user.sees("paused +1 new")
            await user.press("end", then="Blind: fewer than 3 agents")


@pytest.mark.skipif(sys.platform != "linux" or os.nice(0) == 19, reason="needs priorities for threads")
def test_a_job_plays_and_writes_at_a_lower_priority_than_keys(store, monkeypatch):
    job, before, seen = Job(Catalogue().get("bank-run", {"episodes": 1}), store), os.nice(0), []
    play = job.play

    def noting_play():
        seen.extend(os.getpriority(os.PRIO_PROCESS, thread) for thread in (0, job.writer_thread.native_id))
        return play()

    monkeypatch.setattr(job, "play", noting_play)
    assert RunningJobs(lambda *_: None).start(job).result().status() == "complete"
    assert min(seen) > before == os.nice(0)
