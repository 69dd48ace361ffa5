"""`run`, `sweep` and `resume`: playing episodes."""

from typing import Annotated

import typer

from finsoc_tui.commands import app
from finsoc_tui.options import FigurePath, Overwrite, RunName, ScenarioFile
from finsoc_tui.run_options import PlayOptions, ScenarioOptions, grouped

ScenarioName = Annotated[str, typer.Argument(metavar="SCENARIO", help="A name from `finsoc scenarios`.")]


@app.command()
@grouped
def run(scenario: ScenarioName, setup: ScenarioOptions, options: PlayOptions) -> None:
    """Play a scenario, record it and watch it."""
    from finsoc_replays.runner.planning import make_plan
    from finsoc_tui.launch import launch, show_outcome

    changes = setup.changes()
    terms = options.terms(changes.get("base_url"), [changes.get("model")])
    show_outcome(launch(make_plan(scenario, changes, terms, setup.scenarios), options), options.as_json)


@app.command()
@grouped
def sweep(
    scenario: ScenarioName,
    vary: Annotated[
        list[str], typer.Option(metavar="KEY=A,B,C", help="A key and its values, or FIRST:LAST:STEP. Repeat it.")
    ],
    setup: ScenarioOptions,
    options: PlayOptions,
    boundary: Annotated[
        str | None, typer.Option(metavar="KEY", help="Play only what locates the 50% point along this varied key.")
    ] = None,
    figure: FigurePath = None,
    overwrite: Overwrite = False,
) -> None:
    """Play a scenario for every combination of some values, and compare the cells."""
    from dataclasses import replace

    from finsoc_replays.runner.planning import make_plan
    from finsoc_replays.runner.sweeps import parse_grid
    from finsoc_tui.launch import launch, show_outcome
    from finsoc_tui.output import checked_figure

    figure_file = checked_figure(figure, options.store, overwrite)
    changes, grid = setup.changes(), parse_grid(vary)
    options = replace(options, headless=True)
    terms = options.terms(changes.get("base_url"), [changes.get("model"), *grid.get("model", [])])
    plan = make_plan(scenario, changes, terms, setup.scenarios, grid, boundary)
    show_outcome(launch(plan, options), options.as_json, figure_file)


@app.command()
@grouped
def resume(
    run: RunName,
    options: PlayOptions,
    scenarios: ScenarioFile = None,
    as_stored: Annotated[bool, typer.Option("--as-stored", help="Ignore later edits of the scenario file.")] = False,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="llm.KEY=VALUE", help="Change a model setting, such as llm.max_tokens=4000."),
    ] = None,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="llm.KEY", help="Put a setting back to its default.")
    ] = None,
    models: Annotated[
        list[str] | None, typer.Option("--for", metavar="PROVIDER:NAME", help="Change settings for this model only.")
    ] = None,
    figure: FigurePath = None,
    overwrite: Overwrite = False,
) -> None:
    """Finish an interrupted run or sweep. No stored reply is bought again."""
    from dataclasses import replace

    from finsoc_engine import InputError
    from finsoc_replays import Store
    from finsoc_replays.runner.resume import check_snapshot, resumed_plan
    from finsoc_replays.scenarios.catalogue import parse_settings
    from finsoc_tui.launch import launch, show_outcome
    from finsoc_tui.output import checked_figure

    figure_file = checked_figure(figure, options.store, overwrite)
    found = Store(options.store).find(run)
    if found.status() == "complete" and (settings or unset):
        raise InputError(f"Run {found.id} is complete, so no setting can change. Start a new run.")
    if found.status() != "complete":
        options = replace(options, headless=options.headless or len(found.manifest.cells) > 1)
        if not as_stored:
            check_snapshot(found, scenarios)
        changes = parse_settings(settings or []) | dict.fromkeys(unset or [])
        found = launch(resumed_plan(found, options.terms(), settings=changes, models=models or []), options)
    show_outcome(found, options.as_json, figure_file if found.manifest.kind == "sweep" else None)
