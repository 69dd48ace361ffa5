"""Starts or resumes a run from the app, after asking for consent if it may cost money without a cap."""

import asyncio
import os
from dataclasses import replace

from finsoc_engine.llm.terms import Terms
from finsoc_replays import Job, Run
from finsoc_replays.output.pages import Note
from finsoc_replays.runner.dry_run import dry_run, dry_run_page
from finsoc_replays.runner.plan import Plan
from finsoc_replays.runner.resume import check_snapshot, resumed_plan
from finsoc_replays.runner.term_options import parse_terms
from finsoc_tui.app.screens.base import BaseScreen
from finsoc_tui.app.widgets.dialogs import ConfirmModal


def terms(budget: float | None = None, price: str = "", base_url: str | None = None, model: str | None = None) -> Terms:
    """What the user typed, with what the environment allows the command line."""
    prices, keys, code = (os.environ.get(f"FINSOC_{name}", "").split() for name in ("PRICES", "KEYS", "ALLOW_CODE"))
    parsed = parse_terms([*prices, price] if price else prices, keys, code, base_url, [model])
    return replace(parsed, budget=budget, patience=float("inf"))


async def start(screen: BaseScreen, plan: Plan) -> Run | None:
    """Start playing a plan, and return its run, or None if the user declines its cost."""
    if plan.needs_consent:
        page = await asyncio.to_thread(lambda: dry_run_page(plan, dry_run(plan)))
        figures = [block.text for block in page.blocks if isinstance(block, Note) and block.tone == "strong"]
        figures += plan.warnings
        cap = "The run's own cap, if it had one, still holds." if plan.resumes else "No budget caps it."
        where = {
            f"{deployment.model} at {deployment.endpoint.url}"
            for deployment in plan.deployments.values()
            if deployment.endpoint
        }
        if not await screen.app.push_screen_wait(
            ConfirmModal("Start a paid run?", "\n".join([*sorted(where), *figures, cap]))
        ):
            return None
        plan = replace(plan, terms=replace(plan.terms, confirmed=True))
    jobs, store = screen.finsoc.jobs, screen.finsoc.store

    def begin() -> Run:
        # In one step on one thread, so that leaving the screen cannot strand a run that nobody plays.
        job = Job(plan, store)
        jobs.start(job)
        return job.run

    return await asyncio.to_thread(begin)


async def resume(screen: BaseScreen, run: Run) -> None:
    """Start finishing an interrupted run, after asking for consent where it may cost money."""

    def planned() -> Plan:
        check_snapshot(run, screen.finsoc.scenarios)
        plan = resumed_plan(run.reloaded(), terms())
        plan.check()
        return plan

    if resumed := await start(screen, await asyncio.to_thread(planned)):
        screen.app.push_screen(screen.navigation.run_screen(resumed))
