"""The store, and everything that fills it or reads it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from finsoc_replays.gate import veto
    from finsoc_replays.jobs import Job, Terms
    from finsoc_replays.logs.importing import import_log
    from finsoc_replays.logs.recorder import Recorder
    from finsoc_replays.scenarios import Catalogue
    from finsoc_replays.store import Run, Store
    from finsoc_replays.sweeps import sweep_plan

__all__ = ["Catalogue", "Job", "Recorder", "Run", "Store", "Terms", "import_log", "sweep_plan", "veto"]

_HOMES = {
    "Catalogue": "scenarios",
    "Job": "jobs",
    "Recorder": "logs.recorder",
    "Run": "store",
    "Store": "store",
    "Terms": "jobs",
    "import_log": "logs.importing",
    "sweep_plan": "sweeps",
    "veto": "gate",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Each name is imported on first use, so that a command loads only what it needs."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
