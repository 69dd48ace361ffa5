"""The CSV of `yfinance.download()`: three header rows, and a column for each ticker's open, close and so on."""

import csv
import io
import re
from itertools import islice

from finsoc_replays.logs.parsing.torn import split_cells

HEAD_BYTES = 1 << 20
_FIRST_HEADER = re.compile(rb'(?im)^(?:\xef\xbb\xbf)?[ "]*+(?:price|ticker)[ "]*+([,;\t|])')


def row_per_ticker(text: bytes) -> bytes | None:
    """Return a file's whole lines as CSV with a row for each time and ticker, or None if it has another layout."""
    if not (header := _FIRST_HEADER.search(text, 0, HEAD_BYTES)):
        return None
    lines = io.TextIOWrapper(io.BytesIO(text[header.start() : text.rfind(b"\n") + 1]), "utf-8-sig", "replace")
    separator = header[1].decode()
    rows = filter(any, ([cell.strip() for cell in split_cells(line, separator)] for line in lines))
    headers = {row[0].lower(): row for row in islice(rows, 3)}
    if headers.keys() - {"date", "datetime"} != {"price", "ticker"} or len(headers) < 3:
        return None
    names, tickers, days = headers["price"], headers["ticker"], list(rows)
    wanted = sorted({name for name in names[1:] if name.lower() in ("open", "close", "adj close")})
    place = {pair: number for number, pair in enumerate(zip(tickers, names, strict=False))}
    writer = csv.writer(table := io.StringIO(), delimiter=separator)
    writer.writerow(["time", "ticker", *wanted])
    for ticker in dict.fromkeys(tickers[1:]):
        places = [place.get((ticker, name), len(names)) for name in wanted]
        for row in days:
            if any(cells := [row[at] if at < len(row) else "" for at in places]):
                writer.writerow([row[0], ticker, *cells])
    return table.getvalue().encode()
