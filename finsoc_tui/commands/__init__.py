"""The command group. A command is in the module of its name, and imports the libraries only when it runs."""

import inspect
import os
import re
from collections.abc import Callable
from copy import copy
from dataclasses import is_dataclass
from functools import wraps
from typing import Any

import typer
from typer.core import TyperGroup

from finsoc_engine.errors import InputError

SECTIONS = {
    "Play": ("demo", "scenarios", "run", "sweep", "resume"),
    "Look": ("runs", "watch", "replay", "compare", "history", "talk", "search", "sql"),
    "Your own agents": ("import", "alarms", "audit", "panel"),
    "Experiment": ("threshold", "fork", "blame", "label", "scorecard", "reproduce"),
    "Share": ("report", "redraw", "export", "verify"),
}


class SectionedGroup(TyperGroup):
    """Lists the commands by what they are for, each with its whole first sentence."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        rest = dict(self.commands)
        sections = {title: [rest.pop(name) for name in names if name in rest] for title, names in SECTIONS.items()}
        for title, commands in (sections | {"Commands": list(rest.values())}).items():
            if commands:
                with formatter.section(title):
                    formatter.write_dl(
                        [(f"{command.name:10}", command.get_short_help_str(200)) for command in commands]
                    )


app = typer.Typer(
    cls=SectionedGroup,
    help="A flight recorder for societies of AI agents that handle money. With no command, opens the app.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def app_for(arguments: list[str]) -> typer.Typer:
    """Return the app with only the command that the arguments name, if they do. Building all takes 0.1 s."""
    while arguments[:1] in (["--store"], ["--scenarios"]):
        arguments = arguments[2:]
    if not (named := [info for info in app.registered_commands if [info.name] == arguments[:1]]):
        return app
    chosen = copy(app)
    chosen.registered_commands, chosen.registered_groups = named, []
    return chosen


def command(function: Callable[..., None], group: typer.Typer = app) -> Callable[..., None]:
    """Add a function to a group as the command of its name. A parameter that is a dataclass becomes its options."""
    own = inspect.signature(function).parameters
    groups: dict[str, Any] = {
        name: parameter.annotation for name, parameter in own.items() if is_dataclass(parameter.annotation)
    }
    members = {name: inspect.signature(kind).parameters for name, kind in groups.items()}
    flat = [
        member
        for name, parameter in own.items()
        for member in (members[name].values() if name in groups else [parameter])
    ]

    @wraps(function)
    def spread(**given: Any) -> None:
        _check_text(list(given.values()))
        gathered = {name: kind(**{key: given.pop(key) for key in members[name]}) for name, kind in groups.items()}
        function(**given, **gathered)

    signature = inspect.Signature([parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in flat])
    spread.__dict__["__signature__"] = signature
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    group.command(function.__name__.removesuffix("_"))(spread)
    return function


def _check_text(value: object) -> None:
    """Python passes on a byte that is not UTF-8 as a lone surrogate, which only a file's name may hold."""
    for part in value if isinstance(value, list | tuple) else ():
        _check_text(part)
    if isinstance(value, str) and re.search("[\ud800-\udfff]", value) and not os.path.exists(value):  # noqa: PTH110
        raise InputError(f"The argument {value!a:.80} is not UTF-8 text.")
