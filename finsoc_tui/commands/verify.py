"""`finsoc verify`: check a stored run against its world."""

import typer

from finsoc_tui.commands import command
from finsoc_tui.commands.common.option_groups import StoreOptions
from finsoc_tui.commands.common.options import AllowCode, RunName


@command
def verify(run: RunName, options: StoreOptions, allow_code: AllowCode = None) -> None:
    """Feed a run's decisions back through its world, and compare every turn."""
    from finsoc_replays.output.pages import Note, Page, counted
    from finsoc_replays.verify import verify as check
    from finsoc_tui.commands.common.output import jsonable

    stored = options.find(run, or_labels=True)
    verdict = check(stored)
    counts = f"{counted(verdict.episodes, 'episode')}, {counted(verdict.turns, 'turn')}"
    counts += f" and {counted(verdict.decisions, 'decision')}"
    against = "its world"
    if stored.manifest.kind == "label":
        against, counts = "its prompts and replies", counted(verdict.decisions, "answer")
    heading = (
        f"{verdict.run} matches {against}: {counts}." if verdict.ok else f"{verdict.run} does not match {against}:"
    )
    page = Page("", [Note(heading, "strong"), *(Note(difference, "caution") for difference in verdict.differences)])
    if not verdict.signals_checked:
        why = "Another version of the monitor or the forecast scored it"
        page.blocks.append(Note(f"{why}, so its signals and alarms are unchecked."))
    options.show({**jsonable(verdict), "ok": verdict.ok}, page)
    raise typer.Exit(0 if verdict.ok else 1)
