"""Worlds, agents, the loop that plays them and the monitor that watches them. No files, no screen."""

from finsoc_engine.errors import FinsocError, InputError
from finsoc_engine.scenario import Scenario

__all__ = ["FinsocError", "InputError", "Scenario"]
