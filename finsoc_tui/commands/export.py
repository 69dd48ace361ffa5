"""`finsoc export`: write a run's views to files."""

from pathlib import Path
from typing import Annotated

import typer

from finsoc_tui.commands import command
from finsoc_tui.commands.common.option_groups import StoreOptions
from finsoc_tui.commands.common.options import Overwrite, RunName


@command
def export(
    run: RunName,
    output: Annotated[
        Path,
        typer.Option(
            "-o", "--output", metavar="PATH", help="A .parquet, .csv or .jsonl file; or a folder, for all views."
        ),
    ],
    options: StoreOptions,
    view: Annotated[str | None, typer.Option(metavar="NAME", help="The view to write. [default: decisions]")] = None,
    file_format: Annotated[
        str | None, typer.Option("--format", metavar="NAME", help="parquet, csv or jsonl. [default: by the name]")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a run's views as Parquet, CSV or JSON Lines."""
    from finsoc_replays.output.export import export as write
    from finsoc_tui.commands.common.output import confirm_written

    stored = options.find(run, or_labels=True)
    files = write(stored, output, view, file_format, overwrite)
    lines = [f"Wrote {name} to {file}." for name, file in files.items()]
    confirm_written(output, {"run": stored.id, "files": files}, lines, options.as_json)
