"""`finsoc compare`: show two runs or episodes side by side."""

from typing import Annotated

import typer

from finsoc_tui.commands import app
from finsoc_tui.commands.common.context import find_run
from finsoc_tui.commands.common.options import (
    AsJson,
    EpisodeNumber,
    FigurePath,
    Headless,
    Overwrite,
    RunName,
    StorePath,
)


@app.command()
def compare(
    context: typer.Context,
    a: RunName,
    b: RunName,
    episode: EpisodeNumber = 0,
    other_episode: Annotated[
        int | None, typer.Option(metavar="K", help="The second run's episode. [default: the same]")
    ] = None,
    headless: Headless = False,
    figure: FigurePath = None,
    overwrite: Overwrite = False,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Two runs or episodes on one cursor: what differs in set-up and outcome, and where they part."""
    from finsoc_replays.queries import comparison
    from finsoc_tui.commands.common.output import checked_figure, has_terminal, show

    figure_file = checked_figure(figure, store, overwrite)
    first, second = find_run(context, store, a), find_run(context, store, b)
    other = episode if other_episode is None else other_episode
    first.require_episode(episode)
    second.require_episode(other)
    if has_terminal() and not (headless or as_json or figure_file):
        from finsoc_tui.app import show_comparison

        return show_comparison((first, episode), (second, other))
    return show(*comparison.compare(first, second, episode, other), as_json, figure_file)
