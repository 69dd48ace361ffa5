"""What every full screen has: a heading, a footer of keys, help, and a notice when the window is too small."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, ClassVar, cast

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.events import Resize
from textual.screen import Screen

from finsoc_engine.errors import FinsocError
from finsoc_replays import Run
from finsoc_replays.output.pages import PageBlock, counted
from finsoc_replays.store.integrity import find_damage
from finsoc_tui.app.base_app import BaseApp, MakePages, Navigation
from finsoc_tui.app.themes import palette_of
from finsoc_tui.app.widgets.canvas import CallbackCanvas, Canvas
from finsoc_tui.app.widgets.key_footer import KeyFooter
from finsoc_tui.drawing.cells import Line, apart, length, span, wrapped
from finsoc_tui.drawing.palette import Palette

SMALLEST = 40, 12


class BaseScreen(Screen[None]):
    DEFAULT_CSS = """
    BaseScreen { layers: body notice; overflow: hidden; }
    BaseScreen > #heading { dock: top; height: 1; background: $panel; }
    BaseScreen > #notice {
        layer: notice; dock: top; width: 100%; height: 100%; background: $background; display: none;
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "app.back", "back", tooltip="Go back one screen"),
        Binding("y", "copy", show=False, tooltip="Copy the selected text, or else the panel that has the focus"),
    ]
    BLANK = True  # spares Textual drawing a background that the widgets cover
    FOOTER_KEYS = ""  # the footer's keys, by falling importance

    def __init__(self) -> None:
        super().__init__()
        self.heading = CallbackCanvas(self._draw_heading, "heading")
        self._notice = CallbackCanvas(self._draw_notice, "notice")

    @property
    def finsoc(self) -> BaseApp:
        return cast(BaseApp, self.app)

    @property
    def navigation(self) -> Navigation:
        return self.finsoc.navigation

    @property
    def palette(self) -> Palette:
        return palette_of(self.app)

    def compose(self) -> ComposeResult:
        yield self.heading
        yield from self.body()
        yield KeyFooter(self.footer_keys())
        yield self._notice

    def footer_keys(self) -> list[str]:
        """Return the footer's keys, by falling importance."""
        return self.FOOTER_KEYS.split()

    def body(self) -> ComposeResult:
        """Yield the widgets between the header and the footer. Each screen overrides this."""
        raise NotImplementedError

    def titles(self) -> list[str]:
        """The screen's name, then details by falling importance. A detail may add a shorter form after a tab."""
        raise NotImplementedError

    def status(self) -> Line:
        """Return what the header shows at its right."""
        return []

    def runs(self) -> list[Run]:
        """Return the runs that the screen reads. They are checked for damage after an unexpected error."""
        return []

    def help_blocks(self) -> list[PageBlock]:
        """Return what help says about this screen, above its keys."""
        return []

    async def poll(self) -> None:
        """Read what the screen shows, and read it again as it changes. Runs only while the screen is on top."""

    def restart_polling(self) -> None:
        """Start `poll` anew, in place of the one that is running."""
        self.spawn(self.poll, "poll")

    def on_screen_resume(self) -> None:
        self.restart_polling()

    def on_screen_suspend(self) -> None:
        self.workers.cancel_group(self, "poll")

    def open_page(self, title: str, make: MakePages) -> None:
        """Open a screen that shows the pages from `make`."""
        self.app.push_screen(self.navigation.page_screen(title, make, self.runs()))

    def spawn(self, work: Callable[[], Awaitable[None]], group: str) -> None:
        """Run in the background, in place of the group's earlier work. A failure is shown, and the app goes on."""

        async def guarded() -> None:
            try:
                await work()
            except FinsocError as error:
                self.failed(error)
            except Exception:
                if not (damage := await asyncio.to_thread(find_damage, self.runs())):
                    raise
                self.failed(damage)

        self.run_worker(cast(Any, guarded), group=group, exclusive=True)

    def failed(self, error: FinsocError) -> None:
        """Tell the user of an error in the screen's background work."""
        self.finsoc.notify_user(str(error), "error")

    def action_copy(self) -> None:
        """Copy the selection, or else the focused panel, or else all that the screen shows."""
        panels = [self.focused] if isinstance(self.focused, Canvas) else self.query(Canvas).exclude("KeyFooter")
        text = self.get_selected_text() or "\n".join(panel.whole_text() for panel in panels if panel.size)
        self.app.copy_to_clipboard(text)
        self.clear_selection()
        self.finsoc.notify_user(f"Copied {counted(len(text.splitlines()), 'line')}.")

    def action_copy_text(self) -> None:
        """Ctrl+C copies and clears a selection, so that a second one quits."""
        super().action_copy_text()
        self.action_copy()

    def on_resize(self, event: Resize) -> None:
        self._notice.display = event.size.width < SMALLEST[0] or event.size.height < SMALLEST[1]

    def _draw_heading(self, width: int, height: int) -> list[Line]:
        palette, (name, *details), status = self.palette, self.titles(), [span(" "), *self.status(), span(" ")]
        if self.finsoc.progress:
            status.insert(0, span(f" {self.finsoc.progress[: max(width - length(status) - 20, 0)]} ", palette.caution))
        left = [span(" finsoc ", palette.background, palette.up, True), span(f" {name}", bold=True)]
        for detail in filter(None, details):
            longer = ([*left, span(f" · {form}", palette.faint)] for form in detail.split("\t"))
            left = next((form for form in longer if length(form + status) <= width), left)
        return [apart(left, status, width)]

    def _draw_notice(self, width: int, height: int) -> list[Line]:
        lines = wrapped(f"finsoc needs {SMALLEST[0]}×{SMALLEST[1]}. This window is {width}×{height}.", width)
        return [[]] * ((height - len(lines)) // 2) + [[span(line.center(width))] for line in lines]
