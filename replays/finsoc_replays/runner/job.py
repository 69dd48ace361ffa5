"""A job creates or resumes a run in the store, and plays its episodes."""

import asyncio
import logging
import shlex
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, runtime_checkable

from finsoc_engine.errors import InputError
from finsoc_engine.llm.activity import Activity
from finsoc_engine.llm.budget import Budget
from finsoc_engine.llm.call_types import RunHaltedError
from finsoc_engine.llm.model_client import ModelClient
from finsoc_engine.llm.retrying_caller import Backend, open_backend
from finsoc_engine.llm.seat_options import DeploymentKey
from finsoc_engine.llm.terms import Terms
from finsoc_engine.progress import task
from finsoc_engine.scenario import Scenario
from finsoc_replays.output.text import one_line
from finsoc_replays.runner import activity_file
from finsoc_replays.runner.call_log import BufferedCallLog
from finsoc_replays.runner.model_notes import save_notes
from finsoc_replays.runner.plan import Plan
from finsoc_replays.runner.progress import Progress
from finsoc_replays.runner.resume import (
    describe_new_outlook,
    restore_progress,
    restore_replies,
    resumed_plan,
    save_episodes,
)
from finsoc_replays.runner.scheduler import Scheduler
from finsoc_replays.runner.setting_changes import save_settings, varied_settings
from finsoc_replays.runner.stored_spend import SpendJournal, restore_spend, save_spend, with_stored_caps
from finsoc_replays.runner.term_options import code_options, key_options
from finsoc_replays.runner.workers.dispatcher import Dispatcher
from finsoc_replays.runner.workers.executors import make_executor
from finsoc_replays.store import Run, Store, Writer

log = logging.getLogger("finsoc")

TICK_SECONDS = 0.05
TICKS_PER_REPORT = 4
STOP_GRACE, HALT_GRACE = 2.0, 10.0  # seconds to wait for the calls in flight


class StoppedError(Exception):
    """The run stops early, and can be resumed."""


@runtime_checkable
class LargeWorld(Protocol):
    def check_memory(self, at_once: int) -> None:
        """Raise InputError if so many copies cannot play on this machine at once."""


