"""The command group, and the options that commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="A flight recorder for societies of AI agents that handle money. With no command, opens the app.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

reproduce = typer.Typer(help="Rerun a published study, and print our figures beside its own.", no_args_is_help=True)
app.add_typer(reproduce, name="reproduce")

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
FigureFile = Annotated[
    Path | None,
    typer.Option("--figure", metavar="FILE", help="Save the plots as PDF, SVG or PNG, with their numbers as CSV."),
]


@app.callback(invoke_without_command=True)
def home(
    context: typer.Context,
    store: StorePath = None,
    scenarios: ScenarioFile = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    # Given before the command, these options become its defaults.
    for name, value in (("FINSOC_STORE", store), ("FINSOC_SCENARIOS", scenarios)):
        if value:
            os.environ[name] = str(value)
    if version:
        from importlib.metadata import version as installed

        print(f"finsoc {installed('finsoc')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        from finsoc_tui.commands.viewing import open_home

        open_home(scenarios)
