"""`watch`: following a run that another process is writing."""

from typing import Annotated

import typer

from finsoc_tui.commands import Headless, StorePath, app


@app.command()
def watch(
    target: Annotated[str, typer.Argument(metavar="[RUN]", help="A run's id or a prefix of it.")] = "latest",
    headless: Headless = False,
    store: StorePath = None,
) -> None:
    """Follow a run live. Without a terminal, print its alarms as JSON lines."""
    from finsoc_replays import Store
    from finsoc_replays.alarms import follow_alarms
    from finsoc_tui.output import has_terminal, print_json

    run = Store(store).find(target)
    if has_terminal() and not headless:
        from finsoc_tui.app import show_run

        return show_run(run, live=True)
    for alarm in follow_alarms(run):
        print_json(alarm)
    return None
