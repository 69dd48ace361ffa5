"""The app itself: its themes, the keys that work everywhere, and the runs that it is playing."""

import gc
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, ClassVar

from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.notifications import SeverityLevel
from textual.screen import Screen

from finsoc_replays import Store
from finsoc_replays.output.pages import Page, Table
from finsoc_replays.output.text import printable
from finsoc_replays.queries.run_list import RunList
from finsoc_replays.store.integrity import find_damage
from finsoc_tui.app.jobs import RunningJobs
from finsoc_tui.app.screens.base import BaseScreen
from finsoc_tui.app.screens.home import HomeScreen
from finsoc_tui.app.themes import THEMES
from finsoc_tui.app.widgets.canvas import Canvas
from finsoc_tui.app.widgets.dialogs import ConfirmModal, HelpModal


class _Notices(logging.Handler):
    def __init__(self, app: "FinsocApp") -> None:
        super().__init__(logging.WARNING)
        self._app, self._said = app, set[str]()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._said:
            self._said.add(message)
            self._app.notify_user(message, "warning")


@contextmanager
def _interactive(notices: _Notices) -> Iterator[None]:
    """While the app is up, warnings become notices, and nothing holds a frame up for long."""
    log = logging.getLogger("finsoc")
    handlers, interval, thresholds = log.handlers, sys.getswitchinterval(), gc.get_threshold()
    log.handlers = [notices]
    sys.setswitchinterval(0.0005)  # a job on another thread holds a key up this long at each turn it takes
    gc.freeze()  # a full collection would otherwise walk every imported module
    gc.set_threshold(10_000)  # above what one frame allocates
    try:
        yield
    finally:
        log.handlers = handlers
        sys.setswitchinterval(interval)
        gc.unfreeze()
        gc.set_threshold(*thresholds)


class FinsocApp(App[None]):
    TITLE = "finsoc"
    CSS = "ToastRack { margin-bottom: 4; } Toast { max-width: 90%; padding: 0 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("question_mark,f1", "help", "help", tooltip="Help: the keys, and what each signal means"),
        Binding("q,ctrl+c", "quit", "quit", tooltip="Quit"),
        Binding("T", "switch_theme", show=False, tooltip="Switch between the dark and the light theme"),
        Binding("B", "blocks", show=False, tooltip="Draw charts in blocks, for a font without braille"),
        Binding("ctrl+p", "command_palette", show=False, priority=True, tooltip="The command palette"),
    ]

    def __init__(
        self, store: Store, first: BaseScreen, scenarios: Path | None = None, until: Event | None = None
    ) -> None:
        super().__init__()
        self._until = until
        self.store, self.scenarios, self._first = store, scenarios, first
        self.running, self.run_list, self._settings = RunningJobs(self._run_ended), RunList(store), ExitStack()
        self.fault: BaseException | None = None  # what ended the app, for its caller to raise
        for theme in THEMES:
            self.register_theme(theme)
        self.theme = THEMES[os.environ.get("FINSOC_THEME", "").lower() == "light"].name
        self.animation_level = "none"

    def get_theme_variable_defaults(self) -> dict[str, str]:
        return dict(THEMES[0].variables)

    def on_mount(self) -> None:
        self._settings.enter_context(_interactive(_Notices(self)))
        self.push_screen(self._first)
        if until := self._until:
            self.set_interval(0.2, lambda: self.exit() if until.is_set() else None)

    def on_unmount(self) -> None:
        self._settings.close()

    def _fatal_error(self) -> None:
        # Textual's own report prints every local variable, and one of them could hold a key.
        if self.fault is None:
            runs = [run for screen in self.screen_stack[-1:] if isinstance(screen, BaseScreen) for run in screen.runs()]
            self.fault = find_damage(runs) or sys.exception() or self._exception
        self.panic()

    def notify_user(self, message: str, severity: SeverityLevel = "information") -> None:
        """From any thread."""
        self.notify(printable(message), severity=severity, markup=False, timeout=12 if severity == "error" else 5)

    def _run_ended(self, run: str, error: BaseException | None) -> None:
        if error:
            self.notify_user(f"{run} stopped. {error}", "error")

    def keys(self, screen: Screen[Any]) -> list[tuple[str, Binding]]:
        """Each action that applies and has a description, with all its keys."""
        found: dict[str, list[Binding]] = {}
        for active in screen.active_bindings.values():
            if active.binding.tooltip and active.enabled:
                found.setdefault(active.binding.action, []).append(active.binding)

        def shown(binding: Binding) -> str:
            return self.get_key_display(binding.with_key(binding.key, None) if binding.show else binding)

        return [(" ".join(map(shown, bindings)), bindings[0]) for bindings in found.values()]

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for keys, binding in self.keys(screen):
            if binding.action != "command_palette":
                yield SystemCommand(binding.tooltip, keys, partial(self.simulate_key, binding.key))

    def action_help(self) -> None:
        if isinstance(screen := self.screen, BaseScreen):
            keys = Table("Keys", ("", ""), [(keys, binding.tooltip) for keys, binding in self.keys(screen)])
            self.push_screen(HelpModal(Page(f"Help · {screen.titles()[0]}", [*screen.explained(), keys])))

    def action_switch_theme(self) -> None:
        self.theme = THEMES[self.current_theme.dark].name

    def action_blocks(self) -> None:
        self.toggle_class("blocks")
        self.theme_changed_signal.publish(self.current_theme)
        self.screen.query(Canvas).refresh()

    def action_leave(self) -> None:
        """Back one screen. Home lies under them all, even where a command opened another."""
        if len(self.screen_stack) > 2:
            self.pop_screen()
        elif not isinstance(self.screen, HomeScreen):
            self.switch_screen(HomeScreen())

    async def action_quit(self) -> None:
        def answered(yes: bool | None) -> None:
            if yes:
                self.exit()

        if not (unfinished := self.running.unfinished()):
            self.exit()
        elif not isinstance(self.screen, ConfirmModal):
            consequence = (
                f"Still playing: {', '.join(unfinished)}. Quitting stops that. Everything recorded so far is kept, "
                f"paid replies too. To finish the run later:\n\nfinsoc resume {unfinished[0]}"
            )
            self.push_screen(ConfirmModal("Stop and quit?", consequence), answered)
