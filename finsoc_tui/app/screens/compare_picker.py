"""The dialog that asks which run or episode to compare with."""

import asyncio
from functools import partial

from finsoc_replays import Run
from finsoc_replays.queries.run_list import ListedRun
from finsoc_tui.app.screens.base import BaseScreen
from finsoc_tui.app.widgets.columns import run_columns
from finsoc_tui.app.widgets.dialogs import InputModal
from finsoc_tui.app.widgets.picker import Picker


def choose_other(screen: BaseScreen, run: Run, episode: int) -> None:
    """Ask what to compare with. Another run is taken at the same episode, which shares its draws."""
    run_list = screen.finsoc.run_list

    async def find(words: str) -> list[ListedRun]:
        await asyncio.to_thread(run_list.refresh)
        others = [row for row in run_list.matching(words) if row[0].id != run.id or run.manifest.episodes > 1]
        return sorted(others, key=lambda row: (row[1].world != run.manifest.world, row[0].id == run.id))

    def show(other: Run, number: str | None) -> None:
        if number and int(number) >= other.manifest.episodes:
            screen.finsoc.notify_user(f"The episodes go from 0 to {other.manifest.episodes - 1:,}.", "warning")
        elif number:
            screen.app.push_screen(screen.navigation.compare_screen((run, episode), (other, int(number))))

    def chosen(shelved: ListedRun | None) -> None:
        if shelved and shelved[0].id == run.id:
            question = f"Compare episode {episode} with which other? 0 to {run.manifest.episodes - 1:,}"
            screen.app.push_screen(InputModal(question, restrict=r"[0-9]{0,10}"), partial(show, run))
        elif shelved:
            show(shelved[0], str(episode if episode < shelved[0].manifest.episodes else 0))

    screen.app.push_screen(Picker(f"Compare {run.id} with", "Type to filter the runs.", run_columns, find), chosen)
