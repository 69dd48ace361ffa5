"""The app itself: its themes, help, and the keys that work on every screen."""

import asyncio
import os
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, ClassVar

from textual.app import SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen

from finsoc_engine.progress import progress_text
from finsoc_replays import Store
from finsoc_replays.output.pages import Page, Table
from finsoc_replays.store.integrity import find_damage
from finsoc_tui.app import navigation
from finsoc_tui.app.base_app import BaseApp
from finsoc_tui.app.jobs import TaskThreads
from finsoc_tui.app.screens.base import BaseScreen
from finsoc_tui.app.screens.home import HomeScreen
from finsoc_tui.app.themes import THEMES
from finsoc_tui.app.tuning import low_latency
from finsoc_tui.app.widgets.canvas import Canvas
from finsoc_tui.app.widgets.dialogs import ConfirmModal, HelpModal
from finsoc_tui.warning_handler import warnings_to

PROGRESS_SECONDS = 0.3


class FinsocApp(BaseApp):
    TITLE = "finsoc"
    CSS = """
    ToastRack { margin-bottom: 4; }
    Toast { max-width: 90%; padding: 0 1; }
    #narration { height: 2; background: $primary 18%; }
    """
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
        super().__init__(store, scenarios, navigation)
        self._first, self._until, self._settings = first, until, ExitStack()
        for theme in THEMES:
            self.register_theme(theme)
        self.theme = THEMES[os.environ.get("FINSOC_THEME", "").lower() == "light"].name
        self.animation_level = "none"

    def get_theme_variable_defaults(self) -> dict[str, str]:
        return dict(THEMES[0].variables)

    def on_mount(self) -> None:
        self._settings.enter_context(low_latency())
        self._settings.enter_context(warnings_to(lambda message: self.notify_user(message, "warning")))
        asyncio.get_running_loop().set_default_executor(TaskThreads())
        self.set_interval(PROGRESS_SECONDS, self._show_progress)
        self.push_screen(self._first)
        if until := self._until:
            self.set_interval(0.2, lambda: self.exit() if until.is_set() else None)

    def _show_progress(self) -> None:
        if (text := progress_text()) != self.progress:
            self.progress = text
            for screen in self.screen_stack:
                if isinstance(screen, BaseScreen):
                    screen.heading.redraw()

    def on_unmount(self) -> None:
        self._settings.close()

    def diagnose(self) -> BaseException | None:
        screens = [screen for screen in self.screen_stack[-1:] if isinstance(screen, BaseScreen)]
        return find_damage([run for screen in screens for run in screen.runs()])

    def described_keys(self, screen: Screen[Any]) -> list[tuple[str, Binding]]:
        """Return the keys and the first binding of each enabled action that has a tooltip."""
        by_action: dict[str, list[Binding]] = {}
        for active in screen.active_bindings.values():
            if active.binding.tooltip and active.enabled:
                by_action.setdefault(active.binding.action, []).append(active.binding)

        def shown(binding: Binding) -> str:
            return self.get_key_display(binding.with_key(binding.key, None) if binding.show else binding)

        return [(" ".join(map(shown, bindings)), bindings[0]) for bindings in by_action.values()]

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for keys, binding in self.described_keys(screen):
            if binding.action != "command_palette":
                yield SystemCommand(binding.tooltip, keys, partial(self.simulate_key, binding.key))

    def action_help(self) -> None:
        if isinstance(screen := self.screen, BaseScreen):
            keys = Table("Keys", ("", ""), [(keys, binding.tooltip) for keys, binding in self.described_keys(screen)])
            self.push_screen(HelpModal(Page(f"Help · {screen.titles()[0]}", [*screen.help_blocks(), keys])))

    def action_switch_theme(self) -> None:
        self.theme = THEMES[self.current_theme.dark].name

    def action_blocks(self) -> None:
        self.toggle_class("blocks")
        self.theme_changed_signal.publish(self.current_theme)
        self.screen.query(Canvas).refresh()

    async def action_back(self) -> None:
        """Go back one screen. From the first screen, go to home."""
        if len(self.screen_stack) > 2:
            self.pop_screen()
        elif not isinstance(self.screen, HomeScreen):
            self.switch_screen(HomeScreen())

    async def action_quit(self) -> None:
        def answered(yes: bool | None) -> None:
            if yes:
                self.exit()

        if not (unfinished := self.jobs.unfinished()):
            self.exit()
        elif not isinstance(self.screen, ConfirmModal):
            commands = "\n".join(job.resume_command for job in unfinished.values())
            consequence = (
                f"Still playing: {', '.join(unfinished)}. Quitting stops that. Everything recorded so far is kept, "
                f"paid replies too. To go on later:\n\n{commands}"
            )
            self.push_screen(ConfirmModal("Stop and quit?", consequence), answered)
