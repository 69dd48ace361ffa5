"""Worlds, agents, the loop that plays them and the monitor that watches them. No files, no screen."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from finsoc_engine.errors import FinsocError, InputError

if TYPE_CHECKING:
    from finsoc_engine.scenario import Scenario

__all__ = ["FinsocError", "InputError", "Scenario"]


def __getattr__(name: str) -> Any:
    """Import `Scenario` when it is asked for, since `finsoc --help` should not wait for pydantic."""
    if name != "Scenario":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("finsoc_engine.scenario").Scenario
