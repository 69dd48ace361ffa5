"""A run's alarms, as a list or as they are raised."""

import time
from collections.abc import Iterator
from typing import Any

from finsoc_replays.pages import Note, Page, Table
from finsoc_replays.store import Reader, Run

POLL_SECONDS = 0.1
_QUERY = "FROM alarms ORDER BY episode, turn, kind"


def alarms_of(run: Run) -> list[dict[str, Any]]:
    with Reader([run]) as reader:
        return reader.sql(_QUERY).to_pylist()


def follow_alarms(run: Run) -> Iterator[dict[str, Any]]:
    """Each alarm when it starts and when it rises, until the run's writer is gone."""
    seen = set()
    with Reader([run]) as reader:
        writing = True
        while writing:
            writing = run.has_writer()
            for alarm in reader.sql(_QUERY).to_pylist() if reader.refresh() else ():
                if (key := tuple(alarm[name] for name in ("episode", "turn", "kind", "asset", "level"))) not in seen:
                    seen.add(key)
                    yield alarm
            time.sleep(POLL_SECONDS * writing)


def alarms_page(run: Run, alarms: list[dict[str, Any]]) -> Page:
    rows = [
        (
            str(one["episode"]),
            f"{one['turn']}–{one['end_turn'] or ''}",
            one["level"],
            one["kind"],
            one["message"],
        )
        for one in alarms
    ]
    table = Table("", ("episode", "turns", "level", "kind", "evidence"), rows)
    return Page(f"Alarms · {run.id}", [table if rows else Note("No alarms.")])
