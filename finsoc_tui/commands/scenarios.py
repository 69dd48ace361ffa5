"""`finsoc scenarios`: list the scenarios."""

from finsoc_tui.commands import command
from finsoc_tui.commands.common.option_groups import StoreOptions
from finsoc_tui.commands.common.options import ScenarioFile


@command
def scenarios(options: StoreOptions, scenarios: ScenarioFile = None) -> None:
    """List the scenarios that can be run."""
    from finsoc_replays import Catalogue
    from finsoc_replays.output.pages import Page, Table

    catalogue = Catalogue(scenarios)
    listed = [{**catalogue.get(name).model_dump(), "source": entry.source} for name, entry in catalogue.entries.items()]
    columns = ("name", "world", "mechanism", "episodes", "source", "about")
    options.show(listed, Page("", [Table("", columns, [[str(row[key]) for key in columns] for row in listed])]))
