"""Plays a plan for a command, with its dry run, consent, progress and result."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from math import inf

import typer

from finsoc_engine import FinsocError
from finsoc_engine.progress import task
from finsoc_replays import Job, Run
from finsoc_replays.output.pages import counted
from finsoc_replays.output.text import one_line
from finsoc_replays.queries.result_page import is_survey, outcome_of
from finsoc_replays.runner.dry_run import dry_run, dry_run_page
from finsoc_replays.runner.plan import Plan
from finsoc_tui.commands.common import output
from finsoc_tui.commands.common.run_options import PlayOptions

LOG_SECONDS = 30.0


def launch(plan: Plan, options: PlayOptions, watch: bool = False) -> Run:
    """Play a plan, in the app if `watch` and there is a terminal. A dry run prints its estimate and exits."""
    plan.check()
    if options.dry_run:
        estimate = dry_run(plan)
        options.show(estimate, dry_run_page(plan, estimate, with_prompts=True), plotted=False)
        raise typer.Exit
    if plan.needs_consent:
        output.print_page(dry_run_page(plan, dry_run(plan)), stderr=True)
        if sys.stdin.isatty() and sys.stderr.isatty():
            typer.confirm("No --budget was given. Start?", abort=True, err=True)
            plan = replace(plan, terms=replace(plan.terms, confirmed=True))
    else:
        for warning in plan.warnings:
            print(f"Warning: {one_line(warning)}", file=sys.stderr)
    job = Job(plan, options.store)
    if watch and options.in_app:
        from finsoc_tui.app import watch_job

        watch_job(job)
    else:
        _play_headless(job)
    if plan.search and (used := job.activity):  # the page of a search shows what it found, and not its calls
        calls = sum(model.calls for model in used.models)
        print(f"Run {job.run.id} made {counted(calls, 'call')}: {used.spend_text()}.", file=sys.stderr)
    return job.run


def show_outcome(run: Run, options: PlayOptions) -> None:
    """Print a run's result, and exit with status 1 if it is not complete."""
    result, page = outcome_of(run)
    is_sweep = run.manifest.kind == "sweep"
    options.show(result, page, plotted=is_sweep and any(cell.episodes for cell in result.cells))
    require_complete(run)
    if is_survey(run) and len(run.manifest.cells) == 1:
        print(f"For the panel's report: finsoc panel --run {run.id}", file=sys.stderr)


def require_complete(run: Run, then: str = "") -> None:
    """Say why a run stopped short, and how to go on."""
    if run.status() != "complete":
        reason = one_line(run.manifest.reason) or "The run is not complete."
        resume = "" if "resume" in reason else f" To go on: finsoc resume {run.id}"  # a killed job left no advice
        raise FinsocError(reason + resume + (f", then {then}" if then else ""))


def _play_headless(job: Job) -> None:
    """Each trouble goes to stderr now and then. So does the progress, where no terminal shows it in place."""
    logged = {"progress": inf if sys.stderr.isatty() else time.monotonic()}
    with ThreadPoolExecutor(1) as thread, task(job.progress_text):
        playing = thread.submit(job.play)
        while not playing.done():
            try:
                wait([playing], timeout=0.2)
                troubles = map(one_line, job.activity.troubles() if job.activity else [])
                lines = {trouble[:60]: trouble for trouble in troubles} | {"progress": job.progress_text()}
                for key, line in lines.items():
                    if time.monotonic() - logged.get(key, -inf) >= LOG_SECONDS:
                        logged[key] = time.monotonic()
                        print(line, file=sys.stderr)
            except KeyboardInterrupt:
                job.stop()
        playing.result()
