"""`finsoc replay`: replay a stored episode, or print its narrative."""

from dataclasses import replace

from finsoc_tui.commands import command
from finsoc_tui.commands.common.option_groups import AppOptions
from finsoc_tui.commands.common.options import EpisodeNumber, RunName


@command
def replay(
    run: RunName,
    options: AppOptions,
    episode: EpisodeNumber = 0,
) -> None:
    """Replay a stored episode, or open a log's board. Without a terminal, print a plain account of it."""
    from finsoc_replays.queries.narrative import read_narrative
    from finsoc_tui.commands.common.output import jsonable

    stored = options.find(run)
    stored.require_episode(episode)
    if options.in_app:
        from finsoc_tui.app import show_run

        return show_run(stored, episode)
    narrative, page = read_narrative(stored, episode, with_blame=True)
    facts = {"run": stored.id, "episode": episode, **jsonable(narrative)}
    if stored.manifest.world is None:
        from finsoc_replays.queries.board.evidence import final_board

        facts["board"], blocks = final_board(stored)
        page = replace(page, blocks=[*blocks, *page.blocks])
    return options.show(facts, page)
