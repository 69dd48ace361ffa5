"""Naming an option in an error as the user would write it: a keyword in Python, or a flag on the command line."""

import json
import shlex
from collections.abc import Callable

OptionSpeller = Callable[[str, str | dict[str, str]], str]
"""Takes the name and a value of a keyword of `import_log`."""


def as_keyword(name: str, value: str | dict[str, str]) -> str:
    """Return an option as in `dates="dmy"` or `columns={"agent": "bot"}`."""
    return f"{name}={json.dumps(value, ensure_ascii=False)}"


def as_flag(name: str, value: str | dict[str, str]) -> str:
    """Return an option as in `--dates dmy` or `--map agent=bot`."""
    if isinstance(value, dict):
        return " ".join(f"--map {shlex.quote('='.join(pair))}" for pair in value.items())
    return f"--{name} {value}"
