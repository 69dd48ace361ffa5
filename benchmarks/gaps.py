"""The two tables with which a run ends: the headline ratios, and the gaps."""

import math
from collections.abc import Iterator

from benchmarks.results import Failure, Result, Row, Timing, duration, figure, heading, line

RANKED = 2
NOTICED_SECONDS = 0.05  # nobody waits for less, whatever its ratio


def headlines(rows: list[Row]) -> str:
    chosen = [row for row in rows if not isinstance(row, Failure) and row.headline]
    return "\n".join([heading(Result.COLUMNS[:4]), *(line(row.against_peer()) for row in chosen)])


def ranking(rows: list[Row]) -> str:
    return "\n".join([heading(("gap", "size", "what")), *map(line, _gaps(rows))])


def _gaps(rows: list[Row]) -> Iterator[tuple[str, str, str]]:
    yield from (("**failed**", "", row.what) for row in rows if isinstance(row, Failure))
    missed = [row for row in rows if isinstance(row, Result) and not row.met]
    for row in sorted(missed, key=lambda row: -row.shortfall):
        size = _times(row.shortfall) if row.shortfall < math.inf else "all of it"
        yield "target missed by", size, f"{row.what}: {row.cells()[1]}, for a target of {row.target}"
    waits = [row for row in rows if isinstance(row, Timing) and row.ours[-1].wall >= NOTICED_SECONDS]
    for gap, size_of, floor, shown in (
        ("time against the peer", lambda row: max(row.ratios, default=0), 0.5, _times),
        ("growth in time", lambda row: row.growth, 1, _times),
        ("growth in memory", lambda row: (row.ours[-1].megabytes or 1) / (row.ours[0].megabytes or 1), 1, _times),
        ("longest wait", lambda row: row.ours[-1].wall, 0, duration),
    ):
        for row in sorted(waits, key=size_of, reverse=True)[:RANKED]:
            if size_of(row) > floor:
                yield gap, shown(size_of(row)), row.title


def _times(factor: float) -> str:
    return f"{figure(factor)}×"
