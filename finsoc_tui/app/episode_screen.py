"""One episode over a cursor. Live is a cursor that follows the end."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import Screen
from textual.widgets import Footer, Static

from finsoc_engine.description import Chart
from finsoc_replays import Run
from finsoc_replays.episode import Episode, answers
from finsoc_replays.store import Reader
from finsoc_tui.app.panels.agents import AgentsPanel
from finsoc_tui.app.panels.alarms import AlarmsPanel
from finsoc_tui.app.panels.charts import ChartPanel
from finsoc_tui.app.panels.panel import Cursor, Panel
from finsoc_tui.text import one_line, printable

FRAMES_A_SECOND = 15
SECONDS_AN_EPISODE = 12


class EpisodeScreen(Screen[None]):
    DEFAULT_CSS = """
    EpisodeScreen Panel, EpisodeScreen Horizontal, EpisodeScreen Vertical { width: 1fr; height: 1fr; }
    EpisodeScreen #reasoning { height: 1fr; border: round $foreground 20%; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space,p", "play", "Play/pause"),
        Binding("left,left_square_bracket", "step(-1)", "Back"),
        Binding("right,right_square_bracket", "step(1)", "Step"),
        Binding("up", "pick(-1)", "Agent", show=False),
        Binding("down", "pick(1)", "Agent"),
        Binding("a", "next_alarm", "Next alarm"),
        Binding("plus", "speed(2)", "Faster"),
        Binding("minus", "speed(0.5)", "Slower"),
    ]

    def __init__(self, run: Run, episode: int = 0, live: bool = False) -> None:
        super().__init__()
        self._run, self._number = run, episode
        self._reader, self._reading = Reader([run]), ThreadPoolExecutor(1)
        self._episode: Episode | None = None
        self._position, self._agent, self._speed, self._playing, self._live = 1.0, 0, 1.0, True, live

    def compose(self) -> ComposeResult:
        yield Static(id="status")
        with Horizontal():
            with Vertical():
                for chart in self._run.manifest.cell_of(self._number).description.charts:
                    yield ChartPanel(chart)
                yield AgentsPanel("Agents")
            with Vertical():
                yield ChartPanel(Chart(title="Opinion", series=("diversity", "spread")), (0, 1))
                yield ChartPanel(Chart(title="Stress", series=("stress",)))
                yield AlarmsPanel("Alarms")
                yield Static(id="reasoning")
        yield Footer()

    def on_mount(self) -> None:
        self.run_worker(self._follow())
        self.set_interval(1 / FRAMES_A_SECOND, self._advance)

    async def _read(self, function: Any, *arguments: Any) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._reading, function, *arguments)

    async def _follow(self) -> None:
        writing = True
        while writing:
            writing = await self._read(self._run.has_writer)
            if await self._read(self._reader.refresh):
                self._episode = await self._read(Episode, self._run, self._reader, self._number)
                self._seek(float("inf") if self._live else self._position)
            await asyncio.sleep(0.1)

    def _advance(self) -> None:
        if self._playing and self._episode and self._position < self._episode.turns:
            pace = (self._episode.description.horizon or self._episode.turns) / SECONDS_AN_EPISODE
            self._seek(self._position + self._speed * pace / FRAMES_A_SECOND)

    def _seek(self, position: float) -> None:
        if not self._episode or not self._episode.turns:
            return
        self._position = min(max(position, 1), self._episode.turns)
        cursor = Cursor(self._episode, int(self._position), self._agent)
        for panel in self.query(Panel):
            panel.show(cursor)
        about = self._episode.description
        status = f"{about.title} · {about.players} agents · {about.turn_word} {cursor.turn} of {self._episode.turns}"
        self.query_one("#status", Static).update(Text(one_line(status)))
        self.run_worker(self._explain(cursor), group="reasoning", exclusive=True)

    async def _explain(self, cursor: Cursor) -> None:
        rows = await self._read(answers, self._reader, self._number, cursor.turn, cursor.agent)
        said = [row["reasoning"] or row["cause"] or cursor.episode.description.rule_note for row in rows]
        self.query_one("#reasoning", Static).update(Text(printable("\n".join(said))))

    def action_play(self) -> None:
        self._playing, self._live = not self._playing, False

    def action_step(self, turns: int) -> None:
        self._playing = self._live = False
        self._seek(int(self._position) + turns)

    def action_pick(self, step: int) -> None:
        if self._episode:
            self._agent = (self._agent + step) % max(1, len(self._episode.description.agents))
            self._seek(self._position)

    def action_next_alarm(self) -> None:
        if self._episode and (turn := self._episode.next_alarm(int(self._position))):
            self.action_step(turn - int(self._position))

    def action_speed(self, factor: float) -> None:
        self._speed = min(max(self._speed * factor, 0.25), 64)
