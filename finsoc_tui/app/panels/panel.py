"""What all panels share: a titled frame, a cursor, and a time axis that the mouse can scrub."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rich.segment import Segment
from textual.events import MouseDown, MouseEvent, MouseMove, MouseScrollDown, MouseScrollUp, MouseUp
from textual.message import Message

from finsoc_engine.arrays import Array
from finsoc_replays.output.pages import Note
from finsoc_tui.app.playback.episode_state import Cursor
from finsoc_tui.app.widgets.canvas import Canvas
from finsoc_tui.drawing.cells import Line, apart, clipped, length, span, wrapped
from finsoc_tui.drawing.chart import turn_labels
from finsoc_tui.drawing.page import tone
from finsoc_tui.drawing.palette import Palette, ink


def framed(
    title: Line, note: Line, lines: list[Line], width: int, height: int, colour: str, foot: Line | None = None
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


def axis(first: int, last: int, gutter: int, width: int, palette: Palette) -> Line:
    """Turn numbers for a bottom border."""
    pieces = re.split(r"( ?\d+ ?)", " " * gutter + turn_labels(first, last, max(2, width - gutter)))
    return [span(piece, palette.faint) if piece.strip() else span("─" * len(piece), palette.rule) for piece in pieces]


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


class Panel(Canvas):
    """Draws one episode at one turn. `side` says which, where a screen compares two."""

    DEFAULT_CSS = "Panel { position: absolute; }"

    def __init__(self, title: str, side: int = 0) -> None:
        super().__init__()
        self.title, self.side, self.key = title, side, ""
        self.gutter_width = 7
        self.cursor: Cursor | None = None

    def show(self, cursor: Cursor | None) -> None:
        """Draw for this cursor from now on. None leaves the panel empty."""
        if cursor != self.cursor:
            self.cursor = cursor
            self.redraw()

    def content(self, cursor: Cursor, width: int, height: int) -> list[Line]:
        """Return the lines inside the frame. Each panel overrides this."""
        raise NotImplementedError

    def note(self, cursor: Cursor) -> Line:
        """Return what the top border shows after the title."""
        return []

    def foot(self, cursor: Cursor) -> Line:
        """Return what the bottom border shows."""
        return []

    def border_colour(self, cursor: Cursor) -> str:
        return self.palette.rule

    def title_line(self) -> Line:
        """Return the title, after the key that maximises the panel."""
        return [*([span(f"{self.key} ", self.palette.up)] if self.key else []), span(self.title, bold=True)]

    def draw(self, width: int, height: int) -> list[Line]:
        if width < 8 or height < 3:
            return []
        cursor, title = self.cursor, self.title_line()
        if cursor is None or not cursor.turn:
            waiting = "Reading…" if cursor is None else f"No {cursor.episode.description.turn_word} is complete yet."
            return framed(title, [], [hint(waiting, self.palette, width - 2)], width, height, self.palette.rule)
        lines = self.content(cursor, width - 2, height - 2)
        return framed(title, self.note(cursor), lines, width, height, self.border_colour(cursor), self.foot(cursor))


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

    def foot(self, cursor: Cursor) -> Line:
        return axis(*cursor.window, self.gutter_width, self.size.width - 2, self.palette)

    def seek_request(self, cursor: Cursor, event: MouseEvent) -> SeekRequested:
        """Return the message that seeks to the turn under the mouse."""
        first, last = cursor.window
        across = (event.x - 1 - self.gutter_width + 0.5) / max(1, self.size.width - 2 - self.gutter_width)
        return SeekRequested(min(max(first + int(across * (last - first + 1)), first), last))

    def on_mouse_down(self, event: MouseDown) -> None:
        if self.cursor:
            self.capture_mouse()
            self.post_message(self.seek_request(self.cursor, event))

    def on_mouse_move(self, event: MouseMove) -> None:
        if self.cursor and self.app.mouse_captured is self:
            self.post_message(SeekRequested(self.seek_request(self.cursor, event).turn))

    def on_mouse_up(self, event: MouseUp) -> None:
        self.release_mouse()

    def on_mouse_scroll_up(self, event: MouseScrollUp) -> None:
        self.post_message(ZoomRequested(0.7))

    def on_mouse_scroll_down(self, event: MouseScrollDown) -> None:
        self.post_message(ZoomRequested(1 / 0.7))
