"""`finsoc demo`: play the demo in the app, or print what happened in it."""

from finsoc_tui.commands import app
from finsoc_tui.commands.common.options import AsJson, Headless, StorePath


@app.command()
def demo(headless: Headless = False, store: StorePath = None, as_json: AsJson = False) -> None:
    """A market misled, a bank run, a rescue and two desks. Needs no key."""
    from finsoc_replays import Store
    from finsoc_replays.runner.demo import ACTS, play_act
    from finsoc_tui.commands.common.output import has_terminal, print_json, print_page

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
            narrative, _ = read_narrative(run, 0)
            name = f"{letter}: {run.id}" if len(runs) > 1 else run.id
            page.blocks.extend(
                [
                    Note(f"{name}, rule agents. {narrative.happened}", "strong"),
                    Note(narrative.turned),
                    Note(narrative.warned),
                ]
            )
        print_page(page)
        print()
    return print("Replay any of these in a terminal, such as: finsoc replay " + played[1][0].id)
