"""`demo`, `watch` and `replay`: the commands that open the app, and what they print without a terminal."""

from pathlib import Path
from typing import Annotated

import typer

from finsoc_tui.commands import AsJson, Headless, RunName, StorePath, app

EpisodeNumber = Annotated[int, typer.Option("--episode", metavar="K", help="Episodes count from 0.")]


def open_home(scenarios: Path | None) -> None:
    from finsoc_tui.commands.listing import runs
    from finsoc_tui.output import has_terminal

    if not has_terminal():
        return runs()
    from finsoc_replays import Store
    from finsoc_tui.app import show_home

    return show_home(Store())


@app.command()
def demo(headless: Headless = False, store: StorePath = None, as_json: AsJson = False) -> None:
    """A market misled, a bank run and a rescue. Needs no key."""
    from finsoc_replays import Store
    from finsoc_replays.demo import ACTS, play_act
    from finsoc_tui.output import has_terminal, print_json, print_page

    if has_terminal() and not (headless or as_json):
        from finsoc_tui.app import show_demo

        return show_demo(Store(store))
    from finsoc_replays.pages import Note
    from finsoc_replays.summary import summarise, summary_page

    played = [play_act(act, Store(store)) for act in ACTS]
    if as_json:
        return print_json([summarise(run) for run in played])
    for act, run in zip(ACTS, played, strict=True):
        page = summary_page(run, summarise(run))
        page.exhibits.insert(0, Note(act.caption, "faint"))
        print_page(page)
        print()
    return print("Replay any of these in a terminal, such as: finsoc replay " + played[1].id)


@app.command()
def replay(
    run: RunName,
    episode: EpisodeNumber = 0,
    headless: Headless = False,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Replay a stored episode."""
    from finsoc_replays import Store
    from finsoc_replays.episode import require_episode
    from finsoc_replays.summary import summarise, summary_page
    from finsoc_tui.output import has_terminal, show

    found = Store(store).find(run)
    require_episode(found, episode)
    if has_terminal() and not (headless or as_json):
        from finsoc_tui.app import show_run

        return show_run(found, episode)
    summary = summarise(found)
    return show(summary, summary_page(found, summary), as_json)
