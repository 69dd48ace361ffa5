"""`finsoc scorecard`: score the mechanisms in stored runs of the funding worlds."""

from typing import Annotated

import typer

from finsoc_tui.commands import command
from finsoc_tui.commands.common.option_groups import FigureOptions
from finsoc_tui.commands.common.options import RunNames


@command
def scorecard(
    runs: RunNames,
    options: FigureOptions,
    published: Annotated[bool, typer.Option("--published", help="Print the published figures beside ours.")] = False,
) -> None:
    """Score the mechanisms in stored runs of the funding worlds."""
    from finsoc_replays.studies.fragility import study

    result = study.scorecard([options.find(name) for name in runs])
    options.show(result, result.page(published))
