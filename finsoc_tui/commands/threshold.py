"""`threshold` and `fork`: what would have saved an episode."""

from typing import Annotated

import typer

from finsoc_tui.commands import app
from finsoc_tui.commands.common.context import find_run
from finsoc_tui.commands.common.options import FigurePath, Overwrite, RunName, RunNames
from finsoc_tui.commands.common.run_options import PlayOptions, grouped

Live = Annotated[bool, typer.Option("--live", help="Ask the run's models, and no surrogate. This may cost money.")]
BaseUrl = Annotated[str | None, typer.Option(metavar="URL", help="With --live: the server of every model seat.")]


@app.command()
@grouped
def threshold(
    context: typer.Context,
    runs: RunNames,
    *,
    episode: Annotated[int | None, typer.Option(metavar="K", help="One episode, and not the whole run.")] = None,
    target: Annotated[float, typer.Option(metavar="CHANCE", help="The chance of success to reach.")] = 0.8,
    forks: Annotated[
        int | None, typer.Option(metavar="N", help="Forks for each round and share. [default: up to 1000; live, 10]")
    ] = None,
    at: Annotated[list[int] | None, typer.Option(metavar="ROUND", help="Only this round. Repeat it for more.")] = None,
    commit: Annotated[list[float] | None, typer.Option(metavar="SHARE", help="Only this share. Repeat it.")] = None,
    pool: Annotated[bool, typer.Option("--pool", help="Count models and mechanisms together.")] = False,
    surrogate: Annotated[bool, typer.Option("--surrogate", help="Fit a surrogate even to rule agents.")] = False,
    figure: FigurePath = None,
    overwrite: Overwrite = False,
    live: Live = False,
    base_url: BaseUrl = None,
    options: PlayOptions,
) -> None:
    """Find how much commitment, by which round, brings success."""
    from finsoc_engine import InputError
    from finsoc_replays.threshold import Question, partial_thresholds
    from finsoc_replays.threshold.live import live_plan
    from finsoc_tui.commands.common.output import checked_figure, progress, show

    figure_file = checked_figure(figure, options.store, overwrite)
    question = Question(episode, target, forks, at or (), commit or (), surrogate)
    found = [find_run(context, options.store, name) for name in runs]
    if live:
        from finsoc_tui.commands.common.launch import launch, require_complete

        if len(found) > 1 or surrogate:
            raise InputError("--live takes one run, and no --surrogate.")
        found = [launch(live_plan(found[0], question, options.terms(base_url), base_url), options, watch=False)]
    elif options.dry_run:
        raise InputError("--dry-run goes with --live. Without that, no model is called.")
    with progress("Rolling out") as advance:
        for result in partial_thresholds(found, question, pool):
            advance(*result.progress)
    show(result, result.page(), options.as_json, figure_file)
    if live:
        require_complete(found[0], then=f"finsoc threshold {found[0].id}")


@app.command()
@grouped
def fork(
    context: typer.Context,
    run: RunName,
    *,
    at: Annotated[int, typer.Option(metavar="ROUND", help="The first round that is played anew.")],
    episode: Annotated[int, typer.Option(metavar="K", help="The episode to branch.")] = 0,
    commit: Annotated[float | None, typer.Option(metavar="SHARE", help="Lock this share of the funding.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change `mechanism` or `params.NAME`.")
    ] = None,
    force: Annotated[
        list[str] | None, typer.Option(metavar="AGENT=ANSWER", help="Force an answer in that round, such as 3=100.")
    ] = None,
    figure: FigurePath = None,
    overwrite: Overwrite = False,
    live: Live = False,
    base_url: BaseUrl = None,
    options: PlayOptions,
) -> None:
    """Branch a stored episode with a change, and show it beside the original."""
    from finsoc_engine import InputError
    from finsoc_replays.forks import fork_plan
    from finsoc_replays.queries.fork_outcome import fork_outcome, fork_page
    from finsoc_replays.scenarios.catalogue import parse_settings
    from finsoc_tui.commands.common.launch import launch, require_complete
    from finsoc_tui.commands.common.output import checked_figure, show

    figure_file = checked_figure(figure, options.store, overwrite)
    if bad := [entry for entry in force or [] if "=" not in entry]:
        raise InputError(f"--force takes AGENT=ANSWER, such as depositor-3=100 or 3=join, not {bad[0]!r}.")
    answers = {who.strip(): answer for who, _, answer in (entry.partition("=") for entry in force or [])}
    original, terms = find_run(context, options.store, run), options.terms(base_url) if live else None
    plan = fork_plan(original, episode, at, commit, parse_settings(settings or []), answers, terms, base_url)
    branch = launch(plan, options, watch=False)
    if options.in_app and not figure_file:
        from finsoc_tui.app import show_comparison

        show_comparison((original, episode), (branch, 0))
    outcome = fork_outcome(original, branch)
    show(outcome, fork_page(branch, outcome), options.as_json, figure_file)
    require_complete(branch)
