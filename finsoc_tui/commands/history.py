"""`finsoc history`: recompute the days of one member of a stored society."""

from typing import Annotated

import typer

from finsoc_tui.commands import command
from finsoc_tui.commands.common.option_groups import StoreOptions
from finsoc_tui.commands.common.options import RunName


@command
def history(
    run: RunName,
    member: Annotated[str, typer.Option(metavar="M", help="A member's number, from 0, or a seat such as investor-3.")],
    options: StoreOptions,
    episode: Annotated[int, typer.Option(min=0, metavar="K", help="Episodes count from 0.")] = 0,
) -> None:
    """Recompute what any member of a society heard, did and said, day by day."""
    from finsoc_replays.queries import member_history

    who = int(member) if member.isdecimal() and len(member) < 20 else member
    record = member_history.history(options.find(run), episode, who)
    options.show(record, member_history.history_page(record))
