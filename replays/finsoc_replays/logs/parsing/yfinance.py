"""The CSV of `yfinance.download()`: three header rows, and a column for each ticker's open, close and so on."""

import re
from codecs import BOM_UTF8

HEAD_BYTES = 1 << 20
_HEADERS = re.compile(rb"(?i)(?:%b)?(price,.*\sticker|ticker,.*\sprice),.*\s(date|datetime),+\s" % BOM_UTF8)


def is_yfinance(head: bytes) -> bool:
    """Whether a file that starts with these bytes has that layout."""
    return bool(_HEADERS.match(head))


def row_per_ticker(text: bytes) -> bytes:
    """Return the whole lines of such a file as CSV with a row for each time and ticker that has prices."""
    first, second, _, *rows = (line.split(b",") for line in text[: text.rfind(b"\n") + 1].splitlines())
    names, tickers = (first, second) if first[0].lower().endswith(b"price") else (second, first)
    wanted = sorted({name for name in names[1:] if name.lower() in (b"open", b"close", b"adj close")})
    place = {pair: number for number, pair in enumerate(zip(tickers, names, strict=False))}
    lines = [b",".join([b"time", b"ticker", *wanted])]
    for ticker in dict.fromkeys(tickers[1:]):
        places = [place.get((ticker, name), len(names)) for name in wanted]
        for row in rows:
            if any(cells := [row[at] if at < len(row) else b"" for at in places]):
                lines.append(b",".join([row[0], ticker, *cells]))
    return b"\n".join([*lines, b""])
