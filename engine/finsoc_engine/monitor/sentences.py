"""Wording thousands of alarms at once: each rounded fact is formatted only the first time it is met."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache
from itertools import repeat
from string import Formatter

import numpy as np

from finsoc_engine.arrays import Array

_FIXED_POINT = re.compile(r".*\.(\d)([f%])")
_UNKNOWN = np.iinfo(np.int64).min


def sentences(template: str, facts: Mapping[str, Array], count: int) -> list[str]:
    """`template.format` for each row of the facts. NaN reads "unknown"."""
    parts: list[Iterable[str]] = []
    for lead, name, spec, _ in Formatter().parse(template):
        if name is None:
            parts.append(repeat(lead, count))
            continue
        values, scale = facts[name], 0
        if values.dtype.kind == "f" and (digits := _FIXED_POINT.fullmatch(spec or "")):
            scale = 10 ** (int(digits[1]) + 2 * (digits[2] == "%"))
            if np.all(np.abs(values) < 1e9, where=~np.isnan(values)):
                values = np.where(np.isnan(values), _UNKNOWN, np.rint(values * scale)).astype(np.int64)
            else:
                scale = 0
        parts.append(map(_worder(lead, spec or "", scale), values.tolist()))
    return list(map("".join, zip(*parts, strict=True)))


@cache
def _worder(lead: str, spec: str, scale: int) -> Callable[[object], str]:
    @lru_cache(maxsize=4096)
    def word(value: float) -> str:
        if value == _UNKNOWN or value != value:
            return f"{lead}unknown"
        return lead + format(value / scale if scale else value, spec)

    return word


def literal(words: str) -> str:
    """Words that go into a template as they are."""
    return words.replace("{", "{{").replace("}", "}}")
