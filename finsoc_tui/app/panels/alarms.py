"""The panel that lists an episode's alarms."""

from collections.abc import Sequence

from finsoc_engine.monitor import LEVELS
from finsoc_replays.output.pages import Note
from finsoc_tui.app.panels.panel import Panel, note_lines
from finsoc_tui.app.playback.episode_state import Cursor
from finsoc_tui.drawing.cells import Line, apart, clipped, length, span
from finsoc_tui.drawing.palette import LEVEL_SIGNS


class AlarmsPanel(Panel):
    """Lists active alarms first, the most severe on top, and then those that have ended."""

    unjudged: Sequence[Note] = ()  # so that no alarm is not taken for no danger
    blind: str | None = None  # why a live log cannot be judged at present

    def _level(self, cursor: Cursor) -> str | None:
        level = cursor.episode.alarm_levels[cursor.turn - 1]
        return LEVELS[level] if level else None

    def border_colour(self, cursor: Cursor) -> str:
        level = self._level(cursor)
        return self.palette.level(level) if level in ("warning", "critical") else self.palette.rule

    def note(self, cursor: Cursor) -> Line:
        active, raised = cursor.episode.alarm_timeline.counts(cursor.turn)
        return [span(f"{active:,} of {raised:,} standing", self.palette.faint)] if raised else []

    def content(self, cursor: Cursor, width: int, height: int) -> list[Line]:
        palette, lines = self.palette, list[Line]()
        if self.blind and cursor.turn == cursor.episode.turns:
            lines = note_lines([Note(f"Blind: {self.blind}.", "caution")], palette, width, height)
        for alarm in cursor.episode.alarm_timeline.most_severe(cursor.turn, (height + 1) // 2):
            active, colour = alarm.end_turn is None, palette.level(alarm.level)
            name = [
                span(f" {LEVEL_SIGNS[alarm.level]} {alarm.level} ", colour, bold=active),
                span(alarm.kind, bold=active),
            ]
            until = "" if alarm.end_turn in (None, alarm.turn) else f"–{alarm.end_turn}"
            when = [span(f" from {alarm.turn} " if active else f" {alarm.turn}{until} ", palette.faint)]
            details = " · ".join(filter(None, (alarm.asset, alarm.cause)))
            if details and length([*name, *when]) + len(details) + 3 > width:
                lines += [apart(name, when, width), clipped([span(f"   {details}", bold=active)], width)]
            else:
                lines.append(apart([*name, span(f" · {details}" if details else "", bold=active)], when, width))
            lines += note_lines(
                [Note(alarm.explanation if active else alarm.message, "plain" if active else "faint")],
                palette,
                width,
                height - len(lines),
            )
        quiet = "None." if cursor.turn == cursor.episode.turns and cursor.episode.outcome else "None so far."
        return lines[:height] or note_lines([Note(quiet, "faint"), *self.unjudged], palette, width, height)
