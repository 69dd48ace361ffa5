"""`finsoc compare`: show two runs or episodes side by side."""

from dataclasses import dataclass
from typing import Annotated

import typer

from finsoc_tui.commands import command
from finsoc_tui.commands.common.option_groups import AppOptions, FigureOptions
from finsoc_tui.commands.common.options import EpisodeNumber, RunName


@dataclass(frozen=True)
class CompareOptions(FigureOptions, AppOptions):
    """A comparison opens in the app, or is printed and plotted."""


@command
def compare(
    a: RunName,
    b: RunName,
    options: CompareOptions,
    episode: EpisodeNumber = 0,
    other_episode: Annotated[
        int | None, typer.Option(metavar="K", help="The second run's episode. [default: the same]")
    ] = None,
) -> None:
    """Two runs or episodes on one cursor: what differs in set-up and outcome, and where they part."""
    from finsoc_replays.queries import comparison

    first, second = options.find(a), options.find(b)
    other = episode if other_episode is None else other_episode
    first.require_episode(episode)
    second.require_episode(other)
    if options.in_app and not options.figure:
        from finsoc_tui.app import show_comparison

        return show_comparison((first, episode), (second, other))
    return options.show(*comparison.compare(first, second, episode, other))
