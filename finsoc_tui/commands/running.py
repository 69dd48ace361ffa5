"""`run`: playing a scenario."""

from contextlib import suppress
from typing import Annotated

import typer

from finsoc_tui.commands import AsJson, Headless, ScenarioFile, StorePath, app


@app.command()
def run(
    scenario: Annotated[str, typer.Argument(metavar="SCENARIO", help="A name from `finsoc scenarios`.")],
    episodes: Annotated[int | None, typer.Option(metavar="N", help="How many episodes to play.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="S", help="Equal seeds give equal draws.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a key, such as params.cash=2."),
    ] = None,
    headless: Headless = False,
    scenarios: ScenarioFile = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Play a scenario, record it and watch it."""
    from finsoc_replays import Catalogue, Job, Store
    from finsoc_replays.scenarios import parse_settings
    from finsoc_replays.summary import summarise, summary_page
    from finsoc_tui.output import has_terminal, show

    given = {"episodes": episodes, "seed": seed}
    changes = parse_settings(settings or []) | {key: value for key, value in given.items() if value is not None}
    job = Job(Catalogue(scenarios).get(scenario, changes), Store(store))
    if has_terminal() and not (headless or as_json):
        from finsoc_tui.app import watch_job

        watch_job(job)
    else:
        with suppress(KeyboardInterrupt):
            job.play()
    summary = summarise(job.run)
    show(summary, summary_page(job.run, summary), as_json)
    raise typer.Exit(0 if summary.status == "complete" else 1)
