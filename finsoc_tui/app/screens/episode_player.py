"""The base of the screens that play one episode, or two side by side, in panels that share a cursor."""

from functools import partial
from typing import ClassVar

import numpy as np
from rich.cells import cell_len
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.events import Resize
from textual.geometry import Size

from finsoc_engine.arrays import Array
from finsoc_engine.description import Description
from finsoc_engine.monitor import SIGNALS
from finsoc_replays import Run
from finsoc_replays.output.pages import PageBlock, Table
from finsoc_replays.queries.decision import decision_notes, decision_page
from finsoc_replays.queries.episode import deciders
from finsoc_tui.app.panels.decision import DecisionPanel
from finsoc_tui.app.panels.layout import WIDE, PanelLayout
from finsoc_tui.app.panels.panel import SeekRequested, ZoomRequested
from finsoc_tui.app.panels.timeline import Timeline, marks
from finsoc_tui.app.playback.episode_state import Cursor, EpisodeState
from finsoc_tui.app.playback.playhead import Playhead
from finsoc_tui.app.screens.decision import DecisionScreen
from finsoc_tui.app.screens.playback import PlaybackScreen
from finsoc_tui.app.widgets.canvas import CallbackCanvas
from finsoc_tui.app.widgets.dialogs import InputModal
from finsoc_tui.drawing.cells import Line, span

SIGNS = (
    ("▲ · ▼", "An agent's stance, with its conviction or stated probability where there is room."),
    ("■ □ ✕", "Committed; still bound, but has given notice; left."),
    ("! ○ ◆", "In the grid: an unread reply, so no decision; an answer with no stance; as many buys as sells."),
    ("★ ☆", "A decision that brought the outcome about; one that mattered less, or only after another."),
    ("△ ▲ ‼", "An alarm: watch, warning, critical."),
    ("◆ ⚑ ⊘", "On the timeline: an event; a bookmark; the point of no return."),
)


