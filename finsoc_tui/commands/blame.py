"""`finsoc blame`: find which agent, in which round, brought an episode's failure about."""

from typing import Annotated

import typer

from finsoc_tui.commands import command
from finsoc_tui.commands.common.options import BaseUrl, Live, RunName
from finsoc_tui.commands.common.run_options import PlayFigureOptions


@command
def blame(
    run: RunName,
    *,
    episode: Annotated[int | None, typer.Option(metavar="K", help="The episode to explain. [default: 0]")] = None,
    outcome: Annotated[
        str | None, typer.Option(metavar="NAME", help="What to explain. [default: failure, or the first outcome]")
    ] = None,
    live: Live = False,
    base_url: BaseUrl = None,
    options: PlayFigureOptions,
) -> None:
    """Find which agent, in which round, brought a failure about."""
    from finsoc_engine import InputError
    from finsoc_replays.forks import blame as blaming

    if options.dry_run and not live:
        raise InputError("--dry-run goes with --live. Without that, no model is called.")
    record, played = blaming.record_of(options.find(run), episode, outcome), None
    if live and (plan := blaming.live_plan(record, options.terms(base_url), base_url)):
        from finsoc_tui.commands.common.launch import launch, require_complete

        played = launch(plan, options)
    result = blaming.blame(record, unfinished=live)
    options.show(result, plotted=bool(result.tested))
    if played:
        require_complete(played)
