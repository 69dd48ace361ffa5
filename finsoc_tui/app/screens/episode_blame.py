"""Blame on the episode screen: a line that says who started it, and the keys that go to those decisions."""

import asyncio
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.events import Resize

from finsoc_engine.cancellation import cancel_scope
from finsoc_replays.queries.blame_marks import BlameMark, BlameMarks, blame_marks, can_blame
from finsoc_replays.queries.episode import Episode
from finsoc_tui.app.playback.episode_state import EpisodeState
from finsoc_tui.app.playback.playhead import Playhead
from finsoc_tui.app.screens.episode_player import EpisodePlayerScreen
from finsoc_tui.app.widgets.canvas import CallbackCanvas
from finsoc_tui.drawing.cells import Line, span, wrapped

SETTLE_SECONDS = 0.3  # so that the first frames, and switching episodes, do not wait for rollouts
LABEL = "Who started it:"
LOOKING = BlameMarks("Playing forks to find out…")


class BlameMixin(EpisodePlayerScreen):
    """Blame runs automatically for a small episode that failed. For any other, it waits for the key."""

    DEFAULT_CSS = "BlameMixin #blame { height: 1; display: none; background: $panel 60%; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("o", "cause", "who started it", tooltip="Who started it? Go to each decision that mattered"),
        Binding("O", "blame_live", show=False, tooltip="Ask the models who started it, after seeing the cost"),
    ]

    def __init__(self, states: list[EpisodeState], playhead: Playhead, agent: int = 0) -> None:
        super().__init__(states, playhead, agent)
        self.blame_line = CallbackCanvas(self._draw_blame, "blame")
        self._blamed_episode: int | None = None
        self._wants_cause = False

    def body(self) -> ComposeResult:
        for widget in super().body():
            yield from (widget, self.blame_line) if widget is self.caption else (widget,)

    def _blameable(self) -> Episode | None:
        snapshot = self.states[0].snapshot
        return snapshot.episode if snapshot and can_blame(snapshot.episode) else None

    def loaded(self, state: EpisodeState) -> None:
        if self._blamed_episode != state.number and state.whole:
            self._blamed_episode, self._wants_cause = state.number, False
            self.workers.cancel_group(self, "blame")
            episode = self._blameable()
            state.blame = LOOKING if episode and episode.success is False else None
            if state.blame:
                self.spawn(lambda: self._find_blame(automatic=True), "blame")
            self.refresh_bindings()

    async def _find_blame(self, automatic: bool = False) -> None:
        await asyncio.sleep(SETTLE_SECONDS if automatic else 0)
        if episode := self._blameable():
            with cancel_scope():
                self.states[0].blame = await asyncio.to_thread(
                    blame_marks, episode, automatic and not self._wants_cause
                )
        self.refresh_bindings()
        self.moved()
        if self._wants_cause:
            self._wants_cause = False
            self.action_cause()

    def _mark_at_cursor(self) -> BlameMark | None:
        cursor = self.cursor()
        marks = cursor.blamed if cursor and not self.playhead.playing else ()
        return next((mark for mark in marks if (mark.turn, mark.agent) == (self.playhead.turn, self.agent)), None)

    def _blame_text(self, mark: BlameMark | None, width: int) -> tuple[str, ...]:
        """Return the text of a mark, or else the summary. It is empty until the whole episode has been revealed."""
        blame, cursor = self.states[0].blame, self.cursor()
        if not (blame and cursor) or cursor.known < cursor.episode.turns:
            return ()
        shown = mark or next(iter(blame.marks), None)
        text = mark.text if mark and mark is not blame.marks[0] else blame.summary
        if shown and shown.is_cause:
            text = f"★ {text}"
        elif mark:
            text = f"☆ {text}"
        if blame.can_ask:
            text += " O asks the models."
        elif mark:
            text += " f changes it."
        return wrapped(f"{LABEL} {text}", max(10, width - 2), 2 if self.size.height >= 20 else 1)

    def _draw_blame(self, width: int, height: int) -> list[Line]:
        first, *rest = self._blame_text(self._mark_at_cursor(), width) or ("",)
        label = span(f" {first[: len(LABEL)]}", self.palette.fourth, bold=True)
        return [[label, span(first[len(LABEL) :])], *([span(f" {line}")] for line in rest)]

    def show(self) -> None:
        super().show()
        # As tall as its longest text, so that the panels stay where they are as the cursor moves.
        blame = self.states[0].blame
        marks = (None, *blame.marks) if blame else (None,)
        height = max(len(self._blame_text(mark, self.size.width or 80)) for mark in marks)
        if height or self.blame_line.display:  # setting a style lays the screen out again
            self.blame_line.display, self.blame_line.styles.height = bool(height), height
        self.blame_line.redraw()

    def on_resize(self, event: Resize) -> None:
        self.call_after_refresh(self.show)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "blame_live":
            blame = self.states[0].blame
            return bool(blame and blame.can_ask)
        return bool(self._blameable()) if action == "cause" else super().check_action(action, parameters)

    def action_cause(self) -> None:
        state = self.states[0]
        self.playhead.seen = self.playhead.turns
        if state.blame is None or state.blame is LOOKING:
            if state.blame is None:
                state.blame = LOOKING
                self.spawn(self._find_blame, "blame")
            self._wants_cause = True
        elif marks := state.blame.marks:
            here = self._mark_at_cursor()
            mark = marks[(marks.index(here) + 1) % len(marks) if here else 0]
            self.agent = mark.agent
            self.playhead.stop_at(mark.turn)
        self.moved()

    def action_blame_live(self) -> None:
        from finsoc_replays.forks.blame import live_plan, record_of
        from finsoc_tui.app.screens.starting import start, terms

        async def ask() -> None:
            state = self.states[0]
            plan = await asyncio.to_thread(lambda: live_plan(record_of(state.run, state.number), terms()))
            if not plan:
                return self.finsoc.notify_user("No agent decided unlike the others, so there is nothing to ask.")
            if asking := await start(self, plan, "Ask the models who started it?"):
                state.blame = BlameMarks("Asking the models…")
                self.follow_calls(asking)
                self.moved()
                while self.finsoc.jobs.job(asking.id):
                    await asyncio.sleep(0.2)
                await self._find_blame()
            return None

        self.spawn(ask, "ask")
