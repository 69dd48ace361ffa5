"""The store, and everything that fills it or reads it."""

from finsoc_replays.jobs import Job
from finsoc_replays.scenarios import Catalogue
from finsoc_replays.store import Run, Store

__all__ = ["Catalogue", "Job", "Run", "Store"]
