"""`finsoc sql`: query the stored runs."""

from typing import Annotated

import typer

from finsoc_tui.commands import command
from finsoc_tui.commands.common.option_groups import StoreOptions

MAX_PRINTED_ROWS = 200


@command
def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="DuckDB SQL.")],
    options: StoreOptions,
    run: Annotated[
        list[str] | None, typer.Option("--run", metavar="RUN", help="Open only this run. Repeat it for more.")
    ] = None,
) -> None:
    """Query the views runs, episodes, turns, decisions, calls, events, messages, alarms and labels."""
    from finsoc_replays.output.pages import Note, Page, Table
    from finsoc_replays.store import Reader
    from finsoc_replays.store.store_reader import store_reader
    from finsoc_tui.commands.common.output import print_page, print_rows_as_json

    runs = options.context.obj.runs = [options.store.find(name) for name in run] if run else options.store.runs()
    with Reader(runs, own_files=True) if run else store_reader(options.store.path, runs, query) as reader:
        batches = reader.stream(query)
        if options.as_json:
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
