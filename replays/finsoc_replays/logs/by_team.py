"""Handing a source's rows to the teams that they name."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import pyarrow as pa

from finsoc_replays.logs.names import MAX_NAME_LENGTH, name_key
from finsoc_replays.logs.parsing.cells import NOTHING, column_of, distinct, tidy
from finsoc_replays.logs.parsing.limits import MAX_TEAMS, past_limit

T = TypeVar("T")


class ByTeam(dict[str, T]):
    """What `start` has made for each team, under the first spelling of its name. No name stands for `default`."""

    def __init__(self, default: str, where: str, start: Callable[[str], T]) -> None:
        self._default, self._where, self._start = default, where, start
        self._names: dict[str, str] = {}  # by `name_key`

    def of(self, team: str = "") -> T:
        """Return what belongs to a team, which is started on first use. Raises InputError past MAX_TEAMS."""
        if (key := self._key(team)) not in self._names:
            self._check_room({key})
            name = self._default if key == self._key("") else tidy(team)[:MAX_NAME_LENGTH]
            self[name] = self._start(name)
            self._names[key] = name
        return self[self._names[key]]

    def has(self, team: str) -> bool:
        """Whether a team has been started."""
        return self._key(team) in self._names

    def split(self, cells: pa.Table) -> list[tuple[T, pa.Table]]:
        """Return what belongs to each team in a plain log's `team` column, with that team's rows."""
        texts, places = distinct(column_of(cells, "team"))
        first: dict[str, int] = {}  # the place of each team's first spelling
        team = np.array([first.setdefault(self._key(text), place) for place, text in enumerate(texts)], int)
        self._check_room(set(first))
        if len(first) == 1:
            return [(self.of(texts[0]), cells)]
        team = team.take(places)
        return [(self.of(texts[place]), cells.filter(team == place)) for place in first.values()]

    def _key(self, team: str) -> str:
        return name_key(self._default if name_key(team) in NOTHING else tidy(team)[:MAX_NAME_LENGTH])

    def _check_room(self, keys: set[str]) -> None:
        if len(self._names.keys() | keys) > MAX_TEAMS:
            raise past_limit(self._where, MAX_TEAMS, "teams", "Is the team column right?")
