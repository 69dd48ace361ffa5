import random
import signal
from pathlib import Path

import pytest

from finsoc_engine import Scenario
from finsoc_engine.llm import prompts
from finsoc_replays import Job
from finsoc_replays.store import Writer
from model_runs import bank, count, play, rows, states
from model_server import DROP, HANG, Fail, Garbage, ModelServer, Say, valid_answer
from processes import eventually, started

IMPATIENT = """
from finsoc_engine.llm import rate_limit
from finsoc_tui.cli import main
rate_limit.FIRST_WAIT = 0.005
main()
"""


def impatient(*arguments):
    return started("-c", IMPATIENT, *arguments, module=None)


def wait_for(condition, child):
    eventually(lambda: condition() or child.poll() is not None)
    assert child.poll() is None, child.stderr.read()


@pytest.mark.slow
def test_a_thousand_calls_survive_mixed_faults_and_five_kills(finsoc, store):
    luck = random.Random(0)
    faults = [Fail(429, headers={"retry-after": "0"}), Fail(500), Fail(529), DROP, Garbage()]

    def steady(seen):
        first_ask_spoiled = random.Random(seen.user).random() < 0.05 and "last reply" not in seen.user
        return Say("Let me get back to you." if first_ask_spoiled else valid_answer(seen))

    def stored():
        return {row["prompt"].split("[user]\n")[1] for row in rows(store, "FROM calls WHERE raw IS NOT NULL")}

    with ModelServer(lambda seen: luck.choice(faults) if luck.random() < 0.2 else steady(seen)) as server:
        size = ("--set", "params={traders=10, rounds=28, signal_noise=1000}")  # so that no two questions read alike
        command = ("run", "market", "--episodes", 6, "--model", "openai:m", "--base-url", server.url, *size)
        kept = set()
        for _ in range(5):
            first = len(server.seen)
            with impatient(*command) as child:
                wait_for(lambda first=first: len(server.seen) > first + 170, child)
            assert not kept & {seen.user for seen in server.seen[first:]}
            assert kept <= (kept := stored())
            command = ("resume", "latest")
        first = len(server.seen)
        with impatient(*command) as child:
            assert child.wait() == 0
        assert len(kept) > 200
        assert not kept & {seen.user for seen in server.seen[first:]}
        assert count(store, "calls WHERE raw IS NOT NULL") == len(stored()) > 1000

        broken, server.script = store.find("latest"), steady
        unbroken = play(store, broken.manifest.cells[0].scenario)
    assert states(store, broken) == states(store, unbroken)
    assert finsoc("verify", broken.id).status == 0


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow
def test_after_three_of_six_replies_only_the_other_three_are_asked_for(finsoc, store, stop):
    with ModelServer(lambda seen: HANG if 3 < seen.number <= 6 else None) as server:
        size = ("--episodes", 1, "--set", "params.depositors=6", "--set", "params.rounds=1")
        with impatient("run", "bank-run", *size, "--model", "openai:m", "--base-url", server.url) as child:
            wait_for(lambda: len(server.seen) == 6 and count(store, "calls") == 3, child)
            child.send_signal(stop)
            assert child.wait() == (1 if stop == signal.SIGINT else -stop)
        assert finsoc("resume", "latest").status == 0
    assert sorted(seen.user for seen in server.seen[6:]) == sorted(seen.user for seen in server.seen[3:6])


@pytest.mark.slow
def test_rule_runs_resume_in_the_middle_of_a_batch(store, monkeypatch):
    scenario = Scenario(world="bank-run", mechanism="coalition", episodes=1000)
    unbroken, write, turns = Job(scenario, store).play(), Writer.write, iter(range(4))

    def failing(writer, chunks):
        if next(turns, None) is None:
            raise RuntimeError("power cut")
        write(writer, chunks)

    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(Writer, "write", failing)
        Job(scenario, store).play()
    assert 0 < store.find("latest").manifest.summary["episodes"] < 1000
    resumed = Job.resume(store.find("latest")).play()
    assert states(store, resumed) == states(store, unbroken)
    assert resumed.manifest.summary == unbroken.manifest.summary


