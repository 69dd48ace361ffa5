"""`alarms`: what the monitor raised."""

from finsoc_tui.commands import AsJson, RunName, StorePath, app


@app.command()
def alarms(run: RunName, store: StorePath = None, as_json: AsJson = False) -> None:
    """List a run's alarms."""
    from finsoc_replays import Store
    from finsoc_replays.alarms import alarms_of, alarms_page
    from finsoc_tui.output import show

    found = Store(store).find(run)
    raised = alarms_of(found)
    show(raised, alarms_page(found, raised), as_json)