class EpisodePlayerScreen(PlaybackScreen):
    """Keeps `states` read at the playhead, and the panels, caption and timeline in step with them."""

    DEFAULT_CSS = "EpisodePlayerScreen #caption { height: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "step(-1)", show=False, tooltip="One turn back"),
        Binding("right,l", "step(1)", "step", key_display="←→", tooltip="One turn on"),
        Binding("up,k", "pick(-1)", show=False, tooltip="The agent above"),
        Binding("down,j", "pick(1)", "agent", key_display="↑↓", tooltip="The agent below"),
        Binding("a", "alarm(1)", "alarm", tooltip="Jump to the next alarm"),
        Binding("A", "alarm(-1)", show=False, tooltip="Jump to the previous alarm"),
        Binding("m", "mark(1)", show=False, tooltip="Jump to the next mark on the timeline"),
        Binding("M", "mark(-1)", show=False, tooltip="Jump to the previous mark on the timeline"),
        Binding("pageup,shift+left", "leap(-1)", show=False, tooltip="Seek back a tenth"),
        Binding("pagedown,shift+right", "leap(1)", show=False, tooltip="Seek on a tenth"),
        Binding("g", "ask_turn", show=False, tooltip="Go to a turn by number"),
        Binding("z", "zoom(0.5)", show=False, tooltip="Zoom in on the cursor"),
        Binding("x,Z", "zoom(2)", show=False, tooltip="Zoom out"),
        Binding("enter", "decision", "decision", tooltip="Open this decision: prompt, raw reply, retries and cost"),
        Binding("f", "fork", "change it", tooltip="Fork: edit this answer or prompt, or lock funding, and play on"),
        *(Binding(str(key), f"maximise({key})", show=False) for key in range(1, 10)),
        Binding("0", "maximise(0)", show=False, key_display="1–9, 0", tooltip="Show one panel alone, or all again"),
        Binding("tab", "cycle(1)", "panel", priority=True, tooltip="Focus the next panel, or show the next one alone"),
        Binding("shift+tab", "cycle(-1)", show=False, priority=True),
        Binding("escape", "back", "back", tooltip="Go back one screen"),
    ]
    AUTO_FOCUS = ""
    panel_layout: PanelLayout
    reveals = False  # draws nothing that the playhead has not reached

    def __init__(self, states: list[EpisodeState], playhead: Playhead, agent: int = 0) -> None:
        super().__init__(playhead)
        self.states, self.agent, self.side = states, agent, 0
        self.divergence: int | None = None
        self.timeline, self.caption = Timeline(""), CallbackCanvas(self.draw_caption, "caption")
        self._detail_wanted = self.reading_detail = False

    @property
    def description(self) -> Description:
        return self.states[0].run.manifest.cell_of(self.states[0].number).description

    def runs(self) -> list[Run]:
        return [state.run for state in self.states]

    def draw_caption(self, width: int, height: int) -> list[Line]:
        """Return the lines above the panels. Each screen overrides this."""
        raise NotImplementedError

    def loaded(self, state: EpisodeState) -> None:
        """Called when more of an episode has been read."""

    def on_compose(self) -> None:
        self.follow()
        self._fit(self.app.size)

    def on_screen_resume(self) -> None:
        self.follow()

    def follow(self) -> None:
        """Read each unfinished episode, and go on reading while it grows."""
        busy = {worker.group for worker in self.workers if worker.node is self and not worker.is_finished}
        for side, state in enumerate(self.states):
            if not state.whole and f"episode {side}" not in busy:
                self.spawn(partial(self._follow, state), f"episode {side}")

    def on_unmount(self) -> None:
        for state in self.states:
            state.source.close()

    async def _follow(self, state: EpisodeState) -> None:
        async for _ in state.source.changes():
            await self.load(state)
            if state.whole or not (self.is_current or self.playhead.turns == 0):
                return

    async def load(self, state: EpisodeState) -> None:
        """Read an episode at the playhead, and tell the playhead how far it is stored."""
        await state.load(10**9 if self.playhead.following else int(self.playhead.position), self.agent)
        episodes = [state.snapshot.episode for state in self.states if state.snapshot]
        growing = state.source.writing and any(episode.outcome is None for episode in episodes)
        # An episode that ended early fills the width, unless its end is still to be revealed.
        over = all(episode.outcome for episode in episodes) and not self.reveals and not self.playhead.growing
        self.playhead.recorded(
            max((episode.turns for episode in episodes), default=0), self.description.horizon, growing, over
        )
        self.loaded(state)
        self.moved()

    def cursor(self, side: int = 0) -> Cursor | None:
        """Return what the panels of the left (0) or right (1) episode draw, or None until it is read."""
        state, head = self.states[side], self.playhead
        if state.snapshot is None:
            return None
        turns = state.snapshot.episode.turns
        bookmarks = tuple(bookmark for bookmark in state.bookmarks if bookmark.episode == state.number)
        known = min(turns, head.seen) if self.reveals else turns
        agent = min(self.agent, max(0, state.snapshot.episode.deciders - 1))
        others = (other.snapshot.episode for other in self.states if other is not state and other.snapshot)
        return Cursor(
            state.snapshot,
            min(head.turn, turns),
            agent,
            head.window,
            known,
            bookmarks=bookmarks,
            no_return=state.no_return,
            divergence=self.divergence,
            other=next(others, None),
            blamed=state.blame.marks if state.blame and known == turns else (),
        )

    def cursors(self) -> list[Cursor]:
        """Return the cursor of each episode that has been read."""
        return [cursor for side in range(len(self.states)) if (cursor := self.cursor(side))]

    def show(self) -> None:
        cursors = [self.cursor(side) for side in range(len(self.states))]
        for panel in self.panel_layout.panels:
            panel.show(cursors[panel.side])
        self.timeline.extent = self.playhead.extent
        by_length = sorted(filter(None, cursors), key=lambda cursor: cursor.episode.turns)
        self.timeline.others, self.timeline.cursor = by_length[:-1], by_length[-1] if by_length else None
        self.timeline.redraw()
        self.caption.redraw()
        self._detail_wanted = True
        if not self.reading_detail:
            self.reading_detail = True
            self.spawn(self._follow_cursor, "detail")

    async def _follow_cursor(self) -> None:
        """Read the detail at the cursor's latest position, one read at a time."""
        try:
            while self._detail_wanted:
                self._detail_wanted = False
                for state in self.states:
                    if await state.cover(self.playhead.turn, self.agent):
                        self.show()
                await self.read_detail()
        finally:
            self.reading_detail = False

    async def read_detail(self) -> None:
        """Read what the panels show of the cursor's turn alone."""
        for panel in self.panel_layout.panels:
            if isinstance(panel, DecisionPanel) and (cursor := self.cursor(panel.side)) and cursor.turn:
                read = partial(decision_notes, cursor.episode, turn=cursor.turn, agent=cursor.agent)
                panel.show_notes(cursor, await self.states[panel.side].source.read(read))

    def caption_height(self, roomy: bool) -> int:
        """Return the caption's number of lines. `roomy` says that the window is tall."""
        return 1

    def body(self) -> ComposeResult:
        yield from (self.spending, self.caption, self.panel_layout, self.timeline)

    def on_resize(self, event: Resize) -> None:
        self._fit(event.size)

    def _fit(self, window: Size) -> None:
        """Size the rows and place the panels. Doing so before the first layout saves another."""
        roomy = window.height >= WIDE.height + 6
        self.timeline.styles.height, self.caption.styles.height = heights = 2 + roomy, self.caption_height(roomy)
        self.fit_names(self.panel_layout.size or window - (0, 2 + sum(heights)))

    def fit_names(self, size: Size | None = None) -> None:
        """Charts as wide as the agents' grid share its gutter, so that their cursors line up."""
        longest = max((cell_len(name) for name, _ in self.description.agents[-200:]), default=0)
        self.panel_layout.name_width = longest + 1
        self.panel_layout.place(size)

    def status(self) -> Line:
        head, cursor = self.playhead, self.cursor()
        place = f"  {self.description.turn_word} {head.turn:,}/{self.description.horizon or head.turns:,}"
        if cursor and cursor.turn and (time := str(cursor.episode.series["time"][cursor.turn - 1])) != "NaT":
            place += f"  {time[:16].replace('T', ' ')}"
        return [*head.badge(self.palette), span(place, bold=True)]

    def help_blocks(self) -> list[PageBlock]:
        labels: dict[str, str] = {}  # series that mean the same, such as a map's rows, are explained once
        for measure in (*SIGNALS[2:], *self.description.series):
            labels[measure.meaning] = (
                labels[measure.meaning].rstrip("…") + "…" if measure.meaning in labels else measure.label
            )
        measures = [(label, meaning) for meaning, label in labels.items() if meaning]
        return [Table("Signals", ("", ""), measures), Table("Signs", ("", ""), SIGNS)]

    def on_seek_requested(self, message: SeekRequested) -> None:
        if message.agent is not None and message.agent < deciders(self.description):
            self.agent = message.agent
        self.go_to(message.turn)
        if message.opened:
            self.action_decision()

    def on_zoom_requested(self, message: ZoomRequested) -> None:
        self.action_zoom(message.factor)

    def action_zoom(self, factor: float) -> None:
        self.playhead.zoom(factor)
        self.moved()

    def action_leap(self, direction: int) -> None:
        first, last = self.playhead.window
        self.action_step(direction * max(1, (last - first + 1) // 10))

    def action_pick(self, step: int) -> None:
        self.agent = (self.agent + step) % max(1, deciders(self.description))
        self.moved()

    def _jump(self, groups: list[Array], direction: int, what: str) -> None:
        """Go to the next of these turns in a direction, wrapping round at either end."""
        turns = np.concatenate([np.empty(0, int), *groups])
        if not len(turns):
            return self.finsoc.notify_user(f"This episode has no {what}.")
        ahead = turns[(turns - self.playhead.turn) * direction > 0]
        return self.go_to(int((np.min if direction > 0 else np.max)(ahead if len(ahead) else turns)))

    def action_alarm(self, direction: int) -> None:
        self._jump([cursor.episode.alarm_timeline.turns for cursor in self.cursors()], direction, "alarms")

    def action_mark(self, direction: int) -> None:
        self._jump([mark[0] for cursor in self.cursors() for mark in marks(cursor, self.palette)], direction, "marks")

    def action_ask_turn(self) -> None:
        def go(answer: str | None) -> None:
            if answer:
                self.go_to(int(answer))

        question = f"Go to which {self.description.turn_word}? 1 to {self.playhead.turns:,}"
        self.app.push_screen(InputModal(question, restrict=r"[0-9]{0,10}"), go)

    def action_decision(self) -> None:
        self.go_to(self.playhead.turn)
        if at := self.cursor(self.side):
            source = self.states[self.side].source
            read = partial(decision_page, at.episode, turn=at.turn, agent=at.agent)
            self.app.push_screen(DecisionScreen(lambda: source.read_now(read), source.run, self.action_fork))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        forkable = self.states[self.side].run.manifest.world is not None
        return forkable if action == "fork" else super().check_action(action, parameters)

    def action_fork(self) -> None:
        self.go_to(self.playhead.turn)
        state, at = self.states[self.side], self.cursor(self.side)
        self.app.push_screen(
            self.navigation.fork_form(state.run, state.number, max(1, at.turn if at else 1), self.agent)
        )

    def action_maximise(self, key: int) -> None:
        self.panel_layout.maximise(
            self.panel_layout.panels[key - 1] if 0 < key <= len(self.panel_layout.panels) else None
        )

    def action_cycle(self, step: int) -> None:
        self.panel_layout.cycle(step)

    async def action_back(self) -> None:
        if self.panel_layout.alone:
            self.panel_layout.maximise(None)
        else:
            await self.app.action_back()
