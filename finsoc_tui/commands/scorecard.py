"""`finsoc scorecard`: score the mechanisms in stored runs of the funding worlds."""

from typing import Annotated

import typer

from finsoc_tui.commands import app
from finsoc_tui.commands.common.context import find_run
from finsoc_tui.commands.common.options import AsJson, FigurePath, Overwrite, RunNames, StorePath


@app.command()
def scorecard(
    context: typer.Context,
    runs: RunNames,
    published: Annotated[bool, typer.Option("--published", help="Print the published figures beside ours.")] = False,
    figure: FigurePath = None,
    overwrite: Overwrite = False,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Score the mechanisms in stored runs of the funding worlds."""
    from finsoc_replays.studies.fragility import study
    from finsoc_tui.commands.common.output import checked_figure, show

    figure_file = checked_figure(figure, store, overwrite)
    result = study.scorecard([find_run(context, store, name) for name in runs])
    show(result, result.page(published), as_json, figure_file)
