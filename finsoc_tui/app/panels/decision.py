"""The panel that shows the selected agent's decision and reasoning."""

from finsoc_replays.output.pages import Note
from finsoc_tui.app.panels.panel import DetailPanel, note_lines
from finsoc_tui.app.playback.episode_state import Cursor
from finsoc_tui.drawing.cells import Line, span


class DecisionPanel(DetailPanel):
    """Draws the notes that its screen passes to `show_notes`, since reading them takes a query."""

    _shown: tuple[str, str, list[Note]] | None = None

    def show_notes(self, cursor: Cursor, notes: list[Note]) -> None:
        """Show these notes under the name and model of the cursor's agent."""
        policy = ""
        if agents := cursor.episode.description.agents:
            self.title, seats = agents[cursor.agent]
            policy = seats.model or f"{seats.kind} agent"
        if (shown := (self.title, "" if policy == self.title else policy, notes)) != self._shown:
            self._shown, self._scrolled = shown, 0
            self.redraw()

    def note(self, cursor: Cursor) -> Line:
        return [span(self._shown[1], self.palette.faint)] if self._shown and self._shown[1] else []

    def content(self, cursor: Cursor, width: int, height: int) -> list[Line]:
        return note_lines(self._shown[2], self.palette, width, height) if self._shown else []
