"""The interface and the registry of importers, which turn another format into rows of the plain log."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa

from finsoc_engine.registry import Registry
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.parsing.cells import cell_text
from finsoc_replays.logs.parsing.json_files import json_objects

Row = Mapping[str, Any]
SEARCH_DEPTH = 5
BATCH_ROWS = 10_000


class Importer(ABC):
    """Reads one log format. Subclass it, write `files` and `rows`, and pass the class as `format`."""

    confidence_scale: ClassVar[float | None] = None  # the top of the scale, where the format fixes it
    turn_rule: ClassVar[str] = "the turn column"  # for the summary, where rows have a `turn`
    notes: tuple[str, ...] = ()  # what a reader of the summary should know about the format

    @abstractmethod
    def files(self, path: Path) -> list[Path]:
        """Return the log files at or under a path: an empty list if the path is not in this format."""

    @abstractmethod
    def rows(self, files: list[Path]) -> Iterable[Row]:
        """Yield rows of the plain log, in any order. docs/importers.md lists the other keys that they may have."""

    def prices(self, files: list[Path]) -> Iterable[Row]:
        """Yield rows with `time`, `price` and perhaps `asset`, where the format keeps prices beside the log."""
        return ()

    def teams(self, files: list[Path]) -> list[Path]:
        """Return the folder of each team, where the files may be those of several. Each becomes a run."""
        return []

    def run_name(self, path: Path, files: list[Path]) -> str:
        """Return the name of the run: by default that of the folder or file."""
        return path.resolve().name if path.is_dir() else path.stem

    def tables(self, files: list[Path], options: LogOptions) -> Iterator[pa.Table]:
        """Yield `rows` in batches, as Arrow tables."""
        rows = iter(self.rows(files))
        while batch := list(islice(rows, BATCH_ROWS)):
            yield table_of(batch)


IMPORTERS: Registry[Importer] = Registry(
    "format",
    Importer,
    {
        "ai-trader": "finsoc_replays.logs.formats.ai_trader:AiTrader",
        "llm-trading-lab": "finsoc_replays.logs.formats.llm_trading_lab:LlmTradingLab",
        "otlp": "finsoc_replays.logs.formats.otlp:OtlpFiles",
        "plain": "finsoc_replays.logs.formats.plain:Plain",
        "tradingagents": "finsoc_replays.logs.formats.tradingagents:TradingAgents",
    },
    "finsoc.importers",
)


def table_of(rows: Sequence[Row]) -> pa.Table:
    """Return the rows as a table of strings: each value as the text that a file would hold."""
    names = dict.fromkeys(chain.from_iterable(rows))
    return pa.table({name: pa.array([cell_text(row.get(name)) for row in rows], pa.string()) for name in names})


def found(path: Path, pattern: str) -> list[Path]:
    """Return the file itself, or the files in the folder's first few levels, that match a glob pattern."""
    if not path.is_dir():
        return [path] if path.absolute().match(pattern) else []
    last = pattern.rpartition("/")[2]
    files = (file for depth in range(SEARCH_DEPTH + pattern.count("/")) for file in path.glob("*/" * depth + last))
    return sorted(file for file in files if file.absolute().match(pattern) and file.is_file())


def starts_with_keys(file: Path, *keys: str) -> bool:
    """Whether one of the first lines of a JSON Lines file has all these keys."""
    return any(line and line.keys() >= set(keys) for _, line in islice(json_objects(file), 5))
