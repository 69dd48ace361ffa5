"""Choosing where a query over a whole store gets its rows: from the index, from runs, or for some runs nowhere."""

from collections.abc import Sequence
from pathlib import Path

from finsoc_replays.store.columns import connect, is_among
from finsoc_replays.store.dimensions import StoreScope
from finsoc_replays.store.index_file import MIN_RUNS
from finsoc_replays.store.reader import Reader
from finsoc_replays.store.row_index import RowIndex
from finsoc_replays.store.run_filter import Parameters, filtered_views
from finsoc_replays.store.run_folder import RunFolder
from finsoc_replays.store.views import INDEXED

_WITHOUT_PARTS = ("runs", "labels")  # views that read no part of the runs that they are about


def store_reader(store: Path, runs: Sequence[RunFolder], query: str, parameters: Parameters = None) -> Reader:
    """Return a reader for this one query of a user's, given all the runs of the store."""
    db, ids = connect(), {run.id for run in runs}
    opened: set[str] = set()
    indexable: set[str] = set()
    for view, wanted in filtered_views(db, query, parameters).items():
        if view not in _WITHOUT_PARTS:
            (indexable if view in INDEXED else opened).update(ids if wanted is None else wanted & ids)
    is_current = RowIndex(store).attach(db, runs) if len(indexable - opened) >= MIN_RUNS else {}
    opened |= {name for name in indexable if not is_current.get(name)}
    left_out = [name for name in is_current if name in opened or not is_current[name]]
    scope = StoreScope(runs, f"NOT {is_among('run', left_out)}" if is_current else None)
    return Reader([run for run in runs if run.id in opened], own_files=True, scope=scope, db=db)
