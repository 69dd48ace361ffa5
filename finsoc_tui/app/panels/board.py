"""The panels of a team's board: its assets, the evidence on the chosen one, and how each agent is doing."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan
from typing import ClassVar

from rich.cells import cell_len
from textual.binding import Binding, BindingType
from textual.events import Click
from textual.message import Message

from finsoc_replays.output.pages import Note, counted
from finsoc_replays.queries.alarm_timeline import Alarm
from finsoc_replays.queries.board.evidence import holders, missing_cause, percent, row_alarms, side_notes
from finsoc_replays.queries.board.rows import TEAM, AgentStatus, Board, BoardRow
from finsoc_replays.store.alarm_state import AlarmState
from finsoc_tui.app.panels.alarms import alarm_heading
from finsoc_tui.app.panels.panel import MAX_COPIED_LINES, DetailPanel, hint, note_lines
from finsoc_tui.app.playback.episode_state import Cursor
from finsoc_tui.app.widgets.board_columns import board_columns
from finsoc_tui.app.widgets.virtual_table import row_lines
from finsoc_tui.drawing.cells import Line, clipped, fitted, joined, packed, plain, span
from finsoc_tui.drawing.palette import LEVEL_SIGNS

SILENT_TURNS = 3  # an agent is shown as silent after this many turns


@dataclass(frozen=True)
class BoardView:
    """A board, and what the user has chosen on it. Its panels draw from this alone."""

    board: Board
    asset: int
    alarm_id: str | None  # of the alarm that was jumped to
    muted: AlarmState
    unjudged: Sequence[Note]
    unjudged_kinds: Sequence[str]

    @property
    def row(self) -> BoardRow:
        return self.board.row(self.asset)

    @property
    def alarms(self) -> list[Alarm]:
        """The chosen row's alarms. The one that the user jumped to comes first."""
        return sorted(row_alarms(self.board, self.row), key=lambda alarm: alarm.id != self.alarm_id)


@dataclass
class AssetChosen(Message):
    asset: int


class BoardPanel(DetailPanel):
    """Draws the view that its screen passes to `show_view`, since reading a board takes queries."""

    view: BoardView | None = None

    def show_view(self, view: BoardView) -> None:
        """Draw this view from now on."""
        if view != self.view:
            self.view = view
            self.redraw()

    def content(self, cursor: Cursor, width: int, height: int) -> list[Line]:
        return self.lines(self.view, width, height) if self.view else [hint("Reading…", self.palette, width)]

    def lines(self, view: BoardView, width: int, height: int) -> list[Line]:
        """Return the lines inside the frame. Each panel overrides this."""
        raise NotImplementedError


