"""`finsoc runs`: list the stored runs."""

from finsoc_tui.commands import command
from finsoc_tui.commands.common.option_groups import StoreOptions


@command
def runs(options: StoreOptions) -> None:
    """List stored runs, newest first."""
    from finsoc_replays.queries.run_list import list_runs, run_list_page

    opened = options.store
    options.context.obj.runs = opened.runs()
    entries = list_runs(opened)
    options.show(entries, run_list_page(entries))
