"""The alarms raised so far, newest first."""

from rich.segment import Segment
from rich.text import Text

from finsoc_tui.app.panels.panel import Cursor, Panel
from finsoc_tui.text import one_line


class AlarmsPanel(Panel):
    def draw(self, cursor: Cursor, width: int, height: int) -> list[list[Segment]]:
        lines = []
        for alarm in cursor.episode.alarms(cursor.turn)[::-1][:height]:
            heading = (f"{alarm.level} {one_line(alarm.kind)}", self.palette.level(alarm.level))
            lines += self.wrapped(
                Text.assemble(heading, f" {alarm.turn}–{alarm.end_turn or ''} ", one_line(alarm.message)),
                width,
            )
        return lines or self.wrapped(Text("None so far.", self.palette.faint), width)
