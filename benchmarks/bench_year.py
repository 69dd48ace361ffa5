"""A team's year: ten agents on ten assets every five minutes, written through the listener's log with 300 restarts.

The peer is an import of the same rows.
"""

import asyncio
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.bench_app import in_app, paint, seek, until
from benchmarks.harness import FINSOC, SMALL, cost, scratch
from benchmarks.inputs import OF_ONE_RUN, write_log
from benchmarks.results import Result
from finsoc_replays import Run, Store, import_log
from finsoc_replays.logs.live import LiveSetup
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.teams import Teams
from finsoc_tui.app.application import FinsocApp
from finsoc_tui.app.navigation import run_screen
from finsoc_tui.app.screens.home import HomeScreen

DECISIONS, RESTARTS = (20_000, 6) if SMALL else (10_000_000, 300)
COMMANDS = ("audit", "{run}"), ("alarms", "{run}"), ("replay", "{run}"), ("sql", "--run", "{run}", OF_ONE_RUN)


def _restart_seconds(log: Path, store: Store) -> Iterator[float]:
    """Send the log in equal sessions, and yield how long each took to start, until its first commit."""
    for batch in pq.ParquetFile(log).iter_batches(DECISIONS // RESTARTS):
        start = time.perf_counter()
        teams = Teams(LiveSetup(store, "desk", "listen", "desk", LogOptions()))
        teams.logs["desk"].run_writer.writer.commit().result()
        yield time.perf_counter() - start
        teams.add(pa.table({name: batch[name].cast(pa.string()) for name in batch.column_names}))
        teams.close()


def _board_milliseconds(store: Store, run: Run) -> dict[str, float]:
    async def opening(app: FinsocApp) -> float:
        await asyncio.sleep(0.5)
        start = time.perf_counter()
        screen: Any = run_screen(run)
        await app.push_screen(screen)
        await until(lambda: screen.board)
        paint(app)
        return time.perf_counter() - start

    async def seeking(app: FinsocApp) -> float:
        await opening(app)
        await asyncio.sleep(2)
        return await seek(app)

    opened = median(in_app(store, HomeScreen, opening) for _ in range(3))
    return {"opening": opened * 1000, "seeking": in_app(store, HomeScreen, seeking) * 1000}


def measure() -> Iterator[Result]:
    log, store = write_log(scratch() / "year.parquet", DECISIONS, agents=10, assets=10), Store(scratch())
    restarts = list(_restart_seconds(log, store))[1:]
    first, last = (median(seconds) * 1000 for seconds in (restarts[:9], restarts[-9:]))
    yield Result("a year's last restarts", last, "ms", "its first", first, "at most 1.5×", most=1.5 * first)

    runs = store.find("desk"), store.find(import_log(log, store).run)
    team, imported = (_board_milliseconds(store, run) for run in runs)
    for what in team:
        yield Result(f"{what} a year's board", team[what], "ms", "an import", imported[what], "100 ms", most=100)
    for name, *arguments in COMMANDS:
        ours, theirs = (
            cost(FINSOC, name, *(word.format(run=run.id) for word in arguments), "--store", store.path).wall
            for run in runs
        )
        yield Result(f"`{name}` on a year", ours, "s", "an import", theirs, "at most 1.25×", most=1.25 * theirs)
