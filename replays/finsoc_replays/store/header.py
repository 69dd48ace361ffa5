"""The few facts of a manifest that lists and the views' columns need. The index keeps them for every run."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import chain

import numpy as np

from finsoc_engine.schema import Columns, schema
from finsoc_replays.store.manifest import Manifest, Status, Totals

_FIXED = schema()
_WORLD_TABLES = ("episodes", "turns", "decisions")


@dataclass(frozen=True)
class RunHeader:
    """A digest of a manifest, which is as small for a sweep of a thousand cells as for one."""

    name: str
    world: str | None
    kind: str
    status: Status
    reason: str
    created: datetime
    episodes: int
    cells: int
    summary: Totals
    has_episodes: bool
    is_search: bool  # it does not know in advance how many episodes it will play
    verdicts: tuple[str, str] | None
    agents: str
    columns: dict[str, str]  # by table, those that its worlds add, as "name:type name:type", which is quick to load
    costs: list[str]  # outcomes that are 0 in episodes without their mechanism
    swept: dict[str, bool]  # whether all of a swept key's values are numbers

    @classmethod
    def of(cls, manifest: Manifest) -> "RunHeader":
        """Return the header of a manifest."""
        descriptions = {id(cell.description): cell.description for cell in manifest.cells}.values()
        tables = schema(descriptions)
        outcomes = chain.from_iterable(description.outcomes for description in descriptions)
        swept: dict[str, bool] = {}
        for key, value in chain.from_iterable(cell.values.items() for cell in manifest.cells):
            swept[key] = swept.get(key, True) and isinstance(value, int | float) and not isinstance(value, bool)
        return cls(
            name=manifest.name,
            world=manifest.world,
            kind=manifest.kind,
            status=manifest.status,
            reason=manifest.reason,
            created=manifest.created,
            episodes=manifest.episodes,
            cells=len(manifest.cells),
            summary=manifest.summary,
            has_episodes=manifest.has_episodes,
            is_search=not manifest.has_episodes or "threshold" in manifest.details or "blame" in manifest.details,
            verdicts=manifest.cells[0].description.verdicts,
            agents=", ".join(dict.fromkeys(description.policy_label for description in descriptions)),
            columns={table: _added(table, tables[table]) for table in _WORLD_TABLES},
            costs=list({outcome.name: None for outcome in outcomes if outcome.is_cost}),
            swept=swept,
        )


def _added(table: str, columns: Columns) -> str:
    return " ".join(f"{name}:{kind.str}" for name, kind in columns.items() if (name, kind) not in _FIXED[table].items())


def united_schema(headers: Iterable[RunHeader]) -> dict[str, Columns]:
    """Return the columns of every table, over the runs with these headers."""
    tables, added = schema(), [header.columns for header in headers]
    for table in _WORLD_TABLES:
        for column in " ".join(dict.fromkeys(columns[table] for columns in added)).split():
            name, kind = column.split(":")
            tables[table][name] = np.promote_types(tables[table].get(name, kind), kind)
    return tables
