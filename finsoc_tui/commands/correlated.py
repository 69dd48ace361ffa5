"""`panel`, and the studies of correlated agents."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from finsoc_tui.commands import app, reproduce
from finsoc_tui.commands.common.context import find_run
from finsoc_tui.commands.common.options import FigurePath, Overwrite, ScenarioFile, Seed
from finsoc_tui.commands.common.run_options import PlayOptions, ScenarioOptions, grouped

if TYPE_CHECKING:
    from finsoc_replays import Run
    from finsoc_replays.runner.plan import Plan

Episodes = Annotated[int | None, typer.Option(metavar="N", help="Episodes for each set-up.")]


@dataclass(frozen=True)
class ModelRunOptions:
    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="PROVIDER:NAME", help="A model in place of rule agents. Repeat it for more."),
    ] = None
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="The server of every model.")] = None
    seed: Seed = None
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key, such as llm.temperature=0.")
    ] = None
    run: Annotated[str | None, typer.Option("--run", metavar="RUN", help="Report on a stored run. Call nothing.")] = (
        None
    )
    figure: FigurePath = None
    overwrite: Overwrite = False

    def changes(self) -> dict[str, Any]:
        return ScenarioOptions(seed=self.seed, settings=self.settings, base_url=self.base_url).changes()

    def stored(self, context: typer.Context, options: PlayOptions, size: int | None) -> "Run | None":
        """The run to report on, if one is named."""
        from finsoc_engine.errors import InputError

        if self.run and (self.models or self.changes() or size is not None):
            raise InputError("--run reports on a run as it was played, so it takes nothing that would change the play.")
        return find_run(context, options.store, self.run) if self.run else None


@app.command()
@grouped
def panel(
    context: typer.Context,
    study: ModelRunOptions,
    options: PlayOptions,
    team: Annotated[int | None, typer.Option(metavar="K", help="The size of the team to choose. [default: 3]")] = None,
    score: Annotated[
        list[str] | None, typer.Option(metavar="MODEL=NUMBER", help="A capability score. Give one for each model.")
    ] = None,
    repeats: Annotated[int | None, typer.Option(metavar="N", help="Answers to each situation. [default: 5]")] = None,
    scenario: Annotated[str, typer.Option(metavar="NAME", help="A panel scenario that seats the models.")] = "panel",
    scenarios: ScenarioFile = None,
) -> None:
    """Ask models the same 64 situations, and find how alike their errors are."""
    from finsoc_replays import Catalogue
    from finsoc_replays.correlated.panel import analyse_panel, check_panel_options, panel_scenario, parse_scores
    from finsoc_replays.runner.plan import Plan
    from finsoc_tui.commands.common.launch import launch, require_complete
    from finsoc_tui.commands.common.output import checked_figure, show

    figure_file = checked_figure(study.figure, options.store, study.overwrite)
    scores, run = parse_scores(score or []), study.stored(context, options, repeats)
    if run is None:
        played = panel_scenario(Catalogue(scenarios).get(scenario, study.changes()), study.models or (), repeats)
        plan = Plan([played], options.terms(study.base_url, study.models), kind="panel")
        check_panel_options(plan.simulations[0].description, scores, team)
        run = launch(plan, options, watch=False)
    result = analyse_panel(run, scores, team)
    show(
        result,
        result.page(),
        options.as_json,
        figure_file if result.correlation or result.status == "complete" else None,
    )
    require_complete(run, then=f"finsoc panel --run {run.id}")


def _reproduce(
    context: typer.Context, name: str, episodes: int | None, study: ModelRunOptions, options: PlayOptions
) -> None:
    from finsoc_engine.errors import InputError
    from finsoc_replays.studies.registry import reproduce
    from finsoc_tui.commands.common.launch import launch, require_complete
    from finsoc_tui.commands.common.output import checked_figure, progress, show

    figure_file = checked_figure(study.figure, options.store, study.overwrite)
    run = study.stored(context, options, episodes)
    if options.dry_run and not (run or study.models):
        raise InputError("--dry-run needs a --model: with rule agents, a study calls nothing and costs nothing.")

    def play(plan: "Plan") -> "Run":
        nonlocal run
        run = launch(plan, options, watch=False)
        return run

    # With models, `launch` shows its own progress.
    with nullcontext() if run or study.models else progress("set-ups") as advance:
        result = reproduce(
            name,
            episodes=episodes,
            models=study.models or (),
            changes=study.changes(),
            terms=options.terms(study.base_url, study.models) if study.models else None,
            run=run,
            progress=advance,
            play=play,
        )
    show(result, result.page(), options.as_json, figure_file)
    if run:
        require_complete(run, then=f"finsoc reproduce {name} --run {run.id}")


@reproduce.command()
@grouped
def capability(context: typer.Context, study: ModelRunOptions, options: PlayOptions, episodes: Episodes = None) -> None:
    """Tracking error against informed share, the floor that stays, and what removes it."""
    _reproduce(context, "capability", episodes, study, options)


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
