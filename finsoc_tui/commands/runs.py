"""`finsoc runs`: list the stored runs."""

import typer

from finsoc_tui.commands import app
from finsoc_tui.commands.common.options import AsJson, StorePath


@app.command()
def runs(context: typer.Context, store: StorePath = None, as_json: AsJson = False) -> None:
    """List stored runs, newest first."""
    from finsoc_replays import Store
    from finsoc_replays.queries.run_table import list_runs, listing_page
    from finsoc_tui.commands.common.output import show

    opened = Store(store)
    context.obj.runs = opened.runs()
    entries = list_runs(opened)
    show(entries, listing_page(entries), as_json)
