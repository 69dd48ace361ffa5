"""Numbering agents and assets by name."""

from collections import Counter

import numpy as np

from finsoc_engine.arrays import Array
from finsoc_replays.logs.parsing.cells import tidy
from finsoc_replays.logs.parsing.limits import past_limit

MAX_NAME_LENGTH = 200


def name_key(text: str) -> str:
    """Return a key that ignores letter case, spacing and a final period, and is the same for 7 and 7.0."""
    key = tidy(text).casefold().rstrip(". ")
    return key[:-2] if key.endswith(".0") and key[:-2].isdecimal() else key


class Names:
    """The names of a log's agents or assets, numbered in order of appearance, up to `limit`."""

    def __init__(self, what: str, limit: int) -> None:
        self._what, self._limit = what, limit
        self._numbers: dict[str, int] = {}
        self._spellings: list[Counter[str]] = []
        self.listed: list[str] = []  # each in its most common spelling

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def merged(self) -> list[list[str]]:
        """The groups of spellings that were taken as one name."""
        return [sorted(counts) for counts in self._spellings if len(counts) > 1]

    def number(self, texts: list[str], places: Array, where: str) -> Array:
        """The number of each cell, or -1 for an empty one."""
        numbers = np.full(len(texts), -1, np.int32)
        for place, count in enumerate(np.bincount(places, minlength=len(texts)).tolist()):
            if count and (key := name_key(texts[place])):
                if key not in self._numbers:
                    if len(self) == self._limit:
                        raise past_limit(where, self._limit, f"{self._what}s", f"Is the {self._what} column right?")
                    self._numbers[key] = len(self)
                    self._spellings.append(Counter())
                    self.listed.append("")
                numbers[place] = number = self._numbers[key]
                counts = self._spellings[number]
                counts[spelling := tidy(texts[place])[:MAX_NAME_LENGTH]] += count
                if spelling != (best := self.listed[number]):
                    self.listed[number] = min(best, spelling, key=lambda name: (-counts[name], name))
        return numbers.take(places)

    def number_of(self, text: str) -> int:
        """Return the number of one name, or -1 if it has none."""
        return self._numbers.get(name_key(text), -1)

    def sort(self) -> Array:
        """Renumber by name, so that the order of rows does not matter. Gives new numbers by old, and -1 for -1."""
        old = [self._numbers[key] for key in sorted(self._numbers)]
        self._numbers = {key: number for number, key in enumerate(sorted(self._numbers))}
        self._spellings = [self._spellings[number] for number in old]
        self.listed = [self.listed[number] for number in old]
        return np.append(np.argsort(old), -1).astype(np.int32)
