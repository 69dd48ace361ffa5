"""The ranking with which a run ends."""

import math
from collections.abc import Iterator

from benchmarks.results import Result, Timing, duration, figure, heading, line

RANKED = 5
NOTICED_SECONDS = 0.05  # nobody waits for less, whatever its ratio


def ranking(rows: list[Result | Timing]) -> str:
    return "\n".join([heading(("gap", "size", "what")), *map(line, _gaps(rows))])


def _gaps(rows: list[Result | Timing]) -> Iterator[tuple[str, str, str]]:
    missed = [row for row in rows if isinstance(row, Result) and not row.met]
    for one in sorted(missed, key=lambda one: -one.shortfall):
        size = f"{figure(one.shortfall)}×" if one.shortfall < math.inf else "all of it"
        yield "target missed by", size, f"{one.what}, in {one.unit}"
    waits = [row for row in rows if isinstance(row, Timing) and row.ours[-1].wall >= NOTICED_SECONDS]
    for gap, size_of, floor, shown in (
        ("time against the peer", lambda one: max(one.ratios, default=0), 0.5, _times),
        ("growth in time", lambda one: one.growth, 1, _times),
        ("growth in memory", lambda one: (one.ours[-1].megabytes or 1) / (one.ours[0].megabytes or 1), 1, _times),
        ("longest wait", lambda one: one.ours[-1].wall, 0, duration),
    ):
        for one in sorted(waits, key=size_of, reverse=True)[:RANKED]:
            if size_of(one) > floor:
                yield gap, shown(size_of(one)), ", ".join(filter(None, (one.what, one.given)))


def _times(factor: float) -> str:
    return f"{figure(factor)}×"
