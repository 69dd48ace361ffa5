"""`finsoc threshold`: find how much commitment would have saved a run or an episode."""

from functools import partial
from typing import Annotated

import typer

from finsoc_tui.commands import command
from finsoc_tui.commands.common.options import BaseUrl, Live, RunNames
from finsoc_tui.commands.common.run_options import PlayFigureOptions


@command
def threshold(
    runs: RunNames,
    *,
    episode: Annotated[int | None, typer.Option(metavar="K", help="One episode, and not the whole run.")] = None,
    cell: Annotated[int | None, typer.Option(metavar="N", help="One cell of a sweep, counted from 0.")] = None,
    target: Annotated[float, typer.Option(metavar="CHANCE", help="The chance of success to reach.")] = 0.8,
    forks: Annotated[
        int | None, typer.Option(metavar="N", help="Forks for each round and share. [default: up to 1000]")
    ] = None,
    at: Annotated[list[int] | None, typer.Option(metavar="ROUND", help="Only this round. Repeat it for more.")] = None,
    commit: Annotated[list[float] | None, typer.Option(metavar="SHARE", help="Only this share. Repeat it.")] = None,
    pool: Annotated[bool, typer.Option("--pool", help="Count all set-ups of a world together.")] = False,
    surrogate: Annotated[bool, typer.Option("--surrogate", help="Emulate even rule agents.")] = False,
    live: Live = False,
    calls: Annotated[
        int | None, typer.Option(metavar="N", help="With --live, the most calls. [default: 1400 for one round]")
    ] = None,
    memory: Annotated[
        bool | None, typer.Option(help="Whether the agents remember, so that --live needs real forks. [default: check]")
    ] = None,
    base_url: BaseUrl = None,
    options: PlayFigureOptions,
) -> None:
    """Find how much commitment, by which round, brings success."""
    from finsoc_engine import InputError
    from finsoc_replays.threshold import Question
    from finsoc_replays.threshold import threshold as find_threshold
    from finsoc_replays.threshold.live import ask_agents

    question = Question(
        episode, target, forks, at or (), commit or (), surrogate, calls=calls, memory=memory, cell=cell
    )
    stored = [options.find(name) for name in runs]
    if live:
        from finsoc_tui.commands.common.launch import launch, require_complete

        if len(stored) > 1 or surrogate:
            raise InputError("--live takes one run, and no --surrogate.")
        stored = [ask_agents(stored[0], question, options.terms(base_url), partial(launch, options=options), base_url)]
    elif options.dry_run or calls is not None or memory is not None:
        raise InputError("--dry-run, --calls and --memory go with --live. Without that, no model is called.")
    options.show(find_threshold(stored, question, pool))
    if live:
        require_complete(stored[0])
