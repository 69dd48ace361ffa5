"""Users' classes in scenarios: allowing those that were typed, sending them to workers, and noticing changes."""

import logging
import pickle
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from finsoc_engine.errors import FinsocError, InputError
from finsoc_engine.registry import current_hash, register
from finsoc_engine.scenario import CLASS_KEYS, Scenario
from finsoc_engine.user_code import IMPORT_PATH, allow_classes
from finsoc_replays.store import Run


def allow_typed(changes: Mapping[str, Any]) -> None:
    """Allow the import of each `module:Class` in changes to a scenario. Pass only what the user typed."""
    for key, value in changes.items():
        if key.partition(".")[0] in CLASS_KEYS:
            allow_classes(IMPORT_PATH.findall(str(value)))


def pack_classes(scenario: Scenario) -> bytes:
    """Return what a worker needs of a scenario's classes: a notebook's class itself, and the hash of a module's."""
    if not scenario.user_classes:
        return b""
    import cloudpickle  # type: ignore[import-untyped]

    classes = scenario.user_classes.items()
    packed = {name: registry.load(name) if "@" in name else current_hash(name) for name, registry in classes}
    try:
        return bytes(cloudpickle.dumps(packed))
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"Cannot send {', '.join(packed)} to workers: {error}. Move the class to a module, or play without workers."
        ) from None


def unpack_classes(scenario: Scenario, packed: bytes) -> None:
    """In a worker: load the classes from `pack_classes`. Raises FinsocError if a module here has other code."""
    allow_classes(scenario.user_classes)
    for name, sent in pickle.loads(packed).items() if packed else ():
        if "@" in name:
            register(name, sent)
            continue
        scenario.user_classes[name].load(name)
        if current_hash(name) != sent:
            raise FinsocError(
                f"A worker has another version of {name}. If its module changed after it was imported, restart Python."
            )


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
