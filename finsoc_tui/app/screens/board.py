"""A team's board: the screen for a log, imported or live."""

import asyncio
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType

from finsoc_engine.monitor import LEVELS
from finsoc_replays import Run
from finsoc_replays.output.pages import Note, PageBlock, Table
from finsoc_replays.queries.alarm_coverage import judge
from finsoc_replays.queries.alarm_list import unjudged_notes
from finsoc_replays.queries.board.evidence import asset_page, finding
from finsoc_replays.queries.board.history import TeamHistory
from finsoc_replays.queries.board.rows import TEAM, Board, BoardRow
from finsoc_replays.queries.episode import Episode, Grid
from finsoc_replays.store import Reader
from finsoc_replays.store.alarm_state import AlarmState
from finsoc_tui.app.panels.board import AssetChosen, BoardPanel, BoardView
from finsoc_tui.app.panels.board_layout import BoardPanels
from finsoc_tui.app.panels.layout import PanelLayout
from finsoc_tui.app.playback.episode_state import EpisodeState
from finsoc_tui.app.playback.playhead import Playhead
from finsoc_tui.app.playback.reader_thread import POLL_SECONDS, RunReaderThread
from finsoc_tui.app.screens.episode import EpisodeScreen
from finsoc_tui.app.widgets.board_columns import board_columns
from finsoc_tui.app.widgets.picker import Picker
from finsoc_tui.drawing.cells import Line, apart, clipped, span

COLUMNS = (
    ("hold, trade, sides", "A sign for each agent, in the grid's order. Stances from an earlier turn are faint."),
    ("crowding", "Agents with a main holding on one side: 15% of a portfolio, and near its largest. Else, by stance."),
    ("weight", "The asset's mean share of the portfolios, less what is held short."),
    ("cause", "habit: they are usually alike. price: they follow it alike. unexplained: perhaps copying, or news."),
    ("─", "In the grid: the agent holds the asset, long in blue or short in orange, and did not trade it."),
)


@dataclass
class BoardState(EpisodeState):
    history: TeamHistory = field(default_factory=TeamHistory)

    def read_grid(self, reader: Reader, episode: Episode, turn: int, agent: int) -> Grid:
        return self.history.with_holdings(super().read_grid(reader, episode, turn, agent), reader, episode)


