"""`finsoc fork`: play a stored episode again from some turn, with a change."""

from typing import Annotated

import typer

from finsoc_engine.errors import InputError
from finsoc_tui.commands import command
from finsoc_tui.commands.common.options import BaseUrl, Live, RunName
from finsoc_tui.commands.common.run_options import PlayFigureOptions


def _by_agent(entries: list[str] | None, usage: str) -> dict[str, str]:
    texts: dict[str, str] = {}
    for entry in entries or []:
        who, equals, text = entry.partition("=")
        if not equals or who.strip() in texts:
            raise InputError(f"{usage}, once for each agent, and not {entry!r}.")
        texts[who.strip()] = text
    return texts


@command
def fork(
    run: RunName,
    *,
    at: Annotated[int, typer.Option(metavar="ROUND", help="The first round that is played anew.")],
    episode: Annotated[int, typer.Option(metavar="K", help="The episode to branch.")] = 0,
    commit: Annotated[float | None, typer.Option(metavar="SHARE", help="Lock this share of the funding.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Change mechanism, params.NAME, model, llm.KEY (such as llm.persona) or AGENT.KEY.",
        ),
    ] = None,
    force: Annotated[
        list[str] | None, typer.Option(metavar="AGENT=ANSWER", help="Force an answer in that round, such as 3=100.")
    ] = None,
    tell: Annotated[
        list[str] | None, typer.Option(metavar="AGENT=TEXT", help="Add this to a model's prompt in that round.")
    ] = None,
    prompt: Annotated[
        list[str] | None, typer.Option(metavar="AGENT=TEXT", help="Send a model this prompt in that round instead.")
    ] = None,
    mute: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AGENT", help="Nobody reads this agent, or a rumour such as rumour-0, from that round on."
        ),
    ] = None,
    repeats: Annotated[
        int | None, typer.Option(metavar="N", help="Play N pairs with new luck, with and without the change.")
    ] = None,
    future: Annotated[
        int, typer.Option(metavar="N", help="Play on with the new luck of this number. 0 is the episode's own.")
    ] = 0,
    live: Live = False,
    base_url: BaseUrl = None,
    options: PlayFigureOptions,
) -> None:
    """Branch a stored episode with a change, and show it beside the original, or its effect over repeats."""
    from finsoc_replays.forks import experiment_plan, fork_change
    from finsoc_replays.queries.fork_outcome import fork_outcome
    from finsoc_replays.scenarios.catalogue import parse_settings
    from finsoc_tui.commands.common.launch import launch, require_complete, show_outcome

    if options.figure and repeats:
        raise InputError("--figure draws one branch beside its original, so it does not go with --repeats.")
    answers = _by_agent(force, "--force takes AGENT=ANSWER, such as depositor-3=100 or 3=join")
    additions = _by_agent(tell, '--tell takes AGENT=TEXT, such as "3=The auditors have resigned."')
    prompts = _by_agent(prompt, "--prompt takes AGENT=TEXT")
    original, terms = options.find(run), options.terms(base_url) if live else None
    changes, voices = parse_settings(settings or []), mute or ()
    change = fork_change(original, episode, at, commit, changes, answers, tell=additions, mute=voices, prompt=prompts)
    plan = experiment_plan(original, episode, [change], repeats=repeats, live=terms, base_url=base_url, future=future)
    branch = launch(plan, options)
    if repeats:
        show_outcome(branch, options)
        return
    if options.in_app and not options.figure:
        from finsoc_tui.app import show_comparison

        show_comparison((original, episode), (branch, 0))
    options.show(*fork_outcome(original, branch))
    require_complete(branch)
