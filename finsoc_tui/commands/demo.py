"""`finsoc demo`: play the demo in the app, or print what happened in it."""

from finsoc_tui.commands import command
from finsoc_tui.commands.common.option_groups import AppOptions


@command
def demo(options: AppOptions) -> None:
    """A crowded team, a bank run, and what would have stopped it. Needs no key."""
    from finsoc_replays.demo.acts import ACTS, DemoRuns
    from finsoc_tui.commands.common.output import print_json, print_page

    if options.in_app:
        from finsoc_tui.app import show_demo

        return show_demo(options.store)
    from finsoc_replays.demo.pages import act_page
    from finsoc_replays.queries.run_summary import summarise

    runs = DemoRuns(options.store)
    if options.as_json:
        return print_json([summarise(run) for run in {runs.of(act).id: runs.of(act) for act in ACTS}.values()])
    for act in ACTS:
        print_page(act_page(act, runs.of(act)))
        print()
    return print("Replay any of these in a terminal, such as: finsoc replay " + runs.of(ACTS[-1]).id)
