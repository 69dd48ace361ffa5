"""The arguments and options that many commands share."""

from pathlib import Path
from typing import Annotated

import typer


def _store_or_global(context: typer.Context, given: Path | None) -> Path | None:
    return given or context.obj.store


def _scenarios_or_global(context: typer.Context, given: Path | None) -> Path | None:
    return given or context.obj.scenarios


def _allow_classes(paths: list[str] | None) -> list[str] | None:
    if paths:
        from finsoc_engine.user_code import allow_classes

        allow_classes(paths)
    return paths


AllowCode = Annotated[
    list[str] | None,
    typer.Option(
        metavar="MODULE:NAME",
        envvar="FINSOC_ALLOW_CODE",
        callback=_allow_classes,
        help="Let a scenario or a stored run import this function or class.",
    ),
]
StorePath = Annotated[
    Path | None,
    typer.Option(
        "--store",
        metavar="FOLDER",
        callback=_store_or_global,
        help="Where runs are kept. [default: $FINSOC_STORE or ./finsoc-runs]",
    ),
]
ScenarioFile = Annotated[
    Path | None,
    typer.Option(
        "--scenarios",
        metavar="FILE",
        callback=_scenarios_or_global,
        help="Your scenarios. [default: $FINSOC_SCENARIOS or ./scenarios.toml]",
    ),
]
ScenarioName = Annotated[str, typer.Argument(metavar="SCENARIO", help="A name from `finsoc scenarios`.")]
EpisodeNumber = Annotated[int, typer.Option("--episode", metavar="K", help="Episodes count from 0.")]
RunName = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, a unique prefix of it, or `latest`.")]
AsJson = Annotated[bool, typer.Option("--json", help="Write one JSON value to stdout.")]
Headless = Annotated[bool, typer.Option("--headless", help="Print the result and do not open the app.")]
Scores = Annotated[
    list[str] | None,
    typer.Option("--score", metavar="MODEL=NUMBER", help="A capability score. Give one for each model."),
]
RunNames = Annotated[list[str], typer.Argument(metavar="RUN...", help="Ids, unique prefixes, or `latest`.")]
FigurePath = Annotated[
    Path | None,
    typer.Option("--figure", metavar="FILE", help="Save the plots as PDF, SVG or PNG, with their numbers as CSV."),
]
Precision = Annotated[
    float | None,
    typer.Option(metavar="WIDTH", help="Stop each cell when its contrasts are this wide: 0.2 is ±10 points."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a file even if finsoc did not write it.")]
Live = Annotated[bool, typer.Option("--live", help="Call the run's models. This may cost money.")]
BaseUrl = Annotated[str | None, typer.Option(metavar="URL", help="With --live: the server of every model seat.")]
