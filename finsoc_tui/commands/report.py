"""`finsoc report`: write a report on some runs."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from finsoc_tui.commands import command
from finsoc_tui.commands.common.option_groups import StoreOptions
from finsoc_tui.commands.common.options import Overwrite, RunNames


@command
def report(
    runs: RunNames,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="PATH", help="An .html file, or a folder.")],
    options: StoreOptions,
    overwrite: Overwrite = False,
) -> None:
    """Write a report: one HTML file, or a folder with LaTeX tables, PDF figures and the data."""
    from finsoc_replays.output.files import is_folder
    from finsoc_replays.report import write_report
    from finsoc_replays.report.folder import redraw_options
    from finsoc_tui.commands.common.output import confirm_written

    stored_runs = [options.find(run, or_labels=True) for run in runs]
    write_report(stored_runs, output, overwrite)
    lines = [f"Wrote {output}."]
    if is_folder(output):
        if code := redraw_options(stored_runs):
            lines.append("Your classes are not in the folder. Add their Python files before you share it.")
        lines.append(f"To check it and draw it again, with no key: finsoc redraw {shlex.quote(str(output))}{code}")
    confirm_written(output, {"runs": [run.id for run in stored_runs], "file": output}, lines, options.as_json)
