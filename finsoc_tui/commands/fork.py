"""`finsoc fork`: play a stored episode again from some turn, with a change."""

from typing import Annotated

import typer

from finsoc_tui.commands import app
from finsoc_tui.commands.common.context import find_run
from finsoc_tui.commands.common.options import BaseUrl, FigurePath, Live, Overwrite, RunName
from finsoc_tui.commands.common.run_options import PlayOptions, grouped


@app.command()
@grouped
def fork(
    context: typer.Context,
    run: RunName,
    *,
    at: Annotated[int, typer.Option(metavar="ROUND", help="The first round that is played anew.")],
    episode: Annotated[int, typer.Option(metavar="K", help="The episode to branch.")] = 0,
    commit: Annotated[float | None, typer.Option(metavar="SHARE", help="Lock this share of the funding.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change `mechanism` or `params.NAME`.")
    ] = None,
    force: Annotated[
        list[str] | None, typer.Option(metavar="AGENT=ANSWER", help="Force an answer in that round, such as 3=100.")
    ] = None,
    figure: FigurePath = None,
    overwrite: Overwrite = False,
    live: Live = False,
    base_url: BaseUrl = None,
    options: PlayOptions,
) -> None:
    """Branch a stored episode with a change, and show it beside the original."""
    from finsoc_engine import InputError
    from finsoc_replays.forks import fork_plan
    from finsoc_replays.queries.fork_outcome import fork_outcome
    from finsoc_replays.scenarios.catalogue import parse_settings
    from finsoc_tui.commands.common.launch import launch, require_complete
    from finsoc_tui.commands.common.output import checked_figure, show

    figure_file = checked_figure(figure, options.store, overwrite)
    if bad := [entry for entry in force or [] if "=" not in entry]:
        raise InputError(f"--force takes AGENT=ANSWER, such as depositor-3=100 or 3=join, not {bad[0]!r}.")
    answers = {who.strip(): answer for who, _, answer in (entry.partition("=") for entry in force or [])}
    original, terms = find_run(context, options.store, run), options.terms(base_url) if live else None
    plan = fork_plan(original, episode, at, commit, parse_settings(settings or []), answers, terms, base_url)
    branch = launch(plan, options, watch=False)
    if options.in_app and not figure_file:
        from finsoc_tui.app import show_comparison

        show_comparison((original, episode), (branch, 0))
    show(*fork_outcome(original, branch), options.as_json, figure_file)
    require_complete(branch)