class BoardScreen(EpisodeScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("w", "narrative", "why", tooltip="Why? This row's alarms, and each agent's own reason"),
        Binding("s", "find_asset", "find asset", tooltip="Find an asset by its name"),
    ]
    FOOTER_KEYS = "down w a K S right tab space s u slash enter b"
    state: BoardState
    panels: BoardPanels

    def __init__(
        self, run: Run | RunReaderThread, playhead: Playhead | None = None, agent: int = 0, asset: int | None = None
    ) -> None:
        super().__init__(run, 0, playhead or Playhead(following=True), agent)
        self.board: Board | None = None
        self.state.asset, self._has_chosen = asset, asset is not None
        self._alarm_id: str | None = None
        self._rise = -1  # the timeline's index of the alarm that was last jumped to
        self._muted = AlarmState()
        self._unjudged: tuple[list[Note], list[str]] = [], []

    def new_state(self, source: RunReaderThread, episode: int) -> BoardState:
        return BoardState(source, episode)

    def build_panels(self) -> None:
        self.panels, self._charts = BoardPanels(self.description), self.description.charts
        self.panel_layout = PanelLayout(self.panels.all(), self.panels.arrange, self.panels.assets)

    def loaded(self, state: EpisodeState) -> None:
        """A live log gains agents, assets and charts as it grows."""
        if self.description.charts != self._charts:
            self.panel_layout.remove()
            self.build_panels()
            self.mount(self.panel_layout, before=self.timeline)
        super().loaded(state)

    @property
    def view(self) -> BoardView | None:
        """What the board's own panels draw, or None until a turn has been read."""
        if self.board is None or self.state.asset not in (None, *self.board.order):
            return None
        state = self.state
        notes, kinds = self._unjudged
        if state.source.writing and (blind := state.run.manifest.details.get("blind")):
            notes = [Note(f"Blind: {blind}.", "caution"), *notes]
        return BoardView(
            self.board, TEAM if state.asset is None else state.asset, self._alarm_id, self._muted, notes, kinds
        )

    def _show_board(self) -> None:
        if view := self.view:
            for panel in self.panel_layout.panels:
                if isinstance(panel, BoardPanel):
                    panel.show_view(view)
        self.caption.redraw()

    async def read_detail(self) -> None:
        if (cursor := self.cursor()) and cursor.turn:
            old = self.board
            # A finished log's board is the same for every asset. A live one may gain an alarm without a turn.
            is_current = old and (old.episode is cursor.episode or (old.episode.outcome and cursor.episode.outcome))
            if not (old and is_current and old.turn == cursor.turn):
                read = partial(Board, cursor.episode, history=self.state.history, turn=cursor.turn)
                self.board = await self.state.source.read(read)
                if not self._has_chosen and (old is None or self.playhead.following):
                    self._choose(self.board.most_worrying)
            self._show_board()
        await super().read_detail()

    async def poll(self) -> None:
        await self.read_unjudged()

    async def read_unjudged(self) -> None:
        """Look up what could not be judged, which scans the whole log."""

        def read(run: Run) -> tuple[list[Note], list[str]]:
            return unjudged_notes(run), [judgement.kind for judgement in judge(run) if judgement.reason]

        await self.state.source.read(lambda _: None)  # the episode is read first, and then the board
        while self.board is None and self.reading_detail:
            await asyncio.sleep(POLL_SECONDS)
        self._unjudged = await asyncio.to_thread(read, self.state.run)
        self._show_board()

    def feed_line(self, brief: bool) -> Line:
        """Return the feed's health, which an imported log does not have."""
        return []

    def draw_caption(self, width: int, height: int) -> list[Line]:
        """The finding and the feed's health. In a live log, also the answers of the open turn."""
        board, palette = self.board, self.palette
        news, *_ = super().draw_caption(width, 1) or [[]]
        feed = self.feed_line(width < 120)
        if board is None or any(bookmark.turn == board.turn for bookmark in self.state.bookmarks):
            return [apart(news, feed, width)]
        row = board.row(board.most_worrying)
        levels = [alarm.level for alarm in (row.standing_alarm, board.row(TEAM).standing_alarm) if alarm]
        colour = palette.level(max(levels, key=LEVELS.index)) if levels else None
        line = [span(f" {finding(board)}", colour, bold=bool(levels) or row.is_crowded)]
        return [clipped(line, width), apart(news, feed, width)] if height > 1 else [apart(line, feed, width)]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return len(self.description.assets) > 1 if action == "find_asset" else super().check_action(action, parameters)

    def help_blocks(self) -> list[PageBlock]:
        return [Table("The board", ("", ""), COLUMNS), *super().help_blocks()]

    def _choose(self, asset: int, alarm_id: str | None = None) -> None:
        self._alarm_id = alarm_id
        wanted = None if asset == TEAM else asset
        if wanted != self.state.asset:
            self.state.asset = wanted
            self.reread()
        self._show_board()
        self.heading.redraw()

    def on_asset_chosen(self, message: AssetChosen) -> None:
        self._has_chosen = True
        self._choose(message.asset)

    def action_alarm(self, direction: int) -> None:
        """Step through the alarms, of which a turn may have several. From the end, start with the chosen row's."""
        cursor = self.cursor()
        if not (cursor and cursor.episode.alarm_timeline):
            return super().action_alarm(direction)
        timeline, view = cursor.episode.alarm_timeline, self.view
        shown = view.row.alarm if view and self._alarm_id is None else None
        if shown and direction > 0 and cursor.turn == cursor.episode.turns:
            self._rise = shown.rise
        else:
            self._rise = timeline.next_rise(self._rise, cursor.turn, direction)
        self._has_chosen = True
        self._choose(int(timeline.assets[self._rise]), timeline[self._rise].id)
        return self.go_to(int(timeline.turns[self._rise]))

    def action_find_asset(self) -> None:
        if not (board := self.board):
            return

        async def find(words: str) -> list[BoardRow]:
            names = board.episode.description.assets
            return await asyncio.to_thread(
                lambda: [board.row(asset) for asset in board.order if words.casefold() in names[asset].casefold()]
            )

        def chosen(row: BoardRow | None) -> None:
            if row:
                self.on_asset_chosen(AssetChosen(row.asset))

        self.app.push_screen(Picker("Assets", "Type to filter.", partial(board_columns, board), find), chosen)

    def action_narrative(self) -> None:
        if view := self.view:
            self.open_page("Why", lambda: self.state.source.read_now(partial(asset_page, view.board, view.row)))
