"""`finsoc sweep`: play a scenario over a grid of values."""

from typing import Annotated

import typer

from finsoc_tui.commands import command
from finsoc_tui.commands.common.options import Precision, ScenarioName
from finsoc_tui.commands.common.run_options import PlayFigureOptions, ScenarioOptions


@command
def sweep(
    scenario: ScenarioName,
    *,
    vary: Annotated[
        list[str],
        typer.Option(
            metavar="KEY=A,B,C", help="A key and its values, or FIRST:LAST:STEP. A value may be NAME=VALUE or @FILE."
        ),
    ],
    setup: ScenarioOptions,
    options: PlayFigureOptions,
    boundary: Annotated[
        str | None, typer.Option(metavar="KEY", help="Play only what locates the 50% point along this varied key.")
    ] = None,
    same_prompts: Annotated[
        bool, typer.Option("--same-prompts", help="Play levels even if the models could not tell them apart.")
    ] = False,
    precision: Precision = None,
    reuse: Annotated[
        list[str] | None, typer.Option(metavar="RUN", help="Take this run's replies where they fit. Repeat it.")
    ] = None,
) -> None:
    """Play a scenario for every combination of some values, and compare the cells."""
    from dataclasses import replace

    from finsoc_replays.forks.reuse import with_reuse
    from finsoc_replays.runner.levels import level_values
    from finsoc_replays.runner.plan_builder import make_plan
    from finsoc_replays.runner.sweeps import parse_grid
    from finsoc_tui.commands.common.launch import launch, show_outcome

    changes, grid = setup.changes(), parse_grid(vary)
    options = replace(options, headless=True)
    terms = options.terms(changes.get("base_url"), [changes.get("model"), *level_values(grid.get("model", []))])
    plan = make_plan(scenario, changes, terms, setup.scenarios, grid, boundary, same_prompts, precision)
    plan = with_reuse(plan, [options.find(name) for name in reuse or []])
    show_outcome(launch(plan, options), options)
