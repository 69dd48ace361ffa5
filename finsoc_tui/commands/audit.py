"""`finsoc audit`: measure how many independent opinions a run's agents hold."""

from typing import Annotated

import typer

from finsoc_tui.commands import app
from finsoc_tui.commands.common.context import find_run
from finsoc_tui.commands.common.options import AsJson, FigurePath, Overwrite, RunName, StorePath


@app.command()
def audit(
    context: typer.Context,
    run: RunName,
    cell: Annotated[int, typer.Option(metavar="K", help="Which set-up of a sweep, from 0.")] = 0,
    figure: FigurePath = None,
    overwrite: Overwrite = False,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Tell whether a run's agents are several opinions or one."""
    from finsoc_replays.correlated.audit import audit_run
    from finsoc_tui.commands.common.output import checked_figure, show

    figure_file = checked_figure(figure, store, overwrite)
    result = audit_run(find_run(context, store, run), cell)
    show(result, result.page(), as_json, figure_file)