def test_resume_refuses_a_changed_scenario(finsoc):
    with ModelServer(lambda seen: Fail(401)) as server:
        text = f'[mine]\nworld = "bank-run"\nmodel = "openai:m"\nbase_url = "{server.url}"\nparams.rounds = '
        Path("mine.toml").write_text(text + "1")
        assert finsoc("run", "mine", "--scenarios", "mine.toml").status == 1
        Path("mine.toml").write_text(text + "2")
        server.script = None
        refused = finsoc("resume", "latest")
        assert refused.status == 2
        assert "has changed" in refused.err
        assert finsoc("resume", "latest", "--as-stored").status == 0


@pytest.mark.parametrize("part", ["format_text", "view_text"])
def test_resume_refuses_changed_prompts_before_it_buys_anything(finsoc, store, monkeypatch, part):
    with ModelServer(lambda seen: Fail(401) if seen.number > 2 else None) as server:
        play(store, bank(server, episodes=3))
        server.seen.clear()
        monkeypatch.setattr(prompts, part, lambda *_: "other words")
        refused = finsoc("resume", "latest")
    assert (refused.status, server.seen) == (2, [])
    assert "changed" in refused.err


def test_resume_follows_no_planted_link_and_names_a_store_that_it_cannot_write(finsoc, store):
    with ModelServer(lambda seen: Fail(401)) as server:
        folder = play(store, bank(server)).folder
        server.script = None
        (folder / "part-0009.feed").mkdir()
        refused = finsoc("resume", "latest")
        assert (refused.status, "Cannot write to the store" in refused.err) == (2, True)
        (folder / "part-0009.feed").rmdir()
        Path("mine.txt").write_text("mine")
        (folder / "activity.json.tmp").symlink_to(Path("mine.txt").resolve())
        server.delay = 0.1
        assert finsoc("resume", "latest").status == 0
    assert Path("mine.txt").read_text() == "mine"


def test_a_panel_points_to_its_report(finsoc, store):
    played = finsoc("run", "panel", "--episodes", 3)
    pointer = f"finsoc panel --run {store.find('latest').id}"
    assert pointer in played.err
    assert pointer in finsoc("resume", "latest").err


@pytest.mark.slow
def test_calls_that_set_out_just_before_a_kill_count_against_the_cap(finsoc, store):
    with ModelServer(lambda seen: HANG if seen.number > 6 else Say(valid_answer(seen, probability=0))) as server:
        size = ("--episodes", 1, "--set", "params.depositors=6", "--set", "params.rounds=2")
        with impatient("run", "bank-run", *size, "--model", "openai:m", "--base-url", server.url) as child:
            wait_for(lambda: len(server.seen) == 12, child)
        folder = store.find("latest").folder
        (folder / "activity.json").unlink(missing_ok=True)  # as if killed before its first report
        server.script = None
        stopped = finsoc("resume", "latest", "--token-cap", 6 * 1524)  # under the worst case of the six lost calls
        assert (stopped.status, len(server.seen)) == (1, 12)
        lost = store.find("latest").manifest.details["account"]["lost"]
        assert finsoc("resume", "latest", "--token-cap", 10**6).status == 0
    assert store.find("latest").manifest.details["account"]["lost"] == lost
    assert not (folder / "ceiling.bin").exists()


def test_a_missing_part_is_not_resumed_into_a_gap(store, finsoc, monkeypatch):
    write = Writer.write

    def failing(writer, chunks):
        write(writer, chunks)
        if next(turns) == 0:
            raise RuntimeError("power cut")

    monkeypatch.setattr(Writer, "write", failing)
    turns = iter([1, 0, 1, 1, 1, 0])
    with pytest.raises(RuntimeError):
        Job(Scenario(world="bank-run", episodes=3000), store).play()
    with pytest.raises(RuntimeError):
        Job.resume(store.find("latest")).play()
    first, second = store.find("latest").parts()
    first.unlink()
    refused = finsoc("resume", "latest")
    assert refused.status == 1 and "a part is missing" in refused.err
    assert store.find("latest").parts() == [second] and store.find("latest").status() == "interrupted"
