"""Long work shows its progress on a terminal and in the app, and leaves nothing behind."""

import asyncio
import os
import select
import sys
import threading
import time

import numpy as np
import pytest

import finsoc
from finsoc_engine import progress
from finsoc_engine.agents.rule import RulePolicy
from finsoc_engine.progress import progress_text, task, tracked
from finsoc_replays import progress_line
from finsoc_replays.runner.job import Job
from finsoc_tui.app.screens.home import HomeScreen
from piloting import using


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress_line, "REDRAW_SECONDS", 0.005)


class Terminal:
    def __init__(self, monkeypatch):
        self._screen, keyboard = os.openpty()
        self.stream, self.written = os.fdopen(keyboard, "w", 1, "utf-8"), b""
        for name in ("stdout", "stderr", "__stderr__"):
            monkeypatch.setattr(sys, name, self.stream)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stream.close()
        os.close(self._screen)

    def wait_for(self, text):
        while text.encode() not in self.written:
            assert select.select([self._screen], [], [], 30)[0], self.written
            self.written += os.read(self._screen, 4096)

    def lines(self):
        """What is left on the screen."""
        print("end", file=self.stream)
        self.wait_for("end\r\n")
        lines = []
        for line in self.written.decode().split("\n")[:-2]:
            shown = ""
            for part in line.split("\r"):
                shown = part + shown[len(part) :]
            lines.append(shown.rstrip())
        return lines


def test_tasks_count_nest_and_close_after_an_error():
    seen = []
    with pytest.raises(KeyError), task("Reporting"):
        for letter in tracked("abc", "Drawing"):
            seen.append(progress_text().partition(" · ")[2])
            {"a": 1}[letter]
    assert seen == ["Reporting · Drawing: 0 of 3", "Reporting · Drawing: 1 of 3"]
    assert progress_text() == ""


def test_the_line_is_erased_before_anything_is_printed(monkeypatch):
    with Terminal(monkeypatch) as terminal:
        with progress_line.progress_line():
            terminal.wait_for("Working")
            with task("Reading rows", 2000):
                terminal.wait_for("Reading rows: 0 of 2,000")
                print("a warning", file=sys.stderr)
            print("the result")
        assert terminal.lines() == ["a warning", "the result"]


def test_a_python_call_shows_its_episodes_on_a_terminal(monkeypatch, store):
    def waiting(situation):
        with one_reader:
            terminal.wait_for("0 of 1 episodes")
        return {"probability": 100}

    one_reader = threading.Lock()
    with Terminal(monkeypatch) as terminal:
        assert finsoc.run("bank-run", episodes=1, model=waiting).episodes["success"].to_pylist() == [False]
        print("done")
        assert terminal.lines() == ["done"]


def test_a_minor_task_shows_only_once_it_has_taken_long_itself(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 100)
    with task("Sweeping") as whole, task("Playing rounds", 12, is_minor=True) as part:
        whole.started, part.done = whole.started - 100, 1
        assert progress_text().partition(" · ")[2] == "Sweeping"
        part.started -= 100
        assert progress_text().partition(" · ")[2] == "Sweeping · Playing rounds: 1 of 12, about 18 min left"


def test_one_long_episode_counts_its_turns_and_says_that_it_is_stopping(monkeypatch, store):
    def watching(policy, request):
        if request.turn in (3, 4):
            seen.append(progress_text().partition(" · ")[2])
            job.stop()
        return decide(policy, request)

    seen, decide = [], RulePolicy.decide
    monkeypatch.setattr(RulePolicy, "decide", watching)
    job = Job(finsoc.Scenario(world="market", params={"rounds": 90_000}), store)
    with task(job.progress_text):
        assert job.play().reloaded().status() == "interrupted"
    assert seen == [
        "0 of 1 episodes · Playing rounds: 2 of 90,000",
        "Stopping · 0 of 1 episodes · Playing rounds: 3 of 90,000",
    ]
    assert progress_text() == ""


def test_nothing_is_drawn_where_stderr_is_no_terminal(capfd):
    with progress_line.progress_line(), task("Reading rows"):
        time.sleep(10 * progress_line.REDRAW_SECONDS)
    assert tuple(capfd.readouterr()) == ("", "")


def test_a_kernel_says_that_it_compiles_only_the_first_time():
    from numba.core import event

    from finsoc_engine.compiled import kernel

    class Reading(event.Listener):
        def on_start(self, _):
            seen.append(progress_text())

        def on_end(self, _):
            pass

    seen, names = [], {}
    exec("def twice(number): return 2 * number", names)  # it has no file, so no cache
    twice = kernel(names["twice"])
    with event.install_listener("numba:compile", Reading()):
        assert [twice(np.int64(2)), twice(np.int64(3))] == [4, 6]
    assert ["Compiling, once" in text for text in seen] == [True]
    assert progress_text() == ""


async def test_the_app_shows_long_work_in_its_heading(store):
    finished = threading.Event()
    async with using(store, HomeScreen()) as user:
        working = asyncio.ensure_future(asyncio.to_thread(task("Counting rows")(finished.wait)))
        try:
            await user.sees("Counting rows")
        finally:
            finished.set()
        await working
        await user.until(lambda: "Counting rows" not in user.screen.heading.whole_text())
