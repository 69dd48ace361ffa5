"""`scenarios`, `runs` and `sql`: what there is."""

from typing import Annotated

import typer

from finsoc_tui.commands import app
from finsoc_tui.options import AsJson, ScenarioFile, StorePath

MAX_PRINTED_ROWS = 200


@app.command()
def scenarios(scenarios: ScenarioFile = None, store: StorePath = None, as_json: AsJson = False) -> None:
    """List the scenarios that can be run."""
    from finsoc_replays import Catalogue
    from finsoc_replays.output.pages import Page, Table
    from finsoc_tui.output import show

    catalogue = Catalogue(scenarios)
    listed = [{**catalogue.get(name).model_dump(), "source": entry.source} for name, entry in catalogue.entries.items()]
    columns = ("name", "world", "mechanism", "episodes", "source", "about")
    show(
        listed,
        Page("", [Table("", columns, [[str(one[key]) for key in columns] for one in listed])]),
        as_json,
    )


@app.command()
def runs(store: StorePath = None, as_json: AsJson = False) -> None:
    """List stored runs, newest first."""
    from finsoc_replays import Store
    from finsoc_replays.queries.run_table import list_runs, listing_page
    from finsoc_tui.output import show

    entries = list_runs(Store(store))
    show(entries, listing_page(entries), as_json)


@app.command()
def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="DuckDB SQL.")],
    run: Annotated[
        list[str] | None, typer.Option("--run", metavar="RUN", help="Open only this run. Repeat it for more.")
    ] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Query the views runs, episodes, turns, decisions, calls, events and alarms."""
    from finsoc_replays import Store
    from finsoc_replays.output.pages import Note, Page, Table
    from finsoc_replays.store import Reader
    from finsoc_tui.output import print_page, print_rows_as_json

    run_list = Store(store)
    with Reader([run_list.find(name) for name in run] if run else run_list.runs(), own_files=True) as reader:
        batches = reader.stream(query)
        if as_json:
            print_rows_as_json(batches)
            return
        columns: list[str] = []
        rows: list[list[str]] = []
        more = False
        for batch in batches:
            columns, room = batch.schema.names, MAX_PRINTED_ROWS - len(rows)
            values = zip(*(column.to_pylist() for column in batch[:room].columns), strict=True)
            rows += [[_cell(value) for value in row] for row in values]
            if more := len(batch) > room:
                break
    page = Page("", [Table("", columns, rows)])
    if more:
        page.blocks.append(Note(f"The first {len(rows)} rows. For all, add --json or use `finsoc export`.", "caution"))
    print_page(page)


def _cell(value: object) -> str:
    return "NULL" if value is None else f"{value:.6g}" if isinstance(value, float) and abs(value) < 1e6 else str(value)
