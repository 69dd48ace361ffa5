"""`finsoc report`: write an HTML report on some runs."""

from pathlib import Path
from typing import Annotated

import typer

from finsoc_tui.commands import app
from finsoc_tui.commands.common.context import find_run
from finsoc_tui.commands.common.options import AsJson, Overwrite, RunNames, StorePath


@app.command()
def report(
    context: typer.Context,
    runs: RunNames,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The HTML file to write.")],
    overwrite: Overwrite = False,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Write one self-contained HTML file about some runs."""
    from finsoc_replays.report import write_report
    from finsoc_tui.commands.common.output import confirm_written

    found = [find_run(context, store, run) for run in runs]
    write_report(found, output, overwrite)
    confirm_written(output, {"runs": [run.id for run in found], "file": output}, [f"Wrote {output}."], as_json)
