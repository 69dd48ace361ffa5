"""`finsoc reproduce`: rerun one of the five published studies."""

import os
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from finsoc_tui.commands import SectionedGroup, app, command
from finsoc_tui.commands.common.options import Scores
from finsoc_tui.commands.common.run_options import ModelRunOptions, PlayFigureOptions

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
study_command = partial(command, group=reproduce)


def _reproduce(
    name: str, episodes: int | None, study: ModelRunOptions, options: PlayFigureOptions, **study_options: Any
) -> "StudyResult":
    """Run a study with its `study_options`, print its result, and return it."""
    from finsoc_engine.errors import InputError
    from finsoc_replays.studies.registry import reproduce
    from finsoc_tui.commands.common.launch import launch, require_complete, show_outcome

    run = study.stored(options, episodes)
    is_stored = bool(run or study.models or name == "fragility")
    if options.dry_run and not is_stored:
        raise InputError("--dry-run needs a --model: with rule agents, a study calls nothing and costs nothing.")

    def play(plan: "Plan") -> "Run":
        nonlocal run
        run = launch(plan, options)
        if name == "fragility" and run.manifest.status != "complete":  # a part of it has no scorecard
            show_outcome(run, options)
        return run

    result = reproduce(
        name,
        episodes=episodes,
        models=study.models or (),
        changes=study.changes(),
        terms=options.terms(study.base_url, study.models) if is_stored and not run else None,
        run=run,
        play=play,
        **study_options,
    )
    options.show(result)
    if run:
        require_complete(run, then=f"finsoc reproduce {name} --run {run.id}")
    return result


@study_command
def capability(
    study: ModelRunOptions, options: PlayFigureOptions, episodes: Episodes = None, score: Scores = None
) -> None:
    """Tracking error against informed share, the floor that stays, and what removes it."""
    from finsoc_replays.correlated.scores import parse_scores

    _reproduce("capability", episodes, study, options, scores=parse_scores(score or []))


@study_command
def desk(study: ModelRunOptions, options: PlayFigureOptions, episodes: Episodes = None) -> None:
    """One model, a debate and a mixed team, under averaging and under a veto."""
    _reproduce("desk", episodes, study, options)


@study_command
def billing(study: ModelRunOptions, options: PlayFigureOptions, episodes: Episodes = None) -> None:
    """Where providers and payers that each look sound make an arms race."""
    _reproduce("billing", episodes, study, options)


@study_command
def fragility(
    study: ModelRunOptions,
    options: PlayFigureOptions,
    episodes: Annotated[
        int | None, typer.Option(metavar="N", help="In each cell, per model. [default: 1000; models share 35]")
    ] = None,
) -> None:
    """Play three funding worlds under four mechanisms, and print the published table beside ours."""
    _reproduce("fragility", episodes, study, options)


@study_command
def society(
    *,
    part: Annotated[list[str] | None, typer.Option("--part", metavar="PART", help=PARTS_HELP)] = None,
    seeds: Annotated[int | None, typer.Option(help="Episodes a cell. [default: 12, or 100 with --check]")] = None,
    largest: Annotated[
        int | None, typer.Option(help="The largest society of extension and drivers. [default: 100000]")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 unless every acceptance figure is met.")] = False,
    study: ModelRunOptions,
    options: PlayFigureOptions,
) -> None:
    """How many harmful agents collapse a society of each size. With --model, compare models in its seats."""
    from finsoc_replays.studies.society.study import SocietyResult

    workers = min(os.cpu_count() or 1, 8) if options.workers is None else options.workers
    study_options = {"parts": part or (), "largest": largest, "check": check, "workers": workers}
    result = _reproduce("society", seeds, study, options, **study_options)
    if isinstance(result, SocietyResult) and not all(check.met for check in result.checks):
        raise typer.Exit(1)
