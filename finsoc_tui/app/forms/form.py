"""A screen of labelled fields, checked as they are typed, with what would happen written under them."""

import asyncio
import shlex
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import ClassVar, Generic, TypeVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.events import Mount
from textual.widgets import Input, Label, Select, Static, TextArea

from finsoc_engine.errors import FinsocError, InputError
from finsoc_replays.output.pages import Note, Page, PageBlock, Table
from finsoc_replays.output.text import one_line
from finsoc_tui.app.screens.spending import SpendingScreen
from finsoc_tui.drawing.page import drawn

T = TypeVar("T")
N = TypeVar("N", int, float)
TYPING_SECONDS = 0.15


def numeric(values: dict[str, str], name: str, kind: Callable[[str], N]) -> N | None:
    """Return a field's text as a number, or None if it is empty. Raises InputError if it is no number."""
    try:
        return kind(values[name].lstrip("$")) if values.get(name) else None
    except ValueError:
        wanted = "a whole number" if kind is int else "a number"
        raise InputError(f"The {name} must be {wanted}, not {values[name]!r}.") from None


def split_settings(text: str) -> list[str]:
    """Split a field's text into words, as a shell would."""
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"Cannot read the settings: {str(error).lower()}.") from None


def settings_table(params: Mapping[str, object]) -> Table:
    """Return a table of a world's parameters and their values."""
    return Table(
        "Settings of this world",
        ("", ""),
        [(f"params.{key}", "unset" if value is None else str(value)[:200]) for key, value in params.items()],
    )


def command_note(words: Sequence[str], flags: Mapping[str, object]) -> Note:
    """Return the equivalent command line. A flag is left out for None or "", and repeated for each item of a list."""
    line = ["finsoc", *words]
    for flag, given in flags.items():
        for value in given if isinstance(given, list) else [given]:
            line += [] if value in (None, "") else [f"--{flag}", str(value)]
    return Note(f"$ {shlex.join(line)}", "code")


def options(names: Sequence[str]) -> list[tuple[Text, str]]:
    """Return names as the options of a Select, with no markup read from them."""
    return [(Text(one_line(name)), name) for name in names]


class Form(SpendingScreen, Generic[T]):
    AUTO_FOCUS = "Select, Input"
    DEFAULT_CSS = """
    Form VerticalScroll { padding: 1 2 0 2; scrollbar-size-vertical: 1; }
    Form .field { height: 1; max-width: 100; }
    Form .field Label { width: 12; color: $faint; }
    Form .field:focus-within Label { color: $primary; text-style: bold; }
    Form .field Input, Form .field Select { width: 1fr; }
    Form .field Input, Form .field SelectCurrent { background: $panel; }
    Form .field Input:focus, Form .field Select:focus > SelectCurrent { background: $primary 25%; }
    Form .field.editor { height: 28h; max-width: 140; }
    Form .field TextArea { width: 1fr; background: $panel; scrollbar-size-vertical: 1; }
    Form #verdict { margin-top: 1; max-width: 130; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "submit", "start", tooltip="Start; Enter in a text field does too"),
        Binding("tab", "app.focus_next", "next field", tooltip="The next field"),
        Binding("down", "app.focus_next", show=False),
        Binding("up", "app.focus_previous", show=False),
    ]
    FOOTER_KEYS = "ctrl+s"

    def __init__(self) -> None:
        super().__init__()
        self.fields: dict[str, Input | Select[str] | TextArea] = {}
        self.verdict = Static(id="verdict")
        self._seen: dict[str, str] | None = None  # the values that were last checked

    def add_text(self, name: str, hint: str, value: str = "") -> None:
        """Add a text field, which shows `hint` while it is empty."""
        self.fields[name] = Input(value, hint, compact=True)

    def add_choice(self, name: str, choices: Sequence[str], value: str) -> None:
        """Add a drop-down field, with `value` chosen."""
        self.fields[name] = Select(options(choices), value=value, allow_blank=False, compact=True)

    def check(self, values: dict[str, str]) -> tuple[T, list[PageBlock]]:
        """Return what the values describe and the notes to show, or raise FinsocError. Runs on a thread."""
        raise NotImplementedError

    async def submit(self, checked: T) -> None:
        """Act on the values that passed the check. Each form overrides this."""
        raise NotImplementedError

    def body(self) -> ComposeResult:
        yield self.spending
        with VerticalScroll(can_focus=False):
            for name, field in self.fields.items():
                yield Horizontal(Label(name), field, classes="field editor" if isinstance(field, TextArea) else "field")
            yield self.verdict

    def on_input_submitted(self) -> None:
        self.action_submit()

    def _say(self, blocks: list[PageBlock]) -> None:
        self.verdict.update(drawn(Page("", blocks), self.palette))

    def failed(self, error: FinsocError) -> None:
        self._say([Note(f"✕ {error}", "caution")])

    def _values(self) -> dict[str, str]:
        return {
            name: (field.text if isinstance(field, TextArea) else str(field.value)).strip()
            for name, field in self.fields.items()
        }

    async def _check(self) -> T:
        result, blocks = await asyncio.to_thread(self.check, self._values())
        self._say(blocks)
        return result

    @on(Mount)
    @on(Input.Changed)
    @on(TextArea.Changed)
    @on(Select.Changed)
    def changed(self) -> None:
        """Check the fields again once typing pauses, if their values are new."""

        async def check(wait: float) -> None:
            await asyncio.sleep(wait)
            await self._check()

        if (values := self._values()) != self._seen:
            self.spawn(partial(check, TYPING_SECONDS if self._seen else 0), "check")
            self._seen = values

    def action_submit(self) -> None:
        async def submit() -> None:
            await self.submit(await self._check())

        if not any(worker.group == "submit" and not worker.is_finished for worker in self.workers):
            self.workers.cancel_group(self, "check")
            self.spawn(submit, "submit")
