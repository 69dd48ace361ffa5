"""The panels that are read: alarms, the story so far, messages and an agent's reasoning."""

from collections.abc import Sequence

from rich.segment import Segment

from finsoc_engine.monitor import LEVELS
from finsoc_replays.output.pages import Note
from finsoc_replays.queries.narrative import NarrativeEvent
from finsoc_tui.app.panels.panel import Panel, hint
from finsoc_tui.app.playback.episode_state import Cursor
from finsoc_tui.drawing.cells import Line, apart, clipped, span, wrapped
from finsoc_tui.drawing.page import tone
from finsoc_tui.drawing.palette import LEVEL_SIGNS, Palette


def note_lines(notes: Sequence[Note], palette: Palette, width: int, height: int) -> list[Line]:
    lines: list[Line] = []
    for note in notes:
        if len(lines) < height:
            lines += [
                [Segment(f" {one}", tone(note, palette))] for one in wrapped(note.text, width - 2, height - len(lines))
            ]
    return lines


def sort_sign(sort: str, palette: Palette) -> tuple[str, str]:
    """The sign and colour for a level of alarm, or for another sort of beat."""
    if sort in LEVEL_SIGNS:
        return LEVEL_SIGNS[sort], palette.level(sort)
    signs = {"landmark": ("◆", palette.fourth), "exit": ("✕", palette.danger), "commitment": ("■", palette.third)}
    return signs.get(sort, ("□", palette.third))


def event_line(event: NarrativeEvent, palette: Palette, colour: str | None = None) -> Line:
    return [span(*sort_sign(event.level or event.sort, palette)), span(f" {event.text}", colour)]


class AlarmsPanel(Panel):
    """Standing alarms first, the gravest on top; then those that have ended."""

    unjudged: Sequence[Note] = ()  # so that no alarm is not taken for no danger
    blind: str | None = None  # why a live log cannot be judged at present

    def _level(self, cursor: Cursor) -> str | None:
        level = cursor.episode.alarm_levels[cursor.turn - 1]
        return LEVELS[level] if level else None

    def border_colour(self, cursor: Cursor) -> str:
        level = self._level(cursor)
        return self.palette.level(level) if level in ("warning", "critical") else self.palette.rule

    def note(self, cursor: Cursor) -> Line:
        standing, raised = cursor.episode.alarm_timeline.counts(cursor.turn)
        return [span(f"{standing:,} of {raised:,} standing", self.palette.faint)] if raised else []

    def content(self, cursor: Cursor, width: int, height: int) -> list[Line]:
        palette, lines = self.palette, list[Line]()
        if self.blind and cursor.turn == cursor.episode.turns:
            lines = note_lines([Note(f"Blind: {self.blind}.", "caution")], palette, width, height)
        for alarm in cursor.episode.alarm_timeline.most_severe(cursor.turn, (height + 1) // 2):
            standing, colour = alarm.end_turn is None, palette.level(alarm.level)
            name = [
                span(f" {LEVEL_SIGNS[alarm.level]} {alarm.level} ", colour, bold=standing),
                span(alarm.kind + (f" · {alarm.asset}" if alarm.asset else ""), bold=standing),
            ]
            until = "" if alarm.end_turn in (None, alarm.turn) else f"–{alarm.end_turn}"
            when = f"{'from ' * standing}{alarm.turn}{until}"
            lines.append(apart(name, [span(f" {when} ", palette.faint)], width))
            lines += note_lines(
                [Note(alarm.message, "plain" if standing else "faint")], palette, width, height - len(lines)
            )
        quiet = "None." if cursor.turn == cursor.episode.turns and cursor.episode.outcome else "None so far."
        return lines or note_lines([Note(quiet, "faint"), *self.unjudged], palette, width, height)


class StoryPanel(Panel):
    """What has happened up to the cursor, and the whole account once it reaches the end."""

    def content(self, cursor: Cursor, width: int, height: int) -> list[Line]:
        palette, told = self.palette, cursor.reading.account
        ending: list[Line] = []
        if cursor.episode.outcome and cursor.turn == cursor.episode.turns:
            ending = note_lines([Note(told.happened, "strong"), Note(told.turned)], palette, width, height)
        room, digits = max(0, height - len(ending) - bool(ending)), len(str(cursor.episode.turns))
        lines = [
            clipped(
                [
                    span(f" {event.turn:>{digits}} ", palette.faint),
                    *event_line(event, palette, None if event.turn == cursor.turn else palette.faint),
                ],
                width,
            )
            for event in told.recent(cursor.turn, room)
        ]
        return lines + [[]] * bool(lines and ending) + ending or [hint("Quiet so far.", palette, width)]


class MessagesPanel(Panel):
    def note(self, cursor: Cursor) -> Line:
        told = cursor.episode.latest_text(cursor.turn)
        return [span(f"{cursor.episode.description.turn_word} {told.turn}", self.palette.faint)] if told else []

    def content(self, cursor: Cursor, width: int, height: int) -> list[Line]:
        told = cursor.episode.latest_text(cursor.turn)
        if told is None or not told.text:
            return [hint("None so far.", self.palette, width)]
        lines = [
            [span("   " if place else " › ", self.palette.fourth), span(line)]
            for item in told.text.split("\n")[:height]
            for place, line in enumerate(wrapped(item, width - 4, height))
        ]
        if len(lines) > height > 1 and self.key:
            lines[height - 1] = hint(f"  … press {self.key} for all", self.palette, width)
        return lines


class DecisionPanel(Panel):
    """Its screen reads the text, and hands it over with the agent and turn that it belongs to."""

    _said: tuple[str, str, list[Note]] | None = None

    def say(self, cursor: Cursor, notes: list[Note]) -> None:
        player = ""
        if agents := cursor.episode.description.agents:
            self.title, seats = agents[cursor.agent]
            player = seats.model or f"{seats.kind} agent"
        if (said := (self.title, "" if player == self.title else player, notes)) != self._said:
            self._said = said
            self.redraw()

    def show(self, cursor: Cursor | None) -> None:
        if bool(cursor and cursor.turn) != bool(self.cursor and self.cursor.turn):
            self.redraw()
        self.cursor = cursor

    def note(self, cursor: Cursor) -> Line:
        return [span(self._said[1], self.palette.faint)] if self._said and self._said[1] else []

    def content(self, cursor: Cursor, width: int, height: int) -> list[Line]:
        return note_lines(self._said[2], self.palette, width, height) if self._said else []
