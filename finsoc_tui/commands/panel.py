"""`finsoc panel`: ask models the same situations, and compare their errors."""

from typing import Annotated

import typer

from finsoc_tui.commands import command
from finsoc_tui.commands.common.options import ScenarioFile, Scores
from finsoc_tui.commands.common.run_options import ModelRunOptions, PlayFigureOptions


@command
def panel(
    *,
    study: ModelRunOptions,
    options: PlayFigureOptions,
    team: Annotated[int | None, typer.Option(metavar="K", help="The size of the team to choose. [default: 3]")] = None,
    score: Scores = None,
    repeats: Annotated[int | None, typer.Option(metavar="N", help="Answers to each situation. [default: 5]")] = None,
    scenario: Annotated[str, typer.Option(metavar="NAME", help="A panel scenario that seats the models.")] = "panel",
    scenarios: ScenarioFile = None,
) -> None:
    """Ask models the same 64 situations, and find how alike their errors are."""
    from finsoc_replays import Catalogue
    from finsoc_replays.correlated.panel import analyse_panel, check_panel_options, panel_scenario
    from finsoc_replays.correlated.scores import parse_scores
    from finsoc_replays.runner.plan import Plan
    from finsoc_tui.commands.common.launch import launch, require_complete

    scores, run = parse_scores(score or []), study.stored(options, repeats)
    if run is None:
        played = panel_scenario(Catalogue(scenarios).get(scenario, study.changes()), study.models or (), repeats)
        kept = {key: value for key, value in (("scores", scores), ("team_size", team)) if value}
        plan = Plan([played], options.terms(study.base_url, study.models), kind="panel", details=kept)
        check_panel_options(plan.simulations[0].description, scores, team)
        run = launch(plan, options)
    result = analyse_panel(run, scores, team)
    options.show(result, plotted=bool(result.correlation) or result.status == "complete")
    require_complete(run, then=f"finsoc panel --run {run.id}")
