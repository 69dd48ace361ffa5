"""The threshold explorer: a cursor on the map of round and share, beside that cell's futures."""

import asyncio
from typing import ClassVar

from textual.binding import Binding, BindingType

from finsoc_replays.forks import experiment_plan, fork_change
from finsoc_replays.output.pages import PageBlock, Table
from finsoc_tui.app.explorer.map_panel import CellClicked
from finsoc_tui.app.screens.starting import start, terms
from finsoc_tui.app.screens.threshold_map import ThresholdMapMixin

SIGNS = (
    ("a cell", "The chance of success, in percent, if that share of the funding is locked in from that round on."),
    ("*", "The threshold: the smallest share that reaches the target from that round."),
    ("≥", "A row that stands for all larger shares, which show the same."),
    ("~ ?", "For models: known only roughly; a guess, since no answer covers it. Paler cells are less well known."),
    ("the fan", "Where 90% and 50% of the cell's futures lie. Each keeps the past, and has new luck."),
)


class ThresholdScreen(ThresholdMapMixin):
    """Explores one episode or, with none, a cell of the run. Leaving stops its rollouts, but not its model calls."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "move(-1, 0)", show=False, tooltip="Lock a round earlier"),
        Binding("right,l", "move(1, 0)", "round", key_display="←→", tooltip="Lock a round later"),
        Binding("up,k", "move(0, 1)", "share", key_display="↑↓", tooltip="Lock a larger share"),
        Binding("down,j", "move(0, -1)", show=False, tooltip="Lock a smaller share"),
        Binding("tab", "app.focus_next", show=False, tooltip="Focus the next panel, to scroll or copy it"),
        Binding("home", "move(-10000, 0)", show=False, tooltip="The first round"),
        Binding("end", "move(10000, 0)", show=False, tooltip="The last round"),
        Binding("enter", "play", "play it", tooltip="Play the chosen future beside the original"),
        Binding("right_square_bracket", "future(1)", "next future", tooltip="Choose a less typical future"),
        Binding("left_square_bracket", "future(-1)", show=False, tooltip="Choose a more typical future"),
        Binding("o", "other_ending", "other ending", tooltip="Choose a future that ends the other way"),
        Binding("m", "ask", "ask the models", tooltip="Ask the models about this round, after seeing the cost"),
        Binding("S", "stop", "stop asking", tooltip="Stop asking the models. Their answers so far are kept"),
        Binding("z", "fold", "unfold", tooltip="Show or fold the rows that all say the same"),
        Binding("s", "next_cell", "set-up", tooltip="The sweep's next cell"),
        Binding("f", "fork", "fork", tooltip="Fork from this cell with other changes, or live"),
        Binding("r", "report", "report", tooltip="The whole result as a page, with what the record shows"),
    ]
    AUTO_FOCUS = "MapPanel"
    FOOTER_KEYS = "S m enter right up s right_square_bracket o r z f"

    def help_blocks(self) -> list[PageBlock]:
        return [Table("Signs", ("", ""), SIGNS)]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        state, exploration = self.state, self.exploration
        applies = {
            "ask": bool(state and state.map.estimated and not self._asking),
            "stop": bool(self._asking),
            "report": bool(state and state.map.columns) and not self.working,
            "next_cell": bool(
                exploration
                and exploration.question.episode is None
                and len(exploration.run.manifest.cells) > 1
                and not self._asking
            ),
        }
        applies |= dict.fromkeys(("play", "future", "other_ending"), bool(exploration and exploration.fans))
        return applies.get(action, True)

    def on_cell_clicked(self, message: CellClicked) -> None:
        if self.state:
            self.state.turn, self.state.place = message.turn, message.place
            self.action_move(0, 0)
            if message.opened:
                self.action_play()

    def action_move(self, columns: int, rows: int) -> None:
        if self.state:
            self._user_moved = True
            self.state.move(columns, rows)
            self.moved()

    def action_fold(self) -> None:
        if self.state:
            self.state.folded = not self.state.folded
            self.action_move(0, 0)

    def action_future(self, step: int) -> None:
        state = self.state
        if state and state.fan and state.future:
            state.chosen = (state.chosen + step) % len(state.fan.futures)
            self.moved()

    def action_other_ending(self) -> None:
        state = self.state
        if state and state.fan and state.future:
            if (other := state.fan.next_unlike(state.chosen)) is None:
                self.finsoc.notify_user(f"All {len(state.fan.futures)} futures of this cell end this way.")
            else:
                self.action_future(other - state.chosen)

    def action_next_cell(self) -> None:
        run, question = self._subject
        self.state, self._user_moved = None, False
        self.moved()
        following = (question.cell or 0) + 1
        self.spawn(lambda: self._open(following if following < len(run.manifest.cells) else 0), "map")

    def action_report(self) -> None:
        if self.exploration:
            self.open_page("Threshold", self.exploration.page)

    def action_fork(self) -> None:
        if state := self.state:
            run, question = self._subject
            episode = state.future.episode if state.future else question.episode or question.cell or 0
            self.app.push_screen(self.navigation.fork_form(run, episode, state.turn, 0, state.share))

    def action_play(self) -> None:
        async def play() -> None:
            while self._rolling_out:
                await asyncio.sleep(0.02)
            state = self.state
            if not (state and state.future):
                return
            run, turn, future = self._subject[0], state.turn, state.future
            change = await asyncio.to_thread(fork_change, run, future.episode, turn, state.share)
            plan = await asyncio.to_thread(experiment_plan, run, future.episode, [change], future=future.number)
            if branch := await start(self, plan):
                self.app.push_screen(
                    self.navigation.compare_screen((run, future.episode), (branch, 0), max(1, turn - 1))
                )

        self.spawn(play, "play")

    def action_ask(self) -> None:
        async def ask() -> None:
            if not (self.state and self.exploration):
                return
            plan = await asyncio.to_thread(self.exploration.asking_plan, self.state.turn, terms())
            if asking := await start(self, plan, f"Ask the models about round {self.state.turn}?"):
                self._asking = asking
                self.follow_calls(asking)
                self.refresh_bindings()
                self.moved()
                self.spawn(lambda: self._follow_answers(asking), "map")

        self.spawn(ask, "ask")

    def action_stop(self) -> None:
        if self._asking and (job := self.finsoc.jobs.job(self._asking.id)):
            job.stop()
