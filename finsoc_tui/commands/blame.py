"""`finsoc blame`: find which agent, in which round, brought an episode's failure about."""

from typing import Annotated

import typer

from finsoc_tui.commands import app
from finsoc_tui.commands.common.context import find_run
from finsoc_tui.commands.common.options import BaseUrl, FigurePath, Live, Overwrite, RunName
from finsoc_tui.commands.common.run_options import PlayOptions, grouped


@app.command()
@grouped
def blame(
    context: typer.Context,
    run: RunName,
    *,
    episode: Annotated[int | None, typer.Option(metavar="K", help="The episode to explain. [default: 0]")] = None,
    outcome: Annotated[
        str | None, typer.Option(metavar="NAME", help="What to explain. [default: failure, or the first outcome]")
    ] = None,
    figure: FigurePath = None,
    overwrite: Overwrite = False,
    live: Live = False,
    base_url: BaseUrl = None,
    options: PlayOptions,
) -> None:
    """Find which agent, in which round, brought a failure about."""
    from finsoc_engine import InputError
    from finsoc_replays.forks import blame as blaming
    from finsoc_tui.commands.common.output import checked_figure, show

    figure_file = checked_figure(figure, options.store, overwrite)
    if options.dry_run and not live:
        raise InputError("--dry-run goes with --live. Without that, no model is called.")
    record, played = blaming.record_of(find_run(context, options.store, run), episode, outcome), None
    if live and (plan := blaming.live_plan(record, options.terms(base_url), base_url)):
        from finsoc_tui.commands.common.launch import launch, require_complete

        played = launch(plan, options, watch=False)
    result = blaming.blame(record, unfinished=live)
    show(result, result.page(), options.as_json, figure_file if result.tested else None)
    if played:
        require_complete(played)
