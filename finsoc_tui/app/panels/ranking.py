"""The panel that ranks agents by their total for one kind of event."""

from rich.cells import cell_len

from finsoc_engine.description import EventKind
from finsoc_replays.output.pages import number
from finsoc_tui.app.panels.panel import Panel, hint
from finsoc_tui.app.playback.episode_state import Cursor
from finsoc_tui.drawing.cells import Line, apart, fitted, span


class RankingPanel(Panel):
    def __init__(self, kind: EventKind) -> None:
        super().__init__(kind.label.capitalize())
        self._kind = kind

    def content(self, cursor: Cursor, width: int, height: int) -> list[Line]:
        leaders, palette = cursor.episode.leaders(self._kind, cursor.turn)[:height], self.palette
        lines, room = [], min(max((cell_len(name) for name, _ in leaders), default=0) + 2, width // 2)
        for name, value in leaders:
            bar = "━" * round(max(0, width - room - 9) * max(0, value) / (leaders[0][1] or 1))
            left = [span(f" {fitted(name, room)}"), span(bar, palette.down)]
            lines.append(apart(left, [span(f" {number(value, 'count' if value % 1 == 0 else 'number')} ")], width))
        return lines or [hint("Nobody so far.", palette, width)]
