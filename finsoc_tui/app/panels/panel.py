"""What all panels share."""

from dataclasses import dataclass

from rich.segment import Segment
from rich.text import Text
from textual.strip import Strip
from textual.widget import Widget

from finsoc_replays.episode import Episode
from finsoc_tui.drawing.palette import DARK, LIGHT, Palette


@dataclass(frozen=True)
class Cursor:
    """Where the user is looking."""

    episode: Episode
    turn: int
    agent: int

    @property
    def last_turn(self) -> int:
        """The right-hand end of every time axis."""
        return max(self.episode.description.horizon or 0, self.episode.turns, 2)


class Panel(Widget):
    """Draws itself once for each cursor, size and theme, and only when it is on screen."""

    DEFAULT_CSS = "Panel { border: round $foreground 20%; border-title-color: $foreground; border-title-style: bold; }"

    def __init__(self, title: str = "", id: str | None = None) -> None:
        super().__init__(id=id)
        self.border_title = Text(title) if title else None
        self.cursor: Cursor | None = None
        self._drawn: tuple[object, list[Strip]] = (None, [])

    @property
    def palette(self) -> Palette:
        return DARK if self.app.current_theme.dark else LIGHT

    def show(self, cursor: Cursor) -> None:
        if cursor != self.cursor:
            self.cursor = cursor
            self.refresh()

    def draw(self, cursor: Cursor, width: int, height: int) -> list[list[Segment]]:
        raise NotImplementedError

    def wrapped(self, text: Text, width: int) -> list[list[Segment]]:
        return self.app.console.render_lines(text, self.app.console.options.update_width(width), pad=False)

    def render_line(self, y: int) -> Strip:
        key = (self.cursor, self.size, self.app.theme)
        if key != self._drawn[0]:
            lines = self.draw(self.cursor, *self.size) if self.cursor and self.cursor.turn else []
            self._drawn = (
                key,
                [Strip(line).adjust_cell_length(self.size.width).apply_style(self.rich_style) for line in lines],
            )
        strips = self._drawn[1]
        return strips[y] if y < len(strips) else Strip.blank(self.size.width, self.rich_style)
