"""The screen that shows two episodes side by side, on one cursor."""

import asyncio
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.geometry import Size

from finsoc_replays.output.pages import Page
from finsoc_replays.queries.comparison import Comparison, compare_episodes, outcome_sentence, setup_sentence
from finsoc_replays.queries.episode import Episode, deciders
from finsoc_tui.app.base_app import EpisodeRef
from finsoc_tui.app.panels.agents import AgentsPanel
from finsoc_tui.app.panels.alarms import AlarmsPanel
from finsoc_tui.app.panels.charts import OPINION, ChartPanel
from finsoc_tui.app.panels.decision import DecisionPanel
from finsoc_tui.app.panels.layout import PanelLayout, Places, across, stacked
from finsoc_tui.app.panels.panel import Panel
from finsoc_tui.app.playback.episode_state import EpisodeState
from finsoc_tui.app.playback.playhead import Playhead
from finsoc_tui.app.playback.reader_thread import RunReaderThread
from finsoc_tui.app.screens.episode_player import EpisodePlayerScreen
from finsoc_tui.app.widgets.columns import verdict_cell
from finsoc_tui.drawing.cells import Line, apart, clipped, span


class CompareScreen(EpisodePlayerScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("d", "divergence", "where they part", tooltip="Jump to the first turn in which they differ"),
        Binding("w,r", "differences", "differences", tooltip="Every difference in set-up and outcome, with intervals"),
        Binding("s", "side", "side", tooltip="Switch the side whose decision Enter opens"),
    ]
    FOOTER_KEYS = "space right d w a down enter s"

    def __init__(self, a: EpisodeRef, b: EpisodeRef, playhead: Playhead | None = None) -> None:
        super().__init__([EpisodeState(RunReaderThread(run), number) for run, number in (a, b)], playhead or Playhead())
        self._comparison: Comparison | None = None
        self._page = Page("")
        self._columns: list[list[Panel]] = []
        for side, (run, number) in enumerate((a, b)):
            charts = (chart for chart in run.manifest.cell_of(number).description.charts if chart.kind == "lines")
            self._columns.append(
                [
                    ChartPanel(next(charts, OPINION), side),
                    AgentsPanel("Agents", side),
                    AlarmsPanel("Alarms", side),
                    DecisionPanel("Decision", side),
                ]
            )
        self.panel_layout = PanelLayout(
            [panel for pair in zip(*self._columns, strict=True) for panel in pair], self._arrange
        )

    def on_mount(self) -> None:
        self.follow_calls(self.states[1].run)

    def _arrange(self, size: Size) -> Places:
        agents = min(deciders(self.description) + 2, size.height * 3 // 8)
        alarms, decision = (0, 0) if size.height < 14 else (4, 0) if size.height < 30 else (7, 5)
        heights = (size.height - agents - alarms - decision, agents, alarms, decision)
        places: Places = {}
        for area, column in zip(across(size.region, 1, 1), self._columns, strict=True):
            places |= stacked(area, list(zip(column, heights, strict=True)))
        return places

    def titles(self) -> list[str]:
        players = dict.fromkeys(
            state.run.manifest.cell_of(state.number).description.policy_label for state in self.states
        )
        return ["Compare", self.description.title, f"{' and '.join(players)} agents"]

    def loaded(self, state: EpisodeState) -> None:
        if len(cursors := self.cursors()) == 2:
            self.spawn(partial(self._compare, *(cursor.episode for cursor in cursors)), "compare")

    async def _compare(self, a: Episode, b: Episode) -> None:
        first, second = (state.source.read_now for state in self.states)
        self._comparison, self._page = await asyncio.to_thread(compare_episodes, a, b, first, second)
        self.divergence = self._comparison.parting_turn
        self.moved()

    def caption_height(self, roomy: bool) -> int:
        return 4

    def names(self, width: int) -> Line:
        """Above each column: which episode it is, and how it ended."""
        line, palette = [], self.palette
        for side, (state, area) in enumerate(zip(self.states, across(Size(width, 1).region, 1, 1), strict=True)):
            letter = span(
                f" {'AB'[side]} ", palette.background, palette.up if side == self.side else palette.faint, True
            )
            episode = f" · episode {state.number}" if state.run.manifest.episodes > 1 else ""
            ending: Line = []
            if (cursor := self.cursor(side)) and cursor.episode.outcome and cursor.known == cursor.episode.turns:
                ending = verdict_cell(f"{cursor.episode.verdict} ", cursor.episode.success, palette)
            name = [span(" "), letter, span(f" {state.run.manifest.name}", bold=True), span(episode, palette.faint)]
            line += apart(name, [span(" "), *(ending if self.description.verdicts else [])], area.width)
        return line

    def draw_caption(self, width: int, height: int) -> list[Line]:
        sentences = ["Comparing…"]
        if comparison := self._comparison:
            sentences = [setup_sentence(comparison), comparison.parting, outcome_sentence(comparison)]
        lines = [clipped([span(f" {sentence}")], width) for sentence in sentences]
        return [*(lines + [[]] * height)[: height - 1], self.names(width)]

    def action_divergence(self) -> None:
        if self.divergence:
            self.go_to(self.divergence)
        elif self._comparison:
            self.finsoc.notify_user(self._comparison.parting)

    def action_side(self) -> None:
        self.side = 1 - self.side
        self.moved()

    def action_differences(self) -> None:
        if self._comparison:
            self.open_page("Compare", lambda: self._page)