class AssetsPanel(BoardPanel):
    """The whole team's row, and below it a row for each asset. The chosen one stays in sight."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)", "asset", key_display="↑↓", tooltip="The asset below"),
        Binding("enter", "screen.narrative", show=False),
    ]
    scrolls = False
    _top = 0

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return bool(self.cursor and self.cursor.episode.description.assets)

    def _shown(self, view: BoardView, rows: int) -> list[int]:
        order = view.board.order
        place = self._top if view.asset == TEAM else order.index(view.asset)
        self._top = max(0, min(max(self._top, place - rows + 2), place, len(order) - rows + 1))
        return [TEAM, *order[self._top : self._top + rows - 1]]

    def _table(self, view: BoardView, assets: list[int], width: int) -> list[Line]:
        rows, columns = [view.board.row(asset) for asset in assets], board_columns(view.board, self.palette, width)
        return row_lines(columns, rows, assets.index(view.asset), width, self.palette, gap=1 if width < 100 else 2)

    def lines(self, view: BoardView, width: int, height: int) -> list[Line]:
        return self._table(view, self._shown(view, max(2, height - 1)), width)

    def whole_text(self) -> str:
        if not self.view:
            return ""
        assets = dict.fromkeys([TEAM, *self.view.board.order[:MAX_COPIED_LINES], self.view.asset])
        return "\n".join(map(plain, self._table(self.view, list(assets), max(120, self.size.width))))

    def note(self, cursor: Cursor) -> Line:
        if not self.view or len(self.view.board.order) <= 1:
            return []
        order = self.view.board.order
        place = "" if self.view.asset == TEAM else f"{order.index(self.view.asset) + 1:,} of "
        return [span(f"{place}{len(order):,}, the most worrying first", self.palette.faint)]

    def foot(self, cursor: Cursor) -> Line:
        if not self.view:
            return []
        palette, held = self.palette, self.view.board.has_holdings
        words = ("long", "short") if held else cursor.episode.description.stances[::-2]
        meaning = "with a main holding in it" if held else "on the fuller side"
        key = [span(" ▲ ", palette.up), span(words[0], palette.faint), span("  ▼ ", palette.down)]
        return [span("─", palette.rule), *key, span(f"{words[1]}  crowding: agents {meaning} ", palette.faint)]

    def move(self, rows: int) -> None:
        if self.view:
            assets = [TEAM, *self.view.board.order]
            self.post_message(AssetChosen(assets[min(max(assets.index(self.view.asset) + rows, 0), len(assets) - 1)]))

    def on_click(self, event: Click) -> None:
        shown = self._shown(self.view, max(2, self.size.height - 3)) if self.view else []
        row = event.y - 2  # below the border and the titles
        if 0 <= row < len(shown):
            self.post_message(AssetChosen(shown[row]))


class EvidencePanel(BoardPanel):
    """Why the chosen row stands where it does: its standing alarms, who is on which side, and its earlier alarms."""

    def show_view(self, view: BoardView) -> None:
        if self.view and (view.asset, view.alarm_id) != (self.view.asset, self.view.alarm_id):
            self._scrolled = 0
        self.title = f"Why · {view.row.name}"
        super().show_view(view)

    def border_colour(self, cursor: Cursor) -> str:
        alarm = self.view.row.standing_alarm if self.view else None
        return self.palette.level(alarm.level) if alarm and alarm.level != "watch" else self.palette.rule

    def _alarm_lines(self, view: BoardView, alarm: Alarm, width: int, height: int) -> list[Line]:
        whose = alarm.agent or ("whole team" if alarm.asset is None and view.asset != TEAM else None)
        notes = [Note(alarm.explanation, "plain" if alarm.end_turn is None else "faint")]
        if alarm.end_turn is None and alarm.id in view.muted.acknowledged:
            notes.insert(0, Note("✓ Acknowledged.", "code"))
        if alarm.end_turn is None and (until := view.muted.silenced.get(alarm.kind)):
            notes.insert(0, Note(f"Silenced until {until:%d %b %H:%M} UTC.", "code"))
        return alarm_heading(alarm, whose, self.palette, width) + note_lines(notes, self.palette, width, height)

    def _holder_lines(self, view: BoardView, width: int, height: int) -> list[Line]:
        palette, shares = self.palette, holders(view.board, view.row)[:height]
        room = min(max((cell_len(name) for name, _ in shares), default=0), width // 2)
        lines = [hint("Share of each one's portfolio", palette, width)] if shares else []
        for name, share in shares:
            sign, colour = ("▲", palette.up) if share > 0 else ("▼", palette.down)
            bar = span(f" {sign} " + "━" * round((width - room - 11) * abs(share)), colour)
            lines.append([span(f" {fitted(name, room)} {percent(abs(share)):>4}"), bar])
        return lines

    def lines(self, view: BoardView, width: int, height: int) -> list[Line]:
        alarms = view.alarms
        notes = side_notes(view.board, view.row) + missing_cause(view.row, alarms)
        sides = note_lines(notes, self.palette, width, height) + self._holder_lines(view, width, height)
        parts = [self._alarm_lines(view, alarm, width, height) for alarm in alarms[:height]]
        # The sides come after the row's own standing alarms or, if it has none, after its last one with a cause.
        leading = [alarm for alarm in alarms if alarm.end_turn is None and (view.asset == TEAM or alarm.asset)]
        if not leading and alarms and alarms[0].cause:
            leading = alarms[:1]
        parts.insert(len(leading), sides)
        gap: list[Line] = [[]] if self.size.height > 10 else []
        return [line for part in parts for line in (*gap, *part)][len(gap) :]


class TeamPanel(BoardPanel):
    """How each agent is doing, those in trouble first, and what the monitor cannot judge."""

    def _status(self, agent: AgentStatus) -> Line:
        palette, alarm = self.palette, agent.alarm
        if alarm:
            sign = span(f"{LEVEL_SIGNS[alarm.level]} ", palette.level(alarm.level))
        else:
            sign = span("! ", palette.caution) if agent.failed else span("● ", palette.third)
        parts = [[sign, span(agent.name)]]
        if alarm:
            parts.append([span(alarm.kind, palette.level(alarm.level), bold=True)])
        if agent.failed:
            parts.append([span(f"failed {agent.failed:,} of {agent.turns:,}", palette.caution)])
        if agent.silent >= SILENT_TURNS:
            parts.append([span(f"silent {agent.silent:,} turns", palette.caution)])
        if not isnan(agent.gain):
            parts.append([span(f"{agent.gain:+z.1%}", palette.down if agent.gain < 0 else palette.up)])
        if len(parts) == 1 and self.size.width > 60:
            about = f"{percent(agent.largest[1])} {agent.largest[0]}" if agent.largest else counted(agent.turns, "turn")
            parts.append([span(about, palette.faint)])
        return joined(parts, " ")

    def note(self, cursor: Cursor) -> Line:
        if not self.view:
            return []
        agents = self.view.board.agents
        troubled = sum(bool(agent.alarm or agent.failed or agent.silent >= SILENT_TURNS) for agent in agents)
        if troubled:
            return [span(f"{troubled:,} of {len(agents):,} with lapses", self.palette.caution)]
        return [span(f"{len(agents):,}, none with lapses", self.palette.faint)]

    def foot(self, cursor: Cursor) -> Line:
        if not (self.view and self.view.unjudged_kinds):
            return []
        return [
            span("─", self.palette.rule),
            span(f" unjudged: {', '.join(self.view.unjudged_kinds)} ", self.palette.caution),
        ]

    def lines(self, view: BoardView, width: int, height: int) -> list[Line]:
        statuses = packed([self._status(agent) for agent in view.board.agents[: height * width // 12]], width - 1)
        urgent = [note for note in view.unjudged if note.tone == "caution"]
        rest = [note for note in view.unjudged if note.tone != "caution"]
        return [
            *note_lines(urgent, self.palette, width, height),
            *(clipped([span(" "), *line], width) for line in statuses),
            *note_lines(rest, self.palette, width, height),
        ]
