"""Checking a record: its decisions, fed back through the world, must give every turn again."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from finsoc_engine.arrays import Array
from finsoc_engine.errors import FinsocError, InputError
from finsoc_engine.recording import record
from finsoc_engine.tables import Columns, schema
from finsoc_replays.playback import among, played_back
from finsoc_replays.store import Reader, Run
from finsoc_replays.store.columns import to_arrow
from finsoc_replays.store.part import by_table

TOLERANCE = 1e-9  # the last bits of a float differ between processors
SEATS_AT_ONCE = 120_000
MOST_DIFFERENCES = 10

_KEYS = {
    "turns": ["episode", "turn"],
    "decisions": ["episode", "turn", "phase", "agent"],
    "events": ["episode", "turn", "kind", "agent", "member", "text"],
    "alarms": ["episode", "turn", "kind", "onset"],
    "episodes": ["episode"],
}
_NOT_PLAYED = {"time", "reasoning", "cause", "model", "message"}


@dataclass
class Verdict:
    run: str
    episodes: int = 0
    turns: int = 0
    decisions: int = 0
    differences: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.differences


def verify(run: Run) -> Verdict:
    """Discrete values must match exactly, floats to 1e-9. An unfinished episode is checked as far as it got."""
    if run.manifest.world is None:
        raise InputError(f"Run {run.id} is an imported log: it has decisions, but no world to check them against.")
    verdict, cells = Verdict(run.id), len(run.manifest.cells)
    with Reader([run]) as reader:
        stored = reader.sql("SELECT episode, max(turn) AS last FROM raw_turns GROUP BY ALL ORDER BY ALL")
        episodes, last = stored["episode"].to_numpy(), stored["last"].to_numpy()
        for place, cell in enumerate(run.manifest.cells):
            rows = np.flatnonzero(episodes % cells == place)
            cost = len(cell.description.agents) * max(1, (cell.description.horizon or 1) // 12)
            size = max(1, SEATS_AT_ONCE // max(cost, 1))
            for first in range(0, len(rows), size):
                some = rows[first : first + size]
                if len(verdict.differences) < MOST_DIFFERENCES:
                    asyncio.run(_check(run, reader, episodes[some], last[some], verdict))
        verdict.differences += [f"the part {name} is damaged" for name in reader.damaged]
        verdict.differences += _missing(run, reader, len(episodes))
    return verdict


def _missing(run: Run, reader: Reader, with_turns: int) -> list[str]:
    finished = reader.sql("SELECT count(*) AS n FROM raw_episodes")["n"][0].as_py()
    counted = run.manifest.summary.get("episodes", 0)
    if run.manifest.status == "complete" and not counted == finished == with_turns:
        return [f"the manifest counts {counted} episodes, but {finished} have an outcome and {with_turns} have turns"]
    return []


async def _check(run: Run, reader: Reader, episodes: Array, last: Array, verdict: Verdict) -> None:
    society, batch = played_back(run, reader, episodes)
    columns, pieces = schema([society.description]), []
    recorded_columns = schema([run.manifest.cell_of(int(episodes[0])).description])
    if added := [name for table in columns for name in columns[table] if name not in recorded_columns[table]]:
        raise FinsocError(
            f"The {run.manifest.world} world has changed since run {run.id} was played: it now gives {added[0]!r}. "
            "The run still replays, but cannot be played again."
        )
    turn = 0
    async for chunks in record(society, batch):
        turn += 1
        for table, rows in chunks:
            recorded = last[np.searchsorted(episodes, rows["episode"])] >= turn
            pieces.append((table, to_arrow(rows, columns[table]).filter(pa.array(recorded))))
        if turn >= last.max():
            break
    played = dict(by_table(pieces))
    verdict.episodes += len(episodes)
    for table, keys in _KEYS.items():
        compared = {name: kind for name, kind in columns[table].items() if name not in _NOT_PLAYED}
        listed = ", ".join(f'"{name}"' for name in compared)
        stored = reader.sql(f"SELECT {listed} FROM raw_{table} WHERE {among(episodes, len(run.manifest.cells))}")
        again = pa.concat_tables([stored[:0], played.get(table, stored[:0])], promote_options="permissive")
        order: Any = [(key, "ascending") for key in keys]
        if difference := _first_difference(table, stored.sort_by(order), again.sort_by(order), compared):
            verdict.differences.append(difference)
        verdict.turns += len(stored) * (table == "turns")
        verdict.decisions += len(stored) * (table == "decisions")


def _first_difference(table: str, stored: pa.Table, played: pa.Table, columns: Columns) -> str | None:
    shared = min(len(stored), len(played))
    first, culprit = shared, None
    for name, kind in columns.items():
        one, other = stored[name][:shared], played[name][:shared]
        if one.equals(other):
            continue
        if kind.kind == "f":
            same = np.isclose(one.to_numpy(), other.to_numpy(), TOLERANCE, TOLERANCE, equal_nan=True)
        else:
            same = pc.coalesce(pc.equal(one, other), pc.and_(one.is_null(), other.is_null())).to_numpy()
        if not same.all() and same.argmin() < first:
            first, culprit = int(same.argmin()), name
    if culprit is None and len(stored) == len(played):
        return None
    rows = [side[first : first + 1].to_pylist()[0] for side in (stored, played) if first < len(side)]
    keys = _KEYS[table]
    earliest = min(rows, key=lambda row: (row["episode"], row.get("turn", 0)))
    place = ", ".join(f"{key} {earliest[key]}" for key in ("episode", "turn", "agent") if earliest.get(key) is not None)
    if culprit is None or culprit in keys:
        return f"{place}: the record has {len(stored)} rows of {table} and the world {len(played)}; they part here"
    return f"{place}: {table}.{culprit} is {rows[0][culprit]} in the record, but the world gives {rows[1][culprit]}"
