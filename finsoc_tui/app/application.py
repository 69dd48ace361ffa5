"""The app itself: themes and the keys that work everywhere."""

from typing import ClassVar

from textual.app import App
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.theme import Theme

from finsoc_tui.drawing.palette import DARK, LIGHT, Palette


def _theme(name: str, palette: Palette, dark: bool, background: str, panel: str, text: str) -> Theme:
    return Theme(
        name,
        dark=dark,
        primary=palette.up,
        accent=palette.down,
        error=palette.danger,
        warning=palette.caution,
        background=background,
        surface=background,
        panel=panel,
        foreground=text,
    )


class FinsocApp(App[None]):
    TITLE = "finsoc"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q", "quit", "Quit")]

    def __init__(self, first: Screen[None]) -> None:
        super().__init__()
        self._first = first
        self.register_theme(_theme("finsoc-dark", DARK, True, "#11151c", "#1c2330", "#d8dee9"))
        self.register_theme(_theme("finsoc-light", LIGHT, False, "#fbfbf9", "#e8ebf0", "#1f2630"))
        self.theme = "finsoc-dark"

    def get_default_screen(self) -> Screen[None]:
        return self._first
