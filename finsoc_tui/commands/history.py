"""`finsoc history`: recompute the days of one member of a stored society."""

from typing import Annotated

import typer

from finsoc_tui.commands import app
from finsoc_tui.commands.common.context import find_run
from finsoc_tui.commands.common.options import AsJson, RunName, StorePath


@app.command()
def history(
    context: typer.Context,
    run: RunName,
    member: Annotated[str, typer.Option(metavar="M", help="A member's number, from 0, or a seat such as investor-3.")],
    episode: Annotated[int, typer.Option(min=0, metavar="K", help="Episodes count from 0.")] = 0,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Recompute what any member of a society heard, did and said, day by day."""
    from finsoc_replays.queries import member_history
    from finsoc_tui.commands.common.output import show

    who = int(member) if member.isdecimal() else member
    found = member_history.history(find_run(context, store, run), episode, who)
    show(found, member_history.history_page(found), as_json)
