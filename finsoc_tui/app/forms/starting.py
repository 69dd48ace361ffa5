"""From a plan to a job on screen, asking first wherever money may be spent."""

import asyncio
import os
from dataclasses import replace

from finsoc_replays import Job, Run
from finsoc_replays.jobs import Plan, Terms
from finsoc_replays.pages import Note
from finsoc_replays.running.estimate import estimate, estimate_page
from finsoc_replays.running.resuming import check_source, resumed_plan
from finsoc_tui.app.screens.view import View
from finsoc_tui.app.screens.wall import screen_for
from finsoc_tui.app.widgets.dialogs import Confirm
from finsoc_tui.run_options import PlayOptions


def terms(budget: float | None = None, price: str = "", base_url: str | None = None, model: str | None = None) -> Terms:
    """What the user typed, with what the environment allows the command line."""
    prices, keys, code = (os.environ.get(f"FINSOC_{name}", "").split() for name in ("PRICES", "KEYS", "ALLOW_CODE"))
    options = PlayOptions(budget, None, prices + [price] * bool(price), keys, code, patience=float("inf"))
    return options.terms(base_url, [model])


async def start(screen: View, plan: Plan) -> Run | None:
    if plan.needs_consent:
        page = await asyncio.to_thread(lambda: estimate_page(plan, estimate(plan)))
        figures = [one.text for one in page.exhibits if isinstance(one, Note) and one.tone == "strong"]
        figures += plan.warnings
        cap = "The run's own cap, if it had one, still holds." if plan.resumes else "No budget caps it."
        where = {f"{line.model} at {line.endpoint.url}" for line in plan.lines.values() if line.endpoint}
        if not await screen.app.push_screen_wait(
            Confirm("Start a paid run?", "\n".join([*sorted(where), *figures, cap]))
        ):
            return None
        plan = replace(plan, terms=replace(plan.terms, confirmed=True))
    running, store = screen.finsoc.running, screen.finsoc.store

    def begin() -> Run:
        # In one step on one thread, so that leaving the screen cannot strand a run that nobody plays.
        job = Job(plan, store)
        running.start(job)
        return job.run

    return await asyncio.to_thread(begin)


async def resume(screen: View, run: Run) -> None:
    def planned() -> Plan:
        check_source(run, screen.finsoc.scenarios)
        plan = resumed_plan(run.reloaded(), terms())
        plan.check()
        return plan

    if resumed := await start(screen, await asyncio.to_thread(planned)):
        screen.app.push_screen(screen_for(resumed))
