"""Lookup tables of runs, cells and names, built from the manifests, for the views to join."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from finsoc_engine.description import Description
from finsoc_engine.schema import Columns
from finsoc_replays.store.header import united_schema
from finsoc_replays.store.manifest import Cell
from finsoc_replays.store.numbering import by_cell_sql
from finsoc_replays.store.run_folder import RunFolder

CODES = 2**32  # that one wording may name
ACTIONS = 128  # of one phase
_TEXT, _INTEGER = pa.string(), pa.int64()

WORDS: dict[str, Callable[[Description], Iterable[tuple[int, str]]]] = {
    "phases": lambda description: enumerate(phase.name for phase in description.phases),
    "actions": lambda description: (
        pair
        for index, phase in enumerate(description.phases)
        for pair in enumerate(phase.options if phase.answer == "choice" else phase.actions, index * ACTIONS)
    ),
    "events": lambda description: enumerate(kind.name for kind in description.events),
    "assets": lambda description: enumerate(description.assets),
    "texts": lambda description: enumerate(description.texts),
}
NAMES = tuple(f"lookup_{name}" for name in ("runs", "cells", "agents", *WORDS))


@dataclass(frozen=True)
class StoreScope:
    """The runs that a query is over, where only some of them are opened."""

    runs: Sequence[RunFolder]
    indexed: str | None = None  # SQL for which rows of the attached index count, if any do


class DimensionTables:
    """Lookup tables from stored codes to names. Cells with the same names share one set of rows, a `wording`."""

    def __init__(self, runs: Sequence[RunFolder], scope: StoreScope | None = None) -> None:
        self.runs, self.scope = runs, scope or StoreScope(runs)
        self.descriptions = list({id(cell.description): cell.description for _, _, cell in self.cells()}.values())
        self._wordings: list[Description] = []
        self._wording_index: dict[int, int] = {}
        known: dict[object, int] = {}
        for description in self.descriptions:
            self._wording_index[id(description)] = known.setdefault(description.wording, len(known))
            self._wordings += [description] * (len(known) - len(self._wordings))

    @cached_property
    def columns(self) -> dict[str, Columns]:
        """The columns of every table, which are the same whichever of the scope's runs are opened."""
        return united_schema(run.header for run in self.scope.runs)

    def cells(self) -> Iterator[tuple[RunFolder, int, Cell]]:
        """Yield every cell of every run, with its run and its index there."""
        return ((run, index, cell) for run in self.runs for index, cell in enumerate(run.manifest.cells))

    def wording(self, run: RunFolder) -> str:
        """SQL for what a row of this run adds to a code, to find its name."""
        return by_cell_sql([self._wording_index[id(cell.description)] * CODES for cell in run.manifest.cells])

    def has_words(self, name: str) -> bool:
        """Whether the lookup table of this name has any rows."""
        return name not in WORDS or any(any(True for _ in WORDS[name](description)) for description in self._wordings)

    def table(self, name: str) -> pa.Table:
        """Build the lookup table of this name."""
        name = name.removeprefix("lookup_")
        if name in ("runs", "cells"):
            return self._runs() if name == "runs" else self._cells()
        wordings = list(zip(range(0, len(self._wordings) * CODES, CODES), self._wordings, strict=True))
        if name in WORDS:
            words = [(first + code, word) for first, description in wordings for code, word in WORDS[name](description)]
            return _table(words, code=_INTEGER, name=_TEXT)
        agents = [
            (code, agent, seats.kind, seats.model)
            for first, description in wordings
            for code, (agent, seats) in enumerate(description.agents, first)
        ]
        return _table(agents, code=_INTEGER, name=_TEXT, kind=_TEXT, model=_TEXT)

    def _runs(self) -> pa.Table:
        rows = []
        for run in self.scope.runs:
            header, created = run.header, run.header.created.replace(tzinfo=None)
            named = run.id, header.name, header.world, run.status(), header.kind
            rows.append((*named, created, header.episodes, header.cells, header.reason))
        names = dict.fromkeys(("run", "scenario", "world", "status", "kind"), _TEXT)
        return _table(rows, **names, created=pa.timestamp("us"), episodes=_INTEGER, cells=pa.int32(), reason=_TEXT)

    def _cells(self) -> pa.Table:
        rows = []
        for run, index, cell in self.cells():
            mechanism, seed = (cell.scenario.mechanism, cell.scenario.seed) if cell.scenario else (None, None)
            rows.append((run.id, index, mechanism, cell.description.policy_label, seed, json.dumps(cell.values)))
        return _table(rows, run=_TEXT, cell=pa.int32(), mechanism=_TEXT, model=_TEXT, seed=pa.uint64(), swept=_TEXT)


def _table(rows: list[tuple[Any, ...]], **types: pa.DataType) -> pa.Table:
    return pa.table({name: pa.array([row[at] for row in rows], kind) for at, (name, kind) in enumerate(types.items())})
