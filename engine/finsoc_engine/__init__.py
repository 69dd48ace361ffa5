"""Worlds, agents, the loop that plays them and the monitor that watches them. No files, no screen."""

from finsoc_engine.errors import FinsocError, InputError
from finsoc_engine.policy import Policy
from finsoc_engine.scenario import Scenario
from finsoc_engine.world import World

__all__ = ["FinsocError", "InputError", "Policy", "Scenario", "World"]
