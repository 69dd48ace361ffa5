"""What all panels share: a titled frame, a cursor, focus and scrolling, and a time axis that the mouse can scrub."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import numpy as np
from rich.segment import Segment
from textual.binding import Binding, BindingType
from textual.events import MouseDown, MouseEvent, MouseMove, MouseUp
from textual.message import Message

from finsoc_engine.arrays import Array
from finsoc_replays.output.pages import Note
from finsoc_tui.app.playback.episode_state import Cursor
from finsoc_tui.app.widgets.canvas import ScrollingCanvas
from finsoc_tui.drawing.cells import Line, apart, clipped, length, plain, span, wrapped
from finsoc_tui.drawing.page import tone
from finsoc_tui.drawing.palette import Palette, ink
from finsoc_tui.drawing.ticks import placed, turn_labels

MAX_COPIED_LINES = 2000

C = TypeVar("C")


def framed(
    title: Line, note: Line, lines: list[Line], width: int, height: int, colour: str, *, foot: Line | None = None
) -> list[Line]:
    """Lines inside a border, with a title and a note set into its top, and a foot into its bottom."""
    rule, inner = ink(colour), width - 2
    side, gap = Segment("│", rule), [span(" ")]
    left, right = [Segment("─", rule), *gap, *title, *gap], [*gap, *note, *gap, Segment("─", rule)] if note else []
    top = apart(left, right if length(left + right) <= inner else [], inner, "─", rule)
    rows = (lines + [[]] * height)[: height - 2]
    return [
        [Segment("╭", rule), *top, Segment("╮", rule)],
        *([side, *Segment.adjust_line_length(row, inner), side] for row in rows),
        [Segment("╰", rule), *apart(foot or [], [], inner, "─", rule), Segment("╯", rule)],
    ]


def axis(cursor: Cursor | None, window: tuple[int, int], gutter: int, width: int, palette: Palette) -> Line:
    """Return the dates or numbers of a window's turns, for a bottom border. With no cursor, the numbers."""
    cells, line = max(2, width - gutter), [span("─" * gutter, palette.rule)]
    labels = turn_labels(*window, cells, cursor.episode.series["time"] if cursor else np.empty(0, "M8[s]"))
    for gap, label in placed([(column, f" {label} ") for column, label in labels], cells):
        line += [span("─" * gap, palette.rule), span(label, palette.faint)]
    return line


def hint(text: str, palette: Palette, width: int) -> Line:
    """Return a faint line of at most `width` cells."""
    return clipped([span(f" {text}", palette.faint)], width)


def note_lines(notes: Sequence[Note], palette: Palette, width: int, height: int) -> list[Line]:
    """Wrap notes into at most `height` lines, each in its note's tone."""
    lines: list[Line] = []
    for note in notes:
        if len(lines) < height:
            lines += [
                [Segment(f" {text}", tone(note, palette))]
                for text in wrapped(note.text, width - 2, height - len(lines))
            ]
    return lines


class FramedPanel(ScrollingCanvas, Generic[C], can_focus=True):
    """A titled frame that takes the focus and scrolls, and draws from its `cursor` alone."""

    DEFAULT_CSS = "FramedPanel { position: absolute; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", "scroll", key_display="↑↓", tooltip="Scroll the panel that has the focus"),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
    ]
    BORDER = 1
    scrolls = True  # `content` is asked for more lines than fit. Otherwise it fills the height that it is given
    from_end = False  # its last lines show first, and it scrolls back from them

    def __init__(self, title: str) -> None:
        super().__init__()
        self.title, self.key = title, ""
        self.cursor: C | None = None
        self._scrolled, self._has_more = 0, False

    def show(self, cursor: C | None) -> None:
        """Draw for this cursor from now on. None leaves the panel empty."""
        if cursor != self.cursor:
            self.cursor = cursor
            self.redraw()

    def content(self, cursor: C, width: int, height: int) -> list[Line]:
        """Return the lines inside the frame. Each panel overrides this."""
        raise NotImplementedError

    def waiting(self, cursor: C) -> str:
        """Return why there is nothing to draw yet, or an empty text."""
        return ""

    def note(self, cursor: C) -> Line:
        """Return what the top border shows after the title."""
        return []

    def foot(self, cursor: C) -> Line:
        """Return what the bottom border shows."""
        return []

    def border_colour(self, cursor: C) -> str:
        return self.palette.rule

    def title_line(self) -> Line:
        """Return the title, after the key that maximises the panel."""
        name = span(self.title, self.palette.background, self.palette.up, True)
        name = name if self.has_focus else span(self.title, bold=True)
        return [*([span(f"{self.key} ", self.palette.up)] if self.key else []), name]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self.scrolls

    def move(self, rows: int) -> None:
        self._scrolled = max(0, self._scrolled + (-rows if self.from_end else rows))
        self.redraw()

    def action_page(self, direction: int) -> None:
        self.move(direction * max(1, self.size.height - 3))

    def whole_text(self) -> str:
        if not (self.scrolls and self.cursor) or self.waiting(self.cursor):
            return super().whole_text()
        return "\n".join([self.title, *map(plain, self.content(self.cursor, self.size.width - 2, MAX_COPIED_LINES))])

    def _visible(self, cursor: C, width: int, height: int) -> list[Line]:
        if not self.scrolls:
            return self.content(cursor, width, height)
        lines = self.content(cursor, width, self._scrolled + height + 1)  # one more shows whether there are more
        self._scrolled = min(self._scrolled, max(0, len(lines) - height))
        self._has_more = len(lines) > self._scrolled + height
        top = max(0, len(lines) - height - self._scrolled) if self.from_end else self._scrolled
        return lines[top : top + height]

    def draw(self, width: int, height: int) -> list[Line]:
        if width < 8 or height < 3:
            return []
        cursor, title, palette = self.cursor, self.title_line(), self.palette
        focus = palette.up if self.has_focus else None
        if cursor is None or self.waiting(cursor):
            waiting = "Reading…" if cursor is None else self.waiting(cursor)
            return framed(title, [], [hint(waiting, palette, width - 2)], width, height, focus or palette.rule)
        lines, foot = self._visible(cursor, width - 2, height - 2), self.foot(cursor)
        colour = focus or self.border_colour(cursor)
        above, below = self._scrolled > 0, self._has_more
        if self.from_end:
            above, below = below, above
        arrows = ("↑" if above else "") + ("↓" if below else "")
        if arrows:
            foot = apart(foot, [span(f" {arrows} more ", palette.faint)], width - 3, "─", ink(colour))
        return framed(title, self.note(cursor), lines, width, height, colour, foot=foot)


