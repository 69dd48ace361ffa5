"""`finsoc threshold`: find how much commitment would have saved a run or an episode."""

from typing import Annotated

import typer

from finsoc_tui.commands import app
from finsoc_tui.commands.common.context import find_run
from finsoc_tui.commands.common.options import BaseUrl, FigurePath, Live, Overwrite, RunNames
from finsoc_tui.commands.common.run_options import PlayOptions, grouped


@app.command()
@grouped
def threshold(
    context: typer.Context,
    runs: RunNames,
    *,
    episode: Annotated[int | None, typer.Option(metavar="K", help="One episode, and not the whole run.")] = None,
    target: Annotated[float, typer.Option(metavar="CHANCE", help="The chance of success to reach.")] = 0.8,
    forks: Annotated[
        int | None, typer.Option(metavar="N", help="Forks for each round and share. [default: up to 1000; live, 10]")
    ] = None,
    at: Annotated[list[int] | None, typer.Option(metavar="ROUND", help="Only this round. Repeat it for more.")] = None,
    commit: Annotated[list[float] | None, typer.Option(metavar="SHARE", help="Only this share. Repeat it.")] = None,
    pool: Annotated[bool, typer.Option("--pool", help="Count models and mechanisms together.")] = False,
    surrogate: Annotated[bool, typer.Option("--surrogate", help="Emulate even rule agents.")] = False,
    figure: FigurePath = None,
    overwrite: Overwrite = False,
    live: Live = False,
    base_url: BaseUrl = None,
    options: PlayOptions,
) -> None:
    """Find how much commitment, by which round, brings success."""
    from finsoc_engine import InputError
    from finsoc_replays.threshold import Question, partial_thresholds
    from finsoc_replays.threshold.live import live_plan
    from finsoc_tui.commands.common.output import checked_figure, progress, show

    figure_file = checked_figure(figure, options.store, overwrite)
    question = Question(episode, target, forks, at or (), commit or (), surrogate)
    found = [find_run(context, options.store, name) for name in runs]
    if live:
        from finsoc_tui.commands.common.launch import launch, require_complete

        if len(found) > 1 or surrogate:
            raise InputError("--live takes one run, and no --surrogate.")
        found = [launch(live_plan(found[0], question, options.terms(base_url), base_url), options, watch=False)]
    elif options.dry_run:
        raise InputError("--dry-run goes with --live. Without that, no model is called.")
    with progress("Rolling out") as advance:
        for result in partial_thresholds(found, question, pool):
            advance(*result.progress)
    show(result, result.page(), options.as_json, figure_file)
    if live:
        require_complete(found[0], then=f"finsoc threshold {found[0].id}")
