"""`finsoc resume`: finish an interrupted run."""

from typing import Annotated

import typer

from finsoc_tui.commands import command
from finsoc_tui.commands.common.options import Precision, RunName, ScenarioFile
from finsoc_tui.commands.common.run_options import PlayFigureOptions


@command
def resume(
    run: RunName,
    *,
    options: PlayFigureOptions,
    episodes: Annotated[int | None, typer.Option(metavar="N", help="Add episodes, to this total in each cell.")] = None,
    precision: Precision = None,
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
) -> None:
    """Finish an interrupted run or sweep, or add episodes to one. No stored reply is bought again."""
    from dataclasses import replace

    from finsoc_engine import InputError
    from finsoc_replays.runner.resume import adds_episodes, check_snapshot, resumed_plan
    from finsoc_replays.scenarios.catalogue import parse_settings
    from finsoc_tui.commands.common.launch import launch, require_complete, show_outcome

    stored = options.find(run, or_labels=True)
    unfinished = adds_episodes(stored, episodes) or precision is not None or stored.status() != "complete"
    if not unfinished and (settings or unset):
        raise InputError(f"Run {stored.id} is complete, so no setting can change. Start a new run.")
    searched = stored.manifest.kind == "probe" or "threshold" in stored.manifest.details
    if unfinished:
        unwatched = searched or stored.manifest.kind == "label" or len(stored.manifest.cells) > 1
        options = replace(options, headless=options.headless or unwatched)
        if not as_stored:
            check_snapshot(stored, scenarios)
        changes = parse_settings(settings or []) | dict.fromkeys(unset or [])
        stored = launch(
            resumed_plan(stored, options.terms(), changes, models or [], episodes, precision), options, watch=True
        )
    if searched:
        from finsoc_replays.threshold import threshold

        result = threshold(stored.reloaded())
        options.show(result)
        require_complete(stored)
    else:
        show_outcome(stored, options)
