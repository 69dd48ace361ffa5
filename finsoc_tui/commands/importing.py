"""`import`: storing and scoring a log that finsoc did not write."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from finsoc_tui.commands import app
from finsoc_tui.options import AsJson, StorePath
from finsoc_tui.run_options import grouped

if TYPE_CHECKING:
    from finsoc_replays.logs.options import LogOptions

Maps = Annotated[
    list[str] | None,
    typer.Option(
        "--map",
        metavar="FIELD=COLUMN",
        help="Name a field's column, as in agent=bot, or an action's word, as in sell=verkaufen.",
    ),
]
LivePrices = Annotated[Path | None, typer.Option(metavar="FILE", help="A table of time, price and perhaps asset.")]
TurnWindow = Annotated[
    str | None,
    typer.Option(metavar="LENGTH", help="Answers within this time form a turn, as in 5m. [default: by cadence]"),
]
DateOrder = Annotated[str | None, typer.Option(metavar="dmy|mdy|ymd", help="How to read a date such as 01/02/26.")]
TimeZone = Annotated[
    str | None,
    typer.Option(metavar="ZONE", help="Of times that name none, as in Europe/Berlin. [default: UTC]"),
]
DecimalMark = Annotated[str | None, typer.Option(metavar="point|comma", help="How to read a number such as 1,234.")]
ConfidenceScale = Annotated[
    float | None,
    typer.Option(metavar="TOP", help="The highest confidence possible. [default: 1, 10 or 100, by agent]"),
]
HighStress = Annotated[
    float | None,
    typer.Option(metavar="LEVEL", help="The value of the stress column from which stress is high."),
]


@dataclass(frozen=True)
class LogReading:
    """How to read a log: the options that `import` and `watch` share."""

    maps: Maps = None
    prices: LivePrices = None
    turn_window: TurnWindow = None
    dates: DateOrder = None
    timezone: TimeZone = None
    decimal: DecimalMark = None
    confidence_scale: ConfidenceScale = None
    high_stress: HighStress = None

    def options(self) -> "LogOptions":
        from finsoc_replays.logs.options import LogOptions, parse_map

        given = dict(vars(self))
        return LogOptions(*parse_map(given.pop("maps") or []), **given)


@app.command("import")
@grouped
def import_(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A CSV, JSON Lines or Parquet log, or a folder.")],
    reading: LogReading,
    format: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="plain, llm-trading-lab, ai-trader or tradingagents. [default: by shape]"),
    ] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Import your own agents' log, and score it. A folder with several teams gives a run for each."""
    from finsoc_replays import Store
    from finsoc_replays.logs.importing import import_log, recognise
    from finsoc_tui.output import print_json, print_page, progress

    options, summaries = reading.options(), []
    format, importer, files = recognise(path.expanduser(), format)
    teams = importer.teams(files)
    for log in teams if len(teams) > 1 else [path]:
        with progress("Importing") as advance:
            summaries.append(import_log(log, Store(store), format=format, progress=advance, **vars(options)))
        if not as_json:
            print_page(summaries[-1].page())
    if as_json:
        print_json([summary.as_dict() for summary in summaries] if len(summaries) > 1 else summaries[0].as_dict())