class Panel(FramedPanel[Cursor]):
    """Draws one episode at one turn. `side` says which, where a screen compares two."""

    needs_a_turn = True  # it has nothing to show until one is complete

    def __init__(self, title: str, side: int = 0) -> None:
        super().__init__(title)
        self.side, self.gutter_width = side, 7

    def waiting(self, cursor: Cursor) -> str:
        empty = self.needs_a_turn and not cursor.turn
        return f"No {cursor.episode.description.turn_word} is complete yet." if empty else ""


class DetailPanel(Panel):
    """Draws what its screen has read at the cursor, so a move of the cursor alone changes nothing in it."""

    def show(self, cursor: Cursor | None) -> None:
        if bool(cursor and cursor.turn) != bool(self.cursor and self.cursor.turn):
            self.redraw()
        self.cursor = cursor


@dataclass
class SeekRequested(Message):
    turn: int
    agent: int | None = None
    opened: bool = False


@dataclass
class ZoomRequested(Message):
    factor: float


def column_turns(first: int, last: int, cells: int) -> Array:
    """The turn that each column shows."""
    turns: Array = first + ((np.arange(cells) + 0.5) * (last - first + 1) / cells).astype(int)
    return turns


def turn_column(turn: int, first: int, last: int, cells: int) -> int:
    """Return which of `cells` columns shows a turn, when they span the turns from `first` to `last`."""
    return int((turn - first + 0.5) * cells / (last - first + 1))


class TimePanel(Panel):
    """Each turn of the window has an equal share of the width right of the gutter."""

    scrolls = False

    def foot(self, cursor: Cursor) -> Line:
        return axis(cursor, cursor.window, self.gutter_width, self.size.width - 2, self.palette)

    def seek_request(self, cursor: Cursor, event: MouseEvent) -> SeekRequested:
        """Return the message that seeks to the turn under the mouse."""
        first, last = cursor.window
        across = (event.x - 1 - self.gutter_width + 0.5) / max(1, self.size.width - 2 - self.gutter_width)
        return SeekRequested(min(max(first + int(across * (last - first + 1)), first), last))

    def scrubs_from(self, event: MouseDown) -> bool:
        """Return whether a drag from here moves the cursor. From the title or the labels, it selects text."""
        return event.y > 0 and event.x > self.gutter_width

    def on_mouse_down(self, event: MouseDown) -> None:
        if self.cursor and self.scrubs_from(event):
            self.screen.clear_selection()
            self.capture_mouse()
            self.post_message(self.seek_request(self.cursor, event))

    def on_mouse_move(self, event: MouseMove) -> None:
        if self.cursor and self.app.mouse_captured is self:
            self.post_message(SeekRequested(self.seek_request(self.cursor, event).turn))

    def on_mouse_up(self, event: MouseUp) -> None:
        self.release_mouse()

    def move(self, rows: int) -> None:
        self.post_message(ZoomRequested(0.7 if rows < 0 else 1 / 0.7))
