"""The sections of a result, with a cursor on their rows. Only the lines in sight are drawn."""

import asyncio
from dataclasses import dataclass
from typing import ClassVar

from rich.segment import Segment
from textual.binding import Binding, BindingType
from textual.events import Click
from textual.message import Message

from finsoc_replays.output.pages import EpisodeLink, Page
from finsoc_tui.app.panels.panel import framed
from finsoc_tui.app.panels.result_layout import FRAME, CursorStop, Section, cursor_stops, lay_out
from finsoc_tui.app.widgets.page_view import PageView
from finsoc_tui.drawing.cells import Line, length, plain, span
from finsoc_tui.drawing.palette import Palette, ink

NARROWEST = 30


@dataclass
class EpisodesRequested(Message):
    link: EpisodeLink


class ResultView(PageView, inherit_bindings=False):
    """Shows a page as framed sections. The one that holds the cursor has the focus."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "open", tooltip="Open the episodes of this cell, or this event"),
        Binding("down,j", "step(1)", "row", key_display="↑↓", tooltip="The row below"),
        Binding("up,k", "step(-1)", show=False, tooltip="The row above"),
        Binding("tab,right,l", "cycle(1)", "panel", tooltip="The next panel"),
        Binding("shift+tab,left,h", "cycle(-1)", show=False, tooltip="The previous panel"),
        Binding("pagedown,space", "leap(1)", show=False),
        Binding("pageup", "leap(-1)", show=False),
        Binding("home", f"leap({-(10**6)})", show=False),
        Binding("end", f"leap({10**6})", show=False),
        Binding("y", "screen.copy", "copy"),
    ]
    BORDER = 2

    def __init__(self, waiting: str) -> None:
        super().__init__(waiting)
        self._sections: list[Section] = []
        self._stops: list[CursorStop] = []
        self.cursor: CursorStop | None = None

    async def lay_out(self, page: Page, width: int, palette: Palette) -> None:
        sections = await asyncio.to_thread(lay_out, page, max(NARROWEST, width - 1), palette)
        stops, old = cursor_stops(sections), self.cursor
        if old:
            number = self._sections.index(old.section)
            wanted = (stop for stop in stops if [stop.section] == sections[number : number + 1] and stop.row == old.row)
        else:
            wanted = (stop for stop in stops if stop.link and stop.lines.stop < self.size.height - 1)
        self._sections, self._stops = sections, stops
        self.line_count = max((section.top + section.height for section in sections), default=0)
        self._select(next(wanted, stops[0] if stops else None), scroll=bool(old))  # at first, the findings show

    def _select(self, stop: CursorStop | None, scroll: bool = True) -> None:
        if stop and scroll:
            section, height = stop.section, self.size.height
            # Scroll to show the whole section if it fits, or else the stop's lines and the heading.
            first = stop.lines.start - (section.heading_lines + 1 if stop.row is not None else 0)
            last = stop.lines.stop + 1
            if section.height <= height:
                first, last = section.top, section.top + section.height
            self.top = min(max(self.top, last - height), first)
        self.cursor = stop
        self.move(0)
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "open" or bool(self.cursor and self.cursor.link)

    def action_open(self) -> None:
        if self.cursor and self.cursor.link:
            self.post_message(EpisodesRequested(self.cursor.link))

    def action_step(self, direction: int) -> None:
        """Move to the next (1) or previous (-1) row. Text in between that is out of sight scrolls by first."""
        if not self.cursor:
            return
        section, place, height = self.cursor.section, self._stops.index(self.cursor) + direction, self.size.height
        target = self._stops[place] if 0 <= place < len(self._stops) else None
        cut_off = section.top + section.height > self.top + height if direction > 0 else section.top < self.top
        if not target or (cut_off and section.height > height and target.section is not section):
            self.move(direction)
        else:
            self._select(target)

    def action_leap(self, screens: int) -> None:
        """Scroll, and take the cursor along, in its own column where it can."""
        if cursor := self.cursor:
            self.move(rows := screens * (self.size.height - 4))
            column = [stop for stop in self._stops if stop.section.covers(cursor.section.left)]
            self._select(min(column, key=lambda stop: stop.distance(cursor.lines.start + rows)))

    def action_cycle(self, step: int) -> None:
        """Move the cursor to the next (1) or the previous (-1) section."""
        if self.cursor:
            section = self._sections[(self._sections.index(self.cursor.section) + step) % len(self._sections)]
            self._select(next(stop for stop in self._stops if stop.section is section))

    def whole_text(self) -> str:
        """Return the title and the whole text of the section that has the focus."""
        if not self.cursor:
            return ""
        lines = (plain(line) for _, line in self.cursor.section.lines)
        return "\n".join([self.cursor.section.title, *lines])

    def on_click(self, event: Click) -> None:
        line = self.top + event.y
        column = (stop for stop in self._stops if stop.section.covers(event.x))
        if clicked := [stop for stop in column if 0 <= line - stop.section.top < stop.section.height]:
            self._select(min(clicked, key=lambda stop: stop.distance(line)), scroll=False)
            if event.chain == 2:
                self.action_open()

    def lines_in_sight(self, height: int) -> list[Line]:
        lines: list[Line] = [[] for _ in range(height)]
        for section in sorted(self._sections, key=lambda section: section.left):
            first, last = max(section.top, self.top), min(section.top + section.height, self.top + height)
            for line, drawn in zip(lines[first - self.top :], self._framed(section, first, last), strict=False):
                line += [span(" " * (section.left - length(line))), *drawn]
        return lines

    def _framed(self, section: Section, first: int, last: int) -> list[Line]:
        """The section's part of the page's lines from `first` up to `last`."""
        if first >= last:
            return []
        palette = self.palette
        cursor = self.cursor if self.cursor and self.cursor.section is section else None
        hidden = first - section.top
        keeps_heading = section.height > self.size.height and 0 < 3 * section.heading_lines < self.size.height
        pinned = hidden > 0 and keeps_heading and last - first > section.heading_lines + 1
        places = list(range(max(0, hidden - 1), min(last - section.top - 1, section.height - 2)))
        if pinned:
            places[: section.heading_lines + 1] = range(section.heading_lines)
        inner = []
        for place in places:
            row, line = section.lines[place] if place < len(section.lines) else (None, [])
            chosen = cursor and row is not None and section.top + 1 + place in cursor.lines
            sign = "▸ " if cursor and chosen and section.top + 1 + place == cursor.lines.start else "  "
            line = Segment.adjust_line_length([span(sign, palette.up), *line], section.width - FRAME + 3, ink())
            inner.append(list(Segment.apply_style(line, post_style=ink(on=palette.cursor))) if chosen else line)
        note = [span("⏎ opens a row", palette.faint)] if any(section.links[:1]) else []
        title = [span(section.title, palette.up if cursor else None, bold=True)]
        frame = framed(title, note, inner, section.width, len(inner) + 2, palette.up if cursor else palette.rule)
        if hidden and not pinned:
            frame = frame[1:]  # the top border has scrolled out of sight
        return frame[: last - first]
