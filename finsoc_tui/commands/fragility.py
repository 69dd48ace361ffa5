"""`reproduce fragility` and `scorecard`: the funding worlds, mechanism by mechanism."""

from typing import TYPE_CHECKING, Annotated

import typer

from finsoc_tui.commands import app, reproduce
from finsoc_tui.commands.common.context import find_run
from finsoc_tui.commands.common.options import AsJson, FigurePath, Overwrite, RunNames, Seed, StorePath
from finsoc_tui.commands.common.run_options import PlayOptions, ScenarioOptions, grouped

if TYPE_CHECKING:
    from finsoc_replays import Run
    from finsoc_replays.runner.plan import Plan


@reproduce.command()
@grouped
def fragility(
    *,
    model: Annotated[
        list[str] | None, typer.Option(metavar="PROVIDER:NAME", help="A model for every seat. Repeat it for more.")
    ] = None,
    episodes: Annotated[
        int | None, typer.Option(metavar="N", help="In each cell, per model. [default: 1000; models share 35]")
    ] = None,
    seed: Seed = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Such as params.regime=contraction.")
    ] = None,
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="The server of every model seat.")] = None,
    figure: FigurePath = None,
    overwrite: Overwrite = False,
    options: PlayOptions,
) -> None:
    """Play three funding worlds under four mechanisms, and print the published table beside ours."""
    from finsoc_replays.studies.registry import reproduce
    from finsoc_tui.commands.common.launch import launch, show_outcome
    from finsoc_tui.commands.common.output import checked_figure, show

    def play(plan: "Plan") -> "Run":
        run = launch(plan, options, watch=False)
        if run.manifest.status != "complete":
            show_outcome(run, options.as_json)
        return run

    figure_file = checked_figure(figure, options.store, overwrite)
    changes = ScenarioOptions(episodes, seed, settings, base_url=base_url).changes()
    result = reproduce(
        "fragility", models=model or (), changes=changes, terms=options.terms(base_url, model), play=play
    )
    show(result, result.page(), options.as_json, figure_file)


@app.command()
def scorecard(
    context: typer.Context,
    runs: RunNames,
    published: Annotated[bool, typer.Option("--published", help="Print the published figures beside ours.")] = False,
    figure: FigurePath = None,
    overwrite: Overwrite = False,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Score the mechanisms in stored runs of the funding worlds."""
    from finsoc_replays.studies.fragility import study
    from finsoc_tui.commands.common.output import checked_figure, show

    figure_file = checked_figure(figure, store, overwrite)
    result = study.scorecard([find_run(context, store, name) for name in runs])
    show(result, result.page(published), as_json, figure_file)
