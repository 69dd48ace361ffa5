"""`threshold`: how much early commitment brings success."""

from typing import Annotated

import typer

from finsoc_tui.commands import AsJson, FigureFile, StorePath, app


@app.command()
def threshold(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Ids, unique prefixes, or `latest`.")],
    pool: Annotated[bool, typer.Option("--pool", help="Count models and mechanisms together.")] = False,
    figure: FigureFile = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Find how much commitment, by which round, brings success."""
    from finsoc_replays import Store
    from finsoc_replays.figures import check_figure_path
    from finsoc_replays.threshold import threshold as measure
    from finsoc_replays.threshold import threshold_page
    from finsoc_tui.output import show

    check_figure_path(figure)
    result = measure([Store(store).find(name) for name in runs], pool)
    show(result, threshold_page(result), as_json, figure)
