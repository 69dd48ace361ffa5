"""`finsoc import`: store and score a log that finsoc did not write."""

from pathlib import Path
from typing import Annotated

import typer

from finsoc_tui.commands import command
from finsoc_tui.commands.common.log_options import LogFlags
from finsoc_tui.commands.common.option_groups import StoreOptions


@command
def import_(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", help="CSV, JSON, Parquet or SQLite files, folders, globs, or - for stdin."),
    ],
    flags: LogFlags,
    options: StoreOptions,
    format: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="plain, otlp, llm-trading-lab, ai-trader or tradingagents. [default: by shape]"
        ),
    ] = None,
) -> None:
    """Import your own agents' log, and score it. Each team in it gets a run."""
    from finsoc_replays.logs.importing import import_paths
    from finsoc_tui.commands.common.output import print_json, print_page

    summaries = []
    for summary in import_paths(paths, format, options.store, flags.options()):
        summaries.append(summary)
        if not options.as_json:
            print_page(summary.page())
    if options.as_json:
        print_json([summary.as_dict() for summary in summaries] if len(summaries) > 1 else summaries[0].as_dict())
