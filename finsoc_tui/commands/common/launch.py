"""Plays a plan for a command, with its dry run, consent, progress and result."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from math import inf

import typer

from finsoc_engine import FinsocError
from finsoc_engine.progress import task
from finsoc_replays import Job, Run, Store
from finsoc_replays.output.figures import FigureFile
from finsoc_replays.output.text import one_line
from finsoc_replays.queries.result_page import is_survey
from finsoc_replays.queries.run_summary import Summary, summarise, summary_page
from finsoc_replays.queries.sweep_summary import summarise_sweep
from finsoc_replays.runner.dry_run import dry_run, dry_run_page
from finsoc_replays.runner.plan import Plan
from finsoc_tui.commands.common import output
from finsoc_tui.commands.common.run_options import PlayOptions

LOG_SECONDS = 30.0


def launch(plan: Plan, options: PlayOptions, watch: bool = True) -> Run:
    """Play a plan, in the app if `watch` and there is a terminal. A dry run prints its estimate and exits."""
    plan.check()
    if options.dry_run:
        found = dry_run(plan)
        output.show(found, dry_run_page(plan, found, with_prompts=True), options.as_json)
        raise typer.Exit
    if plan.needs_consent:
        output.print_page(dry_run_page(plan, dry_run(plan)), stderr=True)
        if sys.stdin.isatty() and sys.stderr.isatty():
            typer.confirm("No --budget was given. Start?", abort=True, err=True)
            plan = replace(plan, terms=replace(plan.terms, confirmed=True))
    else:
        for warning in plan.warnings:
            print(f"Warning: {one_line(warning)}", file=sys.stderr)
    job = Job(plan, Store(options.store))
    if watch and options.in_app:
        from finsoc_tui.app import watch_job

        watch_job(job)
    else:
        _play_headless(job)
    return job.run


def show_outcome(run: Run, as_json: bool, figure: FigureFile | None = None) -> None:
    """Print a run's result, and exit with status 1 if it is not complete."""
    summary: Summary
    if run.manifest.kind == "label":
        from finsoc_replays.labels.result import summarise_labels

        labels = summarise_labels(run.reloaded())
        output.show(labels, labels.page(), as_json)
        require_complete(run)
        return
    if "blame" in run.manifest.details:
        from finsoc_replays.forks.blame import blame, record_of

        found = blame(record_of(run), unfinished=True)
        output.show(found, found.page(), as_json)
        require_complete(run)
        return
    if run.manifest.kind == "fork":
        from finsoc_replays.queries.fork_effect import fork_effect, has_control

        if has_control(run):
            output.show(*fork_effect(run), as_json)
            require_complete(run)
            return
    if run.manifest.kind == "sweep":
        summary, page = summarise_sweep(run)
    else:
        summary = summarise(run)
        page = summary_page(run, summary)
    output.show(summary, page, as_json, figure if any(cell.episodes for cell in summary.cells) else None)
    require_complete(run)
    if is_survey(run) and len(run.manifest.cells) == 1:
        print(f"For the panel's report: finsoc panel --run {run.id}", file=sys.stderr)


def require_complete(run: Run, then: str = "") -> None:
    """Say why a run stopped short, and how to go on."""
    if run.status() != "complete":
        reason = one_line(run.manifest.reason) or "The run is not complete."
        has_advice = run.manifest.reason and run.manifest.details.get("halted")
        resume = "" if has_advice else f" To go on: finsoc resume {run.id}"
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
