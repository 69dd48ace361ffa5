"""`finsoc talk`: report how far each rumour reached, and what agents said beside what they did."""

from typing import Annotated

import typer

from finsoc_tui.commands import command
from finsoc_tui.commands.common.option_groups import FigureOptions
from finsoc_tui.commands.common.options import RunName


@command
def talk(
    run: RunName,
    options: FigureOptions,
    episode: Annotated[int | None, typer.Option(metavar="K", help="Only this episode, with every message.")] = None,
    cell: Annotated[int | None, typer.Option(metavar="K", help="Which set-up of a sweep, from 0.")] = None,
) -> None:
    """Show how far each rumour reached, and who urged others to stay while leaving."""
    from finsoc_replays.queries.talk_report import talk_report

    result = talk_report(options.find(run), episode, cell)
    options.show(result)
