"""Views that are worked out on demand, so that rule agents pay only for what they read."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from finsoc_engine.arrays import Array, Bools

Facts = dict[str, Callable[[], Array]]
"""Each gives (episodes, seats), or (episodes,) for what all see alike. NaN hides a value."""


class LazyView(Mapping[str, Array]):
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._known: dict[str, Array] = {}

    def __getitem__(self, name: str) -> Array:
        if name not in self._known:
            values = self._facts[name]()
            self._known[name] = values[:, None] if values.ndim == 1 else values
        return self._known[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._facts)

    def __len__(self) -> int:
        return len(self._facts)


def listing(readers: Bools, listed: Bools, **columns: Array) -> Array:
    """Return, for each reader, a list with a record for each listed funder. NaN for those who may not read it."""
    shown = np.empty(readers.shape, object)
    shown.fill(np.array(np.nan))
    for row in np.flatnonzero(readers.any(axis=1)):
        records: list[dict[str, Any]] = [
            {"number": seat, **{name: round(values[row, seat].item(), 4) for name, values in columns.items()}}
            for seat in np.flatnonzero(listed[row]).tolist()
        ]
        shared = np.array(records, object)
        for seat in np.flatnonzero(readers[row]):
            shown[row, seat] = shared
    return shown
