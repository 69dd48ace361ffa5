"""Checking a record: its decisions, fed back through the world, must give every turn again."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from finsoc_engine.arrays import Array
from finsoc_engine.errors import FinsocError, InputError
from finsoc_engine.loop import run_sync
from finsoc_engine.monitor import SIGNALS
from finsoc_engine.progress import task
from finsoc_engine.recording import record
from finsoc_engine.rows import Chunks, merge_chunks, turn_of
from finsoc_engine.schema import MONITOR_VERSION, Columns, schema
from finsoc_engine.worlds.funding import outlook
from finsoc_replays.forks.resimulate import read_batches, resimulate, select_episodes
from finsoc_replays.runner.episode_history import EpisodeHistory
from finsoc_replays.store import KNOWN, Reader, Run, select
from finsoc_replays.store.columns import to_arrow, to_numpy
from finsoc_replays.store.part import by_table

TOLERANCE = 1e-9  # the last bits of a float differ between processors
MAX_DIFFERENCES = 10

_KEYS = {
    "turns": ["episode", "turn"],
    "decisions": ["episode", "turn", "phase", "agent"],
    "events": ["episode", "turn", "kind", "agent", "member", "text"],
    "messages": ["episode", "turn", "phase", "agent", "rumour"],
    "alarms": ["episode", "turn", "kind", "onset"],
    "episodes": ["episode"],
}
_NOT_PLAYED = {"time", "reasoning", "cause", "model", "message"}


@dataclass
class Verification:
    """How much of a run was checked, and a sentence for each difference found."""

    run: str
    episodes: int = 0
    turns: int = 0
    decisions: int = 0
    differences: list[str] = field(default_factory=list)
    signals_checked: bool = True  # false where another version of the monitor or the forecast scored the run

    @property
    def ok(self) -> bool:
        return not self.differences


def verify(run: Run) -> Verification:
    """Play a run's stored decisions through its world again, and return where the stored rows differ.

    Discrete values must match exactly, floats to 1e-9. An unfinished episode is checked as far as it got.
    """
    if run.manifest.world is None:
        raise InputError(f"Run {run.id} is an imported log: it has decisions, but no world to check them against.")
    if not run.manifest.has_episodes:
        return _verify_answers(run)
    same_monitor = run.manifest.versions.get("monitor", "1") == MONITOR_VERSION
    result = Verification(run.id, signals_checked=same_monitor and not run.manifest.has_other_forecast)
    with Reader([run]) as reader, task("Verifying episodes") as progress:
        history = EpisodeHistory(run.manifest)
        history.load(reader)
        turns = select(reader, "turns", episode=range(run.manifest.episodes), turn=KNOWN)
        episodes, last = to_numpy(turns.aggregate("episode", last=("max", "turn"))).values()
        checked: Counter[str] = Counter()
        for rows in read_batches(run, episodes):
            progress.done, progress.total = result.episodes, len(episodes)
            some, cells = episodes[rows], run.manifest.cells
            columns = schema(cells[cell].description for cell in np.unique(run.manifest.numbering.cell(some)))
            played = run_sync(_played(run, reader, some, last[rows], columns, history))
            checked.update(_compare(run, reader, some, columns, played, result))
            if len(result.differences) >= MAX_DIFFERENCES:
                break
        else:
            result.differences += _unaccounted(run, reader, len(episodes), checked, result.signals_checked)
        result.turns, result.decisions = checked["turns"], checked["decisions"]
        result.differences[:0] = [f"the part {name} is damaged" for name in reader.damaged]
    return result


def _verify_answers(run: Run) -> Verification:
    """Probes and labels are not played, so each is checked against its prompt and its reply."""
    from finsoc_replays.labels.checking import label_differences
    from finsoc_replays.threshold.probe_run import probe_differences

    differences = probe_differences if run.manifest.kind == "probe" else label_differences
    with Reader([run]) as reader:
        found = list(islice(differences(run, reader), MAX_DIFFERENCES))
        found[:0] = [f"the part {name} is damaged" for name in reader.damaged]
        return Verification(run.id, decisions=select(reader, "decisions").count(), differences=found)


def _unaccounted(run: Run, reader: Reader, with_turns: int, checked: Counter[str], alarms: bool) -> Iterator[str]:
    """Rows that no episode accounts for, and totals in the manifest that the rows do not bear out."""
    tables = [table for table in _KEYS if alarms or table != "alarms"]
    held = {table: select(reader, table).count() for table in tables}
    held["invalid"] = select(reader, "episodes", valid=False).count()
    held["successes"] = select(reader, "episodes", valid=True, success=True).count()
    for table in tables:
        if stray := held[table] - checked[table]:
            yield f"{stray:,} rows of {table} belong to no episode that the run played"
    if run.manifest.status == "complete":
        said: dict[str, Any] = dict(run.manifest.summary)
        for name in ("episodes", "invalid", "successes"):
            if said.get(name, 0) != held[name]:
                yield f"the manifest counts {said.get(name, 0)} {name}, but the record holds {held[name]}"
        if held["episodes"] != with_turns:
            yield f"{held['episodes']} episodes have an outcome, but {with_turns} have turns"


def _left_out(run: Run) -> set[str]:
    """The columns that playing again does not give as they were stored."""
    return {*_NOT_PLAYED, *(outlook.NAMES if run.manifest.has_other_forecast else ())}


async def _played(
    run: Run, reader: Reader, episodes: Array, last: Array, columns: dict[str, Columns], history: EpisodeHistory
) -> dict[str, pa.Table]:
    """What the world makes of the recorded decisions, up to each episode's last stored turn."""
    chunks: Chunks = []
    left_out = _left_out(run)
    for simulation, batch in resimulate(run, reader, episodes, mixed=True):
        now = schema([simulation.description])
        if added := [name for table in now for name in now[table] if name not in {*columns[table], *left_out}]:
            raise FinsocError(
                f"The {run.manifest.world} world has changed since run {run.id} was played: it now gives "
                f"{added[0]!r}. The run still replays, but cannot be played again."
            )
        final = last[np.searchsorted(episodes, batch.episodes)].max()
        async for some in record(simulation, batch, forecaster=history.forecaster(int(batch.episodes[0]))):
            chunks += some
            if max(turn_of(rows).max() for _, rows in some) >= final:
                break
    limit = np.zeros(episodes[-1] + 1 - episodes[0], np.int32)
    limit[episodes - episodes[0]] = last
    pieces = []
    for table, rows in merge_chunks(chunks):
        stored = turn_of(rows) <= limit.take(rows["episode"] - episodes[0])
        arrow = to_arrow({name: row for name, row in rows.items() if name not in left_out}, columns[table])
        pieces.append((table, arrow if stored.all() else arrow.filter(pa.array(stored))))
    return dict(by_table(pieces))


