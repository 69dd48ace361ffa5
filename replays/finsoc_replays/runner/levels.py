"""The levels of a sweep's factors, which may have names and come from files."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from finsoc_engine.errors import InputError
from finsoc_replays.scenarios.catalogue import parse_value, typed_value
from finsoc_replays.scenarios.param_files import read_text

Levels = Sequence[Any] | Mapping[str, Any]
"""A factor's values, or its values by name. A `Path` stands for the text of that file, and is named after it."""

_NAMED = re.compile(r"([\w.-]+)\s*=\s*(.*)", re.DOTALL)
_WORD = re.compile(r"""(?:"(?:[^"\\]|\\.)*"|[^,])+""")


def parse_named(text: str) -> dict[str, Any] | None:
    """Return the levels of a text such as `calm="Be calm.",@urgent.txt`, or None if it has no name and no file."""
    if re.match(r"""([\w-]+|"[^"]*")\s*=""", text) and isinstance(table := parse_value(f"{{{text}}}"), dict):
        return table  # as in TOML, so that values may be lists and tables
    words = [word.strip() for word in _WORD.findall(text) if word.strip()]
    if text.startswith(("[", "{", "'")) or not any(_NAMED.fullmatch(word) or word[0] == "@" for word in words):
        return None
    pairs = []
    for word in words:
        named = _NAMED.fullmatch(word)
        value = typed_value(named[2] if named else word)
        pairs.append((named[1] if named else _name_of(value), value))
    return _by_name(pairs)


def named_levels(levels: Levels) -> dict[str, Any] | None:
    """Return the values by name, with files read. None for plain values, which stand for themselves."""
    if not isinstance(levels, Mapping):
        if not any(isinstance(value, Path) for value in levels):
            return None
        levels = _by_name([(_name_of(value), value) for value in levels])
    return {str(name): read_text(value) if isinstance(value, Path) else value for name, value in levels.items()}


def level_values(levels: Levels) -> list[Any]:
    """Return the values, without any names."""
    return list(levels.values() if isinstance(levels, Mapping) else levels)


def _name_of(value: Any) -> str:
    return value.stem if isinstance(value, Path) else str(value)


def _by_name(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [name for name, count in Counter(name for name, _ in pairs).items() if count > 1]:
        name = repeated[0]
        raise InputError(
            f"Two levels are named {name!r}. Name each, as in first=@a/{name}.txt,second=@b/{name}.txt. "
            f"""If = is part of a text, quote it: '"{name}=a","{name}=b"'."""
        )
    return dict(pairs)
