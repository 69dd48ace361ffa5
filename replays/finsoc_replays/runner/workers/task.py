"""What a worker does: play some episodes into a part of its own, and hand the file back. It needs no shared disk."""

import asyncio
import tempfile
import time
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path

import duckdb
import pyarrow as pa

from finsoc_engine.arrays import Array
from finsoc_engine.cells import start_cells
from finsoc_engine.errors import FinsocError
from finsoc_engine.recording import record
from finsoc_engine.scenario import Scenario
from finsoc_engine.schema import Columns
from finsoc_engine.simulation import Simulation, with_mechanism
from finsoc_replays.runner.progress import unstored
from finsoc_replays.scenarios.user_classes import pack_classes, unpack_classes
from finsoc_replays.store import EpisodeNumbering
from finsoc_replays.store.columns import to_arrow
from finsoc_replays.store.feed import Commit
from finsoc_replays.store.files import why_unwritten
from finsoc_replays.store.part import Part, by_table
from finsoc_replays.store.summary import summary_rows

COMMIT_BYTES = 32_000_000
LARGE_BYTES = 4_000_000


@dataclass(frozen=True)
class CellSpec:
    """What a worker needs to build one cell."""

    scenario: str  # as JSON
    classes: bytes  # from `pack_classes`
    rules_version: int

    @classmethod
    def of(cls, scenario: Scenario, simulation: Simulation) -> "CellSpec":
        return cls(with_mechanism(scenario).model_dump_json(), pack_classes(scenario), simulation.world.rules_version)


@dataclass(frozen=True)
class BatchSpec:
    """One batch of like cells."""

    cells: dict[int, CellSpec]
    episodes: Array
    stored_turns: Array


@dataclass(frozen=True)
class WorkerTask:
    batches: list[BatchSpec]
    seconds: float  # after which the remaining batches are handed back
    numbering: EpisodeNumbering
    schema: dict[str, Columns]
    version: str
    scratch: str | None


@dataclass(frozen=True)
class TaskResult:
    played: int  # how many were played, from the first
    part: bytes
    summary_rows: Commit


def run_task(task: WorkerTask) -> TaskResult:
    """Play a task's batches until its time is up, and return their rows as the bytes of one part."""
    if (own := version("finsoc")) != task.version:
        raise FinsocError(f"A worker has finsoc {own}, and this is {task.version}. Install the same on all.")
    try:
        with tempfile.TemporaryDirectory(dir=task.scratch) as folder:
            return asyncio.run(_play(task, Path(folder) / "part.duckdb"))
    except (OSError, duckdb.Error) as error:
        raise FinsocError(f"A worker cannot write: {why_unwritten(error)}. What was committed is kept.") from None


@lru_cache(maxsize=64)
def _load_cell(cell: CellSpec) -> tuple[Scenario, Simulation]:
    scenario = Scenario.model_validate_json(cell.scenario)
    unpack_classes(scenario, cell.classes)
    simulation = Simulation.of(scenario)
    if simulation.world.rules_version != cell.rules_version:
        raise FinsocError("A worker has another version of this world's rules. Install the same on all.")
    return scenario, simulation


class _PartBuilder:
    def __init__(self, path: Path, schema: dict[str, Columns]) -> None:
        self._path, self._schema = path, schema
        self._part: Part | None = None
        self._pending: Commit = []
        self._bytes = 0
        self.summary_rows: Commit = []

    def add(self, table: str, rows: pa.Table) -> None:
        self._pending.append((table, rows))
        self._bytes += rows.get_total_buffer_size()
        if self._bytes > COMMIT_BYTES:
            self._commit()

    def _commit(self) -> Part:
        self._part = self._part or Part(self._path, self._schema, bulk=self._bytes > LARGE_BYTES)
        if commit := by_table(self._pending):
            self._part.commit(commit)
            self.summary_rows += summary_rows(commit)
        self._pending, self._bytes = [], 0
        return self._part

    def close(self) -> bytes:
        self._commit().close()
        return self._path.read_bytes()


async def _play(task: WorkerTask, path: Path) -> TaskResult:
    deadline, builder, played = time.monotonic() + task.seconds, _PartBuilder(path, task.schema), 0
    for batch in task.batches:
        cells, episodes = {number: _load_cell(cell) for number, cell in batch.cells.items()}, batch.episodes
        simulation, start = start_cells(
            cells, task.numbering.cell(episodes), episodes, task.numbering.replicate(episodes)
        )
        async for chunks in record(simulation, start):
            for table, rows in unstored(chunks, batch.episodes, batch.stored_turns):
                builder.add(table, to_arrow(rows, task.schema[table]))
        played += 1
        if time.monotonic() > deadline:
            break
    part = builder.close()
    return TaskResult(played, part, builder.summary_rows)
