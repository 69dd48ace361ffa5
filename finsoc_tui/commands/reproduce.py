"""`finsoc reproduce`: rerun one of the five published studies."""

import os
from typing import TYPE_CHECKING, Annotated, Any

import typer

from finsoc_tui.commands import SectionedGroup, app
from finsoc_tui.commands.common.options import (
    FigurePath,
    Overwrite,
    Scores,
    Seed,
)
from finsoc_tui.commands.common.run_options import ModelRunOptions, PlayOptions, ScenarioOptions, grouped

if TYPE_CHECKING:
    from finsoc_replays import Run
    from finsoc_replays.runner.plan import Plan
    from finsoc_replays.studies.registry import StudyResult

Episodes = Annotated[int | None, typer.Option(metavar="N", help="Episodes for each set-up.")]

PARTS_HELP = (
    "Run only this; repeat for several. boundary, fixed-count, interventions, information and attacks are the "
    "published study, and the default. calibration, extension and drivers are ours."
)

reproduce = typer.Typer(
    cls=SectionedGroup, help="Rerun a published study, and print our figures beside its own.", no_args_is_help=True
)
app.add_typer(reproduce, name="reproduce")


def _reproduce(
    context: typer.Context,
    name: str,
    episodes: int | None,
    study: ModelRunOptions,
    options: PlayOptions,
    **study_options: Any,
) -> "StudyResult":
    """Run a study with its `study_options`, print its result, and return it."""
    from finsoc_engine.errors import InputError
    from finsoc_replays.studies.registry import reproduce
    from finsoc_tui.commands.common.launch import launch, require_complete
    from finsoc_tui.commands.common.output import checked_figure, show

    figure_file = checked_figure(study.figure, options.store, study.overwrite)
    run = study.stored(context, options, episodes)
    if options.dry_run and not (run or study.models):
        raise InputError("--dry-run needs a --model: with rule agents, a study calls nothing and costs nothing.")

    def play(plan: "Plan") -> "Run":
        nonlocal run
        run = launch(plan, options, watch=False)
        return run

    result = reproduce(
        name,
        episodes=episodes,
        models=study.models or (),
        changes=study.changes(),
        terms=options.terms(study.base_url, study.models) if study.models else None,
        run=run,
        play=play,
        **study_options,
    )
    show(result, result.page(), options.as_json, figure_file)
    if run:
        require_complete(run, then=f"finsoc reproduce {name} --run {run.id}")
    return result


@reproduce.command()
@grouped
def capability(
    context: typer.Context,
    study: ModelRunOptions,
    options: PlayOptions,
    episodes: Episodes = None,
    score: Scores = None,
) -> None:
    """Tracking error against informed share, the floor that stays, and what removes it."""
    from finsoc_replays.correlated.scores import parse_scores

    _reproduce(context, "capability", episodes, study, options, scores=parse_scores(score or []))


@reproduce.command()
@grouped
def desk(context: typer.Context, study: ModelRunOptions, options: PlayOptions, episodes: Episodes = None) -> None:
    """One model, a debate and a mixed team, under averaging and under a veto."""
    _reproduce(context, "desk", episodes, study, options)


@reproduce.command()
@grouped
def billing(context: typer.Context, study: ModelRunOptions, options: PlayOptions, episodes: Episodes = None) -> None:
    """Where providers and payers that each look sound make an arms race."""
    _reproduce(context, "billing", episodes, study, options)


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


@reproduce.command()
@grouped
def society(
    context: typer.Context,
    *,
    part: Annotated[list[str] | None, typer.Option("--part", metavar="PART", help=PARTS_HELP)] = None,
    seeds: Annotated[int | None, typer.Option(help="Episodes a cell. [default: 12, or 100 with --check]")] = None,
    largest: Annotated[
        int | None, typer.Option(help="The largest society of extension and drivers. [default: 100000]")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 unless every acceptance figure is met.")] = False,
    study: ModelRunOptions,
    options: PlayOptions,
) -> None:
    """How many harmful agents collapse a society of each size. With --model, compare models in its seats."""
    from finsoc_replays.studies.society.study import SocietyResult

    workers = min(os.cpu_count() or 1, 8) if options.workers is None else options.workers
    study_options = {"parts": part or (), "largest": largest, "check": check, "workers": workers}
    result = _reproduce(context, "society", seeds, study, options, **study_options)
    if isinstance(result, SocietyResult) and not all(check.met for check in result.checks):
        raise typer.Exit(1)
