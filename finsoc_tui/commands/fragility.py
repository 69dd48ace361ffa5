"""`reproduce fragility` and `scorecard`: the funding worlds, mechanism by mechanism."""

from typing import Annotated

import typer

from finsoc_tui.commands import app, reproduce
from finsoc_tui.options import AsJson, FigurePath, Overwrite, RunNames, Seed, StorePath
from finsoc_tui.run_options import PlayOptions, ScenarioOptions, grouped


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
    from finsoc_replays.studies.fragility import fragility_plan, measures
    from finsoc_replays.studies.fragility.page import fragility_page
    from finsoc_tui.launch import launch, show_outcome
    from finsoc_tui.output import checked_figure, show

    figure_file = checked_figure(figure, options.store, overwrite)
    changes = ScenarioOptions(episodes, seed, settings, base_url=base_url).changes()
    run = launch(fragility_plan(model or [], changes, options.terms(base_url, model)), options, watch=False)
    if run.manifest.status != "complete":
        show_outcome(run, options.as_json)
    found = measures.fragility([run])
    show(found, fragility_page(found), options.as_json, figure_file)


@app.command()
def scorecard(
    runs: RunNames,
    published: Annotated[bool, typer.Option("--published", help="Print the published figures beside ours.")] = False,
    figure: FigurePath = None,
    overwrite: Overwrite = False,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Score the mechanisms in stored runs of the funding worlds."""
    from finsoc_replays import Store
    from finsoc_replays.studies.fragility import measures
    from finsoc_replays.studies.fragility.page import fragility_page
    from finsoc_tui.output import checked_figure, show

    figure_file = checked_figure(figure, store, overwrite)
    found = measures.fragility([Store(store).find(name) for name in runs])
    show(found, fragility_page(found, published), as_json, figure_file)
