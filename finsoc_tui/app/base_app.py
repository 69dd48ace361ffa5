"""The part of the app that screens use: the store, the running jobs, notifications and the other screens."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

from textual.notifications import SeverityLevel
from textual.screen import Screen

from finsoc_replays import Run, Store
from finsoc_replays.demo.acts import DemoRuns
from finsoc_replays.output.pages import EpisodeLink, Page
from finsoc_replays.output.text import printable
from finsoc_replays.queries.run_list import RunList
from finsoc_tui.app.jobs import RunningJobs
from finsoc_tui.app.playback.playhead import Playhead
from finsoc_tui.app.playback.reader_thread import RunReaderThread
from finsoc_tui.app.textual_compat import ErrorKeepingApp

EpisodeRef = tuple[Run, int]
MakePages = Callable[[], Page | Iterable[Page]]


class Navigation(Protocol):
    """The functions of the `navigation` module. It imports the screens, so they cannot import it."""

    def run_screen(self, run: Run, paced: bool = False) -> Screen[None]: ...
    def episode_screen(self, source: RunReaderThread, episode: int, playhead: Playhead) -> Screen[None]: ...
    def episode_list(self, run: Run) -> Screen[None]: ...
    def compare_screen(self, a: EpisodeRef, b: EpisodeRef, turn: int = 1) -> Screen[None]: ...
    def page_screen(self, name: str, make: MakePages, runs: list[Run]) -> Screen[None]: ...
    def result_screen(self, run: Run, name: str = ..., make: Callable[[Run], Page] = ...) -> Screen[None]: ...
    def linked_screen(self, run: Run, link: EpisodeLink) -> Screen[None]: ...
    def threshold_screen(self, run: Run, episode: int | None) -> Screen[None]: ...
    def demo_screen(self) -> Screen[None]: ...
    def demo_act(self, place: int, runs: DemoRuns) -> Screen[None]: ...
    def new_run_form(self) -> Screen[None]: ...
    def fork_form(self, run: Run, episode: int, turn: int, agent: int, commit: float = 0) -> Screen[None]: ...


class BaseApp(ErrorKeepingApp):
    def __init__(self, store: Store, scenarios: Path | None, navigation: Navigation) -> None:
        super().__init__()
        self.store, self.scenarios, self.navigation = store, scenarios, navigation
        self.jobs, self.run_list = RunningJobs(self._job_ended), RunList(store)
        self.progress = ""  # what each screen's heading says of long work

    def notify_user(self, message: str, severity: SeverityLevel = "information") -> None:
        """Show plain text as a notification. Any thread may call it."""
        self.notify(printable(message), severity=severity, markup=False, timeout=12 if severity == "error" else 5)

    def _job_ended(self, run: str, error: BaseException | None) -> None:
        if error:
            self.notify_user(f"{run} stopped. {error}", "error")