def _compare(
    run: Run,
    reader: Reader,
    episodes: Array,
    columns: dict[str, Columns],
    played: dict[str, pa.Table],
    result: Verification,
) -> dict[str, int]:
    """Gives how many stored rows of each table it compared."""
    result.episodes += len(episodes)
    checked = {}
    skipped = _left_out(run) | {signal.name for signal in SIGNALS if not result.signals_checked}
    for table, keys in _KEYS.items():
        if table == "alarms" and not result.signals_checked:
            continue
        compared = {name: kind for name, kind in columns[table].items() if name not in skipped}
        stored = select_episodes(reader, run, table, episodes)
        again = to_arrow({name: np.zeros(0, kind) for name, kind in compared.items()}, compared)
        again = pa.concat_tables([again, played.get(table, again)], promote_options="permissive")
        # Sorting is needed only to allow for a float's last bits, and to name the place of a difference.
        checked[table], equal = stored.compare(again, compared)
        if not equal:
            order: Any = [(key, "ascending") for key in keys]
            difference = _first_difference(table, stored.read(*compared).sort_by(order), again.sort_by(order), compared)
            result.differences += [difference] if difference else []
    return checked


def _first_difference(table: str, stored: pa.Table, played: pa.Table, columns: Columns) -> str | None:
    shared = min(len(stored), len(played))
    first, column = shared, None
    for name, kind in columns.items():
        ours, theirs = stored[name][:shared], played[name][:shared]
        if ours.equals(theirs):
            continue
        if kind.kind == "f":
            same = np.isclose(ours.to_numpy(), theirs.to_numpy(), TOLERANCE, TOLERANCE, equal_nan=True)
        else:
            same = pc.coalesce(pc.equal(ours, theirs), pc.and_(ours.is_null(), theirs.is_null())).to_numpy()
        if not same.all() and same.argmin() < first:
            first, column = int(same.argmin()), name
    if column is None and len(stored) == len(played):
        return None
    rows = [side[first : first + 1].to_pylist()[0] for side in (stored, played) if first < len(side)]
    keys = _KEYS[table]
    earliest = min(rows, key=lambda row: (row["episode"], row.get("turn", 0)))
    place = ", ".join(f"{key} {earliest[key]}" for key in ("episode", "turn", "agent") if earliest.get(key) is not None)
    if column is None or column in keys:
        return f"{place}: the record has {len(stored)} rows of {table} and the world {len(played)}; they part here"
    return f"{place}: {table}.{column} is {rows[0][column]} in the record, but the world gives {rows[1][column]}"
