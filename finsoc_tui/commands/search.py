"""`finsoc search`: count the explanations and messages that match a pattern."""

from typing import Annotated

import typer

from finsoc_tui.commands import command
from finsoc_tui.commands.common.option_groups import StoreOptions
from finsoc_tui.commands.common.options import RunName


@command
def search(
    run: RunName,
    pattern: Annotated[str, typer.Argument(metavar="PATTERN", help="Words or a regular expression, in any case.")],
    options: StoreOptions,
) -> None:
    """Count the explanations and messages that match a pattern, by round, model and outcome."""
    from finsoc_replays.labels.matches import find_matches
    from finsoc_replays.store import Reader

    with Reader([options.find(run)]) as reader:
        matches = find_matches(reader, pattern)
    options.show(matches)
