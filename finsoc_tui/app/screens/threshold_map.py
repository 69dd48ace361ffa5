"""The threshold explorer's background work: rolling out the map and the fan, and refitting as answers arrive."""

import asyncio
from dataclasses import replace

from textual.app import ComposeResult

from finsoc_engine.cancellation import cancel_scope
from finsoc_engine.errors import FinsocError
from finsoc_replays import Run
from finsoc_replays.output.pages import counted
from finsoc_replays.threshold import Question
from finsoc_replays.threshold.exploration import Exploration, ThresholdMap, explored_subject
from finsoc_replays.threshold.futures import FanRunner
from finsoc_tui.app.explorer.layout import ExplorerLayout
from finsoc_tui.app.explorer.state import ExplorerState
from finsoc_tui.app.screens.spending import SpendingScreen
from finsoc_tui.drawing.cells import Line, span

REFIT_SECONDS, REFIT_FORKS = 1.0, 150  # while answers arrive


class ThresholdMapMixin(SpendingScreen):
    """Fills `state`, and keeps `view` up to date with it."""

    def __init__(self, run: Run, episode: int | None) -> None:
        super().__init__()
        self._run, self._episode = run, episode
        self.state: ExplorerState | None = None
        self.exploration: Exploration | None = None
        self.working = True
        self._user_moved = False  # until then, the cursor follows the answer
        self._rolling_out = self._stale_fan = False
        self._subject = run, Question(episode)
        self._asking: Run | None = None
        self.view = ExplorerLayout()

    def body(self) -> ComposeResult:
        yield from (self.spending, self.view)

    def runs(self) -> list[Run]:
        return [self._run]

    def titles(self) -> list[str]:
        return ["Threshold", *(self.exploration.titles if self.exploration else ())]

    def status(self) -> Line:
        word = "asking the models…" if self._asking else "rolling out…" if self.working else ""
        return [span(word, self.palette.caution)] if word else []

    def on_mount(self) -> None:
        self.spawn(self._open, "map")

    async def _open(self, cell: int | None = None) -> None:
        run, question = await asyncio.to_thread(explored_subject, self._run, self._episode)
        self._subject = run, question if cell is None else replace(question, cell=cell)
        await self._fill()

    async def _fill(self, forks: int | None = None) -> None:
        """Read what the store knows now, and show the map round by round."""
        run, question = self._subject
        self.working = True
        try:
            with cancel_scope():
                self.exploration = await asyncio.to_thread(Exploration, run, replace(question, forks=forks), "press m")
                maps = self.exploration.maps(self.state.map if self.state else None)
                while shown := await asyncio.to_thread(next, maps, None):
                    self._show_map(shown, self.exploration)
        finally:
            self.working = False
        self._roll_out_fan(again=True)
        self.refresh_bindings()
        self.moved()

    def _show_map(self, shown: ThresholdMap, exploration: Exploration) -> None:
        state = self.state = self.state or ExplorerState(exploration.description, shown, shown.rounds[0])
        state.map = shown
        if not exploration.fans:
            state.fan = None
        if not self._user_moved and (answer := shown.answer()):
            state.turn, state.place = answer
        state.move(0, 0)
        self.refresh_bindings()
        self.moved()

    def failed(self, error: FinsocError) -> None:
        if self.state:
            return super().failed(error)
        self.view.error = str(error)
        return self.moved()

    def moved(self) -> None:
        """Redraw after a change of the map or the cursor, and fetch the cursor's futures."""
        self.view.show(self.state)
        self.heading.redraw()
        self._roll_out_fan()

    def _roll_out_fan(self, again: bool = False) -> None:
        """Roll out the futures of the cursor's latest cell, one cell at a time."""

        async def roll_out() -> None:
            try:
                while (state := self.state) and (fans := self._wanted_fans()):
                    self._stale_fan = False
                    state.fan, state.chosen = await asyncio.to_thread(fans.fan, state.turn, state.share), 0
                    self.view.show(self.state)
            finally:
                self._rolling_out = False

        self._stale_fan |= again
        if not self._rolling_out and self._wanted_fans():
            self._rolling_out = True
            self.spawn(roll_out, "fan")

    def _wanted_fans(self) -> FanRunner | None:
        wanted = self.state and (self._stale_fan or not self.state.has_fan)
        return self.exploration.fans if wanted and self.exploration else None

    async def _follow_answers(self, asking: Run) -> None:
        """Fit the emulator again whenever answers have arrived, and in full once all have."""
        seen = 0
        try:
            while self.finsoc.jobs.job(asking.id):
                await asyncio.sleep(REFIT_SECONDS)
                if self.activity and (calls := sum(model.calls for model in self.activity.models)) > seen:
                    seen = calls
                    await self._fill(REFIT_FORKS)
        finally:
            self._asking = None
        ended = (await asyncio.to_thread(asking.reloaded)).manifest
        if ended.status == "complete":
            calls = ended.summary.get("calls", 0)
            self.finsoc.notify_user(
                f"Done, in {counted(calls, 'call')}."
                if calls
                else "This round's threshold is settled already, so no call was made."
            )
        await self._fill()
