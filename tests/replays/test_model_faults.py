import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from finsoc_engine.llm.provider_errors import retry_after
from finsoc_engine.llm.terms import Terms
from finsoc_replays import Job
from finsoc_replays.runner.activity_file import read_activity
from finsoc_replays.runner.sweeps import sweep_plan
from model_runs import BOTH, bank, count, hurry, play, rows
from model_server import DROP, HANG, Fail, Garbage, ModelServer, Say, valid_answer


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    hurry(monkeypatch)


def seen_live(job, condition):
    """Play until another reader of the run's folder sees the condition, then stop."""
    with ThreadPoolExecutor(1) as thread:
        playing = thread.submit(job.play)
        try:
            deadline = time.monotonic() + 60
            while not ((activity := read_activity(job.run)) and condition(activity)):
                assert not playing.done()
                assert time.monotonic() < deadline
                time.sleep(0.02)
        finally:
            job.stop()
    return activity


@pytest.mark.parametrize("provider", BOTH)
def test_each_passing_fault_is_retried_once_and_recorded(store, provider):
    faults = [Fail(429), Fail(529), Fail(500), DROP, Garbage(), Garbage('{"cut'), Garbage("[]"), HANG]
    with ModelServer(lambda seen: faults.pop(0) if faults else None) as server:
        play(store, bank(server, f"{provider}:m", 1, 1, llm={"timeout": 1.5}))
    errors = [row["error"] and row["error"].split(":")[0] for row in rows(store, "FROM calls ORDER BY attempt")]
    garbled = ["garbled response"] * 3
    assert errors == ["rate limit", "overload", "server error", "dropped connection", *garbled, "time-out", None]
    assert len(server.seen) == 9
    assert count(store, "episodes WHERE status = 'complete'") == 1


def test_retry_after_is_obeyed(store):
    times = []

    def script(seen):
        times.append(time.monotonic())
        return Fail(429, headers={"retry-after": "0.3"}) if seen.number < 3 else None

    with ModelServer(script) as server:
        play(store, bank(server, depositors=1, rounds=1))
    assert min(times[1] - times[0], times[2] - times[1]) >= 0.3
    assert retry_after({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}) == 0
    assert retry_after({"retry-after": "nan"}) is None


def test_a_wait_is_visible(store):
    with ModelServer(lambda seen: Fail(429, "slow down", headers={"retry-after": "100"})) as server:
        activity = seen_live(Job(bank(server, depositors=1), store), lambda activity: activity.troubles())
    assert activity.troubles() == ["openai:m is waiting: rate limit: HTTP 429 slow down"]
    assert activity.pending[0].until > time.time() + 30


def test_a_silent_server_shows_who_is_awaited_and_quitting_works(store, monkeypatch):
    monkeypatch.setattr("finsoc_replays.runner.job.STOP_GRACE", 0.05)
    with ModelServer(lambda seen: HANG if seen.number == 2 else None) as server:
        job = Job(bank(server), store)
        activity = seen_live(job, lambda activity: activity.models[0].calls == 4 and len(activity.pending) < 2)
    assert [(one.turn, one.state) for one in activity.pending] == [(1, "in flight")]
    assert (job.run.status(), read_activity(job.run)) == ("interrupted", None)
    assert count(store, "calls WHERE error LIKE 'abandoned%' AND cost IS NULL") == 1


@pytest.mark.parametrize(
    ("provider", "fault", "advice"),
    [
        ("openai", Fail(401), "--key-env"),
        ("anthropic", Fail(404, "model: m"), "model's name"),
        ("openai", Fail(429, code="insufficient_quota"), "Add credit"),
        ("anthropic", Fail(429, code="enforced_spend_limit_reached"), "Add credit"),
        ("anthropic", Fail(400, "Your credit balance is too low"), "Add credit"),
        ("openai", Fail(429, headers={"retry-after": "86400"}), "wait of 86,400 s"),
    ],
)
def test_a_lasting_fault_stops_the_run_at_once_and_it_resumes(store, provider, fault, advice):
    with ModelServer(lambda seen: fault) as server:
        run = play(store, bank(server, f"{provider}:m", episodes=3, llm={"concurrency": 2}))
        assert (run.status(), count(store, "decisions")) == ("interrupted", 0)
        assert advice in run.manifest.reason
        assert len(server.seen) <= 2
        server.script = None
        assert Job.resume(run).play().status() == "complete"


def test_an_outage_pauses_and_makes_no_invalid_episode(store):
    with ModelServer(lambda seen: Fail(503) if seen.number > 7 else None) as server:
        run = play(store, bank(server, episodes=2), patience=0.5)
        assert "gave no reply" in run.manifest.reason
        assert count(store, "decisions WHERE status = 'failed'") == 0
        activity = seen_live(Job.resume(run), lambda activity: activity.models[0].state == "paused")
        assert activity.models[0].input_tokens == 7 * 400
        back = len(server.seen) + 15
        server.script = lambda seen: Fail(503) if seen.number < back else None
        Job.resume(run).play()
    assert count(store, "episodes WHERE status = 'complete'") == 2


def test_concurrency_is_bounded_per_endpoint_and_filled_from_several_episodes(store):
    with ModelServer(delay=0.3) as server:
        scenario = bank(server, depositors=2, rounds=1, episodes=4, llm={"concurrency": 6})
        Job(sweep_plan(scenario, {"model": ["openai:a", "anthropic:b"]}), store).play()
    assert server.most_in_flight == 6


def test_concurrency_backs_off_under_pressure(store):
    def script(seen):
        return Fail(429) if server.in_flight > 3 else Say(valid_answer(seen), delay=0.05)

    with ModelServer(script) as server:
        job = Job(bank(server, episodes=100), store)
        activity = seen_live(job, lambda activity: activity.models[0].limit <= 5)
    assert activity.models[0].errors


def test_one_providers_fault_stops_only_its_own_cells(store):
    with ModelServer(lambda seen: Fail(503) if seen.protocol == "anthropic" else None) as server:
        grid = {"model": ["openai:a", "anthropic:b"]}
        run = Job(sweep_plan(bank(server, episodes=3), grid, Terms(patience=0.2, token_cap=10**6)), store).play()
    assert "anthropic:b" in run.manifest.reason
    assert rows(store, "SELECT model FROM episodes WHERE status = 'complete'") == [{"model": "openai:a"}] * 3
