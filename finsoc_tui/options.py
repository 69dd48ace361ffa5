"""The arguments and options that many commands share."""

from pathlib import Path
from typing import Annotated

import typer

RunName = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, a unique prefix of it, or `latest`.")]
StorePath = Annotated[
    Path | None,
    typer.Option("--store", metavar="FOLDER", help="Where runs are kept. [default: $FINSOC_STORE or ./finsoc-runs]"),
]
ScenarioFile = Annotated[
    Path | None,
    typer.Option(
        "--scenarios",
        metavar="FILE",
        envvar="FINSOC_SCENARIOS",
        help="Your scenarios. [default: ./scenarios.toml]",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Write one JSON value to stdout.")]
Headless = Annotated[bool, typer.Option("--headless", help="Print the result and do not open the app.")]
Seed = Annotated[int | None, typer.Option(metavar="S", help="Equal seeds give equal draws.")]
RunNames = Annotated[list[str], typer.Argument(metavar="RUN...", help="Ids, unique prefixes, or `latest`.")]
FigurePath = Annotated[
    Path | None,
    typer.Option("--figure", metavar="FILE", help="Save the plots as PDF, SVG or PNG, with their numbers as CSV."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a file even if finsoc did not write it.")]
