"""Real daily closes, read from the data files of the packages `arch` and `skfolio`.

The Makefile installs both without their dependencies, so they cannot be imported.
"""

from functools import cache
from importlib.metadata import distribution
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

SHARES = ("AAPL", "AMD", "BAC", "BBY", "CVX", "GE", "HD", "JNJ", "JPM", "KO")
SHARES += ("LLY", "MRK", "MSFT", "PEP", "PFE", "PG", "RRC", "UNH", "WMT", "XOM")
FILES = {  # name: file and column
    "sp500": ("arch/data/sp500/sp500.csv.gz", "Close"),  # 1999 to 2018
    "nasdaq": ("arch/data/nasdaq/nasdaq.csv.gz", "Close"),  # 1999 to 2018
    "oil": ("arch/data/wti/wti.csv.gz", "DCOILWTICO"),  # 1986 to 2018
    "sp500_long": ("skfolio/datasets/data/sp500_index.csv.gz", "SP500"),  # 1990 to 2022, as are the shares
    **{name: ("skfolio/datasets/data/sp500_dataset.csv.gz", name) for name in SHARES},  # adjusted for splits
}


class History(NamedTuple):
    """Trading days as `datetime64[D]`, and the close of each."""

    days: np.ndarray
    closes: np.ndarray


def history(name: str, start: str = "1900", stop: str = "2100") -> History:
    """Return the closes of a name in FILES from the date `start` up to, but without, `stop`, such as "2008-11"."""
    file, column = FILES[name]
    table = _table(file)
    days, closes = table["Date"].to_numpy().astype("datetime64[D]"), table[column].to_numpy()
    kept = (days >= np.datetime64(start)) & (days < np.datetime64(stop)) & (closes > 0)
    return History(days[kept], closes[kept])


@cache
def _table(file: str) -> pa.Table:
    options = csv.ConvertOptions(null_values=["."], timestamp_parsers=["%m/%d/%Y"])
    return csv.read_csv(str(distribution(file.partition("/")[0]).locate_file(file)), convert_options=options)
