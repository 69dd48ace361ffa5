"""Built-in worlds. Each module here is one world, which it names `WORLD`."""

from typing import Any

from finsoc_engine.registry import Registry
from finsoc_engine.world import World

WORLDS: Registry[type[World[Any]]] = Registry("world", __name__, "WORLD", "finsoc.worlds")
