"""`finsoc redraw`: check a report's folder, and draw it again."""

from pathlib import Path
from typing import Annotated

import typer

from finsoc_tui.commands import command
from finsoc_tui.commands.common.options import AllowCode, AsJson, Overwrite


@command
def redraw(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A folder that `finsoc report` wrote.")],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FOLDER", help="Where to draw. Default: FOLDER/redrawn.")
    ] = None,
    allow_code: AllowCode = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Check a report's folder against its runs, and draw its tables and figures again."""
    from finsoc_replays.report.redraw import redraw as check
    from finsoc_tui.commands.common.output import show

    result = check(folder, output, overwrite=overwrite)
    show(result, result.page(), as_json)
    raise typer.Exit(0 if result.ok else 1)
