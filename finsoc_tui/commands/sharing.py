"""`report` and `export`: results to hand on."""

from pathlib import Path
from typing import Annotated

import typer

from finsoc_tui.commands import app
from finsoc_tui.options import AsJson, Overwrite, RunName, RunNames, StorePath


@app.command()
def report(
    runs: RunNames,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The HTML file to write.")],
    overwrite: Overwrite = False,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Write one self-contained HTML file about some runs."""
    from finsoc_replays import Store
    from finsoc_replays.report import write_report

    found = [Store(store).find(run) for run in runs]
    write_report(found, output, overwrite)
    _confirm(output, {"runs": [run.id for run in found], "file": output}, [f"Wrote {output}."], as_json)


@app.command()
def export(
    run: RunName,
    output: Annotated[
        Path,
        typer.Option(
            "-o", "--output", metavar="PATH", help="A .parquet, .csv or .jsonl file; or a folder, for all views."
        ),
    ],
    view: Annotated[str | None, typer.Option(metavar="NAME", help="The view to write. [default: decisions]")] = None,
    file_format: Annotated[
        str | None, typer.Option("--format", metavar="NAME", help="parquet, csv or jsonl. [default: by the name]")
    ] = None,
    overwrite: Overwrite = False,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Write a run's views as Parquet, CSV or JSON Lines."""
    from finsoc_replays import Store
    from finsoc_replays.output.export import export as write

    found = Store(store).find(run)
    files = write(found, output, view, file_format, overwrite)
    lines = [f"Wrote {name} to {file}." for name, file in files.items()]
    _confirm(output, {"run": found.id, "files": files}, lines, as_json)


def _confirm(output: Path, result: object, lines: list[str], as_json: bool) -> None:
    """Say what was written, unless stdout carries the output itself."""
    from finsoc_replays.output.files import is_stdout
    from finsoc_replays.output.pages import Note, Page
    from finsoc_tui.output import show

    if not is_stdout(output):
        show(result, Page("", [Note(line) for line in lines]), as_json)
