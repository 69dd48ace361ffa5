"""The options for reading a log, which `import` and `watch` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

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
Detectors = Annotated[
    list[str] | None, typer.Option("--detector", metavar="MODULE:CLASS", help="Also run this detector.")
]
Table = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The table or view of an SQLite file. [default: the one with a log's columns]"),
]


@dataclass(frozen=True)
class LogFlags:
    maps: Maps = None
    prices: LivePrices = None
    turn_window: TurnWindow = None
    dates: DateOrder = None
    timezone: TimeZone = None
    decimal: DecimalMark = None
    confidence_scale: ConfidenceScale = None
    high_stress: HighStress = None
    detectors: Detectors = None
    table: Table = None

    def options(self) -> "LogOptions":
        """Return the flags as checked `LogOptions`."""
        from finsoc_replays.logs.options import LogOptions, parse_map
        from finsoc_replays.logs.parsing.advice import as_flag

        columns, words = parse_map(self.maps or [])
        return LogOptions.from_arguments(vars(self) | {"columns": columns, "words": words, "spell": as_flag})
