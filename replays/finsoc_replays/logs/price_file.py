"""A price file that grows beside a live log."""

from pathlib import Path

from finsoc_engine.errors import InputError
from finsoc_replays.files.prices import FIELDS, prices_of
from finsoc_replays.files.tables import TextTable, opened
from finsoc_replays.logs.importing import quotes_for
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.quotes import Quotes


class PriceFile:
    def __init__(self, options: LogOptions) -> None:
        assert options.prices
        self._options, self._path = options, Path(options.prices)
        self._stamp = self._stamp_now()
        self.quotes = quotes_for(options)

    def _stamp_now(self) -> object:
        try:
            about = self._path.stat()
        except OSError:
            return None
        return about.st_ino, about.st_mtime_ns, about.st_size

    def refresh(self, last: bool = False) -> None:
        """Read the file again if it has changed. Raises InputError, and keeps the old prices, if that fails."""
        if (stamp := self._stamp_now()) == self._stamp and not last:
            return
        self._stamp = stamp
        if last or self._path.suffix.lower() in (".parquet", ".json"):
            self.quotes = quotes_for(self._options)
            return
        # A line without its end is left out: half of a number would look like a crash.
        with opened(self._path) as file:
            rows = TextTable(FIELDS, str(self._path)).feed(file.read())
        if rows is None:
            raise InputError(f"{self._path} is empty.")
        prices = prices_of([rows], str(self._path), self._options.times(), self._options.numbers())
        self.quotes = Quotes(prices, self.quotes.source)
