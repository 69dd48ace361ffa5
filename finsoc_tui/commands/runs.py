"""`finsoc runs`: list the stored runs."""

import typer

from finsoc_tui.commands import app
from finsoc_tui.commands.common.options import AsJson, StorePath


@app.command()
def runs(context: typer.Context, store: StorePath = None, as_json: AsJson = False) -> None:
    """List stored runs, newest first."""
    from finsoc_replays import Store
    from finsoc_replays.queries.run_list import list_runs, run_list_page
    from finsoc_tui.commands.common.output import show

    opened = Store(store)
    context.obj.runs = opened.runs()
    entries = list_runs(opened)
    show(entries, run_list_page(entries), as_json)
