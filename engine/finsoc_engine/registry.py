"""Finding worlds, policies and importers by name, importing only the one that is asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Generic, TypeVar

from finsoc_engine.errors import unknown

T = TypeVar("T")


@dataclass(frozen=True)
class Registry(Generic[T]):
    """`built_in` maps names to `module:Class`. Other packages add names through the entry-point `group`."""

    what: str
    built_in: Mapping[str, str]
    group: str

    def names(self) -> list[str]:
        return sorted({*self.built_in, *entry_points(group=self.group).names})

    def load(self, name: str, where: str = "") -> T:
        found: T
        if name in self.built_in:
            found = resolve_name(self.built_in[name])
        elif name in (plugins := entry_points(group=self.group)).names:
            found = plugins[name].load()
        else:
            raise unknown(self.what, name, self.names(), where)
        return found