class Job:
    """Creates a run in `store` for a scenario or a plan, and fills it when `play` is called.

    `terms` replaces the plan's own. Raises InputError, with nothing stored, if the run cannot begin.
    """

    def __init__(self, what: Scenario | Plan, store: Store, terms: Terms | None = None) -> None:
        plan = what if isinstance(what, Plan) else Plan([what])
        plan = replace(plan, terms=terms) if terms else plan
        if plan.needs_consent:
            raise InputError("This run may cost money. Cap it with --budget or --token-cap, or confirm it with --yes.")
        self.plan = plan = replace(plan, terms=with_stored_caps(plan.terms, plan.resumes)) if plan.resumes else plan
        plan.check()
        # A missing key or forbidden code must be refused before the run exists.
        backends = {key: open_backend(deployment, plan.terms) for key, deployment in plan.deployments.items()}
        for simulation in plan.simulations:
            if isinstance(simulation.world, LargeWorld):
                simulation.world.check_memory(min(plan.terms.workers or 1, plan.episodes))
        self._stop = threading.Event()
        self.activity: Activity | None = None  # of a run with models, renewed several times a second
        with ExitStack() as opened:
            self._open(store, backends, opened)
            self._opened = opened.pop_all()

    def _open(self, store: Store, backends: Mapping[DeploymentKey, Backend], opened: ExitStack) -> None:
        plan = self.plan
        executor = None if plan.episode_factory else make_executor(plan.terms.workers, plan.terms.scheduler)
        if executor:
            opened.callback(executor.close)
        journal = SpendJournal()
        opened.callback(journal.close)  # after the writer's last commit
        bulk = plan.is_bulk
        self._writer = Writer(plan.resumes.reloaded(), bulk) if plan.resumes else store.create(plan.manifest(), bulk)
        opened.enter_context(self._writer)
        if self.run.manifest.has_other_forecast:
            describe_new_outlook(plan, self._writer)
        if plan.resumes and (plan.precision or plan.episodes > self.run.manifest.episodes):
            save_episodes(plan, self._writer)
        if plan.changed_settings:
            save_settings(plan, self._writer)
        self._progress = Progress(plan.episodes)
        self._call_log = BufferedCallLog(self._writer)
        budget = Budget(plan.terms, on_reserve=partial(journal.note, self.run.folder))
        self._client = ModelClient(plan.seat_groups, plan.deployments, backends, plan.terms, budget, self._call_log)
        if plan.resumes:
            restore_progress(self._writer, self._progress)
        if plan.seats:
            restore_replies(plan, self.run, self._client, self._progress)
            restore_spend(plan, self._writer, budget)
        self._dispatcher = Dispatcher(executor, self._writer, self._progress, plan.terms.patience) if executor else None
        if executor and self._dispatcher:
            opened.callback(self._dispatcher.clean_up)
            opened.callback(executor.close)  # before its scratch folder goes

    @classmethod
    def resume(
        cls, run: Run, terms: Terms | None = None, settings: Mapping[str, Any] | None = None, models: Sequence[str] = ()
    ) -> "Job":
        """Return the job that finishes an interrupted run.

        `settings`, such as {"llm.max_tokens": 4000}, change for `models`, or for all. A value of None unsets one.
        """
        return cls(resumed_plan(run, terms, settings=settings, models=models), Store(run.folder.parent))

    @property
    def run(self) -> Run:
        return self._writer.run

    @property
    def writer_thread(self) -> threading.Thread:
        """The thread that stores the run's rows."""
        return self._writer.thread

    @property
    def episodes_done(self) -> int:
        return self._progress.done

    @property
    def resume_command(self) -> str:
        """The command that finishes the run, with the options that a stored run is not trusted to give."""
        plan = self.plan
        endpoints = [deployment.endpoint for deployment in plan.deployments.values() if deployment.endpoint]
        sent = {endpoint.key_variable for endpoint in endpoints if endpoint.key_variable}
        options = code_options(plan.scenarios, plan.terms.allow_code) + key_options(plan.terms, sent)
        return f"finsoc resume {self.run.id}{options}"

    def progress_text(self) -> str:
        """Return how far the job is, and what its models have used. Any thread may ask."""
        search, activity = self.plan.search, self.activity
        text = search.doing if search else f"{self.episodes_done:,} of {self.plan.episodes:,} episodes"
        text = f"Stopping · {text}" if self._stop.is_set() else text
        return f"{text} · {activity.usage_text()} · {activity.spend_text()}" if activity else text

    def stop(self) -> None:
        """From any thread: make `play` return soon, leaving the run interrupted."""
        self._stop.set()

    def play(self) -> Run:
        """Play the episodes, and return the run. A spent cap, an outage or a bad key leaves it interrupted."""
        try:
            with self._opened, ThreadPoolExecutor(1) as thread:  # a notebook's own thread has a loop already
                playing = thread.submit(lambda: asyncio.run(self._play_all()))
                try:
                    playing.result()
                finally:
                    if not playing.done():  # Ctrl-C
                        self.stop()
        except StoppedError:
            pass
        return self.run

    async def _play_all(self) -> None:
        scheduler = Scheduler(self.plan, self._writer, self._client, self._call_log, self._progress, self._dispatcher)
        playing, ticks = asyncio.create_task(scheduler.play()), 0
        try:
            while not (await asyncio.wait([playing], timeout=TICK_SECONDS))[0]:
                if self._stop.is_set():
                    raise StoppedError(f"Stopped by the user. To go on: {self.resume_command}")
                if self.plan.seats and ticks % TICKS_PER_REPORT == 0:
                    self._report()
                ticks += 1
            playing.result()
        finally:
            playing.cancel()
            await asyncio.gather(playing, return_exceptions=True)
            await self._client.close(STOP_GRACE if self._stop.is_set() else HALT_GRACE)
            self._call_log.write_pending()
            activity_file.remove_activity(self.run.folder)
            if self.plan.seats:
                self.activity = self._client.activity(self.episodes_done, self.plan.episodes)
                save_spend(self._writer, self._client.budget)
                save_notes(self._writer, self._client, void_failures=any(halt.model for halt in scheduler.halts))
        if scheduler.halts:
            raise StoppedError(self._stop_reason(scheduler.halts))

    def _stop_reason(self, halts: list[RunHaltedError]) -> str:
        """Return each halt's cause and advice, and the command that resumes the run."""
        used = f"Used so far: {self._client.budget.used()}. " if self.plan.terms.capped else ""
        causes, command = used + ". ".join(dict.fromkeys(map(str, halts))), [self.resume_command]
        change = next((halt.change for halt in halts if halt.change), None)
        if change and change.setting in varied_settings(self.plan):
            return (
                f"{causes}. This sweep varies {change.setting}, which a resume cannot change. The cells that work "
                "are stored: for the others, start a new sweep with other values."
            )
        if change:
            models = sorted({halt.model for halt in halts if halt.change == change})
            key = f"llm.{change.setting}"
            command.append(f"--unset {key}" if change.value is None else f"--set {key}={change.value}")
            if len(models) < len(self._client.totals):
                command += [f"--for {shlex.quote(model)}" for model in models]
        return f"{causes}, then: {' '.join(command)}"

    def _report(self) -> None:
        self.activity = self._client.activity(self.episodes_done, self.plan.episodes)
        activity_file.write_activity(self.run.folder, self.activity)
        save_notes(self._writer, self._client)


def play_with_warnings(plan: Plan, store: Store) -> Run:
    """Play a plan into the store and return the run. Log the plan's warnings, and why the run stopped if it did."""
    job = Job(plan, store)
    for warning in plan.warnings:
        log.warning("%s", one_line(warning))
    with task(job.progress_text):
        run = job.play().reloaded()
    if run.status() != "complete":
        log.warning("Run %s stopped short. %s", run.id, one_line(run.manifest.reason))
    return run
