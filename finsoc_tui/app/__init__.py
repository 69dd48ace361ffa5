"""The Textual app. Each function opens it on one screen, and returns when the user quits."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING

from finsoc_engine.progress import task
from finsoc_replays import Run, Store
from finsoc_replays.progress_line import progress_line_hidden
from finsoc_tui.app.application import FinsocApp
from finsoc_tui.app.base_app import EpisodeRef
from finsoc_tui.app.navigation import episode_screen, run_screen
from finsoc_tui.app.screens.compare import CompareScreen
from finsoc_tui.app.screens.demo import DemoLoadingScreen
from finsoc_tui.app.screens.home import HomeScreen

if TYPE_CHECKING:
    from finsoc_replays import Job


def _run(app: FinsocApp) -> None:
    try:
        with progress_line_hidden():
            app.run()
    finally:
        with task("Stopping the runs"):
            app.jobs.stop_all()
    if app.error:
        raise app.error
    if app.return_code:
        raise SystemExit(app.return_code)


def _store_of(run: Run) -> Store:
    return Store(run.folder.parent)


def show_run(run: Run, episode: int | None = None, live: bool = False, until: threading.Event | None = None) -> None:
    """Show one episode from its start, or else the whole run. Setting `until` closes the app."""
    first = run_screen(run, paced=not live) if episode is None else episode_screen(run, episode)
    _run(FinsocApp(_store_of(run), first, until=until))


def watch_job(job: "Job") -> None:
    """Play a job while showing it. Quitting early stops it; its error, if any, is raised here."""
    app = FinsocApp(_store_of(job.run), run_screen(job.run, paced=True))
    playing = app.jobs.start(job)
    _run(app)
    playing.result()


def show_comparison(a: EpisodeRef, b: EpisodeRef) -> None:
    _run(FinsocApp(_store_of(a[0]), CompareScreen(a, b)))


def show_demo(store: Store) -> None:
    _run(FinsocApp(store, DemoLoadingScreen()))


def show_home(store: Store, scenarios: Path | None = None) -> None:
    _run(FinsocApp(store, HomeScreen(), scenarios))
