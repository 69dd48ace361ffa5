"""Small windows over a screen: a question, a confirmation, a page to read."""

from typing import ClassVar, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from finsoc_replays.output.pages import Page
from finsoc_replays.output.text import one_line, printable
from finsoc_tui.app.themes import palette_of
from finsoc_tui.drawing.page import drawn

T = TypeVar("T")


class Dialog(ModalScreen[T | None]):
    DEFAULT_CSS = """
    Dialog { align: center middle; background: $background 60%; }
    Dialog > .box {
        width: 72; max-width: 100%; height: auto; max-height: 100%; padding: 1 2;
        background: $background; border: round $primary; scrollbar-size-vertical: 1;
        border-title-style: bold; border-title-color: $foreground; border-subtitle-color: $foreground 70%;
    }
    Dialog Input, Dialog Input:focus { background: $panel; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "close")]

    def box(self, title: str, keys: str, scrolls: bool = False) -> Vertical | VerticalScroll:
        """Return the dialog's frame, with its title on top and its keys below."""
        box = (VerticalScroll if scrolls else Vertical)(classes="box")
        box.border_title, box.border_subtitle = Text(one_line(title)), Text(keys)
        return box


class InputModal(Dialog[str]):
    def __init__(self, question: str, value: str = "", restrict: str | None = None) -> None:
        super().__init__()
        self._question, self._input = question, Input(one_line(value), restrict=restrict, compact=True, max_length=500)

    def compose(self) -> ComposeResult:
        with self.box(self._question, "⏎ done · esc cancel"):
            yield self._input

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value.strip())


class ConfirmModal(Dialog[bool]):
    """Only `y` agrees, so that a stray Enter loses nothing."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "dismiss(True)", "yes"), Binding("n", "dismiss(False)", "no")]

    def __init__(self, question: str, consequence: str) -> None:
        super().__init__()
        self._question, self._consequence = question, consequence

    def compose(self) -> ComposeResult:
        with self.box(self._question, "y yes · n no"):
            yield Static(Text(printable(self._consequence)))


class HelpModal(Dialog[None]):
    DEFAULT_CSS = "HelpModal > .box { width: 110; }"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("question_mark,f1,q", "dismiss", "close")]

    def __init__(self, page: Page) -> None:
        super().__init__()
        self.page = page

    def compose(self) -> ComposeResult:
        with self.box(self.page.title, "↑↓ scroll · esc close", scrolls=True):
            yield Static(drawn(Page("", self.page.blocks), palette_of(self.app)))
