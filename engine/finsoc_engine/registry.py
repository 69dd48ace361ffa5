"""Finding worlds, policies and importers by name, importing only the one that is asked for."""

import pkgutil
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.metadata import entry_points
from typing import Generic, TypeVar

from finsoc_engine.errors import unknown

T = TypeVar("T")


@dataclass(frozen=True)
class Registry(Generic[T]):
    """Built-ins are the modules of one package; other packages add theirs through an entry-point group."""

    what: str
    package: str
    attribute: str
    group: str

    @cached_property
    def _built_in(self) -> dict[str, str]:
        modules = pkgutil.iter_modules(import_module(self.package).__path__)
        return {module.name.replace("_", "-"): f"{self.package}.{module.name}" for module in modules}

    def names(self) -> list[str]:
        return sorted({*self._built_in, *entry_points(group=self.group).names})

    def load(self, name: str, where: str = "") -> T:
        found: T
        if module := self._built_in.get(name):
            found = getattr(import_module(module), self.attribute)
        elif name in (plugins := entry_points(group=self.group)).names:
            found = plugins[name].load()
        else:
            raise unknown(self.what, name, self.names(), where)
        return found
