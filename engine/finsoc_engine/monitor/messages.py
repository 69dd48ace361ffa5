"""Formatting thousands of alarm messages at once: each rounded value is formatted once, and then looked up."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import repeat
from string import Formatter

import numpy as np

from finsoc_engine.arrays import Array

MIN_TO_LOOK_UP = 8
TABLE_SIZE = 2048  # rounded values from 0 up
_FIXED_POINT = re.compile(r".*\.(\d)([f%])")


def format_messages(template: str, facts: Mapping[str, Array], count: int) -> list[str]:
    """`template.format` for each row of the facts. NaN reads "unknown"."""
    parts = [
        repeat(part, count) if isinstance(part, str) else part.worded(facts[part.name]) for part in _parts(template)
    ]
    return list(map("".join, zip(*parts, strict=True)))


def literal(words: str) -> str:
    """Escape text for use in a message template."""
    return words.replace("{", "{{").replace("}", "}}")


class _Field:
    """A fact in a template, with the words before it."""

    def __init__(self, lead: str, name: str, spec: str) -> None:
        self.name, self._lead, self._spec = name, lead, spec
        digits = _FIXED_POINT.fullmatch(spec)
        self._scale = 10 ** (int(digits[1]) + 2 * (digits[2] == "%")) if digits else None
        self._words, self._known = np.empty(TABLE_SIZE, object), np.zeros(TABLE_SIZE, bool)

    def worded(self, values: Array) -> Iterable[str]:
        # Rounding comes first either way, so that a sentence does not depend on how many are worded with it.
        steps = values if self._scale is None else np.rint(values * self._scale)
        whole = self._scale or values.dtype.kind == "i"
        if len(values) < MIN_TO_LOOK_UP or not (whole and steps.min() >= 0 and steps.max() < TABLE_SIZE):
            return map(self._word, steps.tolist())
        steps = steps.astype(np.intp)
        for step in set(steps[~self._known.take(steps)].tolist()):
            self._words[step] = self._word(step)
            self._known[step] = True
        words: list[str] = self._words.take(steps).tolist()
        return words

    def _word(self, step: float) -> str:
        if step != step:
            return f"{self._lead}unknown"
        return self._lead + format(step if self._scale is None else step / self._scale + 0.0, self._spec)


@lru_cache(maxsize=256)
def _parts(template: str) -> list[str | _Field]:
    return [
        lead if name is None else _Field(lead, name, spec or "") for lead, name, spec, _ in Formatter().parse(template)
    ]
