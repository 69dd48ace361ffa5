"""The home screen, which lists stored and running runs and previews the selected one."""

import asyncio
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.events import Resize
from textual.widgets import Input

from finsoc_engine.errors import FinsocError
from finsoc_engine.llm.budget import dollars
from finsoc_replays import Run
from finsoc_replays.output.pages import Note, Page, PageBlock, counted
from finsoc_replays.queries.result_page import preview
from finsoc_replays.queries.run_list import ORDERS
from finsoc_tui.app.screens.run_actions import RunActionsMixin
from finsoc_tui.app.screens.welcome import welcome_lines
from finsoc_tui.app.widgets.canvas import CallbackCanvas
from finsoc_tui.app.widgets.columns import run_columns
from finsoc_tui.app.widgets.dialogs import ConfirmModal
from finsoc_tui.app.widgets.page_view import PageView
from finsoc_tui.app.widgets.virtual_table import MOVE_KEYS, VirtualTable
from finsoc_tui.drawing.cells import Line, apart, span
from finsoc_tui.drawing.palette import ink

POLL_SECONDS, PREVIEW_SECONDS = 1.0, 0.12
LOWEST_PREVIEW, TALL = 10, 32  # a tall window gives half to the preview, and a lower one what the list leaves


class HomeScreen(RunActionsMixin):
    AUTO_FOCUS = ""
    DEFAULT_CSS = """
    HomeScreen #filter { margin: 1 2 0 2; display: none; background: $panel; }
    HomeScreen VirtualTable { margin-top: 1; }
    HomeScreen #welcome { height: 1fr; display: none; }
    HomeScreen #about { height: 2; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        *MOVE_KEYS,
        Binding("enter", "open", "open", tooltip="Open this run"),
        Binding("n", "new", "new run", tooltip="Start a run of any scenario"),
        Binding("d", "demo", "demo", tooltip="Play the demo"),
        Binding("slash", "filter", "filter", tooltip="Filter the runs"),
        Binding("s", "sort", "sort", tooltip="Sort by scenario, outcome, alarms, cost or age"),
        Binding("R", "resume", "resume", tooltip="Resume this interrupted run"),
        Binding("S", "stop", "stop", tooltip="Stop this run; it can be resumed"),
        Binding("D,delete", "delete", "delete", tooltip="Delete this run"),
        Binding("tab,shift+tab", "switch_focus", show=False, tooltip="Move the focus between the list and the preview"),
        Binding("escape", "clear", "clear filter", tooltip="Clear the filter"),
    ]
    FOOTER_KEYS = "enter R S n slash c t r s d D"

    def __init__(self) -> None:
        super().__init__()
        self._orders, self._loaded = list(ORDERS), False
        self._previewed: object = None
        self.table = VirtualTable(run_columns)
        self._filter = Input(placeholder="scenario, model, outcome, status…", compact=True, id="filter")
        self._welcome = CallbackCanvas(lambda width, height: welcome_lines(self.palette, width, height), "welcome")
        self._about, self.preview = CallbackCanvas(self._draw_about, "about"), PageView(id="preview")

    def body(self) -> ComposeResult:
        yield from (self._filter, self.table, self._welcome, self._about, self.preview)

    def titles(self) -> list[str]:
        return ["Runs", self.finsoc.store.name]

    def status(self) -> Line:
        shown, stored = len(self.table.rows), len(self.finsoc.run_list.entries)
        count = counted(stored, "run") if shown == stored else f"{shown:,} of {stored:,}"
        return [span(f"{count} by ", self.palette.faint), span(self._orders[0], bold=True)] if stored else []

    def help_blocks(self) -> list[PageBlock]:
        return [
            Note("Open a run, then an episode. There, `w` says what happened, and `t` what would have saved it."),
            Note("Under alarms, `none` is a clean run. `unjudged` or `?` is not: `finsoc alarms RUN` says why."),
        ]

    def selected_run(self) -> tuple[Run, None] | None:
        return (self.table.selected[0], None) if self.table.selected else None

    def runs(self) -> list[Run]:
        return super().runs() + [run for run, entry in self.finsoc.run_list.entries if entry.judged is None]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        run, entry = self.table.selected or (None, None)
        status = entry.status if entry else None
        applies = {
            "resume": status == "interrupted" and bool(run and run.manifest.world),
            "stop": bool(run and self.finsoc.jobs.job(run.id)),
            "delete": status not in (None, "running"),
            "open": bool(run) or not self.finsoc.run_list.entries,
            "filter": bool(self.finsoc.run_list.entries),
            "sort": bool(run),
            "clear": self._filter.display,
        }
        return applies[action] if action in applies else super().check_action(action, parameters)

    async def poll(self) -> None:
        await asyncio.to_thread(self.finsoc.run_list.refresh)
        self._loaded = True
        while True:
            self._fill()
            while not await asyncio.to_thread(self.finsoc.run_list.judge_more):
                await asyncio.sleep(POLL_SECONDS)
                if await asyncio.to_thread(self.finsoc.run_list.refresh):
                    break

    def failed(self, error: FinsocError) -> None:
        if not self._loaded:
            self.table.fill([], str(error))
        super().failed(error)

    def _fill(self, keep: bool = True) -> None:
        rows = self.finsoc.run_list.matching(self._filter.value, self._orders[0])
        kept = self.table.selected[0].id if self.table.selected and keep else None
        place = next((at for at, (run, _) in enumerate(rows) if run.id == kept), self.table.place if keep else 0)
        self.table.fill(rows, "No run matches. Esc clears the filter.", place)
        self._lay_out()
        self.heading.redraw()

    def on_resize(self, event: Resize) -> None:
        self._lay_out()

    def _lay_out(self) -> None:
        empty, height = self._loaded and not self.finsoc.run_list.entries, self.size.height
        room = max(height // 2 if height >= TALL else 0, height - len(self.finsoc.run_list.entries) - 7)
        self._welcome.display, self.table.display = empty, not empty
        self.preview.display, self._about.display = room >= LOWEST_PREVIEW and not empty, not empty
        self.preview.styles.height = room
        self._preview()

    def _draw_about(self, width: int, height: int) -> list[Line]:
        if not (selected := self.selected_run()):
            return []
        manifest, palette = selected[0].manifest, self.palette
        about = manifest.cells[0].scenario.about if manifest.cells[0].scenario else ""
        words = span(manifest.reason, palette.caution) if manifest.reason else span(about, palette.faint)
        line = [span("─ ", palette.rule), span(f"{selected[0].id} ", bold=True), span(" "), words, span(" ")]
        return [[], apart(line, [], width, "─", ink(palette.up if self.preview.has_focus else palette.rule))]

    def on_row_highlighted(self) -> None:
        self.refresh_bindings()
        self._about.redraw()
        self._preview()

    def _preview(self) -> None:
        async def fill(run: Run) -> None:
            await asyncio.sleep(PREVIEW_SECONDS)
            try:
                page = await asyncio.to_thread(preview, run)
            except FinsocError as error:
                page = Page("", [Note(str(error), "caution")])
            self.preview.show(Page("", page.blocks))

        selected = self.table.selected if self.preview.display else None
        shown = selected and (selected[1].run, selected[1].status)
        if shown != self._previewed:
            self._previewed = shown
            self.preview.show(None)
            self.workers.cancel_group(self, "preview")
            if selected:
                self.spawn(lambda: fill(selected[0]), "preview")

    def action_move(self, rows: int) -> None:
        self.table.move(rows)

    def action_switch_focus(self) -> None:
        self.set_focus(None if self.preview.has_focus else self.preview)

    def on_descendant_focus(self) -> None:
        self._about.redraw()

    def on_descendant_blur(self) -> None:
        self._about.redraw()

    def on_row_selected(self) -> None:
        self.action_open()

    def action_open(self) -> None:
        if selected := self.selected_run():
            self.app.push_screen(self.navigation.run_screen(selected[0]))
        elif self._loaded:
            self.action_demo()

    def action_demo(self) -> None:
        self.app.push_screen(self.navigation.demo_screen())

    def action_new(self) -> None:
        self.app.push_screen(self.navigation.new_run_form())

    def action_filter(self) -> None:
        self._filter.display = True
        self._filter.focus()

    def on_input_changed(self) -> None:
        self._fill(keep=False)

    def on_input_submitted(self) -> None:
        self.set_focus(None)

    def action_clear(self) -> None:
        self._filter.value, self._filter.display = "", False
        self.set_focus(None)

    def action_sort(self) -> None:
        self._orders.append(self._orders.pop(0))
        self._fill(keep=False)

    def action_resume(self) -> None:
        from finsoc_tui.app.screens.starting import resume  # slow to import

        if selected := self.selected_run():
            self.spawn(lambda: resume(self, selected[0]), "start")

    def action_stop(self) -> None:
        if (selected := self.selected_run()) and (job := self.finsoc.jobs.job(selected[0].id)):
            job.stop()

    def action_delete(self) -> None:
        async def delete(run: Run, cost: float | None) -> None:
            paid = f" Its model calls cost {dollars(cost)}." if cost else ""
            if await self.app.push_screen_wait(
                ConfirmModal(f"Delete {run.id}?", f"Its record is gone for good.{paid}")
            ):
                await asyncio.to_thread(self.finsoc.store.delete, run)
                self.restart_polling()

        if selected := self.table.selected:
            self.spawn(lambda: delete(selected[0], selected[1].cost), "delete")
