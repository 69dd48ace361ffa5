"""`finsoc scenarios`: list the scenarios."""

from finsoc_tui.commands import app
from finsoc_tui.commands.common.options import AsJson, ScenarioFile, StorePath


@app.command()
def scenarios(scenarios: ScenarioFile = None, store: StorePath = None, as_json: AsJson = False) -> None:
    """List the scenarios that can be run."""
    from finsoc_replays import Catalogue
    from finsoc_replays.output.pages import Page, Table
    from finsoc_tui.commands.common.output import show

    catalogue = Catalogue(scenarios)
    listed = [{**catalogue.get(name).model_dump(), "source": entry.source} for name, entry in catalogue.entries.items()]
    columns = ("name", "world", "mechanism", "episodes", "source", "about")
    show(listed, Page("", [Table("", columns, [[str(row[key]) for key in columns] for row in listed])]), as_json)
