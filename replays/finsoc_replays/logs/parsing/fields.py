"""Finding the columns that hold the fields a reader wants."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from finsoc_engine.errors import InputError, unknown
from finsoc_replays.logs.parsing.advice import OptionSpeller
from finsoc_replays.logs.parsing.cells import quoted, tidy


class NotATableError(InputError):
    """A file is empty, or lacks a column that is required."""


def plain_name(name: str) -> str:
    """`Agent Name`, `agent_name` and `agentName` are one name, as are `Price (USD)` and `price`."""
    return _plain_name(name[:200])


@lru_cache(maxsize=4096)  # each of a folder's files asks for the same names
def _plain_name(name: str) -> str:
    return re.sub(r"(?<=\S)\s*[(\[].*|[\s_-]+", "", tidy(name).casefold())


@dataclass(frozen=True)
class Fields:
    """Each field with the other names it goes by, best first. Of each group in `required`, one must be there."""

    names: Mapping[str, tuple[str, ...]]
    required: tuple[tuple[str, ...], ...]
    mapped: Mapping[str, str] = field(default_factory=dict)
    spell: OptionSpeller | None = None  # where the user can map columns
    spare: tuple[str, ...] = ()  # fields that are left unread where several columns could be meant
    table: str | None = None  # of a database
    given: Mapping[str, str | None] = field(default_factory=dict)  # the value of each column that a file's path gives
    needs_mapped: bool = True  # false for one of many files, since another may have the column

    @cached_property
    def given_columns(self) -> dict[str, str]:
        """The header among `given` of each field that has one."""
        return {name: alike[0] for name, alike in self.spellings(self.given).items()} if self.given else {}

    def spellings(self, headers: Iterable[str]) -> dict[str, list[str]]:
        """For each field that is there, the headers that spell its best name."""
        present: dict[str, list[str]] = {}
        for header in headers:
            present.setdefault(plain_name(header), []).append(header)
        mapped = {name: column.replace("[]", "") for name, column in self.mapped.items()}
        taken = set(map(plain_name, mapped.values()))
        beside = plain_name(mapped.get("action", "").rpartition(".")[0])  # the object that holds a nested action
        found = {}
        for name, others in self.names.items():
            if name in self.mapped:
                alike = present.get(plain_name(mapped[name]), [])
                options = [[self.mapped[name]] if self.mapped[name] in alike else alike]
            else:
                keys = list(map(plain_name, (name, *others)))
                keys += [f"{beside}.{key}" for key in keys if beside]
                options = [present.get(key, []) for key in keys if key not in taken]
            if best := next(filter(None, options), None):
                found[name] = best
        return found

    def choose(self, headers: list[str], where: str) -> dict[str, str]:
        """The one header of each field that is there. Raises InputError if a field has several."""
        found = self.spellings(headers)
        found = {name: alike for name, alike in found.items() if len(alike) == 1 or name not in self.spare}
        for name, alike in found.items():
            if len(alike) > 1:
                listed = " and ".join(map(quoted, alike[:3]))
                raise InputError(f"{where} has several columns for {name}: {listed}. Rename or remove all but one.")
        return {name: alike[0] for name, alike in found.items()}

    def may_be_nested(self, found: Mapping[str, object]) -> bool:
        """Whether the action or a mapped field was not found, so that it may stand inside another column."""
        return "action" in self.names and not {*found, *self.given_columns} >= {"action", *self.mapped}

    def require(self, found: Mapping[str, object], headers: list[str], where: str) -> None:
        """Raise InputError, listing the headers, if a required or mapped field was not found."""
        found = {**self.given_columns, **found}
        for name in self.mapped.keys() - found.keys() if self.needs_mapped else ():
            known = [header[:60] for header in headers[:50]]
            raise NotATableError(str(unknown("column", self.mapped[name], known, where)))
        for group in self.required:
            if not found.keys() & set(group):
                listed = ", ".join(quoted(header, 30) for header in headers[:20]) or "none"
                missing = " or ".join(group)
                advice = f"Rename the column that holds it to {missing}."
                if self.spell:
                    options = " or ".join(self.spell("columns", {name: "COLUMN"}) for name in group)
                    advice = f"A log has one row for each decision. Name the column with {options}."
                raise NotATableError(f"{where} has no column for {missing}. Its columns are: {listed}. {advice}")
