"""Reading scenarios: the built-in file, then the user's, then changes from the command line."""

import os
import tomllib
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from finsoc_engine.errors import InputError, unknown
from finsoc_engine.scenario import Scenario, with_class_names
from finsoc_engine.user_code import IMPORT_PATH
from finsoc_engine.validation import validated
from finsoc_engine.worlds import WORLDS
from finsoc_replays.scenarios.param_files import inlined, read_text
from finsoc_replays.scenarios.user_classes import allow_typed

FILE_NAME = "scenarios.toml"
MAX_FILE_BYTES = 1_000_000
BUILT_IN = "built-in"


@dataclass(frozen=True)
class CatalogueEntry:
    keys: dict[str, Any]
    source: str
    overrides: "CatalogueEntry | None" = None


class Catalogue:
    """Scenarios by name. Every world is a scenario of its own name, even one that no file lists."""

    def __init__(self, file: Path | None = None, built_in_only: bool = False) -> None:
        self.entries: dict[str, CatalogueEntry] = {}
        packaged = Path(__file__).with_name(FILE_NAME)
        self._add(packaged if packaged.exists() else Path(__file__).parents[3] / FILE_NAME, BUILT_IN)
        self._worlds = sorted(WORLDS.names())
        for world in self._worlds:
            self.entries.setdefault(world, CatalogueEntry({"world": world}, BUILT_IN))
        if not built_in_only and (file or Path(FILE_NAME).exists()):
            self._add(file or Path(FILE_NAME), str(file or FILE_NAME))

    def _add(self, file: Path, source: str) -> None:
        for name, keys in _read(file).items():
            if not isinstance(keys, dict):
                raise InputError(f"In {file}, {name!r} stands outside any scenario. Put it under a [name] line.")
            earlier = self.entries.get(name)
            if earlier is None or earlier.keys != keys:
                self.entries[name] = CatalogueEntry(keys, source, earlier)

    def get(self, name: str, changes: Mapping[str, Any] | None = None) -> Scenario:
        """Return a scenario, with dotted keys such as `params.cash` changed.

        `name` must come from the user, since it may also be a world's `module:Class`, which is then imported.
        """
        if name not in self.entries and IMPORT_PATH.fullmatch(name):
            allow_typed({"world": name})
            self.entries[name] = CatalogueEntry({"world": name}, BUILT_IN)
        if name not in self.entries:
            raise unknown("scenario", name, self.entries)
        source = self.entries[name].source
        keys = with_changes({**self._resolved(name), "name": name}, changes or {})
        if "mechanism" not in keys and keys.get("world") in self._worlds:
            keys["mechanism"] = WORLDS.load(keys["world"]).mechanisms[0]
        return validated(Scenario, keys, f"scenario {name!r}" + ("" if source == BUILT_IN else f" of {source}"))

    def _resolved(self, name: str) -> dict[str, Any]:
        chain = [self.entries[name]]
        while "extends" in (entry := chain[-1]).keys:
            base = str(entry.keys["extends"])
            if base not in self.entries:
                raise unknown("scenario", base, self.entries, f"`extends` of {name!r}")
            # A user's [bank-run] may extend the built-in one that it replaces.
            parent = entry.overrides if self.entries[base] is entry else self.entries[base]
            if parent is None or any(parent is seen for seen in chain):
                raise InputError(f"Scenario {name!r} in {chain[0].source} extends itself, through {base!r}.")
            chain.append(parent)
        keys: dict[str, Any] = {}
        for entry in reversed(chain):
            try:
                own = inlined(entry.keys, Path(entry.source).parent)
            except InputError as error:
                raise InputError(f"In scenario {name!r} of {entry.source}: {error}") from None
            for key, value in own.items():
                both_tables = isinstance(value, dict) and isinstance(keys.get(key), dict)
                keys[key] = keys[key] | value if both_tables else value
        keys.pop("extends", None)
        return keys | {"about": chain[0].keys.get("about", "")}


def _read(file: Path) -> dict[str, Any]:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{file} is over {MAX_FILE_BYTES:,} bytes, the limit for a scenario file.")
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file} is not UTF-8 text (line {line}). Save it as UTF-8, as TOML requires.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid TOML: {error}.") from None


def changed(scenario: Scenario, changes: Mapping[str, Any]) -> Scenario:
    """Return a validated copy of a scenario, with dotted keys changed."""
    keys = with_changes(scenario.model_dump(mode="json", exclude_none=True), changes)
    return validated(Scenario, keys, f"scenario {scenario.name!r}")


def without_defaults(scenario: Scenario) -> Scenario:
    """Return the scenario less the parameters that have their default values. All stay if its world cannot load."""

    def resolved(params: dict[str, Any]) -> object:
        try:
            return validated(WORLDS.load(scenario.world).Params, params, "")
        except InputError:
            return None

    kept, wanted = dict(scenario.params), resolved(scenario.params)
    for name in scenario.params if wanted else ():
        if resolved(fewer := {key: value for key, value in kept.items() if key != name}) == wanted:
            kept = fewer
    return scenario.model_copy(update={"params": kept})


def with_changes(keys: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy with dotted keys set. A number picks from a list, as in `agents.0.count`."""
    keys = deepcopy(keys)
    for dotted, value in with_class_names(changes).items():
        *path, last = dotted.split(".")
        value = read_text(value) if isinstance(value, Path) and not last.endswith("_file") else value
        node: Any = keys
        try:
            for part in path:
                node = node[int(part)] if isinstance(node, list) else node.setdefault(part, {})
            node[int(last) if isinstance(node, list) else last] = value
        except (AttributeError, IndexError, TypeError, ValueError):
            raise InputError(f"Cannot set {dotted!r}: the scenario has no such place.") from None
    return inlined(keys)


def parse_value(text: str) -> Any:
    """Read a value as TOML would. Text that is not TOML is returned as a string."""
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text
    return value if isinstance(value, str | int | float | list | dict) else text


def typed_value(text: str) -> Any:
    """As `parse_value`, but @FILE gives that file's path, which stands for its text. Pass only what the user typed."""
    if not text.startswith("@"):
        return parse_value(text)
    name = os.path.expanduser(text[1:].strip('"'))  # noqa: PTH111 (it never raises)
    if not os.path.exists(name):  # noqa: PTH110 (nor does this)
        raise InputError(
            f"{text} stands for a file, and there is no {name!r}. Write '\"{text}\"' for that text itself, "
            """and '@"a, b.txt"' for a name with a comma."""
        )
    return Path(name)


def parse_settings(settings: list[str], option: str = "--set") -> dict[str, Any]:
    """Read the KEY=VALUE settings that the user typed. Any `module:Class` among them may then be imported."""
    changes = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals or not key.strip():
            raise InputError(f"{option} takes KEY=VALUE, such as params.cash=2, not {setting!r}.")
        value = typed_value(text.strip())
        changes[key.strip()] = read_text(value) if isinstance(value, Path) else value
    allow_typed(changes)
    return changes
