"""Users' classes in scenarios: allowing those that the user typed, and noticing one that changed since a run."""

import logging
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from finsoc_engine.registry import current_hash
from finsoc_engine.scenario import CLASS_KEYS, Scenario
from finsoc_engine.user_code import IMPORT_PATH, allow_classes
from finsoc_replays.store import Run


def allow_typed(changes: Mapping[str, Any]) -> None:
    """Allow the import of each `module:Class` in changes to a scenario. Pass only what the user typed."""
    for key, value in changes.items():
        if key.partition(".")[0] in CLASS_KEYS:
            allow_classes(IMPORT_PATH.findall(str(value)))


def code_details(scenarios: Iterable[Scenario]) -> dict[str, Any]:
    """Return, for a manifest's details, the hash of each `module:Class` that the scenarios use."""
    paths = dict.fromkeys(name for scenario in scenarios for name in scenario.user_classes if ":" in name)
    return {"code": {path: current_hash(path) for path in paths}} if paths else {}


def warn_of_changed_code(run: Run) -> None:
    """Log a warning for each imported class that differs from the one that played the run.

    It is no error, since a run that a bug stopped must be able to resume once the bug is fixed.
    """
    stored = run.manifest.details.get("code")
    for path, was in stored.items() if isinstance(stored, dict) else ():
        if (now := current_hash(path)) not in (None, was):
            _warn_once(path, now, run.id)


@cache
def _warn_once(path: str, version: str, run: str) -> None:
    message = "%s, or the version of Python, has changed since run %s was played. The class is used as it is now."
    logging.getLogger("finsoc").warning(message, path, run)
