"""Finding the class of a world, mechanism, policy, detector or importer by its name, and naming a user's class.

A name is built in, an entry point's, `module:Class`, or `Class@hash` for a class that cannot be imported, such as
a notebook's. The hash is of its code, so that a stored run is never played by another class of the same name.
"""

import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar, cast

from finsoc_engine.errors import InputError, unknown
from finsoc_engine.user_code import (
    IMPORT_PATH,
    allowed_classes,
    code_hash,
    import_allowed,
    is_built_in,
    report_method_errors,
    reporting_errors,
)

T = TypeVar("T")

_built_in_class = cache(resolve_name)
_named: dict[str, tuple[type, str]] = {}  # users' classes by name, each with the hash that it had then


@dataclass(frozen=True)
class Registry(Generic[T]):
    """One extension point. `built_in` maps names to `module:Class`; packages add names to the entry-point `group`."""

    what: str
    base: type
    built_in: Mapping[str, str]
    group: str

    def names(self) -> list[str]:
        """Return the built-in names, then those of entry points."""
        return list(dict.fromkeys([*self.built_in, *sorted(entry_points(group=self.group).names)]))

    def name_of(self, given: Any) -> Any:
        """Return the name under which a class is stored and loaded. Anything but a class or an instance is kept."""
        if isinstance(given, self.base):
            raise InputError(f"Give the {self.what} as its class, {type(given).__name__}, and not as an instance.")
        if not isinstance(given, type):
            return given
        self._check(given, given.__name__)
        registered = {point.value: point.name for point in entry_points(group=self.group)}
        registered |= {path: name for name, path in self.built_in.items()}
        path = f"{given.__module__}:{given.__qualname__}"
        return registered[path] if path in registered else class_name(given)

    def names_of(self, given: Any) -> tuple[Any, ...]:
        """Return `name_of` for each in a list of classes or names, or for a single one."""
        several = isinstance(given, Iterable) and not isinstance(given, str)
        return tuple(map(self.name_of, given if several else [given]))

    def load(self, name: str, where: str = "") -> type[T]:
        """Return the class of a name. Raises InputError if it is unknown, or needs an import that is not allowed."""
        if name in self.built_in:
            return cast(type[T], _built_in_class(self.built_in[name]))
        if name in _named:
            found, was = _named[name]
            if code_hash(found, mutable=False) != was:
                raise InputError(
                    f"The {self.what} {name}, or a value that it reads, has changed since it was given that name. "
                    "Undo the change, or give the class to a new scenario."
                )
        elif "@" in name:
            found = self._find_by_hash(name)
        elif IMPORT_PATH.fullmatch(name):
            found = self._find_imported(name) or import_allowed(name, allowed_classes())
        elif name in (points := entry_points(group=self.group)).names:
            with reporting_errors(f"Importing the {self.what} {name}"):
                found = points[name].load()
        elif any(mark in name for mark in "./:"):
            raise InputError(f"Cannot load the {self.what} {name!r}. Name the class Fee in rules.py as rules:Fee.")
        else:
            raise unknown(self.what, name, self.names(), where)
        self._check(found, name)
        return cast(type[T], found)

    def create(self, name: str, *arguments: Any) -> T:
        """Return an instance of the class of a name. A user's class raises UserCodeError in place of any other."""
        cls = self.load(name)
        if is_built_in(cls):
            return cls(*arguments)
        with reporting_errors(f"Creating the {self.what} {cls.__name__}"):
            instance = cls(*arguments)
        report_method_errors(instance, f"The {self.what} {cls.__name__}")
        return instance

    def _check(self, found: object, name: str) -> None:
        if not (isinstance(found, type) and issubclass(found, self.base)):
            raise InputError(f"The {self.what} {name} must be a subclass of finsoc.{self.base.__name__}.")

    def _find_imported(self, path: str) -> type | None:
        """A class that this process has imported already needs no permission."""
        return next((cls for cls in _subclasses(self.base) if _import_path(cls) == path), None)

    def _find_by_hash(self, name: str) -> type:
        short, _, wanted = name.partition("@")
        for path in allowed_classes():
            if path.endswith(f":{short}"):
                import_allowed(path, [path])
        namesakes = [cls for cls in _subclasses(self.base) if cls.__name__ == short]
        for cls in namesakes:
            if code_hash(cls) == wanted:
                return cls
        other = f", and the {short} here has other code or another version of Python" if namesakes else ""
        raise InputError(
            f"The {self.what} {name} is a class from a notebook or a script{other}. Define {short} in this process as "
            f"it was then, or name the file that does with --allow-code MODULE:{short}. The run replays without it."
        )


def class_name(cls: type) -> str:
    """Return `module:Class` if that imports the class and has meant no other code, or else `Class@hash`."""
    now = code_hash(cls, mutable=False)
    for name, named in _named.items():
        if named == (cls, now):
            return name
    path = _import_path(cls)
    name = path if path and _named.get(path, (cls, now))[1] == now else f"{cls.__name__}@{code_hash(cls)}"
    register(name, cls)
    return name


def register(name: str, cls: type) -> None:
    """Make `name` mean this class in this process."""
    _named[name] = cls, code_hash(cls, mutable=False)


def is_user_class(name: str) -> bool:
    """Whether a name is `module:Class` or `Class@hash`, and so neither built in nor an entry point's."""
    return ":" in name or "@" in name


def current_hash(path: str) -> str | None:
    """Return the hash of the class that `module:Class` means in this process, or None if it is not imported."""
    module, _, name = path.partition(":")
    cls = _named[path][0] if path in _named else getattr(sys.modules.get(module), "__dict__", {}).get(name)
    return code_hash(cls, mutable=False) if isinstance(cls, type) else None


def _import_path(cls: type) -> str | None:
    module = None if cls.__module__ in ("__main__", "__mp_main__") else sys.modules.get(cls.__module__)
    return f"{cls.__module__}:{cls.__name__}" if module and vars(module).get(cls.__name__) is cls else None


def _subclasses(base: type) -> Iterator[type]:
    children: list[type] = base.__subclasses__()
    for cls in children:
        yield cls
        yield from _subclasses(cls)
