"""`finsoc` with no command, which opens the app, and the options that may come before any command."""

from typing import Annotated

import typer

from finsoc_tui.commands import app
from finsoc_tui.commands.common.option_groups import StoreOptions
from finsoc_tui.commands.common.options import ScenarioFile, StorePath
from finsoc_tui.commands.runs import runs


@app.callback(invoke_without_command=True)
def home(
    context: typer.Context,
    store: StorePath = None,
    scenarios: ScenarioFile = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    context.obj.store, context.obj.scenarios = store, scenarios
    if version:
        from importlib.metadata import version as installed

        print(f"finsoc {installed('finsoc')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        from finsoc_tui.commands.common.output import has_terminal

        if has_terminal():
            from finsoc_replays import Store
            from finsoc_tui.app import show_home

            show_home(Store(store), scenarios)
        else:
            runs(StoreOptions(context, store))
