"""`demo`, `replay` and `compare`: the commands that open the app, and what they print without a terminal."""

from pathlib import Path
from typing import Annotated

import typer

from finsoc_tui.commands import app
from finsoc_tui.options import AsJson, FigurePath, Headless, Overwrite, RunName, StorePath

EpisodeNumber = Annotated[int, typer.Option("--episode", metavar="K", help="Episodes count from 0.")]


def open_home(scenarios: Path | None) -> None:
    from finsoc_tui.commands.listing import runs
    from finsoc_tui.output import has_terminal

    if not has_terminal():
        return runs()
    from finsoc_replays import Store
    from finsoc_tui.app import show_home

    return show_home(Store(), scenarios)


@app.command()
def demo(headless: Headless = False, store: StorePath = None, as_json: AsJson = False) -> None:
    """A market misled, a bank run, a rescue and two desks. Needs no key."""
    from finsoc_replays import Store
    from finsoc_replays.runner.demo import ACTS, play_act
    from finsoc_tui.output import has_terminal, print_json, print_page

    if has_terminal() and not (headless or as_json):
        from finsoc_tui.app import show_demo

        return show_demo(Store(store))
    from finsoc_replays.output.pages import Note, Page
    from finsoc_replays.queries.narrative import read_narrative
    from finsoc_replays.queries.run_summary import summarise

    played = [play_act(act, Store(store)) for act in ACTS]
    if as_json:
        return print_json([summarise(run) for runs in played for run in runs])
    for act, runs in zip(ACTS, played, strict=True):
        page = Page(act.title, [Note(act.caption, "faint")])
        for letter, run in zip("AB", runs, strict=False):
            told, _ = read_narrative(run, 0)
            name = f"{letter}: " * (len(runs) > 1) + f"{run.id}, rule agents."
            page.blocks.extend([Note(f"{name} {told.happened}", "strong"), Note(told.turned), Note(told.warned)])
        print_page(page)
        print()
    return print("Replay any of these in a terminal, such as: finsoc replay " + played[1][0].id)


@app.command()
def replay(
    run: RunName,
    episode: EpisodeNumber = 0,
    headless: Headless = False,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Replay a stored episode. Without a terminal, print a plain account of it."""
    from finsoc_replays import Store
    from finsoc_replays.queries.narrative import read_narrative
    from finsoc_tui.output import has_terminal, jsonable, show

    found = Store(store).find(run)
    found.require_episode(episode)
    if has_terminal() and not (headless or as_json):
        from finsoc_tui.app import show_run

        return show_run(found, episode)
    told, page = read_narrative(found, episode)
    return show({"run": found.id, "episode": episode, **jsonable(told)}, page, as_json)


@app.command()
def compare(
    a: RunName,
    b: RunName,
    episode: EpisodeNumber = 0,
    other_episode: Annotated[
        int | None, typer.Option(metavar="K", help="The second run's episode. [default: the same]")
    ] = None,
    headless: Headless = False,
    figure: FigurePath = None,
    overwrite: Overwrite = False,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Two runs or episodes on one cursor: what differs in set-up and outcome, and where they part."""
    from finsoc_replays import Store
    from finsoc_replays.queries import comparison
    from finsoc_tui.output import checked_figure, has_terminal, show

    figure_file = checked_figure(figure, store, overwrite)
    first, second = Store(store).find(a), Store(store).find(b)
    other = episode if other_episode is None else other_episode
    first.require_episode(episode)
    second.require_episode(other)
    if has_terminal() and not (headless or as_json or figure_file):
        from finsoc_tui.app import show_comparison

        return show_comparison((first, episode), (second, other))
    return show(*comparison.compare(first, second, episode, other), as_json, figure_file)
