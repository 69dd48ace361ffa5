"""`finsoc audit`: measure how many independent opinions a run's agents hold."""

from typing import Annotated

import typer

from finsoc_tui.commands import command
from finsoc_tui.commands.common.option_groups import FigureOptions
from finsoc_tui.commands.common.options import RunName


@command
def audit(
    run: RunName,
    options: FigureOptions,
    cell: Annotated[int, typer.Option(metavar="K", help="Which set-up of a sweep, from 0.")] = 0,
) -> None:
    """Tell whether a run's agents are several opinions or one."""
    from finsoc_replays.correlated.audit import audit_run

    result = audit_run(options.find(run), cell)
    options.show(result)
